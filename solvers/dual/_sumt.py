"""The sequential unconstrained minimisation technique."""

from collections.abc import Iterator
from dataclasses import replace

from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers.dual._newton import newton
from lapmcm.solvers.dual._program import DualProgram
from lapmcm.solvers.dual._reduced import DualSolver

#: Below this, the penalised problem equals the constrained one to rounding.
_LEAST_PENALTY = 1e-16


class SUMT(DualSolver):
    """Lower the intercept penalty p tenfold a round, from 1 to the problem's own.

    Each round is a dual with bounds only, which Newton solves from the last round's multipliers.
    The history holds the rounds, each measured on the problem that was asked for.
    """

    name = "sumt"

    def maximise(self, program: DualProgram, start: Iterate, run: Run) -> Iterate:
        return run.follow("round", _rounds(program, start, run), start)


def _rounds(program: DualProgram, current: Iterate, run: Run) -> Iterator[Iterate]:
    last = max(program.penalty, _LEAST_PENALTY)
    penalty = 10 * max(1.0, last)
    while penalty > last:
        penalty = max(penalty / 10, last)
        relaxed, inner = replace(program, penalty=penalty), run.inner()
        inner.tol = run.target
        current = program.assess(*newton(relaxed, relaxed.assess(*current.point), inner).point)
        yield current._replace(penalty=penalty)
