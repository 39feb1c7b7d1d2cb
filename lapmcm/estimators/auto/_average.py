"""The members' fits, and the weighted mean of their predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._linalg import LeaveOneOut, LowRankPlusDiagonal
from lapmcm._utils import FitClock, Floats, Indices, collecting
from lapmcm.estimators.auto._evidence import evidence_without_each
from lapmcm.estimators.auto._members import Kernels, Member
from lapmcm.graph import Graph
from lapmcm.kernels import ColumnExpansion, Gram, LowRankGram, Predictor
from lapmcm.problems import Data, laprls_primal
from lapmcm.solvers import Result, solve

#: Up to this ratio of a kernel's trace to the ridge, rounding is far below the default tolerance.
SAFE_CONDITION_NUMBER = 3e6


@dataclass(frozen=True, eq=False)
class Average:
    """Members that are fitted on the same labels. It is linear in their values."""

    kernels: Kernels
    members: list[Member]
    labels: Labels
    #: Each member's solve, on the labelled rows alone.
    results: list[Result]
    #: Their λ on those rows, and their b.
    coefs: list[Floats]
    intercepts: list[Floats]
    #: For each member with its own kernel, the rows of its expansion and their coefficients.
    expansions: list[tuple[Indices, Floats] | None]

    @classmethod
    def fit(cls, kernels: Kernels, members: list[Member], labels: Labels, tol: float) -> "Average":
        """Each member is LapRLS without a graph term, since its kernel holds the graph."""
        matrices = kernels.on(labels.rows)
        size = len(labels.rows)
        no_edges = Graph(sparse.csr_array((size, size)))
        fitted_members = []
        results = []
        expansions = []
        for member in members:
            gram, part = matrices(member)
            data = Data(gram, no_edges, np.arange(size), labels.values, labels.weights)
            ridge, result = solve_member(data, member.ridge, kernels.fit_intercept, tol)
            fitted_members.append(replace(member, ridge=ridge))
            results.append(result)
            coef = member.weight * member.own_share * result.coef
            expansions.append(None if part is None else _expansion(part, labels.rows, coef))
        FitClock.current().report(f"{len(members)} solves on {size} rows: {results[-1].status}")
        coefs, intercepts = [each.coef for each in results], [each.intercept for each in results]
        return cls(kernels, fitted_members, labels, results, coefs, intercepts, expansions)

    @property
    def intercept(self) -> Floats:
        return squeeze_columns(self._weights @ self.intercepts)

    @property
    def coef(self) -> Floats:
        """The mean of the members' λ, on all rows."""
        return squeeze_columns(self._on_all_rows(self._weights))

    def predictor(self) -> Predictor:
        """Return the mean of f + b. Each common kernel is expanded once, for all members."""
        common, shares = self.kernels.common, np.array([each.shares for each in self.members])
        parts, decisions = [], np.zeros((self.labels.n_rows, self.labels.values.shape[1]))
        for summand, weights in zip(common.summands, self._weights * shares.T, strict=True):
            if weights.any():
                coef = summand.scale * self._on_all_rows(weights)
                parts += summand.out_of_sample(coef)
                decisions += summand.gram @ coef
        if own := [(m.kernel, *e) for m, e in zip(self.members, self.expansions, strict=True) if e]:
            assert self.kernels.reader is not None
            part = ColumnExpansion(self.kernels.reader, *map(list, zip(*own, strict=True)))
            parts.append(part)
            decisions += part.at(common.X, common.X)
        return common.predictor_of(parts, squeeze_columns(decisions)).shifted(self.intercept)

    def held_out(self) -> Floats:
        """Return each label's decision values without it, or NaN where it cannot be held out.

        The members are weighed anew without that label, since their evidence has seen it.
        """
        labels, found = self.labels, np.full(self.labels.values.shape, np.nan)
        if not self.kernels.can_weigh(labels):
            return found
        for columns, positions, own in labels.group_columns():
            matrices, noise = self.kernels.on(own.rows), labels.weights.mean() / own.weights
            logs, residuals = [], []
            for member in self.members:
                system = _with_noise(matrices(member)[0], member.ridge * noise)
                fit = LeaveOneOut(system, own.values)
                change = evidence_without_each(own, fit.coef, fit.residuals, fit.variances)
                logs.append(np.log(member.weight) + change)
                if not self.kernels.fit_intercept:  # The evidence always leaves it free.
                    fit = LeaveOneOut(system, own.values, fit_intercept=False)
                residuals.append(fit.residuals)
            mean = np.einsum("ml,mlc->lc", softmax(logs, axis=0), residuals)
            found[np.ix_(positions, columns)] = own.values - mean
        return found

    def in_common_kernels(self) -> Member:
        """Return the mean member, with graph-free common kernels in place of column kernels."""
        shares = self.kernels.mean_of(self.members).shares
        if any(each.kernel for each in self.members):
            is_plain = ~self.kernels.on_graph
            shares = shares + (1 - shares.sum()) * is_plain / is_plain.sum()
        return Member(shares, ridge=self.ridge)

    @property
    def ridge(self) -> float:
        """The geometric mean of the members' ridges."""
        return float(np.exp(self._weights @ np.log([each.ridge for each in self.members])))

    @property
    def _weights(self) -> Floats:
        return np.array([each.weight for each in self.members])

    def _on_all_rows(self, weights: Floats) -> Floats:
        coef = np.zeros((self.labels.n_rows, self.labels.values.shape[1]))
        coef[self.labels.rows] = np.tensordot(weights, self.coefs, 1)
        return coef


