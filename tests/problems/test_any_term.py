"""Any convex expression reaches a solver of ours, and its certificate."""

import cvxpy as cp
import numpy as np
import pytest
from cases import (
    agreeing,
    cancer,
    clarabel_optimum,
    diabetes,
    log_uniform,
    peak_bytes,
    random_case,
)
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from numpy.testing import assert_allclose
from own_terms import CONIC, FORMULAS, PIECEWISE, QUADRATIC, OfModel, Written, random_term
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from lapmcm import (
    MCM,
    TFMCM,
    GraphClassifier,
    GraphRegressor,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
)
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import (
    AbsoluteLoss,
    ClassBalance,
    CoefficientL1,
    HingeLoss,
    HuberEdges,
    HuberLoss,
    KernelNorm,
    Laplacian,
    LogisticLoss,
    MarginBound,
    PLaplacian,
    SquaredHingeLoss,
    SquaredLoss,
    SquaredMarginBound,
    TrendFilter,
)
from lapmcm.solvers import FAST_SOLVERS, Solution, assess, solve

pytestmark = pytest.mark.filterwarnings(
    "ignore::lapmcm.exceptions.CollapseWarning",
    "ignore::lapmcm.exceptions.UnreachedWarning",
    "ignore:.*is being approximated",
)
SMOOTH = {"kernel": 1e-3 * KernelNorm(), "graph": 1e-3 * Laplacian()}


def small(model):
    """Return the model and 60 rows for it, of which two are the same."""
    X, y, settings = diabetes() if is_regressor(model) else cancer()
    X, y = X[:60].copy(), (y[:60] - 150) / 70 if is_regressor(model) else y[:60]
    X[-1] = X[1]
    settings |= {"graph": KNNGraph(4, weights="binary")}
    known = {name: value for name, value in settings.items() if name in model.get_params()}
    return clone(model).set_params(**known), X, y


def check_certificate(result):
    assert result.status == "optimal"
    assert result.gap <= 1e-7 and result.dual_residual <= 1e-7
    return result


def certified(model, *data, **fit_params):
    return check_certificate(model.fit(*data, **fit_params).result_)


def check_optimum(result, program):
    optimum = clarabel_optimum(program)
    if np.isinf(optimum):  # Its point lies just outside an atom's domain.
        optimum = program.solution.opt_val
    # Our objective is the expression's at a feasible point, so Clarabel may stop slightly above.
    is_slightly_above = 0 < optimum - result.objective < 1e-4 * abs(optimum)
    is_beaten = program.status == "optimal_inaccurate" and is_slightly_above
    assert is_beaten or result.objective == agreeing(optimum)


def check_against_clarabel(model, *data, **fit_params):
    result = certified(model, *data, **fit_params)
    check_optimum(result, model.to_cvxpy(*data, **fit_params))
    return result


def problem_of(model):
    model, X, y = small(model)
    return model.to_problem(X, y)


def block_kinds(model, *data):
    """Return the kinds of the form's blocks, and the names of the terms that are left as cones."""
    form = model.to_problem(*data).form()
    return sorted(each.kind for each in form.blocks.values()), list(form.conics)


@pytest.mark.parametrize("name", FORMULAS)
def test_every_formula_agrees_with_clarabel(name, monkeypatch):
    problem = problem_of(LapMCM(gamma_a=0.01, gamma_i=1, regularizer=Written(name)))
    with monkeypatch.context() as patch:  # No general solver may run under the name of ours.
        patch.delattr(SolvingChain, "solve_via_data")
        result = check_certificate(solve(problem))
    check_optimum(result, problem.to_cvxpy())
    assert result.solver == ("newton" if name in QUADRATIC else "interior-point")
    assert bool(problem.form().conics) == (name in CONIC)
    assert check_certificate(solve(problem, "cvxpy")).objective == agreeing(result.objective)


@pytest.mark.parametrize("name", [name for name in FORMULAS if name != "perspective"])
def test_so_it_does_without_a_kernel_norm(name):
    """The perspective has no minimum there: it only falls as f[0] does."""
    check_against_clarabel(*small(TFMCM(gamma_a=0, gamma_i=1, regularizer=Written(name))))


@pytest.mark.parametrize("name", [*CONIC, "dead zone", "prior"])
def test_so_it_does_without_a_whole_kernel(name):
    settings = {"gamma_a": 1e-3, "gamma_i": 30, "regularizer": Written(name)}
    model, X, y = small(LapRLS(rank=10, solver="interior-cg", **settings))
    check_against_clarabel(model, X, y)
    check_against_clarabel(LapRLS(**settings), None, y, adjacency=model.graph_)


