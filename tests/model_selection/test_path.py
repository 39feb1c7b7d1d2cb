import matplotlib
import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from lapmcm import TFMCM, AutoClassifier, LapMCM, LapRLS, LapSVM, regularization_path
from lapmcm.graph import KNNGraph
from lapmcm.kernels import DenseGram
from lapmcm.model_selection import hide_labels
from lapmcm.plotting import RegularizationPathDisplay
from lapmcm.problems import HuberEdges, Laplacian

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")
WEIGHTS = [0, *np.geomspace(0.01, 1e4, 10)]


@pytest.mark.parametrize(
    ("model", "parameter", "values"),
    [
        (LapRLS(), "gamma_i", WEIGHTS),
        (LapMCM(), "gamma_i", WEIGHTS[::-1]),
        (LapSVM(kernel="linear"), "gamma_a", np.geomspace(1e-5, 1, 10)),
        (LapRLS(extra_terms={"other": 1e-3 * Laplacian(graph=KNNGraph(2))}), "gamma_i", WEIGHTS),
        (LapMCM(), "C", np.geomspace(1, 1e3, 10)),
        (LapRLS(), "gamma", [0.1, "spread"]),
        (LapRLS(), "graph", [KNNGraph(3), KNNGraph(9)]),
        (TFMCM(), "gamma_i", [0.01, 0.02, 0]),
        (TFMCM(regularizer=HuberEdges()), "regularizer__delta", [0.01, 0.1]),
        (AutoClassifier(n_kernels=8), "self_training", [0, 1]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_model_is_that_of_a_separate_fit(model, parameter, values, blobs):
    X, _, y = blobs
    path = regularization_path(model, X, y, parameter, values)
    assert not hasattr(model, "result_")
    for value, found in zip(values, path.models, strict=True):
        fresh = clone(model).set_params(**{parameter: value}).fit(X, y)
        assert repr(found) == repr(fresh)
        assert found.result_.status == "optimal"
        assert found.result_.objective == agreeing(fresh.result_.objective)
        new = X + 0.1
        np.testing.assert_allclose(
            found.decision_function(new), fresh.decision_function(new), atol=2e-3
        )


@pytest.mark.parametrize("learner", [LapRLS, LapMCM, LapSVM])
def test_many_weights_share_one_factorisation_and_agree_with_cvxpy(learner, monkeypatch):
    X, y, settings = cancer()
    X, y, count, factorise = np.r_[X[:70], X[:5]], y[:75], [], DenseGram.deformed_solver
    counted = lambda *arguments: count.append(1) or factorise(*arguments)  # noqa: E731
    monkeypatch.setattr(DenseGram, "deformed_solver", counted)
    path = regularization_path(learner(gamma_a=1e-3, **settings), X, y, "gamma_i", WEIGHTS[1:])
    assert len(count) == 1
    for model in path.models[1::4]:
        assert model.result_.objective == agreeing(clarabel_optimum(model.to_cvxpy(X, y)))


def test_warm_starts_save_steps():
    X, y, settings = cancer()
    values = np.geomspace(0.05, 0.2, 5)
    warm = regularization_path(TFMCM(**settings), X, y, "gamma_i", values).models
    cold = [TFMCM(gamma_i=each, **settings).fit(X, y) for each in values]
    assert sum(each.n_iter_ for each in warm[1:]) < 0.8 * sum(each.n_iter_ for each in cold[1:])


def test_a_pipeline_and_the_display():
    X, truth = make_moons(100, noise=0.05, random_state=0)
    X, y = X * [1, 100], hide_labels(truth, per_class=2, random_state=0)
    path = regularization_path(
        make_pipeline(StandardScaler(), LapRLS()), X, y, "laprls__gamma_i", [0, 1, 100]
    )
    fresh = make_pipeline(StandardScaler(), LapRLS(gamma_i=1)).fit(X, y)
    np.testing.assert_allclose(
        path.models[1].decision_function(X), fresh.decision_function(X), atol=1e-6
    )
    assert sum(path.terms.values())[1] == agreeing(fresh[-1].result_.objective)
    display = RegularizationPathDisplay.from_path(path, X, truth)
    assert display.score_ax_.lines[0].get_ydata()[1] == fresh.score(X, truth)
    assert [line.get_label() for line in display.ax_.lines] == ["loss", "kernel", "graph"]


def test_bad_arguments(blobs):
    X, _, y = blobs
    for model, parameter, values, error, cause in [
        (LapRLS(), "gama_i", [1], ValueError, "gama_i"),
        (LapRLS(), "gamma_i", [], ValueError, "values must list"),
        (LapRLS(), "gamma_i", 1.0, ValueError, "values must list"),
        (LapRLS(), "gamma_i", [1, -1], ValueError, "gamma_i"),
        (SVC(), "C", [1], TypeError, "lapmcm's"),
    ]:
        with pytest.raises(error, match=cause):
            regularization_path(model, X, y, parameter, values)
