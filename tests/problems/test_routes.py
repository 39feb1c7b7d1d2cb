"""Which terms are solved by their parts, and which are compiled."""

import cvxpy as cp
import pytest

from lapmcm import LapRLS
from lapmcm.problems import GroupTrendFilter, Laplacian, Parts, PLaplacian, TrendFilter, as_literal
from lapmcm.problems.terms import Route, route_of


class WithParts:
    def form_parts(self, graph):
        return Parts(quadratic=2 * graph.laplacian())


class WithExpression:
    def expression(self, f, graph):
        return cp.norm(f)


def child(*bases, **methods):
    return type("Child", bases, methods)()


def assigned(term):
    term.expression = WithExpression().expression
    return term


@pytest.mark.parametrize(
    ("term", "route"),
    [
        (Laplacian(), Route.BUILT_IN),
        (child(Laplacian), Route.BUILT_IN),
        (child(Laplacian, WithExpression), Route.BUILT_IN),
        (Laplacian() + TrendFilter() + 0 * PLaplacian(), Route.BUILT_IN),
        (child(Laplacian, form_parts=WithParts.form_parts), Route.USER_PARTS),
        (child(WithParts, PLaplacian), Route.USER_PARTS),
        (Laplacian() + child(WithParts, Laplacian), Route.USER_PARTS),
        (PLaplacian(), Route.COMPILED),
        (child(WithExpression, WithParts, Laplacian), Route.COMPILED),
        (child(WithParts, GroupTrendFilter), Route.COMPILED),
        (Laplacian() + PLaplacian(), Route.COMPILED),
        (Laplacian() + assigned(Laplacian()), Route.COMPILED),
        (assigned(Laplacian()), Route.LITERAL),
        (as_literal(Laplacian()), Route.LITERAL),
    ],
)
def test_parts_serve_only_the_expression_that_they_were_written_for(term, route):
    assert route_of(term) is route


def test_a_literal_term_is_not_rewritten(blobs):
    problem = LapRLS(regularizer=PLaplacian()).to_problem(blobs[0], blobs[2])
    literal = problem.replace(terms=problem.terms | {"graph": as_literal(problem.terms["graph"])})
    for each, kind in (problem.get_conic_version(), "power"), (literal, "second-order"):
        assert [cones.kind for cones in each.get_canonical_forms()["graph"][0].original.cones] == [
            kind
        ]
