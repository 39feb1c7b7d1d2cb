"""One linear solve, for objectives that are quadratic throughout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm.kernels import Reduction
from lapmcm.problems import Form, Unsupported
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution, require_kernel
from lapmcm.solvers.dual._newton import Newton
from lapmcm.solvers.dual._reduced import require_plain_dual

#: With a label on at most one in this many rows, new labels cost less than a new factorisation.
_FEW_LABELS = 3


class Direct(Newton):
    """Solve (aI + (M + S)K) λ = S (y − b) for all columns, where S holds the loss's weights.

    That matrix depends on the labels. Solves that share a state factorise it without S instead,
    and are left with one Newton step on the labelled rows.
    """

    name = "direct"

    def require(self, form: Form) -> None:
        require_kernel(form, whole=True)
        for name, block in form.blocks.items():
            is_free = np.isinf(block.lower).all() and np.isinf(block.upper).all()
            if block.kind != "residual" or not is_free or np.any(block.offset):
                raise Unsupported(f"the term {name!r} is not quadratic")
        require_plain_dual(form)

    def prefers_reduction(self, form: Form) -> bool:
        return _FEW_LABELS * len(form.labeled) <= len(form.kernel) and not form.kernel.is_sparse

    def prepare(self, form: Form, run: Run) -> Any:
        if run.state and self.prefers_reduction(form):
            return super().prepare(form, run)
        weights = np.zeros(len(form.kernel))
        weights[form.labeled] = sum(1 / block.ridge for block in form.blocks.values())
        quadratic = form.quadratic + sparse.diags_array(weights)
        return weights, form.kernel.deformed_solver(form.kernel_weight, quadratic)

    def solve_form(self, form: Form, prepared: Any, run: Run) -> Iterator[Solution]:
        if isinstance(prepared, Reduction):
            yield from super().solve_form(form, prepared, run)
            return
        (weights, solve), b = prepared, form.scalars.get("b")
        # Solving for centred targets keeps their digits when they have a large offset.
        centres = np.average(form.targets, axis=0, weights=weights[form.labeled]) * (b is not None)
        targets = np.ones((len(weights), len(centres) + 1))
        targets[form.labeled, :-1] = form.targets - centres
        coefs, shifts = solve(weights[:, None] * targets), np.zeros(len(centres))
        if b is not None:
            # The last column is the response to b, and pb must equal the weighted residuals' sum.
            residual_sums = weights @ (targets - form.kernel @ coefs)
            shifts = (residual_sums[:-1] - b.curvature * centres) / (
                residual_sums[-1] + b.curvature
            )
        for column, shift in enumerate(shifts):
            run.record(self.name, np.nan, np.nan)
            yield Solution(coefs[:, column] - shift * coefs[:, -1], centres[column] + shift)
