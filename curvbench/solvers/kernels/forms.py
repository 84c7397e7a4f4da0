"""Each balance, split into the terms that the solver treats alike."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from sympy import Expr, S, Symbol, expand

from curvbench.pdes.language.calculus import (
    NORMAL,
    POSITION,
    ZERO,
    Vector,
    gradient_of,
    symbol,
    vector,
)
from curvbench.pdes.language.equations import Balance

# At a node of a cell: its weight in an integral, and the gradients of the cell's coordinates.
WEIGHT, DUALS = symbol("the weight"), (vector("the first dual"), vector("the second dual"))
GEOMETRY = (WEIGHT, *DUALS[0], *DUALS[1], *NORMAL, *POSITION)


def jet_of(row: str) -> list[Symbol]:
    """A field's value at a node of a cell, and its derivatives by the cell's two coordinates."""
    return [symbol(row), symbol(f"{row} ∂1"), symbol(f"{row} ∂2")]


@dataclass(frozen=True)
class Form:
    """capacity · rate = Σ diffusivity · Δrow + pointwise + M⁻¹ Σ (in_cells · the jet of φ).

    The first needs only the stiffness matrix, and the second no derivative. All else is integrated
    by the cells' own nodes, which loses no order (Geevers, Mulder and van der Vegt, 2019).
    """

    capacity: Expr  # one for a constraint
    diffusivities: dict[str, Expr]
    pointwise: Expr
    in_cells: Sequence[Expr]  # empty, or three

    @classmethod
    def of(cls, balance: Balance, rows: Sequence[str], numbers: Container[Symbol]) -> Self:
        flux, source = balance.flux, balance.source
        diffusivities = {row: x for row in rows if (x := flux[0].diff(gradient_of(row)[0])) != 0}
        linear = sum((x * gradient_of(row) for row, x in diffusivities.items()), ZERO)
        is_constant = all(x in numbers for k in diffusivities.values() for x in k.free_symbols)
        if is_constant and (flux - linear).applyfunc(expand) == ZERO:
            flux = ZERO
        else:
            diffusivities = {}
        in_cell = {
            axis: DUALS[0][i] * jet_of(row)[1] + DUALS[1][i] * jet_of(row)[2]
            for row in rows
            for i, axis in enumerate(gradient_of(row))
        }
        integrated = source if source.free_symbols & {*in_cell, *NORMAL} else S.Zero
        weak = WEIGHT * Vector([integrated, *(-flux.dot(dual) for dual in DUALS)])
        return cls(
            S.One if balance.is_constraint else balance.capacity,
            diffusivities,
            S.Zero if integrated != 0 else source,
            [] if weak == ZERO else list(weak.xreplace(in_cell)),
        )

    @property
    def terms(self) -> list[Expr]:
        return [self.capacity, *self.diffusivities.values(), self.pointwise, *self.in_cells]

    def holds(self, row: str) -> bool:
        return row in self.diffusivities or any(x.has(*jet_of(row)) for x in self.terms)
