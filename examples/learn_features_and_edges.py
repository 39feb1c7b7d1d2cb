"""Learn a width for each feature, and weights for edges. Writes features_and_edges.png."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize, sparse
from sklearn.datasets import make_friedman1, make_moons
from sklearn.neighbors import kneighbors_graph

from lapmcm import LapRLS, LapRLSRegressor
from lapmcm.graph import Graph
from lapmcm.model_selection import GradientSearchCV, compute_hypergradient, hide_labels

RELEVANT_COUNT = 5
EDGE_KINDS = ["near", "noisy", "random"]


class Outcome(NamedTuple):
    """Each method's score on the unlabelled rows, and the values that were learnt."""

    scores: dict[str, float]
    learnt: dict[str, np.ndarray]


def learn_widths(
    seed: int,
    row_count: int = 400,
    feature_count: int = 30,
    label_count: int = 100,
    max_iter: int = 50,
    cv: int = 5,
) -> Outcome:
    """Compare the R² of one tuned width with that of a tuned width for each feature."""
    X, truth = make_friedman1(row_count, feature_count, noise=1.0, random_state=seed)
    y = np.where(np.arange(row_count) < label_count, truth, np.nan)
    # A number stays one width. The default, which is a rule, becomes a width for each feature.
    estimators = {"one width": LapRLSRegressor(gamma=0.1), "per feature": LapRLSRegressor()}
    outcome = Outcome({}, {})
    for name, estimator in estimators.items():
        search = GradientSearchCV(estimator, ["gamma", "gamma_a", "gamma_i"], cv, max_iter=max_iter)
        search.fit(X, y)
        outcome.scores[name] = search.score(X[label_count:], truth[label_count:])
        outcome.learnt[name] = search.best_params_["gamma"]
    return outcome


def create_graphs(X: np.ndarray, seed: int) -> list[sparse.csr_array]:
    """Return the 5-nearest-neighbour graphs of X, of a noisy X and of pure noise."""
    generator = np.random.default_rng(seed)
    views = [X, generator.normal(X, 0.5), generator.normal(size=(len(X), 10))]
    return [Graph(kneighbors_graph(view, 5)).adjacency for view in views]


def mix_graphs(graphs: list[sparse.csr_array], weights: np.ndarray) -> Graph:
    """Return the weighted sum of the adjacency matrices."""
    return Graph(sum(weight * graph for weight, graph in zip(weights, graphs, strict=True)))


def learn_kind_weights(
    estimator: LapRLS, graphs: list[sparse.csr_array], y: np.ndarray, cv: int
) -> np.ndarray:
    """Return a weight for each graph, by L-BFGS on the held-out loss and a Gaussian prior."""
    label_count = np.sum(y >= 0)

    def compute_objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(log_weights)
        mixture = mix_graphs(graphs, weights)
        loss, gradients = compute_hypergradient(
            estimator, None, y, "edge_weight", cv, adjacency=mixture
        )
        # The chain rule: a kind's derivative is the sum of those of its edges.
        sources, targets, _ = mixture.edges()
        by_kind = np.array([graph[sources, targets] @ gradients["edge_weight"] for graph in graphs])
        # As in GradientSearchCV: (l/2) log(loss), and a prior of deviation 2 on the logarithms.
        objective = label_count / 2 * np.log(loss) + log_weights @ log_weights / 8
        return objective, label_count / 2 * weights * by_kind / loss + log_weights / 4

    start = np.zeros(len(graphs))
    # Without bounds, a line search can try weights at which the fit is singular to rounding.
    bounds = [(-5, 5)] * len(graphs)
    result = optimize.minimize(
        compute_objective, start, method="L-BFGS-B", jac=True, bounds=bounds, tol=1e-3
    )
    return np.exp(result.x)


