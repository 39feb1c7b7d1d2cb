"""A batch's arrays state the same problems as the forms do, and a mask the same as a refit."""

import numpy as np
import pytest

from lapmcm import TFMCM, GraphRegressor, LapMCM, LapRLS, LapSVM, TFMCMRegressor
from lapmcm.problems import (
    BatchColumn,
    GroupTrendFilter,
    HuberEdges,
    HuberLoss,
    KernelNorm,
    LabelMask,
    Laplacian,
    LogisticLoss,
    MarginBound,
    PLaplacian,
    TrendFilter,
    can_mask_labels,
    compute_row_costs,
    create_batches,
    select_costs,
)
from lapmcm.solvers import solve
from lapmcm.solvers._batch_gap import BatchIterate, compute_duality_gaps
from lapmcm.solvers._certificate import assess
from lapmcm.solvers._solver import Solution
from lapmcm.solvers.linear_systems import flatten_indices

ROW_COUNT = 30
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROW_COUNT, 3))
CLASSES = np.where(np.arange(ROW_COUNT) < 15, np.arange(ROW_COUNT) % 3, -1)
TARGETS = np.where(CLASSES[:, None] < 0, np.nan, X[:, :2] + 1)
PARTIAL_TARGETS = np.where(np.eye(ROW_COUNT, 2, k=-2), np.nan, TARGETS)
SAMPLE_WEIGHTS = RANDOM.uniform(0.5, 2, ROW_COUNT)
WEIGHTS = {"gamma": 0.5, "gamma_a": 0.01, "gamma_i": 1.0}
JOINT_TERMS = {"loss": HuberLoss(0.3), "kernel": 0.01 * KernelNorm(), "graph": GroupTrendFilter()}
CASES = {
    "squared loss": (LapRLS(regularizer=HuberEdges() + Laplacian(), **WEIGHTS), CLASSES),
    "hinge": (LapSVM(regularizer=PLaplacian(), intercept_penalty=0.3, **WEIGHTS), CLASSES),
    "squared bound": (LapMCM(fit_intercept=False, **WEIGHTS), CLASSES),
    "linear bound": (TFMCM(**WEIGHTS), CLASSES),
    "tube": (TFMCMRegressor(**WEIGHTS), TARGETS),
    "joint bound": (TFMCM(regularizer=GroupTrendFilter(), **WEIGHTS), CLASSES),
    "joint with unknown entries": (GraphRegressor(terms=JOINT_TERMS), PARTIAL_TARGETS),
}


def create_batch(columns):
    ((batch, _),) = create_batches(columns)
    return batch


def compute_box_costs(rows, t):
    """Return the cost of the rows, where a violated constraint costs its violation."""
    feasible_t = t.clip(*rows.domain)
    costs = compute_row_costs(feasible_t, rows.lower, rows.upper, rows.ridge)
    return costs + np.abs(t - feasible_t).sum(axis=0)


@pytest.mark.parametrize("name", CASES)
def test_masked_columns_cost_what_the_problems_without_those_labels_do(name):
    model, y = CASES[name]
    problem = model.to_problem(X, y, SAMPLE_WEIGHTS)
    heavier = problem.replace(terms={key: 3 * term for key, term in problem.terms.items()})
    columns = [BatchColumn(problem.form(), 0)]
    for weighted_problem, hidden in (problem, [0, 4]), (heavier, [1, 2, 3, 9]):
        weights = np.where(np.isin(np.arange(ROW_COUNT), hidden), 0.0, SAMPLE_WEIGHTS**2)
        mask = LabelMask(weighted_problem, weights)
        columns += [
            BatchColumn(weighted_problem.form(), k, mask) for k in range(problem.n_solutions)
        ]
    batch = create_batch(columns)
    structure, data, labels = batch.structure, batch.data, batch.labels

    x = np.random.default_rng(1).normal(size=(structure.layout.size, len(batch)))
    shared_rows = select_costs(data.shared_rows, data.row_groups, axis=0)
    costs = compute_box_costs(shared_rows, shared_rows.offset - structure.operator @ x)
    subvectors = x.take(flatten_indices(labels.get_subvector_indices(ROW_COUNT)))
    label_t = labels.rows.offset - labels.multiply(subvectors)
    costs += compute_box_costs(labels.rows, label_t).sum(axis=(0, 1))
    costs += (data.linear_costs * x).sum(axis=0)
    costs += data.quadratic_weights * (x * (structure.quadratic @ x)).sum(axis=0) / 2

    for index, column in enumerate(columns):
        form = column.get_masked_form()
        rows = form.columns[column.column]
        form_x = x[np.argsort(structure.variable_order), index]
        f = form_x[: len(form.kernel)]
        expected = compute_box_costs(rows, rows.offset - rows.operator @ form_x)
        expected += rows.linear @ form_x + f @ (form.quadratic @ f) / 2
        assert costs[index] == pytest.approx(expected, rel=1e-12)
        assert data.kernel_weights[index] == form.kernel_weight
        assert data.scalar_costs[:, index].repeat(form.width).tolist() == form.costs.tolist()


