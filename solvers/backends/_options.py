"""What each of CVXPY's back ends calls a tolerance or a limit, and checks on a user's options."""

import re
from numbers import Real
from typing import Any, NamedTuple


class _OptionNames(NamedTuple):
    tolerances: tuple[str, ...]
    iterations: tuple[str, ...]
    seconds: str | None
    #: The looser tolerances at which it reports "almost solved".
    almost: tuple[str, ...] = ()
    min_tolerance: float = 0.0


KNOWN_BACKENDS = {
    "CLARABEL": _OptionNames(
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        ("max_iter",),
        "time_limit",
        almost=("reduced_tol_gap_abs", "reduced_tol_gap_rel", "reduced_tol_feas"),
    ),
    "ECOS": _OptionNames(
        ("abstol", "reltol", "feastol"),
        ("max_iters",),
        None,
        almost=("abstol_inacc", "reltol_inacc", "feastol_inacc"),
    ),
    "HIGHS": _OptionNames(
        ("primal_feasibility_tolerance", "dual_feasibility_tolerance", "ipm_optimality_tolerance"),
        ("simplex_iteration_limit", "ipm_iteration_limit", "qp_iteration_limit"),
        "time_limit",
        min_tolerance=1e-10,
    ),
    "OSQP": _OptionNames(("eps_abs", "eps_rel"), ("max_iter",), "time_limit"),
    "PIQP": _OptionNames(
        ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), ("max_iter",), None
    ),
    "PROXQP": _OptionNames(("eps_abs", "eps_rel"), ("max_iter",), None),
    "QOCO": _OptionNames(
        ("abstol", "reltol"), ("max_iters",), None, almost=("abstol_inacc", "reltol_inacc")
    ),
    "SCS": _OptionNames(("eps_abs", "eps_rel"), ("max_iters",), "time_limit_secs"),
}
#: Where a back end's package has another name.
PACKAGES = {"HIGHS": "highspy", "PROXQP": "proxsuite"}
#: What a back end needs beside its defaults, on these problems and at these tolerances.
_EXTRA_OPTIONS: dict[str, dict[str, Any]] = {
    "OSQP": {"max_iter": 100_000},
    # These two diverge or stall at a small kernel norm.
    "PIQP": {"iterative_refinement_always_enabled": True},
    "QOCO": {"ruiz_iters": 5},
    # With its usual first steps, it takes TFMCM for infeasible.
    "PROXQP": {"mu_in": 10.0},
}
#: Back ends store their limits in 32-bit integers or in durations, which larger values overflow.
_MAX_ITERATION_LIMIT = 2**31 - 2
_MAX_SECONDS = 1e9
_UNKNOWN = _OptionNames((), (), None)
_TOLERANCE = re.compile(r"tol|^eps($|_abs|_rel|_duality)")
#: Options that match _TOLERANCE, but are not tolerances on optimality.
_OTHER_TOLERANCE = re.compile(r"infeas|ktratio|refinement|regulari[sz]ation|adaptive|^cg_")


def accuracy_options(backend: str, tight: float, tol: float) -> dict[str, Any]:
    """Return the options that ask for ``tight``, and that settle for ``tol``."""
    names = KNOWN_BACKENDS.get(backend, _UNKNOWN)
    options: dict[str, Any] = dict.fromkeys(names.tolerances, max(tight, names.min_tolerance))
    options |= _EXTRA_OPTIONS.get(backend, {})
    if backend == "HIGHS":  # It adds this ridge to a quadratic programme, by default 1e-7.
        options["qp_regularization_value"] = max(tight, names.min_tolerance)
    return options | dict.fromkeys(names.almost, tol)


def limit_options(backend: str, iterations: int | None, seconds: float) -> dict[str, Any]:
    """Return the limits under the back end's names, as far as it has them."""
    names = KNOWN_BACKENDS.get(backend, _UNKNOWN)
    limits: dict[str, Any] = {}
    if iterations:
        limits = dict.fromkeys(names.iterations, int(min(iterations, _MAX_ITERATION_LIMIT)))
    if names.seconds and seconds < float("inf"):
        limits[names.seconds] = min(max(seconds, 1e-3), _MAX_SECONDS)
    return limits


def loose_options(options: dict[str, Any], allowed: float) -> list[str]:
    """Return the names of the options that set a tolerance above the allowed one."""
    # HiGHS also takes its options in a dict of their own.
    flat = options | options.get("highs_options", {})
    return [
        name
        for name, value in flat.items()
        if _TOLERANCE.search(name) and not _OTHER_TOLERANCE.search(name)
        if isinstance(value, Real) and float(value) > allowed
    ]


def check_options(backend: str, options: dict[str, Any]) -> None:
    """Raise ValueError for an option that the back end rejects.

    Each is tried on a tiny problem, since on the real one the error would look like a numerical
    failure.
    """
    import cvxpy as cp

    from lapmcm.problems.reference import Program

    for name, value in options.items():
        x = cp.Variable()
        probe = Program(cp.Minimize(x), [x >= 0])
        try:
            probe.solve(solver=backend, **{name: value})
        except Exception as error:  # Each back end has its own kind.
            if not probe.has_answer:
                raise ValueError(
                    f"{backend} does not take {name}={value!r} from solver_options ({error}). See "
                    "its manual for its options, or use tol, max_iter and time_limit."
                ) from error
