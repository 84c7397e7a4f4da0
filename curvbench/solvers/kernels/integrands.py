"""Expressions in the jets of some fields, compiled for the points of a quadrature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Expr, Symbol

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import symbol
from curvbench.solvers.kernels.forms import GEOMETRY, jet_of
from curvbench.solvers.kernels.loops import loop
from curvbench.solvers.spaces.quadrature import Quadrature


class Integrands:
    def __init__(
        self,
        expressions: Sequence[Expr],
        rows: Sequence[str],
        numbers: Sequence[Symbol],
        cell_rows: Sequence[str] = (),
    ) -> None:
        used, jets = {x for one in expressions for x in one.free_symbols}, list[Symbol]()
        used -= {*(in_cells := [*map(symbol, cell_rows)])}
        self._sampled: list[tuple[int, slice, slice]] = []  # a row, its parts, and their place
        for row, jet in enumerate(map(jet_of, rows)):
            if parts := _span([x in used for x in jet]):
                self._sampled.append((row, parts, slice(len(jets), len(jets) + len(jet[parts]))))
                jets += jet[parts]
        self._counts = len(jets), len(expressions)
        self._loop = loop(expressions, [numbers], [GEOMETRY, jets, in_cells])

    def __call__(
        self, rule: Quadrature, rows: Sequence[Floats], numbers: Floats, cells: Floats | None = None
    ) -> Floats:
        """(expression, point, cell, lane), from the rows' values (node, lane)."""
        jets, out = (np.empty((count, *rule.shape), rule.jets.dtype) for count in self._counts)
        for row, parts, place in self._sampled:
            rule.sample(rows[row], parts, jets[place])
        self._loop(numbers, rule.geometry.ravel(), jets, jets if cells is None else cells, out)
        return out


class WeakForms:
    """Each is three factors of the jet of φ, or none. The other arguments are `Integrands`'."""

    def __init__(self, forms: Sequence[Sequence[Expr]], *names: Sequence) -> None:
        terms, self._integrated = list[Expr](), list[tuple[int, slice, slice]]()
        for k, form in enumerate(forms):
            if parts := _span([x != 0 for x in form]):
                self._integrated.append(
                    (k, parts, slice(len(terms), len(terms) + len(form[parts])))
                )
                terms += form[parts]
        self._terms = Integrands(terms, *names) if terms else None

    def add_to(self, out: Floats, rule: Quadrature, *known: Any) -> None:
        """Their integrals against each φ, to (form, node, lane)."""
        if self._terms:
            terms = self._terms(rule, *known)
            for k, parts, place in self._integrated:
                rule.integrate(terms[place], parts, out[k])


def _span(is_used: Sequence[bool]) -> slice | None:
    used = np.flatnonzero(is_used).tolist()
    return slice(used[0], used[-1] + 1) if used else None
