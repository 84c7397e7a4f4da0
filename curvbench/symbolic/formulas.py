"""Users' formulas, built into sympy expressions node by node from a whitelist. Nothing is run."""

import ast
import keyword
import math
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import sympy
from sympy import Expr

from curvbench.core.errors import CurvbenchError, unknown

POINT = "point"  # of the surface, as a parameter's range
MAX_LENGTH = 1000
MAX_NODES = 200
MAX_NESTED_CALLS = 6
# Larger rationals become floats, whose powers are quick: exact ones can take for ever.
MAX_EXACT = 64

Functions = Mapping[str, Callable[..., Expr]]
NONE: Functions = MappingProxyType({})

_NAMES = "sin cos tan asin acos atan sinh cosh tanh exp log sqrt"
FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    **{name: getattr(sympy, name) for name in _NAMES.split()},
    "ln": sympy.log,
    "abs": sympy.Abs,
}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_COMPARISONS = {ast.Lt: sympy.Lt, ast.LtE: sympy.Le, ast.Gt: sympy.Gt, ast.GtE: sympy.Ge}
_COMPARISONS |= {ast.Eq: sympy.Eq, ast.NotEq: sympy.Ne}
# With a function of this name among a formula's `own`, it may hold conditions, or vectors.
WHERE, VECTOR = "where", "(x, y, z)"
# What a formula pasted from a paper or a word processor may hold.
_SPELLINGS = str.maketrans(
    {"^": "**", "÷": "/", "≤": "<=", "≥": ">="}
    | dict.fromkeys("−–", "-")
    | dict.fromkeys("×·⋅∗", "*")
)
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")


def parse_formula(text: str, variables: Mapping[str, Expr], own: Functions = NONE) -> Expr:
    """`own` are further functions, each of which checks the number of its arguments."""
    return parse_formulas(text, variables, 1, own)[0]


def parse_formulas(
    text: str, variables: Mapping[str, Expr], count: int, own: Functions = NONE
) -> list[Expr]:
    """`count` formulas, separated by commas."""
    try:
        tree = syntax_tree(text)
        parts = tree.elts if isinstance(tree, ast.Tuple) and VECTOR not in own else [tree]
        if len(parts) != count:
            raise CurvbenchError(
                f"Commas split it into {len(parts)} parts, not {count}. Decimals take a point."
            )
        return [_build(part, variables, own, calls=0) for part in parts]
    except CurvbenchError as error:
        shown = text if len(text) <= 80 else text[:77] + "..."
        raise CurvbenchError(f"Cannot read the formula {shown!r}. {error}") from None


def split_formulas(text: str) -> list[str]:
    """At the commas outside all brackets."""
    parts, depth = [""], 0
    for sign in text:
        depth += (sign == "(") - (sign == ")")
        if sign == "," and not depth:
            parts.append("")
        else:
            parts[-1] += sign
    return [part.strip() for part in parts]


def check_parameters(ranges: Mapping[str, Sequence[float]], variables: Iterable[str]) -> None:
    """Each needs a finite range, and a name that means nothing else in a formula."""
    taken = {*variables, *FUNCTIONS, *CONSTANTS}
    for name, (low, high) in ranges.items():
        if name in taken or keyword.iskeyword(name) or not name.isidentifier():
            raise CurvbenchError(f"{name!r} cannot name a --param. Choose another, such as k.")
        if not 0 <= high - low < math.inf:
            raise CurvbenchError(f"--param {name} needs finite LOW:HIGH with LOW ≤ HIGH.")


def names_in(text: str | None) -> set[str]:
    """Of variables, functions and constants, whether or not the formula is well formed."""
    return set(re.findall(r"\b[^\W\d]\w*", plain_name(_SUPERSCRIPT.sub(" ", text or ""))))


def parse_interval(text: str) -> tuple[float, float]:
    """LOW:HIGH, where each end is a formula without variables, as in 0:2*pi."""
    ends = text.split(":")
    if len(ends) != 2:
        raise CurvbenchError(f"Write the range {text!r} as LOW:HIGH, as in 0.5:2.")
    return float(parse_formula(ends[0], {})), float(parse_formula(ends[1], {}))


def parse_range(text: str) -> tuple[float, float] | str:
    """Of a parameter: LOW:HIGH, its one value, or `POINT`."""
    if text.strip() == POINT:
        return POINT
    return parse_interval(text if ":" in text else f"{text}:{text}")


def plain_name(name: str) -> str:
    """As Python reads it in a formula, where the micro sign is the letter μ, for example."""
    return unicodedata.normalize("NFKC", name)


def syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise CurvbenchError(f"It is longer than the limit of {MAX_LENGTH} characters.")
    text = plain_name(_SUPERSCRIPT.sub(r"**(\g<0>)", text))
    if "#" in text:  # Python would drop the rest as a comment.
        raise CurvbenchError("The sign # has no meaning in a formula.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.translate(_SPELLINGS).split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise CurvbenchError(
            "It is malformed. Check the brackets, and write products with *, as in 2*sin(x)."
        ) from None
    if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_NODES:
        raise CurvbenchError(f"It has more than the limit of {MAX_NODES} terms and operations.")
    return tree