@pytest.mark.parametrize("seed", range(40))
def test_random_compositions_agree_with_clarabel(seed):
    random, X, y, sample_weight, settings = random_case(seed)
    weights = {"gamma_a": log_uniform(random, 1e-4, 1), "gamma_i": log_uniform(random, 1e-2, 1e2)}
    learner = [LapRLS, LapSVM, LapMCM, TFMCM][seed % 4]
    model = learner(regularizer=random_term(random), **weights, **settings)
    assert check_against_clarabel(model, X, y, sample_weight).solver in FAST_SOLVERS


@pytest.mark.parametrize("weight", [1e-8, 1e6])
@pytest.mark.parametrize("name", ["dead zone", "power", "norm2", "log cosh", "smooth plus jumps"])
def test_tiny_and_huge_weights(name, weight):
    model, X, y = small(LapMCM(gamma_a=0.01, gamma_i=weight, regularizer=Written(name)))
    check_against_clarabel(model, X, y)

    # At such a weight the optimum hardly depends on the term, but it does once a factor cancels it.
    cancelling = Written(lambda *arguments: FORMULAS[name](*arguments) / weight)
    found = certified(model.set_params(regularizer=cancelling), X, y)
    assert found.terms["graph"] > 1e-3 * found.objective
    model.set_params(gamma_i=1, regularizer=Written(name))
    check_optimum(found, model.to_cvxpy(X, y))


@pytest.mark.parametrize(
    "model",
    [LapRLS(), LapSVM(), LapMCM(), LapRLSRegressor(), TFMCM(), TFMCMRegressor(), LapMCMSelector()],
    ids=repr,
)
@pytest.mark.parametrize(
    "term", [*map(Written, ["node norms", "log cosh", "shared width"]), PLaplacian()], ids=repr
)
def test_every_learner_takes_them_with_its_defaults(model, term):
    model, X, y = small(model)
    result = check_against_clarabel(model.set_params(regularizer=term), X, y)
    assert result.solver in FAST_SOLVERS


@pytest.mark.parametrize(
    ("name", "twin", "gamma_a"),
    [
        *((name, Laplacian(), 0.01) for name in ("sum_squares", "quad_form", "squared norm")),
        *(
            (name, TrendFilter(), gamma_a)
            for name in ("norm1", "epigraph")
            for gamma_a in (0, 0.01)
        ),
        *((name, HuberEdges(), 0.01) for name in ("huber", "split")),
    ],
)
def test_a_built_in_formula_is_solved_as_ours_is_whatever_its_spelling(name, twin, gamma_a):
    learner = LapRLS if gamma_a else TFMCM
    cases = [small(learner(gamma_a=gamma_a, regularizer=each)) for each in (Written(name), twin)]
    assert block_kinds(*cases[0]) == block_kinds(*cases[1])
    own, ours = (certified(*each) for each in cases)
    assert (own.solver, own.objective) == (ours.solver, agreeing(ours.objective))


@pytest.mark.parametrize(
    ("formula", "twin"),
    [
        (lambda m: m.weights @ cp.square(m.decision - m.y), SquaredLoss()),
        (lambda m: m.weights @ cp.abs(m.y - m.decision), AbsoluteLoss()),
        (lambda m: m.weights @ cp.huber(m.y - m.decision), HuberLoss()),
        (lambda m: m.weights @ cp.pos(1 - m.margins), HingeLoss()),
        (lambda m: m.weights @ cp.square(cp.neg(m.margins - 1)), SquaredHingeLoss()),
    ],
)
def test_so_is_a_loss(formula, twin, blobs):
    X, _, y = blobs
    weights, norm = np.linspace(1, 3, len(y)), OfModel(lambda m: 1e-3 * m.kernel_norm)
    own, ours = (
        GraphClassifier(terms=SMOOTH | terms).to_problem(X, y, weights)
        for terms in ({"loss": OfModel(formula), "kernel": norm}, {"loss": twin})
    )
    assert own.form().blocks["loss"].kind == ours.form().blocks["loss"].kind
    expected = check_certificate(solve(ours))
    assert check_certificate(solve(ours, "cvxpy")).objective == agreeing(expected.objective)
    for solver, chosen in ("auto", expected.solver), ("cvxpy", "cvxpy"):
        found = check_certificate(solve(own, solver))
        assert (found.solver, found.objective) == (chosen, agreeing(expected.objective)), solver


