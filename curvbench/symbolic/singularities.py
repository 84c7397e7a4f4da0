"""Where a formula has a pole, a jump or a kink, even between the points that it is sampled at.

A formula is analytic except where one of its guards vanishes, as a denominator does. So each guard
is brought as near zero as it goes, and differences of the formula's values decide what is there:
with the step h they shrink like h^α, where α counts the derivatives that exist.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy
from sympy import Expr, Symbol

from curvbench.core.arrays import Floats
from curvbench.symbolic.numeric import vectorize

Function = Callable[[Floats], Floats]  # from points (…, case, axis) to values (…, case)

CELLS = 64  # along a side of a box, unless it says otherwise
STEPS = (1 / 8, 1 / 64)  # of a cell. What is sharper than the second is as good as a kink.
SAMPLES, STARTS = 2**14, 2**9  # over all cases
FAINT = 1e-6  # of a formula's spread: a smaller difference is no flaw
MARGIN = 0.1  # of α
DIRECTIONS = np.array([[1, 0.73, 0.87], [-0.61, 1, 0.79], [0.83, -0.67, 1]])


@dataclass(frozen=True, eq=False)
class Box:
    """The unit cube, mapped to a formula's arguments in each of several cases."""

    wraps: Sequence[bool]  # for each axis, whether the map goes on past its ends
    arguments: Callable[[Floats], Sequence[Floats]] = lambda points: ()  # of (…, case, axis)
    cases: int = 1
    cells: Sequence[int] | int = CELLS

    def clip(self, points: Floats, margin: Floats | float = 0.0) -> Floats:
        return np.where(self.wraps, points, points.clip(margin, 1 - margin))

    def samples(self) -> Floats:
        shape = (max(SAMPLES // self.cases, 256), self.cases, len(self.wraps))
        return np.random.default_rng(0).uniform(size=shape)


@dataclass(frozen=True)
class Singularity:
    exponent: float  # α: −1 for 1/x, 0 for a jump, 1 for |x|
    place: dict[Symbol, float]  # the values of the guard's variables

    @property
    def kind(self) -> str:
        kinds = {
            -MARGIN: "is not finite",
            MARGIN: "jumps or is not finite",
            1 - MARGIN: "has a cusp",
            1 + MARGIN: "has a kink",
            np.inf: "has no second derivative",
        }
        return next(kind for bound, kind in kinds.items() if self.exponent < bound)


def guards(formula: Expr) -> dict[Expr, list[Expr]]:
    """What vanishes wherever the formula is singular, or steepest, and the parts that it guards."""
    found: dict[Expr, list[Expr]] = {}
    for part in sympy.preorder_traversal(formula):
        for guard in _guards(part):
            found.setdefault(guard, []).append(part)
    return {guard: found[guard] for guard in sorted(found, key=str) if guard.free_symbols}


def _guards(part: Expr) -> Iterator[Expr]:
    if part.is_Pow and not (part.exp.is_Integer and part.exp > 0):
        yield from part.args
    elif isinstance(part, sympy.tan):
        yield sympy.cos(part.args[0])
    elif isinstance(part, sympy.asin | sympy.acos):
        yield 1 - part.args[0] ** 2
    elif part.is_Function and not isinstance(part, sympy.sin | sympy.cos):
        yield part.args[0]


@np.errstate(all="ignore")
def worst_singularity(
    formula: Expr, variables: Sequence[Symbol], box: Box, derivatives: int
) -> Singularity | None:
    """None if the formula has so many continuous derivatives throughout the box."""

    def on_box(expression: Expr) -> Function:
        compiled = vectorize(variables, [expression])
        return lambda points: compiled(*box.arguments(points))[0]

    found: list[Singularity] = []
    by_chance: list[Singularity] = []  # as the zeros of t in |x| exp(t) cross those of x
    for guard, parts in guards(formula).items():
        function, points = on_box(formula), nearest_zeros(on_box(guard), box)
        exponents = _exponents(function, points, box)
        if (rough := exponents < derivatives + MARGIN).any():
            own = min(_exponents(on_box(part), points, box)[rough].min() for part in parts)
            # The median, since a stencil that a side has pushed aside misjudges α.
            typical = exponents[rough].argsort()[rough.sum() // 2]
            values = np.broadcast_arrays(*box.arguments(points))
            place = {
                symbol: float(value[rough][typical])
                for symbol, value in zip(variables, values, strict=True)
                if guard.has(symbol)
            }
            kept = found if own < derivatives + MARGIN else by_chance
            kept.append(Singularity(float(exponents[rough][typical]), place))
    return min(found or by_chance, key=lambda singularity: singularity.exponent, default=None)


def nearest_zeros(function: Function, box: Box) -> Floats:
    """Local minima of |function|, as (start, case, axis), by a pattern search."""

    def size(points: Floats) -> Floats:
        return np.nan_to_num(np.abs(function(points)), nan=0.0)

    samples, dimension = box.samples(), len(box.wraps)
    best = size(samples).argsort(axis=0)[: max(STARTS // box.cases, 4)]
    points = np.take_along_axis(samples, best[..., None], axis=0)
    moves = np.array(list(product((0, -1, 1), repeat=dimension)))[:, None, None]
    step = np.full((*best.shape, 1), 1 / 16)
    for _ in range(40):
        tried = box.clip(points + step * moves)
        choice = size(tried).argmin(axis=0)[..., None]
        points = np.take_along_axis(tried, choice[None], axis=0)[0]
        step = np.where(choice == 0, step / 3, step)
    return points


def _exponents(function: Function, points: Floats, box: Box) -> Floats:
    """α at each point, from sixth differences along oblique lines, which ignore what is smooth."""
    directions = DIRECTIONS[:, None, None, : len(box.wraps)]

    def difference(step: float, shift: float = 0.0) -> Floats:
        h = step / np.asarray(box.cells)
        offsets = (shift + np.arange(-3.5, 4))[:, None, None, None, None]
        values = function(box.clip(points, (3.5 + shift) * h) + offsets * h * directions)
        return np.abs(np.diff(values, 6, axis=0)).max(axis=(0, 1))

    coarse, fine = map(difference, STEPS)
    # Just beside the point, only rounding is left, which is large in (1 − cos r) / r².
    rounding = difference(STEPS[1] / 256, shift=128)
    usual = np.nan_to_num(function(box.samples()), posinf=0, neginf=0)
    faint = FAINT * (usual.std(axis=0) + FAINT * np.abs(usual).max(axis=0))
    exponents = np.log(coarse / fine) / np.log(STEPS[0] / STEPS[1])
    exponents[fine <= faint + 10 * rounding] = np.inf
    return np.where(np.isfinite(coarse + fine), exponents, -np.inf)
