"""Several labels or targets with 10% of the rows labelled, and several signals on one graph."""

import numpy as np
from accuracy_self_tuning import standardised
from harness import compared, estimates, print_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVC, SVR

from lapmcm import (
    LapMCM,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapRLSRegressorCV,
    TFMCMRegressor,
    trend_filter,
)
from lapmcm.datasets import load
from lapmcm.graph import KNNGraph

CLASSIFIERS = {
    "`LapRLS()`": LapRLS(),
    "`LapMCM()`": LapMCM(),
    "`LapRLSCV()`": LapRLSCV(),
    '`LapRLSCV(class_prior="labels")`': LapRLSCV(class_prior="labels"),
    "logistic regression": OneVsRestClassifier(LogisticRegression(max_iter=1000)),
    "`SVC(C=10)`": OneVsRestClassifier(SVC(C=10)),
    "random forest": RandomForestClassifier(random_state=0),
}
REGRESSORS = {
    "`LapRLSRegressor()`": LapRLSRegressor(),
    "`TFMCMRegressor()`": TFMCMRegressor(),
    "`LapRLSRegressorCV()`": LapRLSRegressorCV(),
    "`RidgeCV()`": RidgeCV(),
    "`SVR(C=100)`": MultiOutputRegressor(SVR(C=100)),
    "random forest": RandomForestRegressor(random_state=0),
}


def several_columns() -> None:
    sets = standardised("emotions", "scene")
    table = compared(CLASSIFIERS, sets, share=0.1, scoring=["f1_macro", "roc_auc"])
    print_table("%", [f"{k}, {score}" for score in ("F1", "AUC") for k in sets], estimates(table))
    print_table(
        "%", ["energy, R²"], estimates(compared(REGRESSORS, standardised("energy"), share=0.1))
    )


def molene() -> None:
    """Two days of hourly temperatures, with noise that half of the stations have more of."""
    data, random = load("molene"), np.random.default_rng(0)
    graph = KNNGraph(4).build(data["coords"] * [1, np.cos(np.radians(48))])
    truth, noise = data["temperature"][:, :48], np.where(np.arange(37) % 2, 2.0, 0.5)
    noisy = truth + noise[:, None] * random.normal(size=truth.shape)
    noisy[random.random(truth.shape) < 0.2] = np.nan
    hourly_means = np.where(np.isnan(noisy), np.nanmean(noisy, axis=0), noisy)
    rows = {"the readings, with each hour's mean for the gaps": [rmse(hourly_means, truth), "-"]}
    for label, options in {
        "`trend_filter`": {},
        "with `weights=`": {"weights": noise**-2},
        "with `weights=` and `joint=True`": {"weights": noise**-2, "joint": True},
    }.items():
        found = {a: trend_filter(noisy, graph, a, **options) for a in (0.1, 0.3, 1, 3, 10)}
        rows[label] = list(min((rmse(f, truth), str(a)) for a, f in found.items()))
    print_table("molene", ["RMSE, K", "best α"], rows)


def rmse(found: np.ndarray, truth: np.ndarray) -> str:
    return f"{np.sqrt(np.mean((found - truth) ** 2)):.2f}"


if __name__ == "__main__":
    several_columns()
    molene()