def solve_member(data: Data, ridge: float, fit_intercept: bool, tol: float) -> tuple[float, Result]:
    """Return the ridge that was used, and the solve.

    Targets without noise get a tiny ridge. It is raised if rounding then prevents a certificate.
    """

    def solve_with(ridge: float) -> Result:
        gamma_a = ridge / data.n_rows
        problem = laprls_primal(data, gamma_a=gamma_a, gamma_i=0, fit_intercept=fit_intercept)
        return solve(problem, tol=tol)

    safe_ridge = data.n_rows * data.gram.mean_diagonal() / SAFE_CONDITION_NUMBER
    if ridge < safe_ridge:
        with collecting():
            result = solve_with(ridge)
        if result.status == "optimal":
            return ridge, result
        ridge = safe_ridge
    return ridge, solve_with(ridge)


def compute_influence(
    kernels: Kernels,
    members: list[Member],
    labels: Labels,
    evaluate: Callable[[Predictor], Floats],
    row_count: int,
) -> Floats:
    """Return, by row, label and column, what leaving a label out takes from the decision values.

    In a member that is the label's share in the value, times its leave-one-out residual.
    """
    influence = np.zeros((row_count, *labels.values.shape))
    for columns, positions, known in labels.group_columns():
        matrices = kernels.on(known.rows)
        noise = labels.weights.mean() / known.weights
        units = replace(known, values=np.eye(len(known.rows)))
        for member in members if len(known.rows) > 1 else ():
            gram, part = matrices(member)
            system = _with_noise(gram, member.ridge * noise)
            fit = LeaveOneOut(system, units.values, kernels.fit_intercept)
            coef = member.weight * member.own_share * fit.coef
            expansion = None if part is None else _expansion(part, known.rows, coef)
            solved = [fit.coef], [fit.intercept], [expansion]
            shares = evaluate(Average(kernels, [member], units, [], *solved).predictor())
            changes = shares[:, :, None] * (fit.residuals @ known.values)
            influence[:, positions[:, None], columns] += changes
    influence[:, ~labels.can_be_left_out] = np.nan
    return influence


def _expansion(gram: Gram, rows: Indices, coef: Floats) -> tuple[Indices, Floats]:
    """Return the expansion's rows and coefficients. A low-rank kernel's diagonal is left out."""
    if not isinstance(gram, LowRankGram):
        return rows, coef
    return rows[gram.landmarks], gram.out_of_sample(coef)[0].coef


def _with_noise(gram: Gram, noise: Floats) -> Floats | LowRankPlusDiagonal:
    if gram.split is not None:
        return LowRankPlusDiagonal(gram.split.features, gram.split.diagonal + noise)
    return gram.whole() + np.diag(noise)
