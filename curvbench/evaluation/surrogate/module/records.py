"""A record such as "drag = integral(p*nx)", from tensors of the fields that it holds."""

from collections.abc import Callable, Mapping

from sympy import Expr
from torch import Tensor

from curvbench.core.arrays import like
from curvbench.datasets.fields import Field
from curvbench.datasets.integrals import Arguments, Integral
from curvbench.datasets.shapes import Domain
from curvbench.evaluation.surrogate.module.expressions import evaluated


def integrated(integral: Integral, domain: Domain, values: Mapping[Field, Tensor]) -> Tensor:
    """(batch,)"""
    first = next(iter(values.values()))

    def compiled(symbols: Arguments, expression: Expr) -> Callable[..., Tensor]:
        return lambda *x: evaluated(
            expression, dict(zip(symbols, x, strict=True)).__getitem__, first
        )

    return integral.of_batch(domain, values, compiled, lambda x: like(x, first))
