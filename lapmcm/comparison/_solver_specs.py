"""The solvers of a comparison, each under a name of its own."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from lapmcm._utils import fingerprint, unused_name
from lapmcm.problems import Problem
from lapmcm.solvers import Solver, list_solvers, select_single_solver

_LIMITS = "tol", "max_iter", "random_state"


class SolverSpec(NamedTuple):
    solver: Solver
    #: The arguments of ``solve`` that are its own.
    limits: dict[str, Any]
    #: What tells it from others of its name.
    settings: dict[str, Any]


def solver_specs(problem: Problem, solvers: Any, model: Any = None) -> dict[str, SolverSpec]:
    """Return the solvers by name. A model's ``solver_options`` go with its own solver."""
    if isinstance(solvers, Mapping):
        return {name: _read(problem, each, model) for name, each in solvers.items()}
    is_single = isinstance(solvers, str | Solver) or _has_options(solvers)
    specs = [_read(problem, each, model) for each in ([solvers] if is_single else solvers)]
    counts, found = Counter(each.solver.name for each in specs), dict[str, SolverSpec]()
    for each in specs:
        name = each.solver.name
        namesakes = [other for other in specs if other.solver.name == name]
        own = [
            f"{key}={value!r}"
            for key, value in each.settings.items()
            if any(
                fingerprint(other.settings.get(key)) != fingerprint(value) for other in namesakes
            )
        ]
        name += f"({', '.join(own)})" if counts[name] > 1 and own else ""
        found[unused_name(name, found)] = each
    return found


def _has_options(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _read(problem: Problem, entry: Any, model: Any) -> SolverSpec:
    is_models_solver = (
        model is not None and not _has_options(entry) and entry == model.solver != "auto"
    )
    usual = model.solver_options if is_models_solver else None
    given, settings = entry if _has_options(entry) else (entry, usual or {})
    limits = {name: settings[name] for name in _LIMITS if name in settings and not is_models_solver}
    options = {name: value for name, value in settings.items() if name not in limits}
    solver = (
        select_single_solver(problem, given, options)
        if given == "auto"
        else list_solvers(given, options)[0]
    )
    own = vars(given) if isinstance(given, Solver) else {}
    return SolverSpec(
        solver, limits, {k: v for k, v in own.items() if k[0] != "_"} | dict(settings)
    )
