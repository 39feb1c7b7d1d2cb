"""Seeded convex terms from CVXPY's atoms, each in several spellings.

A term is the sum over the edges of one scalar function of the difference d.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from lapmcm.problems import Regularizer

SPELLING_COUNT = 3
#: The seed of the terms that the solvers were tuned on, and that of the terms which were set aside.
SEEDS = {"design": 0, "held out": 1}


def spell_abs(d, spelling):
    return [cp.abs(d), cp.maximum(d, -d), cp.pos(d) + cp.neg(d)][spelling]


def spell_max(parts, spelling):
    if spelling == 2:
        return -cp.minimum(*(-part for part in parts))
    return cp.max(cp.vstack(parts), axis=0) if spelling else cp.maximum(*parts)


def spell_sum(entries, spelling):
    size = entries.size
    return [cp.sum(entries), np.ones(size) @ entries, size * cp.mean(entries)][spelling]


def spell_excess(d, width, spelling):
    if spelling == 2:
        return cp.pos(d - width) + cp.neg(d + width)
    return cp.maximum(d - width, -d - width, 0) if spelling else cp.pos(cp.abs(d) - width)


def spell_log_cosh(x, spelling):
    if spelling == 2:
        return cp.logistic(-2 * x) + x - np.log(2)
    if spelling == 1:
        return cp.logistic(2 * x) - x - np.log(2)
    return cp.log_sum_exp(cp.vstack([x, -x]), axis=0) - np.log(2)


def spell_charbonnier(d, width, spelling):
    stacked = cp.vstack([d, np.full(d.size, width)])
    return (cp.norm(stacked.T, 2, axis=1) if spelling else cp.norm(stacked, 2, axis=0)) - width


#: Each takes d, a width in [0.03, 0.3], a fraction in [0.1, 0.9], and the spelling. The slopes are
#: about 1 at a difference of about 1, so that one grid of weights suits all.
ATOMS = {
    "abs": lambda d, w, q, s: spell_abs(d, s),
    "dead zone": lambda d, w, q, s: spell_excess(d, w, s),
    "squared dead zone": lambda d, w, q, s: cp.square(spell_excess(d, w, s)),
    "quantile": lambda d, w, q, s: cp.scalene(d, q, 1) if s else cp.maximum(q * d, -d),
    "Huber": lambda d, w, q, s: cp.huber(d / w, 1) * w / 2 if s else cp.huber(d, w) / (2 * w),
    "square": lambda d, w, q, s: [cp.square(d), d**2, cp.square(cp.abs(d))][s] / (1 + q),
    "low power": lambda d, w, q, s: cp.power(spell_abs(d, s), 1 + round(q, 1)),
    "high power": lambda d, w, q, s: cp.power(spell_abs(d, s), 2 + 2 * round(q, 1)),
    "log cosh": lambda d, w, q, s: w * spell_log_cosh(d / w, s),
    "Charbonnier": lambda d, w, q, s: spell_charbonnier(d, w, s),
    "cosh": lambda d, w, q, s: cp.exp((1 + q) * d) + cp.exp(-(1 + q) * d) - 2,
}


class ScalarTerm(Regularizer):
    """Σ function(Δf)."""

    function: Callable = cp.abs
    spelling: int = 0

    def expression(self, f, graph):
        return spell_sum(self.function(graph.difference() @ f), self.spelling)


class Recipe(NamedTuple):
    """One or two atoms with their parameters, joined by a maximum or a sum."""

    atoms: list[tuple[str, float, float, float]]
    is_maximum: bool

    @property
    def name(self):
        names = [name for name, *_ in self.atoms]
        return f"max({', '.join(names)})" if self.is_maximum else " + ".join(names)

    def create_term(self, spelling):
        def apply(d):
            parts = [scale * ATOMS[name](d, w, q, spelling) for name, scale, w, q in self.atoms]
            return spell_max(parts, spelling) if self.is_maximum else sum(parts[1:], parts[0])

        return ScalarTerm(apply, spelling)


def generate_recipes(seed, count):
    """Return recipes, of which a third are single atoms, a third maxima and a third sums."""
    generator = np.random.default_rng(seed)
    recipes = []
    for index in range(count):
        names = generator.choice(list(ATOMS), 2 if index % 3 else 1, replace=False).tolist()
        bounds = np.log([[0.3, 0.03, 0.1], [3.0, 0.3, 0.9]])
        atoms = [(name, *np.exp(generator.uniform(*bounds)).tolist()) for name in names]
        recipes.append(Recipe(atoms, index % 3 == 1))
    return recipes
