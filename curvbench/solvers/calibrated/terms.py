"""A system's terms, each of which may carry a fitted factor."""

from collections import defaultdict
from collections.abc import Sequence, Set
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import product

from sympy import Add, Expr, Piecewise, S, Symbol

from curvbench.pdes.language.calculus import ZERO, gradient_of, symbol
from curvbench.pdes.problem import BoundaryValueProblem

MOST_CONSTANTS = 32

Terms = dict[Expr, Expr]  # what varies over the surface, and its coefficient


def terms_of(x: Expr, numbers: Set[Symbol]) -> Terms:
    """Products are multiplied out, but not within a function or a denominator."""
    if x.free_symbols <= numbers:
        return {S.One: x} if x != 0 else {}
    if isinstance(x, Piecewise) and len(x.args) == 2:
        (then, condition), (otherwise, _) = x.args
        jump = {Piecewise((1, condition), (0, True)): S.One}
        change = _product(jump, terms_of(then - otherwise, numbers))
        return _sum([*terms_of(otherwise, numbers).items(), *change.items()])
    if x.is_Add:
        return _sum([term for part in x.args for term in terms_of(part, numbers).items()])
    if x.is_Mul or (x.is_Pow and x.exp.is_Integer and x.exp > 0):
        factors = x.args if x.is_Mul else [x.base] * x.exp
        return reduce(_product, (terms_of(factor, numbers) for factor in factors))
    return {x: S.One}


def nested(terms: Terms, variables: Sequence[Symbol]) -> Expr:
    """Their sum, in Horner's form."""
    for x in variables:
        if inner := {b / x: k for b, k in terms.items() if _is_factor(x, b)}:
            rest = {b: k for b, k in terms.items() if b / x not in inner}
            return nested(rest, variables) + x * nested(inner, variables)
    return Add(*(k * b for b, k in terms.items()))


def with_factors(problem: BoundaryValueProblem) -> tuple[BoundaryValueProblem, list[str]]:
    """A copy with further constants, which are one: on each gradient in a flux, and each term.

    A constraint keeps the terms in its own field, which would only change its scale.
    """
    names, numbers = list[str](), {*map(symbol, problem.ranges)}

    def factor(name: str) -> Expr:
        names.append(name)
        return symbol(name) if len(names) <= MOST_CONSTANTS else S.One

    factored, slopes = (
        copy(problem),
        [x for one in problem.balances for x in gradient_of(one.field)],
    )
    factored.balances = []
    for one in problem.balances:
        flux, source = one.flux, S.Zero
        for row in (x.field for x in problem.balances if one.flux.has(*gradient_of(x.field))):
            if not (one.is_constraint and row == one.field):
                k = factor(f"{one.field}: conduction of {row}")
                flux = flux.xreplace({x: k * x for x in gradient_of(row)})
        if flux.xreplace(dict.fromkeys(slopes, S.Zero)) != ZERO:
            flux *= factor(f"{one.field}: flux")
        terms = {one.source: 1} if one.source.has(*slopes) else terms_of(one.source, numbers)
        for n, (b, k) in enumerate(terms.items()):
            is_kept = one.is_constraint and b.has(symbol(one.field), *gradient_of(one.field))
            source += k * b * (1 if is_kept else factor(f"{one.field}: term {n}"))
        factored.balances.append(replace(one, flux=flux, source=source))
    del names[MOST_CONSTANTS:]
    factored.ranges = problem.ranges | dict.fromkeys(names, (1.0, 1.0))
    factored.constants = problem.constants | dict.fromkeys(names, 1.0)
    return factored, names


def _is_factor(x: Symbol, term: Expr) -> bool:
    power = S(term.as_powers_dict().get(x, 0))
    return bool(power.is_Integer and power > 0)


def _sum(terms: Sequence[tuple[Expr, Expr]]) -> Terms:
    total = defaultdict[Expr, Expr](int)
    for basis, coefficient in terms:
        total[basis] += coefficient
    return {basis: coefficient for basis, coefficient in total.items() if coefficient != 0}


def _product(left: Terms, right: Terms) -> Terms:
    return _sum([(a * b, left[a] * right[b]) for a, b in product(left, right)])
