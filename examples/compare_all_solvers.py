"""Every solver on three small problems. For timings, see benchmarks/solver_profile.py."""

from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from lapmcm import TFMCM, LapMCM, LapRLS, compare_solvers
from lapmcm.model_selection import hide_labels

X, truth = load_breast_cancer(return_X_y=True)
X, y = scale(X[:100]), hide_labels(truth[:100], share=0.25, random_state=0)

models = [LapRLS(gamma_a=0.001), LapMCM(gamma_a=0.01, gamma_i=1), TFMCM(gamma_a=0.001)]
print(compare_solvers({repr(model): model for model in models}, X, y, repeats=1))
