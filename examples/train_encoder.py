"""An encoder trained through TFMCM, and the same one under a softmax head. Writes encoder.png."""

from collections.abc import Iterable
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.nn import functional

from lapmcm import TFMCM
from lapmcm.model_selection import hide_labels
from lapmcm.torch import GraphLayer

CLASS_COUNT = 10
EMBEDDING_SIZE = 32


class Outcome(NamedTuple):
    """Each method's accuracy on the unlabelled rows, and the layer's loss in each step."""

    accuracies: dict[str, float]
    losses: list[float]


def load_half(is_tuning: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the digits that the settings were chosen on, or the disjoint half for the report."""
    X, truth = load_digits(return_X_y=True)
    halves = train_test_split(np.arange(len(X)), test_size=0.5, stratify=truth, random_state=0)
    rows = halves[0 if is_tuning else 1]
    return X[rows] / 16, truth[rows]


def create_encoder(seed: int) -> nn.Module:
    """Return a convolutional network whose initial weights depend only on seed."""
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, EMBEDDING_SIZE),
    )


def augment_images(X: torch.Tensor, strength: float) -> torch.Tensor:
    """Apply a random affine map to each image. Its entries have the deviation strength."""
    images = X.reshape(-1, 1, 8, 8)
    maps = torch.eye(2, 3) + strength * torch.randn(len(X), 2, 3)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False).flatten(1)


def compute_embedding(encoder: nn.Module, X: torch.Tensor) -> torch.Tensor:
    """Return the encoder's outputs, scaled to unit length."""
    return functional.normalize(encoder(X))


def train_through_layer(
    encoder: nn.Module,
    X: torch.Tensor,
    y: torch.Tensor,
    step_count: int,
    learning_rate: float = 5e-3,
    augmentation: float = 0.15,
    logit_scale: float = 4.0,
    unlabeled_count: int = 50,
) -> list[float]:
    """Train encoder on labels that are hidden from TFMCM, and return the loss of each step."""
    layer = GraphLayer(TFMCM(gamma_a=0.01, gamma_i=0.01))
    optimizer = torch.optim.Adam(encoder.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
    labeled, unlabeled = torch.where(y >= 0)[0], torch.where(y < 0)[0]
    losses = []
    for step in range(step_count):
        rows = torch.cat([labeled, unlabeled[torch.randperm(len(unlabeled))[:unlabeled_count]]])
        visible = torch.as_tensor(hide_labels(y[labeled].numpy(), share=0.4, random_state=step))
        is_hidden = visible < 0
        embedding = compute_embedding(encoder, augment_images(X[rows], augmentation))
        values = layer(embedding, torch.cat([visible, y[rows[len(labeled) :]]]))
        logits = logit_scale * values[: len(labeled)][is_hidden]
        loss = functional.cross_entropy(logits, y[labeled][is_hidden])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def train_with_softmax(
    encoder: nn.Module,
    X: torch.Tensor,
    y: torch.Tensor,
    step_count: int,
    learning_rate: float = 1e-2,
    augmentation: float = 0.1,
    logit_scale: float = 10.0,
    label_smoothing: float = 0.1,
) -> nn.Module:
    """Train encoder and a linear head on the labelled rows, and return the head."""
    head = nn.Linear(EMBEDDING_SIZE, CLASS_COUNT)
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
    for _ in range(step_count):
        embedding = compute_embedding(encoder, augment_images(X[y >= 0], augmentation))
        loss = functional.cross_entropy(
            logit_scale * head(embedding), y[y >= 0], label_smoothing=label_smoothing
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return head


def compare_methods(
    X: np.ndarray,
    truth: np.ndarray,
    seed: int,
    per_class: int = 5,
    layer_step_count: int = 100,
    softmax_step_count: int = 400,
) -> Outcome:
    """Train both encoders on one draw of the labels, and score the unlabelled rows."""
    y = hide_labels(truth, per_class=per_class, random_state=seed)
    images, labels = torch.as_tensor(X, dtype=torch.float32), torch.as_tensor(y)
    layer_encoder = create_encoder(seed)
    losses = train_through_layer(layer_encoder, images, labels, layer_step_count)
    softmax_encoder = create_encoder(seed)
    head = train_with_softmax(softmax_encoder, images, labels, softmax_step_count)
    with torch.no_grad():
        features = {
            "TFMCM, pixels": images,
            "TFMCM, untrained encoder": compute_embedding(create_encoder(seed), images),
            "TFMCM, encoder trained through it": compute_embedding(layer_encoder, images),
            "TFMCM, softmax encoder": compute_embedding(softmax_encoder, images),
        }
        logits = head(features["TFMCM, softmax encoder"])
    predictions = {
        name: TFMCM(tol=1e-3).fit(values.numpy(), y).transduction_
        for name, values in features.items()
    }
    predictions["softmax head"] = logits.argmax(dim=1).numpy()
    accuracies = {name: np.mean((values == truth)[y < 0]) for name, values in predictions.items()}
    return Outcome(accuracies, losses)


def report_outcomes(outcomes: list[Outcome]) -> None:
    """Print the mean accuracies and their standard errors, and write encoder.png."""
    names = list(outcomes[0].accuracies)
    percentages = 100 * np.array([list(outcome.accuracies.values()) for outcome in outcomes])
    differences = percentages - percentages[:, [names.index("TFMCM, encoder trained through it")]]
    for name, column, difference in zip(names, percentages.T, differences.T, strict=True):
        print(
            f"{name}: {column.mean():.1f} ± {stats.sem(column):.1f}%, "
            f"paired difference {difference.mean():+.1f} ± {stats.sem(difference):.1f}"
        )

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
    losses = np.array([outcome.losses for outcome in outcomes])
    left.plot(losses.T, color="C0", alpha=0.2, linewidth=0.8)
    left.plot(losses.mean(axis=0), color="C0")
    left.set(title="Training through TFMCM", xlabel="step", ylabel="loss on the hidden labels")
    for row in percentages:
        right.plot(row, names, "o", color="C0", alpha=0.4)
    right.plot(percentages.mean(axis=0), names, "k|", markersize=18, markeredgewidth=2)
    right.set(title="Each seed, and the mean", xlabel="accuracy on the unlabelled rows (%)")
    right.set_ylim(len(names) - 0.5, -0.5)
    figure.savefig("encoder.png", dpi=80)


def main(seeds: Iterable[int] = range(3, 6), is_tuning: bool = False) -> None:
    """Run the comparison. The settings were chosen with seeds=range(3) and is_tuning=True."""
    X, truth = load_half(is_tuning)
    report_outcomes([compare_methods(X, truth, seed) for seed in seeds])


if __name__ == "__main__":
    main()
