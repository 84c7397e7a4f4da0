"""The source that makes any smooth fields solve a system, on a surface with exact geometry."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from sympy import Dummy, Expr

from curvbench.core.arrays import Floats
from curvbench.manifolds.families.shapes import Surface
from curvbench.pdes.language.calculus import NORMAL, POSITION, gradient_of, symbol
from curvbench.pdes.language.equations import Balance
from curvbench.symbolic.numeric import ArrayFunction, vectorize


class TaylorJet(NamedTuple):
    """A field of the space round the surface. The last two axes are the point and the sample."""

    value: Floats
    gradient: Floats  # (xyz, …)
    hessian: Floats  # (xyz, xyz, …)


def right_side(
    balance: Balance, surface: Surface, jets: Mapping[str, TaylorJet], numbers: Mapping[str, Floats]
) -> tuple[Floats, Floats]:
    """div(flux) + source, and the capacity.

    For orthonormal tangents e, the divergence of V's tangential part is Σ e·∂ₑV − (n·V) e·∂ₑn.
    """
    n = surface.normals
    known = {symbol(name): x for name, x in numbers.items()}
    known |= zip((*POSITION, *NORMAL), (*surface.positions, *n), strict=True)
    for row, jet in jets.items():
        known[symbol(row)] = jet.value
        known |= zip(gradient_of(row), jet.gradient - n * _dot(n, jet.gradient), strict=True)
    arguments, varied, function = _derived(balance, frozenset(numbers))
    divergence = np.zeros(())
    for e, dn in zip(surface.tangents, surface.turning, strict=True):
        along = dict(zip((*POSITION, *NORMAL), (*e, *dn), strict=True))
        for row, (_, gradient, hessian) in jets.items():
            second = _dot(e[:, None], hessian)
            second = second - n * (_dot(n, second) + _dot(dn, gradient)) - dn * _dot(n, gradient)
            along |= {
                symbol(row): _dot(e, gradient),
                **dict(zip(gradient_of(row), second, strict=True)),
            }
        *vectors, source, capacity = function(*map(known.get, arguments), *map(along.get, varied))
        flux, change = np.split(np.array(vectors), 2)
        divergence = divergence + _dot(e, change) - _dot(n, flux) * _dot(e, dn)
    return divergence + source, capacity


@cache
def _derived(balance: Balance, numbers: frozenset[str]) -> tuple[list, list, ArrayFunction]:
    """The flux, its change with its arguments' changes, the source and the capacity."""
    arguments = sorted(balance.free_symbols, key=str)
    changes = {
        x: Dummy(f"d {x}")
        for x in arguments
        if x in balance.flux.free_symbols and str(x) not in numbers
    }
    change: list[Expr] = [
        sum(part.diff(x) * dx for x, dx in changes.items()) for part in balance.flux
    ]
    terms = [*balance.flux, *change, balance.source, balance.capacity]
    return [*arguments], list(changes), _shaped(vectorize([*arguments, *changes.values()], terms))


def _shaped(function: ArrayFunction) -> ArrayFunction:
    return lambda *values: [np.atleast_2d(x) for x in function(*values)]


def _dot(a: Floats, b: Floats) -> Floats:
    return (a * b).sum(axis=0)
