"""The pieces that a problem's columns fall into, solved in turn or on joblib's workers."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial

from lapmcm._utils import parallel_map, worker_batches
from lapmcm.problems import Problem
from lapmcm.solvers._convex import Outcome, solve_convex
from lapmcm.solvers._result import Step
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solver
from lapmcm.solvers._state import State
from lapmcm.solvers.iterative import ConjugateGradients, InteriorCG

Piece = tuple[list[int], Problem]


def solve_pieces(pieces: list[Piece], solver: Solver, run: Run) -> dict[int, Outcome]:
    """Return the outcome of each column, or of the first alone if they are joint."""
    # The other solvers spend their time on a factorisation that all columns share.
    is_divisible = isinstance(solver, ConjugateGradients | InteriorCG) and pieces[0][1].width == 1
    batches = worker_batches(sum(len(columns) for columns, _ in pieces))
    if not is_divisible or len(batches) == 1:
        return _in_turn(pieces, solver, run)
    outcomes, started = dict[int, Outcome](), run.elapsed
    groups = [with_columns(pieces, batch.tolist()) for batch in batches]
    for found, history in parallel_map(partial(_on_a_worker, solver, run.elsewhere()), groups):
        outcomes |= found
        run.history += [replace(step, time=started + step.time) for step in history]
    return outcomes


def with_columns(pieces: list[Piece], wanted: Container[int]) -> list[Piece]:
    """Return the pieces with only some of their columns."""
    parts = []
    for columns, piece in pieces:
        if kept := [place for place, column in enumerate(columns) if column in wanted]:
            is_whole = len(kept) == len(columns)
            part = piece if is_whole else piece.replace(data=piece.data.of_columns(kept))
            parts.append(([columns[place] for place in kept], part))
    return parts


def _on_a_worker(
    solver: Solver, start: Callable[[], Run], pieces: list[Piece]
) -> tuple[dict[int, Outcome], list[Step]]:
    return _in_turn(pieces, solver, run := start()), run.history


def _in_turn(pieces: list[Piece], solver: Solver, run: Run) -> dict[int, Outcome]:
    if len(pieces) > 1:
        run.state = run.state or State()
    outcomes: dict[int, Outcome] = {}
    for columns, piece in pieces:
        with run.on_columns(columns) as own:
            piece_outcomes = solve_convex(piece, solver, own)
        outcomes |= zip(columns, piece_outcomes, strict=False)
    return outcomes
