"""Fixed values, fluxes and convection, and where on a mesh they hold."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from sympy import Expr

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.manifolds.topology import edge_keys
from curvbench.pdes.language.formula import Formula, Numbers, drawn
from curvbench.pdes.language.regions import Patch, Region, rims_of
from curvbench.symbolic.formulas import split_formulas

AGREEMENT = 1e-6  # of two fixed values at one vertex, relative to the largest of either


class Condition:
    """REGION: VALUE, with a formula for each part of the `example`."""

    option: str
    example: str

    def __init__(self, text: str, variables: Mapping[str, Expr]) -> None:
        self.text = text
        where, colon, what = text.partition(":")
        parts = split_formulas(what) if colon and what.strip() else []
        if len(parts) != self.example.count(",") + 1:
            raise CurvbenchError(
                f'Write {self.option} as in "{self.example}", not {text[:80]!r}. '
                "Decimals take a point."
            )
        self.region = Region(self.option, where.strip(), variables)
        self.formulas = [Formula(self.option, part, variables) for part in parts]
        self.value = self.formulas[-1]
        if any(formula.wavelengths for formula in self.formulas):
            raise CurvbenchError(f"{self} cannot hold random. Vary it with a --param.")

    def __str__(self) -> str:
        return f"{self.option} {self.text!r}"


class Fixed(Condition):
    """u = value."""

    option, example = "--fixed", "z < 0.01: 400"


class Flux(Condition):
    """κ ∂u/∂n = value, along the outward normal n of the rim."""

    option, example = "--flux", "rim 2: 150"

    def inflow(self, points: Floats, numbers: Numbers) -> Floats:
        """What enters through a unit of the rim's length where u = 0."""
        return self.value(points, numbers)


class Convection(Flux):
    """κ ∂u/∂n = h (value − u)."""

    option, example = "--convection", "rim 2: 0.4, 293"

    def __init__(self, text: str, variables: Mapping[str, Expr]) -> None:
        super().__init__(text, variables)
        if self.formulas[0].moves:
            raise CurvbenchError(f"In {self}, only the ambient value may depend on t, not h.")

    def transfer(self, points: Floats, numbers: Numbers) -> Floats:
        if ((h := self.formulas[0](points, numbers)) < 0).any():
            raise CurvbenchError(
                f"In {self}, h falls to {h.min():.3g}{drawn(self.formulas[0].names, numbers)}. "
                "It must not be negative."
            )
        return h

    def inflow(self, points: Floats, numbers: Numbers) -> Floats:
        return self.transfer(points, numbers) * self.value(points, numbers)


def place(conditions: Sequence[Condition], mesh: Mesh, numbers: Numbers) -> dict[Condition, Patch]:
    """Where each holds. Two may share a vertex, but only fixed values may share an edge."""
    rims = Rims(mesh)
    patches = {one: one.region.on(mesh, rims, numbers) for one in conditions}
    on_rims = {
        one: np.intersect1d(_keys(patch.edges), _keys(rims.edges)) for one, patch in patches.items()
    }
    for one in conditions:
        if isinstance(one, Flux) and not len(on_rims[one]):
            raise CurvbenchError(
                f"{one} matches no edge of a rim, and it acts only there. {rims_of(rims)} For heat "
                'that passes through the faces, use --source, or a --reaction like "h*(293 - u)".'
            )
    for pair in combinations(conditions, 2):
        shared = np.intersect1d(on_rims[pair[0]], on_rims[pair[1]])
        if len(shared) and not _may_overlap(*pair):
            raise CurvbenchError(
                f"{pair[0]} and {pair[1]} conflict: both name the same {len(shared):,} edges of a "
                'rim. Narrow one region, as in "rim 1 and z > 0".'
            )
    return patches


def require_agreement(patches: Mapping[Condition, Patch], mesh: Mesh, numbers: Numbers) -> None:
    """Of fixed values that share vertices. `numbers` may hold many times."""
    for pair in combinations([one for one in patches if isinstance(one, Fixed)], 2):
        shared = patches[pair[0]].vertices & patches[pair[1]].vertices
        first, second = (one.value(mesh.vertices[shared], numbers) for one in pair)
        own = (one.value(mesh.vertices[patches[one].vertices], numbers) for one in pair)
        if (abs(first - second) > AGREEMENT * max(abs(values).max() for values in own)).any():
            where = ", ".join(f"{x:.6g}" for x in mesh.vertices[shared][0])
            raise CurvbenchError(
                f"{pair[0]} and {pair[1]} conflict: they hold the same {shared.sum():,} vertices, "
                f'such as ({where}), at different values. Narrow one region, as in "x < 0.01 and '
                'y > 0.01".'
            )


def _may_overlap(*pair: Condition) -> bool:
    """A flux of zero is what a rim has anyway, and so adds nothing to convection."""
    kinds = {type(one): one for one in pair}
    if kinds.keys() == {Flux, Convection}:
        return bool(kinds[Flux].value.expression.is_zero)
    return kinds.keys() == {Fixed}


def _keys(edges: Indices) -> Indices:
    return edge_keys(*edges.astype(np.int64).T)
