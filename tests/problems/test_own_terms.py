import pickle

import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum, diabetes
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import lapmcm
from lapmcm import (
    MCM,
    TFMCM,
    GraphClassifier,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
    check_regularizer,
)
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold
from lapmcm.problems import (
    HingeLoss,
    HuberEdges,
    KernelNorm,
    L1Regularizer,
    Laplacian,
    PLaplacian,
    Problem,
    QuadraticRegularizer,
    Regularizer,
    Term,
    TrendFilter,
)
from lapmcm.solvers import FAST_SOLVERS, explain, solve
from lapmcm.testing import _cases


class OwnHuber(Regularizer):
    delta: float = 0.1

    def expression(self, f, graph):
        return cp.sum(cp.huber(graph.difference() @ f, self.delta))


class SplitHuber(Regularizer):
    """The same function, as the best split of each difference into a smooth part and a jump."""

    delta = 0.1

    def expression(self, f, graph):
        smooth, jump = cp.Variable(graph.n_edges), cp.Variable(graph.n_edges)
        cost = cp.sum_squares(smooth) + 2 * self.delta * cp.norm1(jump)
        return cost, [smooth + jump == graph.difference() @ f]


class Biharmonic(QuadraticRegularizer):
    def operator(self, graph):
        return graph.laplacian()


class Bending(L1Regularizer):
    def operator(self, graph):
        return graph.laplacian().toarray()


class Unknown(Term):
    def expression(self, model):
        return cp.abs(model.f[0] + 1j * model.f[1] - cp.Variable(complex=True))


def test_regularizers_work_in_every_learner():
    check_regularizer(Biharmonic() + 0.1 * Bending() + HuberEdges())


@pytest.mark.parametrize("case", list(_cases()), ids=lambda case: case[0])
def test_a_compiled_block_is_the_built_in_one_in_every_learner(case):
    _, model, X, y = case
    reference = clone(model).set_params(regularizer=HuberEdges()).to_problem(X, y)
    optimum = solve(reference).objective
    for own in OwnHuber(), SplitHuber():
        problem = clone(model).set_params(regularizer=own).to_problem(X, y)
        assert not problem.pieces()[0][1].form().conics
        for solver in "auto", "cvxpy":
            result = solve(problem, solver)
            assert (result.status, result.objective) == ("optimal", agreeing(optimum)), solver


@pytest.mark.parametrize(
    ("own", "built_in", "solver"),
    [
        (OwnHuber(0.2), HuberEdges(0.2), "interior-point"),
        (SplitHuber(delta=0.2), HuberEdges(0.2), "interior-point"),
        (Biharmonic(), Laplacian(power=2), "newton"),
        (Bending(), TrendFilter(order=1), "interior-point"),
        (PLaplacian(p=2), Laplacian(), "newton"),
    ],
)
def test_the_same_function_gives_the_same_optimum(own, built_in, solver):
    X, y, settings = cancer()
    found, expected = (
        LapMCM(gamma_a=0.01, regularizer=each, **settings).fit(X[:80], y[:80]).result_
        for each in (own, built_in)
    )
    assert found.solver == solver
    assert found.objective == agreeing(expected.objective)


@pytest.mark.parametrize("regularizer", [OwnHuber, SplitHuber])
def test_hyperparameters_are_cloned_pickled_and_searched(regularizer, binary_blobs):
    X, truth, y = binary_blobs
    model = LapRLS(gamma_a=0.001, regularizer=3 * regularizer(delta=0.5))
    assert clone(model).regularizer.get_params() == {"delta": 0.5, "weight": 3, "graph": None}
    search = GridSearchCV(model, {"regularizer__delta": [0.01]}, cv=LabeledKFold(2)).fit(X, y)
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (restored.regularizer.delta, model.regularizer.delta) == (0.01, 0.5)
    assert restored.score(X, truth) == 1


def test_a_regularizer_may_have_its_own_constructor(blobs):
    class Scaled(Regularizer):
        def __init__(self, factor=1.0):
            self.factor = factor

        def expression(self, f, graph):
            return self.factor * cp.sum_squares(graph.difference() @ f)

    X, _, y = blobs
    own = clone(LapRLS(gamma_a=0.01, gamma_i=1, regularizer=2 * Scaled(3))).fit(X, y)
    assert own.result_.objective == agreeing(
        LapRLS(gamma_a=0.01, gamma_i=6).fit(X, y).result_.objective
    )


