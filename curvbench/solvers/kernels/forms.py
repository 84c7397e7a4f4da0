"""Each balance, split into the terms that the solver treats alike."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from sympy import Expr, S, Symbol, eye

from curvbench.pdes.language.calculus import (
    NORMAL,
    POSITION,
    Vector,
    gradient_of,
    symbol,
    vector,
)
from curvbench.pdes.language.equations import Balance

# At a point of a cell: its weight in an integral, the gradients of the cell's coordinates, and the
# distance between the cell's nodes.
WEIGHT, DUALS = symbol("the weight"), (vector("the first dual"), vector("the second dual"))
SPACING = symbol("the spacing")
GEOMETRY = (WEIGHT, *DUALS[0], *DUALS[1], *NORMAL, *POSITION, SPACING)


def jet_of(row: str) -> list[Symbol]:
    """A field's value at a point of a cell, and its derivatives by the cell's two coordinates."""
    return [symbol(row), symbol(f"{row} ∂1"), symbol(f"{row} ∂2")]


def weak_form(source: Expr, flux: Vector, rows: Sequence[str]) -> list[Expr]:
    """The factors of the jet of φ, in ∫ φ (source + div flux)."""
    in_cell = {
        axis: DUALS[0][i] * jet_of(row)[1] + DUALS[1][i] * jet_of(row)[2]
        for row in rows
        for i, axis in enumerate(gradient_of(row))
    }
    return [*(WEIGHT * Vector([source, *(-flux.dot(dual) for dual in DUALS)])).xreplace(in_cell)]


@dataclass(frozen=True)
class Form:
    """capacity · rate = Σ diffusivity · Δrow + pointwise + M⁻¹ Σ (in_cells · the jet of φ).

    The first needs only the stiffness matrix, and the second no derivative.
    """

    capacity: Expr  # one for a constraint
    diffusivities: dict[str, Expr]
    pointwise: Expr
    in_cells: Sequence[Expr]  # empty, or three

    @classmethod
    def of(
        cls,
        balance: Balance,
        rows: Sequence[str],
        numbers: Container[Symbol],
        cell_rows: Sequence[str],
    ) -> Self:
        flux, source, diffusivities = balance.flux, balance.source, {}
        for row, slope in ((row, gradient_of(row)) for row in rows if flux.has(*gradient_of(row))):
            k = (conduction := flux.jacobian(slope))[0, 0]
            if all(x in numbers for x in k.free_symbols) and conduction == k * eye(3):
                flux, diffusivities[row] = flux.xreplace(dict.fromkeys(slope, S.Zero)), k
        slopes = (x for row in rows for x in gradient_of(row))
        pointwise, rest = source.as_independent(
            *NORMAL, *slopes, *map(symbol, cell_rows), as_Add=True
        )
        weak = weak_form(rest, flux, rows)
        return cls(
            S.One if balance.is_constraint else balance.capacity,
            diffusivities,
            pointwise,
            weak if any(weak) else [],
        )

    @property
    def terms(self) -> list[Expr]:
        return [self.capacity, *self.diffusivities.values(), self.pointwise, *self.in_cells]

    def holds(self, row: str) -> bool:
        return row in self.diffusivities or any(x.has(*jet_of(row)) for x in self.terms)
