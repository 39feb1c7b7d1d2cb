"""Terms as a researcher would write them, which cover CVXPY's usual convex atoms."""

import cvxpy as cp
import numpy as np

from lapmcm.problems import Regularizer, Term


def _by_node(graph):
    """Return for each node the numbers of its edges, filled up with one past the last."""
    rows = abs(graph.difference()).T.tocsr()
    table = np.full((graph.n_nodes, np.diff(rows.indptr).max()), graph.n_edges)
    table[np.arange(table.shape[1]) < np.diff(rows.indptr)[:, None]] = rows.indices
    return table


def node_norms(f, d, graph):
    return cp.sum(cp.norm(cp.hstack([d, 0])[_by_node(graph)], 2, axis=1))


def smooth_plus_jumps(f, d, graph):
    g, D = cp.Variable(f.size, name="g"), graph.difference()
    return cp.norm1(d - D @ g) + 5 * cp.sum_squares(D @ g) + 0.1 * cp.sum_squares(g)


def split(f, d, graph):
    smooth, jump = cp.Variable(d.size, name="smooth"), cp.Variable(d.size, name="jump")
    return cp.sum_squares(smooth) + 0.2 * cp.norm1(jump), [smooth + jump == d]


def epigraph(f, d, graph):
    t = cp.Variable(d.size, nonneg=True)
    return cp.sum(t), [t >= cp.abs(d)]


def shared_width(f, d, graph):
    width = cp.Variable(name="width", nonneg=True)
    return cp.sum(cp.pos(cp.abs(d) - width)) + 0.2 * d.size * width


def budget(f, d, graph):
    g = cp.Variable(d.size, name="g", bounds=[-0.3, 0.3])
    return cp.sum_squares(d - g), [cp.norm1(g) <= 2, cp.sum(g) == 0]


#: Each takes f, its differences along the edges, and the graph.
QUADRATIC = {
    "sum_squares": lambda f, d, graph: cp.sum_squares(d),
    "square": lambda f, d, graph: np.linspace(1, 2, d.size) @ cp.square(d) + 1,
    "quad_form": lambda f, d, graph: cp.quad_form(f, cp.psd_wrap(graph.laplacian())),
    "quad_form of d": lambda f, d, graph: cp.quad_form(2 * f, cp.psd_wrap(graph.laplacian())),
    "quad_over_lin": lambda f, d, graph: cp.quad_over_lin(d, 3),
    "squared norm": lambda f, d, graph: cp.norm(d) ** 2,
    "squared abs": lambda f, d, graph: cp.sum(cp.power(cp.abs(d), 2)),
    "squared mean": lambda f, d, graph: cp.sum_squares(d) + cp.square(cp.sum(f[::2])),
}
PIECEWISE = {
    "norm1": lambda f, d, graph: cp.norm1(d),
    "maximum": lambda f, d, graph: cp.sum(cp.maximum(d, -2 * d)),
    "pos and neg": lambda f, d, graph: cp.sum(cp.pos(d) + cp.neg(d)),
    "huber": lambda f, d, graph: cp.sum(cp.huber(d, 0.1)),
    "huber of abs": lambda f, d, graph: cp.sum(cp.huber(cp.pos(cp.abs(d) - 0.02), 0.1)),
    "dead zone": lambda f, d, graph: cp.sum_squares(cp.pos(cp.abs(d) - 0.05)),
    "insensitive": lambda f, d, graph: cp.sum(cp.maximum(cp.abs(d), 0.05)),
    "scalene": lambda f, d, graph: cp.sum(cp.scalene(d, 1, 3)),
    "prior": lambda f, d, graph: cp.sum_squares(f - np.cos(np.arange(f.size))),
    "tv": lambda f, d, graph: cp.tv(f),
    "split": split,
    "epigraph": epigraph,
}
CONIC = {
    "power": lambda f, d, graph: cp.sum(cp.power(cp.abs(d), 1.5)),
    "cube": lambda f, d, graph: cp.sum(cp.abs(d) ** 3),
    "fourth": lambda f, d, graph: cp.sum(d**4),
    "norm2": lambda f, d, graph: cp.norm(d),
    "pnorm": lambda f, d, graph: cp.pnorm(d, 3),
    "norm_inf": lambda f, d, graph: cp.norm_inf(d),
    "node norms": node_norms,
    "sum_largest": lambda f, d, graph: cp.sum_largest(cp.abs(d), 10),
    "range": lambda f, d, graph: cp.max(f) - cp.min(f) + cp.sum_squares(d),
    "variance": lambda f, d, graph: cp.norm1(f - cp.mean(f)) + cp.std(f),
    "cumsum": lambda f, d, graph: cp.norm1(cp.cumsum(f)) / f.size,
    "linear": lambda f, d, graph: cp.sum_squares(d) + 0.1 * np.sin(np.arange(d.size)) @ d,
    "log_sum_exp": lambda f, d, graph: cp.log_sum_exp(cp.hstack([5 * d, -5 * d])),
    "log cosh": lambda f, d, graph: cp.sum(cp.log_sum_exp(cp.vstack([d, -d]), axis=0)),
    "logistic": lambda f, d, graph: cp.sum(cp.logistic(3 * d)),
    "exp": lambda f, d, graph: cp.sum(cp.exp(d) + cp.exp(-d)),
    "entr": lambda f, d, graph: -cp.sum(cp.entr(f + 2)),
    "kl_div": lambda f, d, graph: cp.sum(cp.kl_div(1 + d, 1 - d)),
    "log": lambda f, d, graph: -cp.sum(cp.log(1 - cp.square(d))),
    "inv_pos": lambda f, d, graph: cp.sum(cp.inv_pos(1 - cp.abs(d))),
    "sqrt": lambda f, d, graph: -cp.sum(cp.sqrt(1 - cp.abs(d))),
    "geo_mean": lambda f, d, graph: cp.sum_squares(d) - cp.geo_mean(1 - cp.abs(d[:5])),
    "perspective": lambda f, d, graph: cp.quad_over_lin(d, 2 - f[0]),
    "power cone": lambda f, d, graph: (
        cp.sum(t := cp.Variable(d.size)),
        [cp.PowCone3D(t, np.ones(d.size), d, 1 / 1.37)],
    ),
    "box": lambda f, d, graph: (cp.sum_squares(d), [f >= -0.5, f <= 0.7]),
    "lipschitz": lambda f, d, graph: (0, [cp.abs(d) <= 0.2]),
    "ball": lambda f, d, graph: (0, [cp.norm(d) <= 1]),
    "pinned": lambda f, d, graph: (cp.sum_squares(d), [f[1] == f[2] + 0.3, cp.sum(f) == 0]),
    "smooth plus jumps": smooth_plus_jumps,
    "shared width": shared_width,
    "budget": budget,
}
FORMULAS = QUADRATIC | PIECEWISE | CONIC


