from dataclasses import dataclass

from curvbench.pdes.base import Equation, require_exponent


@dataclass(frozen=True, kw_only=True)
class PLaplacian(Equation):
    """∂u/∂t = div(|∇u|^(p−2) ∇u) + f"""

    name = "p-laplacian"
    text = ("dt(u) = div(norm(grad(u))^(p - 2)*grad(u))",)

    p: float = 3.0

    def __post_init__(self) -> None:
        require_exponent("p", self.p)
