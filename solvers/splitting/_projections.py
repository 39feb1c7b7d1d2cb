"""Projections on the dual cones, for all columns of a batch at once and in place.

By Moreau's decomposition, the projection of d on the dual cone is d + Π(−d), where Π projects on
the cone itself.
"""

from collections.abc import Callable

import numpy as np

from lapmcm._utils import Floats, Indices, compiled
from lapmcm.problems import Cones, unfolding

_MAX_ROOT_STEPS = 100
#: Beyond this ratio x/y, exp(x/y) is too small or too large to move a projection.
_MAX_EXPONENT = 300.0
#: Below this share of x and y, a power cone's z counts as 0, since their ratios would overflow.
_NEGLIGIBLE_SHARE = 1e-60


def project_on_duals(cones: Cones, duals: Floats, roots: Floats) -> None:
    """Project the cones' rows. ``roots`` holds where each search ended, and so begins the next."""
    # Newton's method squares its error, so a step of this size leaves only rounding.
    tol = 0.1 * float(np.finfo(duals.dtype).eps) ** 0.5
    projections: dict[str, Callable[[], None]] = {
        "second-order": lambda: _second_order(duals, cones.heads, cones.sizes),
        "exponential": lambda: _exponential(duals, roots, tol),
        "power": lambda: _power(duals, cones.exponents, roots, tol),
        "semidefinite": lambda: _semidefinite(duals, cones.heads),
    }
    projections[cones.kind]()


@compiled
def _second_order(duals: Floats, heads: Indices, sizes: Indices) -> None:
    n_columns = duals.shape[1]
    factors = np.empty(n_columns, duals.dtype)
    for cone in range(len(heads)):
        head = heads[cone]
        factors[:] = 0
        for row in range(head + 1, head + sizes[cone]):
            for k in range(n_columns):
                factors[k] += duals[row, k] * duals[row, k]
        for k in range(n_columns):
            length, height = np.sqrt(factors[k]), duals[head, k]
            duals[head, k] = max(height, (height + length) / 2, 0.0)
            factors[k] = 1.0 if length <= max(duals[head, k], 0.0) else duals[head, k] / length
        for row in range(head + 1, head + sizes[cone]):
            for k in range(n_columns):
                duals[row, k] *= factors[k]


@compiled
def _exponential(duals: Floats, roots: Floats, tol: float) -> None:
    """The projection of (x, y, z) lies on the ray (r, 1, exp r), for the root r of an increasing
    function (Friberg, 2023).
    """
    for cone in range(len(roots)):
        for k in range(duals.shape[1]):
            x = -float(duals[3 * cone, k])
            y = -float(duals[3 * cone + 1, k])
            z = -float(duals[3 * cone + 2, k])
            if x <= 0 and y <= 0:
                duals[3 * cone, k], duals[3 * cone + 2, k] = 0.0, max(-z, 0.0)
                continue
            if y > 0 and z > 0 and x <= y * np.log(z / y):
                duals[3 * cone : 3 * cone + 3, k] = 0.0
                continue
            if x > 0 and z < 0 and y / x - 1 <= np.log(-z / x):
                continue
            low, high = 1 - y / x if x > 0 else -np.inf, x / y if y > 0 else np.inf
            if high < -_MAX_EXPONENT:
                duals[3 * cone : 3 * cone + 2, k], duals[3 * cone + 2, k] = 0.0, max(-z, 0.0)
                continue
            if low > _MAX_EXPONENT:
                duals[3 * cone + 2, k] = max(-z, 0.0)
                continue
            low, high = max(low, -_MAX_EXPONENT), min(high, _MAX_EXPONENT)
            r = roots[cone, k] if low < roots[cone, k] < high else (low + high) / 2
            last_step = high - low
            for _ in range(_MAX_ROOT_STEPS):
                growth, on_cone, on_polar = np.exp(r), (r - 1) * x + y, x - r * y
                value = on_cone * growth - on_polar / growth - (r * (r - 1) + 1) * z
                slope = (on_cone + x) * growth + (on_polar + y) / growth - (2 * r - 1) * z
                low, high = (low, r) if value > 0 else (r, high)
                step = value / slope if slope > 0 else np.inf
                is_newton = low <= r - step <= high and 2 * abs(step) <= last_step
                step = step if is_newton else r - (low + high) / 2
                r, last_step = r - step, abs(step)
                if last_step <= (tol if is_newton else tol * tol):
                    break
            roots[cone, k], growth = r, np.exp(r)
            if r > 0:  # Each of the two rays is well conditioned on one side of 0.
                length = max((x + (1 - r) * y - z / growth) / (1 + (1 - r) ** 2 + growth**-2), 0.0)
                found = -length, (r - 1) * length, length / growth
            else:
                length = max((r * x + y + growth * z) / (r * r + 1 + growth**2), 0.0)
                found = r * length - x, length - y, growth * length - z
            duals[3 * cone, k], duals[3 * cone + 1, k], duals[3 * cone + 2, k] = found