@pytest.mark.parametrize(
    "model",
    [
        LapMCM(),
        LapSVM(),
        LapRLS(),
        TFMCM(),
        TFMCM(gamma_a=0),
        MCM(),
        LapRLSRegressor(),
        TFMCMRegressor(),
        LapMCMSelector(),
    ],
)
def test_every_fast_solver_declines_an_unknown_term(model):
    X, y, _ = cancer() if hasattr(model, "class_weight") else diabetes()
    known = model.to_problem(X[:60], y[:60])
    problem = Problem(known.data, known.terms | {"novel": Unknown()}, epsilon=known.epsilon)
    assert explain(known).solver in FAST_SOLVERS
    assert explain(problem).accepted == ["cvxpy"]
    for solver in FAST_SOLVERS:
        with pytest.raises(ValueError, match="cannot take this problem"):
            solve(problem, solver)


NEED_ARGUMENTS = [
    "RegularizerSum",
    "RegularizerDifference",
    "TermDifference",
    "Reweighted",
    "HypergraphTV",
]
CONCRETE_TERMS = [
    each
    for each in map(vars(lapmcm.problems).get, lapmcm.problems.__all__)
    if isinstance(each, type) and issubclass(each, Term | Regularizer)
    if not each.__abstractmethods__ and each.__name__ not in NEED_ARGUMENTS
]


@pytest.mark.parametrize("parent", CONCRETE_TERMS)
def test_no_built_in_term_lends_its_fast_path_to_an_overridden_expression(parent, blobs):
    child = type("Child", (parent,), {"expression": lambda self, *arguments: cp.Constant(1)})
    model = GraphClassifier(terms={"loss": HingeLoss(), "kernel": KernelNorm(), "child": child()})
    form = model.to_problem(blobs[0], blobs[2]).form()
    assert (list(form.blocks), form.quadratic.nnz, form.kernel_weight) == (["loss"], 0, 2)
    constant = form.constant + sum(each[0].constant for each in form.conics.values())
    assert (constant, form.curvatures.sum(), form.coefficient_l1) == (1, 0, 0)


def test_an_overridden_operator_keeps_the_fast_path():
    class Doubled(Laplacian):
        def operator(self, graph):
            return 2 * super().operator(graph)

    X, y, settings = cancer()
    model = LapMCM(C=100, gamma_a=0.01, gamma_i=0.25, regularizer=Doubled(), **settings).fit(X, y)
    assert model.result_.solver == "newton"
    assert model.result_.objective == agreeing(1.6962010) == clarabel_optimum(model.to_cvxpy(X, y))


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        (lambda f: -cp.sum_squares(f), "is not convex"),
        (lambda f: cp.square(f), r"has shape \(90,\)"),
        (lambda f: cp.sum(np.ones((2, 3)) @ f), "cannot be stated"),
        (lambda f: None, "returned None"),
        (lambda f: (0, [cp.norm(f) >= 1]), "constraint that is not convex"),
    ],
)
def test_a_faulty_term_is_named(expression, fault, blobs):
    faulty = type("Faulty", (Regularizer,), {"expression": lambda self, f, graph: expression(f)})
    with pytest.raises(ValueError, match=rf"'graph' \(Faulty\).*{fault}"):
        LapMCM(regularizer=faulty()).fit(blobs[0], blobs[2])


def test_an_operator_of_the_wrong_shape_is_named(blobs):
    class Narrow(QuadraticRegularizer):
        def operator(self, graph):
            return np.eye(3)

    with pytest.raises(ValueError, match=r"Narrow.*shape \(3, 3\)"):
        LapMCM(regularizer=Narrow()).fit(blobs[0], blobs[2])


def test_check_regularizer_catches_an_operator_that_is_not_repeatable():
    random = np.random.default_rng(0)

    class Fickle(QuadraticRegularizer):
        def operator(self, graph):
            return random.uniform(1, 9) * graph.difference()

    with pytest.raises(AssertionError, match="where the reference has"):
        check_regularizer(Fickle())


@pytest.mark.parametrize("default", [(0.5, 0.5), None, [1, 2], {"a": 1}, np.ones(2), Laplacian()])
def test_any_unannotated_value_is_a_hyperparameter(default):
    class Mixed(Biharmonic):
        mix = default
        delta = 0.1

    assert Mixed().get_params(deep=False)["mix"] is Mixed.mix is default
    assert clone(LapRLS(regularizer=Mixed())).set_params(regularizer__mix=3).regularizer.mix == 3
    assert (Mixed(0.2, mix=4).delta, Mixed(mix=4).mix) == (0.2, 4)


def test_an_unannotated_graph_is_the_terms_own():
    class Far(Biharmonic):
        graph = KNNGraph(20)

    assert Far().graph.n_neighbors == 20


def test_code_stores_and_own_constructors_stay_as_they_are():
    class Parent(Biharmonic):
        def __init__(self, size=1):
            self.size = size

    class Child(Parent):
        kept = None

    class Logged(Biharmonic):
        seen = []  # noqa: RUF012
        transform = staticmethod(np.abs)

    assert Child(2).get_params() == {"size": 2}
    assert set(Logged().get_params()) == {"weight", "graph"}
