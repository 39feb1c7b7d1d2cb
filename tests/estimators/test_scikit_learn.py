import itertools

import pytest
from cases import every_estimator
from sklearn.base import is_regressor
from sklearn.datasets import make_blobs
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from lapmcm import MCM, AutoRegressor, GraphSelector, LapRLS, LapRLSRegressor, PoissonClassifier
from lapmcm.model_selection import LabeledSearchCV

# The checks fit random labels, for which a constant is the right model.
pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")

REPEATED_ROWS = "A weight is no repeated row: repeating or dropping a row changes the graph and n."


def exceptions(estimator):
    reasons = {
        "check_sample_weight_equivalence_on_dense_data": REPEATED_ROWS,
        "check_sample_weight_equivalence_on_sparse_data": REPEATED_ROWS,
    }
    if isinstance(estimator, MCM):
        reasons["check_class_weight_classifiers"] = "It fits every label, whatever its weight."
    if isinstance(estimator, PoissonClassifier):
        reasons["check_class_weight_classifiers"] = "Sources and sinks balance at any weights."
    return reasons


SEARCH = LabeledSearchCV(LapRLS(), {"gamma_a": [1e-3]}, cv=2)


def make_small_blobs(n_samples=100, **options):
    """Return at most 100 rows, where ``check_classifiers_train`` asks for 300."""
    return make_blobs(min(n_samples, 100), **options)


@parametrize_with_checks([*every_estimator(), SEARCH])
def test_estimator_checks(estimator, check, monkeypatch, two_refits):
    monkeypatch.setattr(estimator_checks, "make_blobs", make_small_blobs)
    if reason := exceptions(estimator).get(check.func.__name__):
        pytest.skip(reason)
    # Some checks are repeated with X in other containers, which one function reads for all.
    if type(estimator) not in (LapRLS, LapRLSRegressor, GraphSelector, AutoRegressor):
        if check.keywords.get("readonly_memmap") or "sparse_matrix" in check.func.__name__:
            pytest.skip("four learners cover it")
        monkeypatch.setattr(estimator_checks, "_generate_sparse_data", lambda X: [("csr", X)])
    else:
        # Each format occurs with every learner, and both as an array and as a matrix.
        start = (("sparse_matrix" in check.func.__name__) + is_regressor(estimator)) % 2
        generate = vars(estimator_checks)["_generate_sparse_data"]
        monkeypatch.setattr(
            estimator_checks,
            "_generate_sparse_data",
            lambda X: itertools.islice(generate(X), start, None, 2),
        )
    check(estimator)
