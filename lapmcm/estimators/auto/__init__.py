"""The estimators that average kernels that are drawn from their posterior."""

from lapmcm.estimators.auto._classifier import AutoClassifier
from lapmcm.estimators.auto._members import Member
from lapmcm.estimators.auto._regressor import AutoRegressor
