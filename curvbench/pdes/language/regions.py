"""The part of a surface that a condition names: some vertices, and the edges that join them."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sympy import Expr

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims, in_words
from curvbench.pdes.language.formula import TIME, Formula, Numbers, drawn
from curvbench.symbolic.formulas import syntax_tree

RIM = re.compile(r"\brim\s*([0-9]+)\b", re.IGNORECASE)
RIMS = "rims"
SLACK = 1e-6  # of the largest coordinate, by which a file may have rounded a vertex
LISTED_RIMS = 8

# Of the left side less the right, and of what rounding may have made of that.
COMPARISONS: dict[type, Callable[[Floats, Floats], Mask]] = {
    ast.Lt: lambda gap, slack: gap < 0,
    ast.Gt: lambda gap, slack: gap > 0,
    ast.LtE: lambda gap, slack: gap <= slack,
    ast.GtE: lambda gap, slack: gap >= -slack,
    ast.Eq: lambda gap, slack: np.abs(gap) <= slack,
}


class Points(NamedTuple):
    positions: Floats
    rim: Indices  # the number of each one's, or 0
    numbers: Numbers
    slack: float


Test = Callable[[Points], Mask]


class Patch(NamedTuple):
    vertices: Mask
    edges: Indices  # (edge, 2)


class Region:
    """Comparisons of formulas, `rim N` and `rims`, joined by `and`, `or` and `not`."""

    def __init__(self, option: str, text: str, variables: Mapping[str, Expr]) -> None:
        self.option, self.text, self._variables = option, text, variables
        self.formulas: list[Formula] = []
        self.rim_numbers: list[int] = []
        plain = RIM.sub(lambda found: f"rim({found[1].lstrip('0') or 0})", text)
        plain = re.sub("(?<![<>=!])=(?!=)", "==", plain.replace("≤", "<=").replace("≥", ">="))
        plain = re.sub(r"\|\|?", " or ", re.sub("&&?", " and ", plain))
        try:
            self._test = self._read(syntax_tree(plain))
        except CurvbenchError as error:
            raise CurvbenchError(f"Cannot read {self}. {error}") from None
        self.names = list(dict.fromkeys(name for one in self.formulas for name in one.names))
        if TIME in self.names or any(one.wavelengths for one in self.formulas):
            raise CurvbenchError(f"A region can hold neither t nor random, as {self} does.")

    def __str__(self) -> str:
        return f"the region {self.text[:80]!r} of {self.option}"

    def on(self, mesh: Mesh, rims: Rims, numbers: Numbers) -> Patch:
        """An edge belongs if both its ends do, unless it cuts across from rim to rim outside."""
        if unknown := [number for number in self.rim_numbers if not 1 <= number <= len(rims)]:
            raise CurvbenchError(f"There is no rim {unknown[0]} for {self.option}. {rims_of(rims)}")
        slack = SLACK * np.abs(mesh.vertices).max()
        vertices = self._test(Points(mesh.vertices, rims.of_vertices, numbers, slack))
        if not vertices.any():
            spans = zip("xyz", mesh.vertices.min(axis=0), mesh.vertices.max(axis=0), strict=True)
            extent = ", ".join(f"{axis} from {low:.6g} to {high:.6g}" for axis, low, high in spans)
            raise CurvbenchError(
                f"No vertex lies in {self}{drawn(self.names, numbers)}, so it matches nothing. "
                f"The surface has {extent}. {rims_of(rims)}"
            )
        edges = mesh.edges[vertices[mesh.edges].all(axis=1)]
        if len(edges):
            is_kept = ~mesh.on_boundary[edges].all(axis=1) | (mesh.adjacency[*edges.T] == 1)
            middles = mesh.vertices[edges[~is_kept]].mean(axis=1)
            is_kept[~is_kept] = self._test(
                Points(middles, np.zeros(len(middles), int), numbers, slack)
            )
            edges = edges[is_kept]
        return Patch(vertices, edges)

    def holds_at(self, positions: Floats, rim: Indices, numbers: Numbers) -> Mask:
        """At any points of the surface. `rim` has the number of each one's, or 0."""
        return self._test(Points(positions, rim, numbers, SLACK * np.abs(positions).max()))

    def _read(self, node: ast.expr) -> Test:
        match node:
            case ast.Call(func=ast.Name(id="rim"), args=[ast.Constant(value=int() as number)]):
                self.rim_numbers.append(number)
                return lambda points: points.rim == number
            case ast.Name(id=name) if name == RIMS:
                return lambda points: points.rim > 0
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                opposite = self._read(operand)
                return lambda points: ~opposite(points)
            case ast.BoolOp(op=word, values=parts):
                join = operator.and_ if isinstance(word, ast.And) else operator.or_
                tests = [self._read(part) for part in parts]
            case ast.Compare(ops=signs) if all(type(sign) in COMPARISONS for sign in signs):
                sides = zip(signs, pairwise([node.left, *node.comparators]), strict=True)
                join, tests = operator.and_, [self._comparison(sign, *two) for sign, two in sides]
            case _:
                raise CurvbenchError(
                    'Write a comparison such as "z < 0.1", a rim such as "rim 2", or "rims". '
                    'Join several with "and" or "or".'
                )
        return lambda points: reduce(join, (test(points) for test in tests))

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Test:
        sides = [Formula(self.option, ast.unparse(x), self._variables) for x in (left, right)]
        self.formulas += sides

        def test(points: Points) -> Mask:
            def gap(positions: Floats) -> Floats:
                return np.subtract(*(side(positions, points.numbers) for side in sides))[:, 0]

            here = gap(points.positions)
            if isinstance(sign, ast.Lt | ast.Gt):
                return COMPARISONS[type(sign)](here, here)
            nudged = (gap(points.positions + step) for step in points.slack * np.eye(3))
            return COMPARISONS[type(sign)](here, np.sum([abs(x - here) for x in nudged], axis=0))

        return test


def rims_of(rims: Rims) -> str:
    """For messages."""
    if not len(rims):
        return "The surface is closed: it has no rim."
    more = f"; and so on to rim {len(rims)}" * (len(rims) > LISTED_RIMS)
    return f"Its rims are {'; '.join(map(in_words, rims.listed()[:LISTED_RIMS]))}{more}."