@compiled
def _power(duals: Floats, exponents: Floats, roots: Floats, tol: float) -> None:
    """The projection of (x, y, z) keeps a share r of z, the root of a monotone function
    (Hien, 2015).
    """
    for cone in range(len(roots)):
        a = exponents[cone]
        for k in range(duals.shape[1]):
            size = abs(float(duals[3 * cone + 2, k]))
            if size <= _NEGLIGIBLE_SHARE * (abs(duals[3 * cone, k]) + abs(duals[3 * cone + 1, k])):
                for row in range(3 * cone, 3 * cone + 2):
                    duals[row, k] = max(duals[row, k], 0.0)
                continue
            x, y = -duals[3 * cone, k] / size, -duals[3 * cone + 1, k] / size
            if x > 0 and y > 0 and a * np.log(x) + (1 - a) * np.log(y) >= 0:
                duals[3 * cone : 3 * cone + 3, k] = 0.0
                continue
            if x < 0 and y < 0 and a * np.log(-x / a) + (1 - a) * np.log(y / (a - 1)) >= 0:
                continue
            # The search is over the logit of r, which resolves both ends.
            low, high, logit = -_MAX_EXPONENT, _MAX_EXPONENT, roots[cone, k]
            last_step, is_done = high - low, False
            for _ in range(_MAX_ROOT_STEPS):
                r = 1 / (1 + np.exp(-logit))
                rest = r * np.exp(-logit)
                on_x, on_y = a * r * rest, (1 - a) * r * rest
                root_x, root_y = np.sqrt(x * x + 4 * on_x), np.sqrt(y * y + 4 * on_y)
                new_x = (x + root_x) / 2 if x > 0 else 2 * on_x / (root_x - x)
                new_y = (y + root_y) / 2 if y > 0 else 2 * on_y / (root_y - y)
                if is_done:
                    break
                value = np.log(r) - a * np.log(new_x) - (1 - a) * np.log(new_y)
                bend = a * on_x / (new_x * root_x) + (1 - a) * on_y / (new_y * root_y)
                slope = rest - (rest - r) * bend
                low, high = (low, logit) if value > 0 else (logit, high)
                step = value / slope if slope > 0 else np.inf
                is_newton = low <= logit - step <= high and 2 * abs(step) <= last_step
                step = step if is_newton else logit - (low + high) / 2
                logit, last_step = logit - step, abs(step)
                is_done = last_step <= (tol if is_newton else tol * tol)
            roots[cone, k] = logit
            duals[3 * cone, k] = size * on_x / new_x
            duals[3 * cone + 1, k] = size * on_y / new_y
            duals[3 * cone + 2, k] *= rest


def _semidefinite(duals: Floats, heads: Indices) -> None:
    for part in np.split(duals, heads[1:]):
        unfold = unfolding(len(part))
        order = round(unfold.shape[0] ** 0.5)
        spectra, vectors = np.linalg.eigh((unfold @ part).T.reshape(-1, order, order))
        positive = vectors * spectra.clip(min=0)[:, None] @ vectors.mT
        part[:] = unfold.T @ positive.reshape(-1, order**2).T