class Written(Regularizer):
    """One of the formulas, or any function like them."""

    formula: object = "norm1"

    def expression(self, f, graph):
        return FORMULAS.get(self.formula, self.formula)(f, graph.difference() @ f, graph)


class OfModel(Term):
    formula: object = None

    def expression(self, model):
        return self.formula(model)


def random_term(random):
    """Return a seeded composition of convex atoms, by the rules that CVXPY accepts."""
    sizes = random.uniform(0.3, 3, 4)
    shift = random.normal(0, 0.1)
    inner = [
        lambda f, d, graph: d,
        lambda f, d, graph: d - shift,
        lambda f, d, graph: graph.laplacian() @ f / 10,
        lambda f, d, graph: f[::2] + shift,
        lambda f, d, graph: d - 0.1 * cp.Variable(d.size, bounds=[-1, 1]),
    ]
    convex = [cp.abs, cp.square, cp.logistic, cp.exp, cp.pos, lambda x: cp.huber(x, 0.2)]
    rising = [
        lambda x: x,
        cp.square,
        lambda x: cp.power(x, 1.5),
        lambda x: cp.pos(x - 0.05),
        lambda x: cp.huber(x, 0.3),
        lambda x: cp.maximum(x, 3 * x - 0.1),
    ]
    totals = [cp.sum, cp.sum, cp.norm, cp.max, cp.log_sum_exp, lambda x: cp.sum_largest(x, 7)]
    chains = [
        [each[random.integers(len(each))] for each in (inner, convex, rising, totals)]
        for _ in range(random.integers(1, 3))
    ]

    def formula(*arguments):
        return sum(
            weight * total(outer(middle(scale * first(*arguments))))
            for (first, middle, outer, total), weight, scale in zip(
                chains, sizes[:2], sizes[2:], strict=False
            )
        )

    return Written(formula)
