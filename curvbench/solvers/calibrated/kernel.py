"""Writes the loop that takes a frame's steps, each of the reaction and then of diffusion."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from sympy import Expr, Symbol

from curvbench.pdes.language.calculus import symbol
from curvbench.solvers.calibrated.diffusion import NEIGHBOURS
from curvbench.solvers.kernels.loops import HEAD, imported
from curvbench.solvers.kernels.printing import Printer

Assignments = Mapping[Symbol, Expr]  # simultaneous ones

WEIGHT = symbol("the neighbour's weight")
TEXT = """\
def loop(constants, numbers, shared, given, stencils, state, spare, steps, substeps):
    starts, columns, weights = stencils
    count = state.shape[1]
    {constants}
    for _ in range(steps):
        old, new = (spare, state) if substeps % 2 else (state, spare)
        {twice}
        for i in range(0, count, 2):
            j = min(i + 1, count - 1)
            {react}
        {once}
        for _ in range(substeps):
            for i in range(count):
                {own}
                for n in range({size} * i, {size} * i + {size}):
                    {neighbour}
                for n in range(load(starts, i), load(starts, i + 1)):
                    {neighbour}
                {diffuse}
            old, new = new, old
"""


def beside(x: Symbol) -> Symbol:
    """Its value at a neighbour."""
    return symbol(f"{x} at a neighbour")


def kernel(
    numbers: Sequence[Symbol],
    arrays: Mapping[str, Sequence[Symbol]],
    reaction: Sequence[Assignments],
    sums: Assignments,
    diffusion: Assignments,
) -> Callable[..., None]:
    """`arrays` are the rows of `shared` (flat), and of `given` and `state` (row, node, lane).

    `diffusion` gives new values from the `sums` over a node's neighbours. The reaction takes two
    nodes at a time.
    """
    places = {x: (array, row) for array, own in arrays.items() for row, x in enumerate(own)}
    assigned = [x for group in (*reaction, sums) for x in group]
    symbols = dict.fromkeys([WEIGHT, *numbers, *places, *map(beside, places), *assigned])
    printer = Printer(names := {x: f"x{k}" for k, x in enumerate(symbols)})
    used = {x for one in sums.values() for x in one.free_symbols}
    # What diffusion reads or changes goes to and fro between the state and the spare array.
    moved = {x: ("old", places[x][1]) for x in arrays["state"] if x in used or x in diffusion}

    def at(place: tuple[str, int], node: str = "i") -> str:
        return f"{place[0]}, {place[1]} * count + {node}"

    def assign(values: Assignments, operator: str = "=") -> list[str]:
        lines = printer.assignments([f"y{k}" for k in range(len(values))], [*values.values()])
        return lines + [f"{names[x]} {operator} y{k}" for k, x in enumerate(values)]

    def stores(x: Symbol) -> str:
        return f"a, b = parted({names[x]}); store({at(now[x])}, a); store({at(now[x], 'j')}, b)"

    now = places | moved
    once = [f"{names[x]} = load(numbers, {k})" for k, x in enumerate(numbers)]
    blocks = {
        "once": once,
        "twice": once + [f"{names[x]} = joined({names[x]}, {names[x]})" for x in numbers],
        "react": [
            *(f"{names[x]} = joined(load({at(y)}), load({at(y, 'j')}))" for x, y in places.items()),
            *(line for group in reaction for line in assign(group)),
            *map(stores, arrays["state"]),
        ],
        "own": [f"{names[x]} = load({at(place)})" for x, place in now.items()]
        + [f"{names[x]} = zero(state)" for x in sums],
        "neighbour": [
            f"j, {names[WEIGHT]} = load(columns, n), load(weights, n)",
            *(f"{names[beside(x)]} = load({at(place, 'j')})" for x, place in now.items()),
            *assign(sums, "+="),
        ],
        "diffuse": assign(diffusion)
        + [f"store({at(('new', row))}, {names[x]})" for x, (_, row) in moved.items()],
    }
    blocks["constants"] = [f"k{k} = load(constants, {k})" for k in range(len(printer.constants))]
    text = TEXT.format(size=NEIGHBOURS, **{n: "; ".join(x) for n, x in blocks.items()})
    return partial(imported(HEAD + text), np.array(printer.constants))