def test_a_quadratic_expression_tunes_itself(blobs):
    X, _, y = blobs
    own, ours = (LapRLSCV(regularizer=r).fit(X, y) for r in (Written("sum_squares"), Laplacian()))
    assert_allclose(own.decision_function(X), ours.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    "terms",
    [
        {"loss": LogisticLoss()},
        {"loss": OfModel(lambda m: m.weights @ cp.exp(-m.margins))},
        {"loss": OfModel(lambda m: cp.norm(m.y - m.decision))},
        {"loss": HingeLoss(), "graph": 1e-3 * PLaplacian(1.37)},
        {"loss": HingeLoss(), "balance": ClassBalance()},
        {"loss": SquaredLoss(), "balance": ClassBalance(slack=0.05, mean=0.2)},
        {"loss": HingeLoss(), "sparse": 1e-3 * CoefficientL1()},
        {"loss": HingeLoss(), "bound": MarginBound(), "second": SquaredMarginBound()},
    ],
)
def test_losses_and_constraints_are_solved_for_each_class(terms, blobs):
    X, y = blobs[0][:45], blobs[2][:45]
    model = GraphClassifier(terms=SMOOTH | terms, graph=KNNGraph(4))
    result = certified(model, X, y)
    optima = [clarabel_optimum(model.to_cvxpy(X, y, positive_class=k)) for k in range(3)]
    assert (result.solver, result.objective) == ("interior-point", agreeing(sum(optima)))


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_targets_may_have_any_scale(scale):
    terms = SMOOTH | {"loss": OfModel(lambda m: scale * cp.norm(m.y - m.decision) / 10)}
    model, X, y = small(GraphRegressor(terms=terms))
    expected = clarabel_optimum(
        clone(model).set_params(terms__loss__weight=1 / scale).to_cvxpy(X, y)
    )
    assert certified(model, X, scale * y).objective / scale**2 == agreeing(expected)


@pytest.mark.parametrize(
    ("formula", "reason", "solver"),
    [
        (lambda m: cp.lambda_max(cp.diag(m.f[:4]) + np.ones((4, 4))), "semidefinite", "splitting"),
        (lambda m: cp.normNuc(cp.reshape(m.f[:6], (2, 3), order="F")) / 10, "prox", "splitting"),
        (lambda m: (0, [m.kernel_norm <= 1]), "more than a multiple of the kernel norm", "cvxpy"),
    ],
)
def test_what_is_left_goes_further_with_a_reason_and_a_gap(formula, reason, solver):
    model, X, y = small(LapRLS(gamma_a=1e-3, extra_terms={"odd": OfModel(formula)}))
    assert check_against_clarabel(model, X, y).solver == solver
    declined = model.explain(X, y).declined
    assert all("'odd'" in declined[name] for name in ("newton", "interior-point"))
    assert reason in declined["interior-point"]


def test_a_concave_use_of_the_kernel_norm_is_refused():
    model, X, y = small(LapRLS(extra_terms={"odd": OfModel(lambda m: -m.kernel_norm)}))
    with pytest.raises(ValueError, match=r"'odd'.*not convex"):
        model.fit(X, y)


@pytest.mark.parametrize("solver", ["clarabel", "ecos", "osqp"])
@pytest.mark.parametrize(
    "model", [TFMCM(), LapRLS(gamma_a=1e-3, regularizer=HuberEdges())], ids=repr
)
def test_back_ends_are_certified_on_the_built_in_terms_too(model, solver):
    model, X, y = small(model)
    certified(model.set_params(solver=solver), X, y)


@pytest.mark.parametrize("solver", ["clarabel", "ecos", "scs"])
def test_so_they_are_on_a_power(solver):
    model, X, y = small(LapMCM(gamma_a=0.01, gamma_i=1, regularizer=PLaplacian(), solver=solver))
    rows = slice(8, 24) if solver == "scs" else slice(24)  # SCS takes seconds on more rows.
    check_against_clarabel(model, X[rows], y[rows])


@pytest.mark.parametrize("name", ["power", "log cosh", "smooth plus jumps", "budget", "entr"])
def test_the_gap_of_an_unfinished_solve_bounds_its_error(name):
    problem = problem_of(LapMCM(gamma_a=0.01, gamma_i=1, regularizer=Written(name)))
    optimum = solve(problem).objective
    for solver, most in ("interior-point", 4), ("clarabel", 7):
        for steps in 2, most:
            with pytest.warns(ConvergenceWarning, match="max_iter"):
                result = solve(problem, solver, max_iter=steps)
            assert result.objective - optimum <= result.gap * abs(result.objective) < np.inf, solver
        assert result.gap < 1, solver  # A larger gap would bound the error of any point.


def falling(cost):
    return lambda m: (cost(u := cp.Variable()), [u >= cp.norm(m.f)])


