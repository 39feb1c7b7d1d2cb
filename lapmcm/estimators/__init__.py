"""The scikit-learn estimators. Import them from :mod:`lapmcm`."""

from lapmcm.estimators._base import GraphEstimator
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._composed import GraphClassifier, GraphRegressor
from lapmcm.estimators._docs import documented
from lapmcm.estimators._eigenmap import EigenvectorExtension, LaplacianEigenmapClassifier
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.estimators._laplacian import LapMCM, LapRLS, LapRLSRegressor, LapSVM
from lapmcm.estimators._poisson import PoissonClassifier
from lapmcm.estimators._problem_learner import ProblemLearner
from lapmcm.estimators._regressor import Regressor
from lapmcm.estimators._trend import MCM, TFMCM, TFMCMRegressor
from lapmcm.estimators._trend_filter import trend_filter
from lapmcm.estimators._tsvm import TSVM
from lapmcm.estimators.auto import AutoClassifier, AutoRegressor, Member
from lapmcm.estimators.selection import GraphSelector, LapMCMSelector
