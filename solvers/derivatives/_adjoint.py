"""The adjoint system of one column: how its optimum moves under a small force on its variables."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lapmcm._utils import Floats
from lapmcm.solvers.derivatives._newton_system import NewtonSystem, Step
from lapmcm.solvers.derivatives._polish import Optimum, has_stalled

MAX_STEP_COUNT = 200
#: The system is singular if this many steps do not halve the first one.
MAX_IDLE_STEPS = 10
#: Anderson's acceleration combines at most this many of the latest steps.
HISTORY_LENGTH = 40
MIN_DIFFERENCE = 1e-12
#: The iteration ends at a change of this fraction of the first; or of the second, if it has
#: stalled, since rounding then limits it.
TARGET_CHANGE = 1e-8
MAX_CHANGE = 1e-6


class ColumnAdjoint(NamedTuple):
    """The changes dx and dz, for which (aK⁻¹ + Q) dx − Gᵀdz = force and dz = J(dz − ρG dx)."""

    step: Step
    dz: Floats


def solve_adjoint(system: NewtonSystem, optimum: Optimum, force: Floats) -> ColumnAdjoint | None:
    """Return the adjoint, or None if nothing resists the force, so that there is none.

    It is the method of multipliers again, on the linearised problem and with the same matrix.
    Anderson's acceleration removes the slow modes that nearly dependent equalities leave.
    """
    form = system.form
    penalties = system.update.penalties
    row_scales = form.value_size / (penalties * system.row_sizes)
    boundaries = np.cumsum(list(map(len, optimum.point)))

    def unpack(state: Floats) -> ColumnAdjoint:
        *parts, dz = np.split(state, boundaries)
        return ColumnAdjoint(Step(*parts), dz)

    def update_multipliers(step: Step, dz: Floats) -> Floats:
        return system.jacobian.multiply(dz - penalties * (system.rows.operator @ step.x))

    interval_dz = np.zeros(len(optimum.z))
    if (interval := optimum.intercept_interval) is not None:
        interval_dz = interval.compute_row_forces(force[system.rows.n_values], len(optimum.z))
        force = force + system.transposed @ interval_dz
        force[system.rows.n_values] = 0.0
    state = np.zeros(boundaries[-1] + len(optimum.z))
    images: deque[Floats] = deque(maxlen=HISTORY_LENGTH)
    residuals: deque[Floats] = deque(maxlen=HISTORY_LENGTH)
    errors: list[float] = []
    size = 0.0
    for _ in range(MAX_STEP_COUNT):
        step, dz = unpack(state)
        row_force = system.transposed @ update_multipliers(step, dz)
        change = system.solve(force - system.multiply_smooth(step) + row_force)
        step = step.add(change)
        new_dz = update_multipliers(step, dz)
        images.append(np.concatenate([*step, new_dz]))
        shared_change = change.x[: system.rows.n_shared]
        residuals.append(np.concatenate([shared_change, row_scales * (new_dz - dz)]))
        # Along a direction that nothing resists, every step is as long as the first.
        size = size or np.abs(residuals[0]).max()
        errors.append(np.abs(residuals[-1]).max() / size if size else 0.0)
        if errors[-1] <= TARGET_CHANGE or (errors[-1] <= MAX_CHANGE and has_stalled(errors)):
            return ColumnAdjoint(step, new_dz + interval_dz)
        if len(errors) > MAX_IDLE_STEPS and not min(errors) < 1 / 2:
            break
        state = _extrapolate(images, residuals)
    return None


def _extrapolate(images: deque[Floats], residuals: deque[Floats]) -> Floats:
    """Return the affine combination of the images whose combined residual is least."""
    if len(images) < 3:
        return images[-1]
    differences = np.diff(residuals, axis=0)
    norms = np.linalg.norm(differences, axis=1)
    # A difference that is only rounding gets no weight.
    norms[norms <= MIN_DIFFERENCE * np.linalg.norm(residuals[-1])] = np.inf
    weights = linalg.lstsq(differences.T / norms, residuals[-1], cond=MIN_DIFFERENCE)[0] / norms
    return images[-1] - weights @ np.diff(images, axis=0)