def learn_edges(seed: int, row_count: int = 300, per_class: int = 20, cv: int = 5) -> Outcome:
    """Compare the accuracy of equal edge weights, a weight for each edge and one for each kind."""
    X, truth = make_moons(row_count, noise=0.1, random_state=seed)
    y = hide_labels(truth, per_class=per_class, random_state=seed)
    graphs = create_graphs(X, seed)
    mixture = mix_graphs(graphs, np.ones(len(graphs)))

    # The learners get the graph alone, without X.
    equal = (
        GradientSearchCV(LapRLS(), "gamma_i", cv).fit(None, y, adjacency=mixture).best_estimator_
    )
    per_edge = GradientSearchCV(equal, "edge_weight", cv, prior_scale=1.0)
    per_edge.fit(None, y, adjacency=mixture)
    kind_weights = learn_kind_weights(equal, graphs, y, cv)
    per_kind = LapRLS(gamma_i=equal.gamma_i).fit(
        None, y, adjacency=mix_graphs(graphs, kind_weights)
    )

    models = {"equal weights": equal, "per edge": per_edge, "per kind": per_kind}
    scores = {
        name: np.mean((model.transduction_ == truth)[y < 0]) for name, model in models.items()
    }
    sources, targets, initial_weights = mixture.edges()
    is_wrong = truth[sources] != truth[targets]
    learnt = {
        "is_wrong": is_wrong,
        "wrong_shares": np.array(
            [np.average(is_wrong, weights=graph[sources, targets]) for graph in graphs]
        ),
        "edge_factors": per_edge.best_params_["edge_weight"] / initial_weights,
        "kind_weights": kind_weights / kind_weights.max(),
    }
    return Outcome(scores, learnt)


def print_scores(title: str, outcomes: list[Outcome]) -> None:
    """Print each method's mean score over the seeds, and its standard error."""
    for name in outcomes[0].scores:
        scores = [outcome.scores[name] for outcome in outcomes]
        error = np.std(scores, ddof=1) / np.sqrt(len(scores))
        print(f"{title}, {name}: {np.mean(scores):.3f} ± {error:.3f}")


def plot_outcomes(width_outcome: Outcome, edge_outcomes: list[Outcome]) -> plt.Figure:
    """Plot the learnt widths of one seed, and the learnt edge weights of all seeds."""
    figure, (left, middle, right) = plt.subplots(
        1, 3, figsize=(12, 3.6), width_ratios=[2, 1.4, 1], layout="constrained"
    )
    widths = width_outcome.learnt["per feature"]
    numbers = np.arange(1, len(widths) + 1)
    for name, selection in {
        "relevant": numbers <= RELEVANT_COUNT,
        "noise": numbers > RELEVANT_COUNT,
    }.items():
        left.scatter(numbers[selection], widths[selection], s=24, label=name)
    single_width = width_outcome.learnt["one width"]
    left.axhline(single_width, color="gray", linestyle="--", label="one width")
    left.set(title="A width for each feature", xlabel="feature", ylabel="gamma", yscale="log")
    left.legend(ncols=3, loc="upper right")

    factors = [outcome.learnt["edge_factors"] for outcome in edge_outcomes]
    factors = np.concatenate([values / np.median(values) for values in factors])
    is_wrong = np.concatenate([outcome.learnt["is_wrong"] for outcome in edge_outcomes])
    bins = np.histogram_bin_edges(factors, 40)
    for name, selection in {"within a class": ~is_wrong, "between classes": is_wrong}.items():
        middle.hist(factors[selection], bins, histtype="step", log=True, linewidth=1.5, label=name)
    middle.set(title="A weight for each edge", xlabel="learnt factor / median", ylabel="edges")
    middle.legend()

    for outcome in edge_outcomes:
        right.plot(EDGE_KINDS, outcome.learnt["kind_weights"], "o-", color="C0", alpha=0.5)
    right.set(title="A weight for each kind", ylabel="weight / largest", yscale="log")
    return figure


def report_outcomes(width_outcomes: list[Outcome], edge_outcomes: list[Outcome]) -> None:
    """Print the means over the seeds, and write features_and_edges.png."""
    print_scores("R²", width_outcomes)
    print_scores("Accuracy", edge_outcomes)
    for name in ["wrong_shares", "kind_weights"]:
        means = np.mean([outcome.learnt[name] for outcome in edge_outcomes], axis=0)
        print(f"{name} of {EDGE_KINDS}: {means.round(3)}")
    plot_outcomes(width_outcomes[0], edge_outcomes).savefig("features_and_edges.png", dpi=80)


def main(seed_count: int = 5) -> None:
    """Run both experiments."""
    seeds = range(seed_count)
    report_outcomes([learn_widths(seed) for seed in seeds], [learn_edges(seed) for seed in seeds])


if __name__ == "__main__":
    main()