@pytest.mark.parametrize("solver", ["auto", "interior-cg", "cvxpy"])
@pytest.mark.parametrize(
    ("formula", "verdict"),
    [
        (lambda m: (0, [m.f[0] >= 1, m.f[0] <= 0]), "infeasible"),
        (lambda m: (0, [m.f[0] == 1, m.f[0] == 1.001]), "infeasible"),
        (lambda m: (0, [cp.norm(m.f) <= 1, cp.sum(m.f) >= 60]), "infeasible"),
        (lambda m: (-cp.log(m.b), [m.b <= -1]), "infeasible"),
        (lambda m: (0, [(u := cp.Variable(3)) >= 1, cp.sum(u) <= 0]), "infeasible"),
        (lambda m: cp.Variable(), "unbounded"),
        (lambda m: cp.max(cp.Variable(3)), "unbounded"),
        (falling(lambda u: -u), "unbounded"),
        (lambda m: 1e3 * m.b, "unbounded"),
    ],
)
def test_a_term_that_leaves_no_optimum_is_named(formula, verdict, solver):
    terms = {
        "fine": ClassBalance(slack=5) if verdict == "infeasible" else Written("norm1"),
        "bad": OfModel(formula),
    }
    model, X, y = small(LapSVM(gamma_a=1e-3, extra_terms=terms, solver=solver, rank=10))
    with pytest.raises(ValueError, match=rf"{verdict}: [^']*the term 'bad' \(OfModel\)"):
        model.fit(X, y)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_terms_that_contradict_each_other_are_named_together(solver):
    terms = {"low": ClassBalance(mean=-1), "free": PLaplacian(), "high": ClassBalance(mean=1)}
    model, X, y = small(LapRLS(extra_terms=terms, solver=solver))
    with pytest.raises(ValueError, match=r"terms 'low' \(ClassBalance\) and 'high' \(ClassBal"):
        model.fit(X, y)


def test_a_far_optimum_is_not_taken_for_none():
    far = {"far": OfModel(lambda m: (0, [1e-8 * m.b >= 1]))}
    model, X, y = small(LapRLS(gamma_a=1e-3, extra_terms=far))
    assert certified(model, X, y).intercept == pytest.approx(1e8)


def test_constraints_meet_the_range_of_the_kernel():
    """Two equal rows cannot have different values."""
    apart = {"apart": OfModel(lambda m: (0, [m.f[1] >= m.f[-1] + 1]))}
    model, X, y = small(LapRLS(extra_terms=apart))
    with pytest.raises(ValueError, match=r"infeasible.*'apart'"):
        model.fit(X, y)


@pytest.fixture(scope="module")
def many_rows():
    X, truth = make_moons(5100, noise=0.1, random_state=0)
    return X, hide_labels(truth, share=0.05, random_state=0), KNNGraph(3).build(X)


@pytest.mark.parametrize("has_features", [True, False])
@pytest.mark.parametrize("name", ["dead zone", "power", "norm2", "variance", "squared mean"])
def test_many_rows_need_no_square_matrix(name, has_features, many_rows):
    X, y, graph = many_rows
    model = LapMCM(gamma_a=1e-3, gamma_i=1, regularizer=Written(name), tol=1e-2)
    model.set_params(rank=20 if has_features else "auto")
    peak = peak_bytes(model.fit, X if has_features else None, y, adjacency=graph)
    assert (model.result_.solver, model.result_.status) == ("interior-cg", "optimal")
    assert peak < len(X) ** 2 * 8 / 2


@pytest.mark.parametrize("model", [MCM(), LapMCMSelector(), TFMCMRegressor()], ids=repr)
def test_extra_terms_reach_the_learners_with_a_statement_of_their_own(model):
    model, X, y = small(model)
    plain = model.fit(X, y).result_.objective
    model.set_params(extra_terms={"small": OfModel(lambda m: cp.norm(m.f) / 100)})
    result = check_against_clarabel(model, X, y)
    assert result.objective > plain
    assert result.terms["small"] > 0


@pytest.mark.parametrize("name", PIECEWISE)
def test_the_form_of_a_recognised_term_has_its_value_everywhere(name):
    model, X, y = small(LapRLS(gamma_a=1e-3, gamma_i=100, regularizer=Written(name)))
    problem, random = model.to_problem(X, y), np.random.default_rng(0)
    assert problem.form().blocks["graph"].kind == "operator"
    for size in 0.01, 0.1, 1:
        point = Solution(random.normal(0, size, len(X)), 0.3)
        found = assess(problem.form(), 0, point).objective
        assert found == pytest.approx(problem.evaluate(0, point).objective, rel=1e-12)
