"""Bounds on an expression over boxes of its arguments, which no narrow peak escapes."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import sympy
from sympy import Basic, Symbol

from curvbench.core.arrays import Floats

Interval = tuple[Floats, Floats]

MONOTONE: dict[type, Callable[[Floats], Floats]] = {
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.tanh: np.tanh,
    sympy.sinh: np.sinh,
    sympy.atan: np.arctan,
    sympy.asin: lambda x: np.arcsin(np.clip(x, -1, 1)),
    sympy.acos: lambda x: np.arccos(np.clip(x, -1, 1)),
    sympy.sign: np.sign,
}


@np.errstate(all="ignore")
def bounds(node: Basic, boxes: Mapping[Symbol, Interval]) -> Interval:
    """A condition is one or zero. Where nothing is known, they are infinite."""
    low, high = _bounds(node, boxes)
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)


def _bounds(node: Basic, boxes: Mapping[Symbol, Interval]) -> Interval:
    if node.is_Symbol:
        return boxes[node]
    if node.is_number or node in (sympy.true, sympy.false):
        return (value := np.array(float(node if node.is_number else bool(node)))), value
    if isinstance(node, sympy.Piecewise):
        *pieces, (otherwise, _) = ([_bounds(x, boxes) for x in piece] for piece in node.args)
        return reduce(lambda rest, x: _either(x[0], x[1], rest), pieces[::-1], otherwise)
    parts = [_bounds(argument, boxes) for argument in node.args]
    low, high = parts[0]
    match node:
        case sympy.Add():
            return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), parts)
        case sympy.Mul() | sympy.And():
            return reduce(_product, parts)
        case sympy.Or():
            return reduce(lambda a, b: (np.maximum(a[0], b[0]), np.maximum(a[1], b[1])), parts)
        case sympy.Not():
            return 1 - high, 1 - low
        case sympy.Pow(exp=power) if power.is_number:
            base = _absolute(low, high) if power.is_even else (low, high)
            base = base if power.is_integer else (low.clip(0), high.clip(0))
            ends = _hull(*(x ** float(power) for x in base))
            has_pole = (low < 0) & (high > 0) & bool(power.is_odd and power < 0)
            return np.where(has_pole, -np.inf, ends[0]), np.where(has_pole, np.inf, ends[1])
        case sympy.Pow():
            return _hull(*map(np.exp, _product((np.log(low), np.log(high)), parts[1])))
        case sympy.Abs():
            return _absolute(low, high)
        case sympy.cosh():
            return _hull(*map(np.cosh, _absolute(low, high)))
        case sympy.sin() | sympy.cos():
            shift = np.pi / 2 * isinstance(node, sympy.sin)
            return -_highest(low - shift + np.pi, high - shift + np.pi), _highest(
                low - shift, high - shift
            )
        case sympy.Lt() | sympy.Le() | sympy.Gt() | sympy.Ge():
            less, more = parts if node.lts == node.lhs else parts[::-1]
            return 1.0 * (less[1] < more[0]), 1.0 * (less[0] <= more[1])
    if function := MONOTONE.get(type(node)):
        return _hull(function(low), function(high))
    is_condition = isinstance(node, sympy.logic.boolalg.Boolean)
    return (np.array(0.0), np.array(1.0)) if is_condition else (np.array(-np.inf), np.array(np.inf))


def _hull(*values: Floats) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _product(a: Interval, b: Interval) -> Interval:
    return _hull(*(np.nan_to_num(x * y, posinf=np.inf, neginf=-np.inf) for x in a for y in b))


def _absolute(low: Floats, high: Floats) -> Interval:
    return np.maximum(low, -high).clip(0), np.maximum(-low, high)


def _highest(low: Floats, high: Floats) -> Floats:
    """Of the cosine."""
    has_crest = np.ceil(low / (2 * np.pi)) <= high / (2 * np.pi)
    return np.where(has_crest, 1, np.maximum(np.cos(low), np.cos(high)))


def _either(value: Interval, condition: Interval, other: Interval) -> Interval:
    both, (must, may) = _hull(*value, *other), (x > 0 for x in condition)
    low, high = (np.select([must, may], [value[k], both[k]], other[k]) for k in (0, 1))
    return low, high
