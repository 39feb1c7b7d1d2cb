"""Three learners and one without the graph, from three labels a class. Writes shapes.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles, make_moons

from lapmcm import TFMCM, LapMCM, LapSVM, compare_learners
from lapmcm.plotting import DecisionRegionDisplay


def make_spirals(n_rows: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n_rows) % 2
    radius = np.sqrt(np.linspace(0.03, 1, n_rows))
    angle = 3 * np.pi * radius + np.pi * y
    X = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return X + np.random.default_rng(0).normal(0, noise, X.shape), y


# The noise is just enough for the classes to touch. With less, every graph learner is perfect.
shapes = {
    "moons": make_moons(300, noise=0.15, random_state=0),
    "circles": make_circles(300, noise=0.07, factor=0.5, random_state=0),
    "spirals": make_spirals(300, noise=0.04),
}
learners = {"no graph": LapSVM(gamma_i=0), "LapSVM": LapSVM(), "LapMCM": LapMCM(), "TFMCM": TFMCM()}
table = compare_learners(learners, shapes, per_class=3, random_state=0)
print(table.to_markdown(percent=True))

figure, axes = plt.subplots(3, 4, figsize=(12, 8), layout="constrained")
first_draws = [trial for trial in table.trials if trial.draw == 0]
for ax, trial, summary in zip(axes.flat, first_draws, table, strict=True):
    X, truth = shapes[trial.data]
    y = np.where(np.isin(np.arange(len(X)), trial.labeled), truth, -1)
    model = learners[trial.learner].fit(X, y)
    DecisionRegionDisplay.from_estimator(model, X, resolution=120, ax=ax).ax_.get_legend().remove()
    scores = (
        f"{trial.scores['accuracy']:.0%}\nten draws: {100 * summary.mean:.1f} ± {summary.se:.1%}"
    )
    ax.set(title=f"{trial.learner}: {scores}", xticks=[], yticks=[])
figure.savefig("shapes.png", dpi=80)
