import math
import operator
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Symbol

from curvbench import CurvbenchError
from curvbench.symbolic.formulas import parse_formula, parse_interval
from curvbench.symbolic.numeric import vectorize

X = Symbol("x", real=True)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def value(text, x=0.7):
    return float(vectorize([X], [parse_formula(text, {"x": X})])(x)[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*x^2", 1.98),
        ("-x^2", -0.49),
        ("2^3^2", 512),
        ("1/2*x", 0.35),
        (" sin(pi*x)\n+ e", math.sin(math.pi * 0.7) + math.e),
        ("2×x² − 1e-3", 0.979),
        ("0.12345678901234567*x", 0.12345678901234567 * 0.7),
        ("x²³", 0.7**23),
        ("2⁻¹⋅x⁴ – 1÷4", 0.7**4 / 2 - 0.25),
        ("ln(abs(-x))", math.log(0.7)),
    ],
)
def test_formulas_read_as_on_paper(text, expected):
    assert value(text) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9^9^9", "too large"),
        ("exp(exp(exp(9)))", "too large"),
        ("1e999", "too large"),
        ("9" * 400, "too large"),
        ("((((2*x)^64)^64)^64)^64", "too large"),
        ("exp((x+x)^64/x^64*log(x+x))*9^9^9", "too large"),
        ("sin(x", "malformed"),
        ("2x", "malformed"),
        ("", "malformed"),
        ("0,5*x", "Decimals take a point"),
        ("x # + 1", "#"),
        ("1/0", "not finite"),
        ("1.5/0.0", "not finite|zero"),
        ("sqrt(-1)", "not real"),
        ("(-8)^(1/3)", "not real"),
        ("sine(x)", "Did you mean 'sin'"),
        ("w", "Unknown variable"),
        ("x.real", "not allowed"),
        ("open('file')", "Unknown function"),
        ("'text'", "not allowed"),
        ("x if x else 1", "not allowed"),
        ("x+" * 600 + "x", "longer"),
        ("x+" * 150 + "x", "terms"),
        ("sin(" * 9 + "x" + ")" * 9, "nested"),
        ("(" * 400 + "x" + ")" * 400, "malformed"),
    ],
)
def test_bad_formulas_are_refused_with_the_cause(text, cause):
    with pytest.raises(CurvbenchError, match=cause):
        parse_formula(text, {"x": X})


def combine(children):
    signs = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    binary = st.tuples(children, st.sampled_from(list(signs)), children).map(
        lambda p: (f"({p[0][0]}){p[1]}({p[2][0]})", signs[p[1]](p[0][1], p[2][1]))
    )
    return binary | children.map(lambda p: (f"sin({p[0]})^2", math.sin(p[1]) ** 2))


leaves = st.just(("x", 0.7)) | (st.integers(0, 99) | st.floats(0, 9)).map(lambda n: (repr(n), n))


@pytest.mark.slow
@seeded
@given(st.recursive(leaves, combine, max_leaves=5).filter(lambda p: p[0].count("sin") < 6))
def test_random_formulas_equal_plain_arithmetic(formula):
    text, expected = formula
    assert value(text) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@seeded
@given(st.lists(st.sampled_from([*"x09.+-*/^(),e \0", "exp(", "log(", "tan(", "99"]), max_size=12))
def test_any_text_is_a_formula_in_x_or_is_refused(tokens):
    with suppress(CurvbenchError):
        assert parse_formula("".join(tokens), {"x": X}).free_symbols <= {X}


def test_intervals():
    assert parse_interval("-1:2*pi") == (-1, math.tau)
    with pytest.raises(CurvbenchError, match="LOW:HIGH"):
        parse_interval("1-2")
