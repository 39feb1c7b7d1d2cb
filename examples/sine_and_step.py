"""Regression: a sine, and a step under two graph terms. Writes sine_and_step.png."""

import matplotlib.pyplot as plt
import numpy as np

from lapmcm import TFMCMRegressor
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian, TrendFilter

random = np.random.default_rng(0)
x = np.linspace(0, 2 * np.pi, 200)

# A jump needs a kernel that is rough enough to make one. The two fits differ in the graph term,
# and each gets its weight from the same search on the labels.
rough = {"kernel": "laplacian", "gamma": 1.0, "gamma_a": 1e-5, "epsilon": 0.3}
terms = {"trend filter, ‖Δf‖₁": TrendFilter(), "Laplacian, ‖Δf‖²": Laplacian()}
weights = {"gamma_i": [0.1, 1, 10, 100, 1000]}
tuned = {
    name: LabeledSearchCV(TFMCMRegressor(**rough, regularizer=term), weights)
    for name, term in terms.items()
}
experiments = [
    ("A sine from 20 labels", np.sin(x), 0.1, {"TFMCMRegressor()": TFMCMRegressor()}),
    ("A step from 100 labels", np.where(x < np.pi, 0.0, 1.0), 0.5, tuned),
]

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, (title, truth, share, models) in zip(axes, experiments, strict=True):
    y = hide_labels(truth + random.normal(0, 0.05, len(x)), share=share, random_state=0)
    ax.plot(x, truth, color="0.75", linewidth=4, label="truth")
    ax.plot(x, y, "k.", label="labels")
    for name, model in models.items():
        fitted = model.fit(x[:, None], y).transduction_
        error = f"RMSE {np.sqrt(np.mean((fitted - truth) ** 2)):.3f}"
        ax.plot(x, fitted, label=f"{name}: {error}")
        print(f"{title}, {name.partition(',')[0]}: {error}")  # A console may lack the symbols.
    ax.set_title(title)
    ax.legend()
figure.savefig("sine_and_step.png", dpi=80)