def test_a_batch_has_one_kernel_one_graph_and_proportional_quadratics():
    problem = LapRLS(regularizer=TrendFilter() + Laplacian(), **WEIGHTS).to_problem(X, CLASSES > 0)
    regularizers = [
        5 * TrendFilter() + 0.1 * Laplacian(),
        TrendFilter(1) + Laplacian(),
        TrendFilter() + Laplacian(2),
        TrendFilter(),
    ]
    problems = [problem.replace(terms=problem.terms | {"graph": term}) for term in regularizers]
    other_kernel = LapRLS(regularizer=regularizers[0]).to_problem(X, CLASSES > 0)
    columns = [BatchColumn(variant.form(), 0) for variant in [problem, *problems, other_kernel]]
    groups = [indices.tolist() for _, indices in create_batches(columns)]
    assert groups == [[0, 1], [2], [3], [4], [5]]


def test_a_compiled_loss_takes_no_mask():
    problem = LapRLS(regularizer=PLaplacian()).to_problem(X, CLASSES)
    assert can_mask_labels(problem)
    assert not can_mask_labels(problem.replace(terms=problem.terms | {"loss": LogisticLoss()}))


def test_a_second_bound_is_compiled_and_takes_no_mask_beside_unknown_entries():
    y = np.where(np.isnan(PARTIAL_TARGETS), np.nan, PARTIAL_TARGETS > 1)
    assert can_mask_labels(LapMCM().to_problem(X, y))
    assert not can_mask_labels(LapMCM(extra_terms={"second": MarginBound()}).to_problem(X, y))


def test_the_gaps_of_all_columns_equal_the_certificate_where_the_dual_has_no_equality():
    model = LapSVM(regularizer=HuberEdges() + Laplacian(), fit_intercept=False, **WEIGHTS)
    problem = model.to_problem(X, CLASSES)
    form = problem.form()
    batch = create_batch([BatchColumn(form, column) for column in range(3)])
    optimum = solve(problem)
    coef = optimum.coef * [1.0, 0.999, 0.9]
    multipliers = {name: z * [1.0, 0.99, 0.8] for name, z in optimum.multipliers.items()}
    f = form.kernel @ coef
    label_multipliers = multipliers["loss"][None, :, None]
    split_values = batch.structure.operator @ f
    iterate = BatchIterate(f, coef[:, None], multipliers["graph"], label_multipliers, split_values)
    objectives, gaps = compute_duality_gaps(batch.structure, batch.data, batch.labels, iterate)
    for column in range(3):
        column_multipliers = {name: z[:, column] for name, z in multipliers.items()}
        expected = assess(form, column, Solution(coef[:, column], multipliers=column_multipliers))
        assert objectives[column] == pytest.approx(expected.objective, rel=1e-10)
        assert gaps[column] == pytest.approx(expected.gap, rel=1e-6, abs=1e-10)
    assert gaps[0] < 1e-7 < 1e-2 < gaps[2]