def _build(node: ast.expr, variables: Mapping[str, Expr], own: Functions, calls: int) -> Expr:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return _tame(sympy.Integer(value) if isinstance(value, int) else sympy.Float(value))
        case ast.Name(id=name) if name in variables:
            return variables[name]
        case ast.Name(id=name) if name in CONSTANTS:
            return sympy.Float(CONSTANTS[name], 17)
        case ast.Name(id=name):
            raise unknown("variable", name, [*variables, "pi", "e"])
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            apply, operands = _OPERATORS[type(sign)], [operand]
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            apply, operands = _OPERATORS[type(sign)], [left, right]
        case ast.Tuple(elts=operands) if VECTOR in own:
            apply = own[VECTOR]
        case ast.Call(func=ast.Name(id="where"), args=[test, *operands]) if WHERE in own:
            apply, calls = partial(own[WHERE], _condition(test, variables, own, calls)), calls + 1
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]) if name in own:
            apply, calls = own[name], calls + 1
        case ast.Call(func=ast.Name(id=name)) if name not in (*FUNCTIONS, *own):
            raise unknown("function", name, [*FUNCTIONS, *own.keys() - {VECTOR}])
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            apply, operands, calls = FUNCTIONS[name], [argument], calls + 1
        case _:
            raise CurvbenchError(
                f"{ast.unparse(node)!r} is not allowed. Use numbers, variables, + - * / ^ "
                "and functions of one argument."
            )
    if calls > MAX_NESTED_CALLS:
        raise CurvbenchError(f"Its functions are nested more than {MAX_NESTED_CALLS} deep.")
    try:
        values = [_build(operand, variables, own, calls) for operand in operands]
        if apply in (*_OPERATORS.values(), *FUNCTIONS.values()):
            _require_kinds(node, values)
        return _tame(apply(*values))
    except ZeroDivisionError:
        raise CurvbenchError("It divides by zero.") from None


def _condition(node: ast.expr, variables: Mapping[str, Expr], own: Functions, calls: int) -> Any:
    match node:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return ~_condition(operand, variables, own, calls)
        case ast.BoolOp(op=word, values=parts):
            join = sympy.And if isinstance(word, ast.And) else sympy.Or
            return join(*(_condition(part, variables, own, calls) for part in parts))
        case ast.Compare(ops=signs) if all(type(sign) in _COMPARISONS for sign in signs):
            sides = [_build(x, variables, own, calls + 1) for x in (node.left, *node.comparators)]
            _require_kinds(node, sides)
            pairs = zip(signs, pairwise(sides), strict=True)
            return sympy.And(*(_COMPARISONS[type(sign)](*pair) for sign, pair in pairs))
    raise CurvbenchError(
        f"{ast.unparse(node)!r} is no condition. Compare with <, <=, >, >= or ==, as in "
        "where(u > 0.5, 1, 0), and join several with and, or and not."
    )


def is_vector(value: Any) -> bool:
    return isinstance(value, sympy.MatrixBase)


def _require_kinds(node: ast.expr, values: Sequence[Expr]) -> None:
    """Vectors may be added to each other, and scaled."""
    vectors = list(map(is_vector, values))
    match getattr(node, "op", None):
        case ast.UAdd() | ast.USub():
            return
        case ast.Add() | ast.Sub() if all(vectors):
            return
        case ast.Mult() | ast.Div() if vectors == [True, False]:
            return
        case ast.Mult() if vectors == [False, True]:
            return
    if any(vectors):
        raise CurvbenchError(
            f"In {ast.unparse(node).replace(' ** ', '^')!r}, a vector stands where a scalar "
            "belongs. Use dot, norm or div."
        )


def _tame(expression: Expr) -> Expr:
    """The same expression, with every constant in it a finite real number of ordinary size."""
    if is_vector(expression):
        return expression.applyfunc(_tame)
    if expression.has(sympy.zoo, sympy.nan, sympy.I):
        raise CurvbenchError("Part of it is not finite or not real, as 1/0 and sqrt(-1) are not.")
    numbers = [expression] if expression.is_number else expression.atoms(sympy.Number)
    floats = {}
    for number in numbers:
        if number.is_Rational and max(abs(number.p), number.q) <= MAX_EXACT:
            continue
        value = complex(number.evalf(17))
        if value.imag:
            raise CurvbenchError("Part of it is not real, as a root of a negative number is not.")
        if not math.isfinite(value.real):
            raise CurvbenchError("A number in it is too large: the limit is about 1e308.")
        exact = value.real.is_integer() and abs(value.real) <= MAX_EXACT
        floats[number] = sympy.Integer(int(value.real)) if exact else sympy.Float(value.real, 17)
    return expression.xreplace(floats)
