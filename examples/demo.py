"""Learn ten digits from five labels each, then check the fast solver against CVXPY."""

from time import perf_counter

import cvxpy  # noqa: F401  Loaded now, so that the import is not on CVXPY's clock below.
import numpy as np
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from lapmcm import LapMCM
from lapmcm.model_selection import hide_labels

X, truth = load_digits(return_X_y=True)
y = hide_labels(truth, per_class=5, random_state=0)
hidden = y == -1

model = LapMCM(solver="newton").fit(X, y)
svm = SVC(C=10).fit(X[~hidden], y[~hidden])
print(f"Digits: {np.sum(~hidden)} labelled rows. Accuracy on the {hidden.sum()} hidden ones:")
print(f"  LapMCM          {model.score(X[hidden], truth[hidden]):.1%}")
print(f"  supervised SVM  {svm.score(X[hidden], truth[hidden]):.1%}")

rows = slice(1000)
below_five = np.where(hidden, -1, truth < 5)
print("\nDigits below 5 against the rest, on 1000 rows:")
for solver in ("newton", "cvxpy"):
    started = perf_counter()
    result = LapMCM(solver=solver).fit(X[rows], below_five[rows]).result_
    seconds = perf_counter() - started
    print(f"  {solver:<7} objective {result.objective:.8f}  {result.status}  in {seconds:.2f} s")
