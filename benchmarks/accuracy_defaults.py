"""How well the learners do with no parameter set, over ten draws of the labels."""

from typing import Any

import numpy as np
from harness import Estimate, compared, estimates, print_table, report
from sklearn.datasets import load_diabetes, load_digits, make_moons
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from lapmcm import TFMCM, LapMCM, LapRLS, LapRLSRegressor, LapSVM, TFMCMRegressor
from lapmcm.datasets import load
from lapmcm.model_selection import hide_labels

DRAWS = range(10)


def classifiers() -> None:
    targets = {LapMCM: 93, LapRLS: 93, LapSVM: 93, TFMCM: 90}
    learners, rows = {each.__name__: each() for each in targets}, {}
    for name, data, per_class in [
        ("Two moons, 400 rows, 2 labels a class", make_moons(400, noise=0.07, random_state=0), 2),
        ("Digits, 5 labels a class", load_digits(return_X_y=True), 5),
    ]:
        rows[name] = [
            row[0] for row in estimates(compared(learners, data, per_class=per_class)).values()
        ]
    print_table("Accuracy, %", learners, rows)
    for name, moons, digits, target in zip(learners, *rows.values(), targets.values(), strict=True):
        report(f"{name}: two moons", moons, at_least=99)
        report(f"{name}: digits", digits, at_least=target)


def sine_error(model: Any, seed: int) -> float:
    random = np.random.default_rng(seed)
    x = random.uniform(0, 2 * np.pi, 200)
    known = hide_labels(np.sin(x) + random.normal(0, 0.05, 200), share=0.1, random_state=seed)
    return np.sqrt(np.mean((model.fit(x[:, None], known).transduction_ - np.sin(x)) ** 2))


def regressors() -> None:
    errors = [sine_error(TFMCMRegressor(), seed) for seed in DRAWS]
    print(f"TFMCMRegressor: sine, 20 labels, RMSE {Estimate.of(errors):.3f}")
    report("its median", np.median(errors), at_most=0.06)
    ours = {"TFMCMRegressor": TFMCMRegressor(), "LapRLSRegressor": LapRLSRegressor()}
    sets = {
        name: (scale((data := load(name)).X), scale(data.y)) for name in ("concrete", "airfoil")
    }
    rows = estimates(compared(ours | {"`SVR(C=10)`": SVR(C=10)}, sets, share=0.2), scale=1)
    print_table("R², 20% labelled", sets, rows, digits=3)
    behind = np.subtract(rows["`SVR(C=10)`"], rows["TFMCMRegressor"])
    report("TFMCMRegressor: most R² behind SVR", behind.max(), at_most=0.05)

    (X, y), shares = load_diabetes(return_X_y=True), (0.05, 0.1, 0.2, 0.5)
    table = compared(
        ours | {"`SVR(C=100)`": SVR(C=100), "`RidgeCV`": RidgeCV()}, (scale(X), y), share=shares
    )
    columns = [f"{share:.0%}" for share in shares]
    print_table(
        "R² on diabetes, by the share labelled", columns, estimates(table, scale=1), digits=2
    )


if __name__ == "__main__":
    classifiers()
    regressors()
