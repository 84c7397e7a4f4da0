"""Differential operators that sympy derives once, and that are then applied to arrays."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sympy import Derivative, Dummy, Expr, Function, Matrix, symbols
from sympy.core.function import AppliedUndef

from curvbench.core.arrays import Floats
from curvbench.symbolic.numeric import vectorize

XYZ = symbols("x y z", real=True)

Jets = Mapping[str, Sequence[Floats]]  # by a field's name and then by order: (xyz, …, xyz, point)


def scalar_field(name: str) -> Expr:
    return Function(name, real=True)(*XYZ)


def vector_field(name: str) -> Matrix:
    """Its components are the scalar fields name0, name1 and name2."""
    return Matrix([scalar_field(f"{name}{axis}") for axis in range(3)])


def gradient(u: Expr, projection: Matrix) -> Matrix:
    """Along a surface. It does not depend on how u goes on off the surface."""
    return projection * Matrix([u.diff(axis) for axis in XYZ])


def divergence(v: Matrix, projection: Matrix) -> Expr:
    return sum(gradient(v[axis], projection)[axis] for axis in range(3))


# Onto a surface's tangent plane. Written out as 1 − nnᵀ, it would swell every expression.
PROJECTION = Matrix(3, 3, lambda i, j: scalar_field(f"p{min(i, j)}{max(i, j)}"))


def projection_jets(n: Floats, dn: Floats, ddn: Floats) -> Jets:
    """From the unit normal and its derivatives, each with the component along its first axis."""
    return {
        f"p{i}{j}": [
            (i == j) - n[i] * n[j],
            -dn[i] * n[j] - n[i] * dn[j],
            -ddn[i] * n[j] - n[i] * ddn[j] - dn[i, :, None] * dn[j] - dn[j, :, None] * dn[i],
        ]
        for i in range(3)
        for j in range(i, 3)
    }


def compile_operator(expressions: Sequence[Expr]) -> Callable[[Jets], Floats]:
    """From expressions in fields and their derivatives to their values (expression, point)."""
    whole = Matrix(expressions)
    terms = sorted(whole.atoms(AppliedUndef, Derivative), key=str)
    dummies = [Dummy() for _ in terms]
    evaluate = vectorize(dummies, list(whole.xreplace(dict(zip(terms, dummies, strict=True)))))

    def value(term: Expr, jets: Jets) -> Floats:
        field, along = (term.expr, term.variables) if isinstance(term, Derivative) else (term, ())
        return jets[field.name][len(along)][tuple(map(XYZ.index, along))]

    return lambda jets: np.stack(evaluate(*(value(term, jets) for term in terms)))
