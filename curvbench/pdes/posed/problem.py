"""∂u/∂t = div(κ∇u) + r + f, or its equilibrium, as the user states it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sympy import Expr, Float, Symbol

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes import make_equation
from curvbench.pdes.base import COEFFICIENT, SOURCE, Equation, State
from curvbench.pdes.custom import CustomEquation
from curvbench.pdes.language.formula import RANDOM, SPACE, TIME, Formula, Numbers, drawn
from curvbench.pdes.language.regions import RIMS
from curvbench.pdes.posed.conditions import Convection, Fixed, Flux, place
from curvbench.symbolic.formulas import check_parameters, names_in

STATE = "u"
USUAL_START, USUAL_COEFFICIENT = "random(-1, 1)", "exp(random(-1, 1))"
MAX_CONDITIONS = 100
TAKEN = {*SPACE, TIME, STATE, "slope", RANDOM, "rim", RIMS}


class PosedProblem:
    """`generate`'s options, and two facts of the surface. The attribute `posed` holds them."""

    def __init__(
        self,
        *,
        pde: str = "heat",
        pde_args: Mapping[str, float] | None = None,
        conductivity: str | None = None,
        reaction: str | None = None,
        coefficient: str | None = None,
        initial: str | None = None,
        source: str | None = None,
        fixed: Sequence[str] = (),
        flux: Sequence[str] = (),
        convection: Sequence[str] = (),
        steady: bool = False,
        params: Mapping[str, Sequence[float]] | None = None,
        area: float = 1.0,
        is_symbolic: bool = False,
    ) -> None:
        self.is_steady, self.is_symbolic, self.ranges = steady, is_symbolic, dict(params or {})
        check_parameters(self.ranges, TAKEN)
        self._symbols = {n: Symbol(n, real=True) for n, (lo, hi) in self.ranges.items() if lo < hi}
        values = {name: Float(low, 17) for name, (low, _) in self.ranges.items()} | self._symbols
        variables = values | {TIME: Symbol(TIME, real=True)}

        base = make_equation(pde, pde_args, area=area)
        if base.order != 1 or len(base.fields) != 1:
            raise CurvbenchError(
                f"A problem of your own has one field and is of first order in time, which {pde} "
                "is not. Use another --pde, or leave out --initial, --source, --fixed, --flux, "
                "--convection and --steady."
            )
        for option, text in {"--conductivity": conductivity, "--reaction": reaction}.items():
            if names_in(text) & {*SPACE, TIME}:
                raise CurvbenchError(
                    f"{option} cannot hold x, y, z or t. Write a for what varies in space, as in "
                    f'{option} "97*a" --coefficient "1 + z/100".'
                )
        self.equation = CustomEquation.from_formulas(base, conductivity, reaction, values)
        if coefficient is not None and not self.equation.coefficient:
            raise CurvbenchError(
                f"{pde} has no coefficient. Use --coefficient with a --conductivity or a "
                "--reaction that holds a."
            )
        if steady and initial is not None:
            raise CurvbenchError("--steady has no first frame, so it conflicts with --initial.")
        texts = {
            STATE: ("--initial", USUAL_START if initial is None and not steady else initial),
            SOURCE: ("--source", source),
            COEFFICIENT: (
                "--coefficient",
                self.equation.coefficient and (coefficient or USUAL_COEFFICIENT),
            ),
        }
        # The fields that are given over the whole surface, by their names in a dataset.
        self.fields = {
            name: Formula(option, text, variables)
            for name, (option, text) in texts.items()
            if text is not None
        }
        if len(fixed) + len(flux) + len(convection) > MAX_CONDITIONS:
            raise CurvbenchError(f"There are more than the limit of {MAX_CONDITIONS} conditions.")
        self.conditions = [
            kind(text, variables)
            for kind, given in ((Fixed, fixed), (Flux, flux), (Convection, convection))
            for text in given
        ]
        self._check_names()

    @property
    def forcing(self) -> list[Formula]:
        """The formulas that act after the start."""
        own = [formula for name, formula in self.fields.items() if name != STATE]
        return own + [x for one in self.conditions for x in (*one.formulas, *one.region.formulas)]

    @property
    def numbers(self) -> list[str]:
        """Those that a step depends on, and so a model is given: parameters, and perhaps t."""
        used = {name for formula in self.forcing for name in formula.names} | self._in_equation
        return [name for name in (*sorted(self._symbols), TIME) if name in used]

    @property
    def stated(self) -> list[str]:
        """The inputs that need not be given: the fields that are not random, and t."""
        return [name for name, formula in self.fields.items() if not formula.wavelengths] + [TIME]

    @property
    def operator_numbers(self) -> set[str]:
        """Those that reach more than the right-hand side."""
        formulas = [x for one in self.conditions for x in one.region.formulas]
        formulas += [one.formulas[0] for one in self.conditions if isinstance(one, Convection)]
        formulas += [self.fields[COEFFICIENT]] if COEFFICIENT in self.fields else []
        return self._in_equation | {name for formula in formulas for name in formula.names}

    @property
    def is_linear(self) -> bool:
        u, _, slope, _ = State()
        return not (self.equation.kappa.has(u, slope) or self.equation.r.diff(u).has(u))

    @property
    def has_moving_regions(self) -> bool:
        return any(one.region.names for one in self.conditions)

    @property
    def is_random(self) -> bool:
        return any(formula.wavelengths for formula in self.fields.values())

    @property
    def varies(self) -> bool:
        """From one trajectory to the next."""
        return self.is_random or bool(self._symbols)

    def equations(self, numbers: Numbers) -> list[Equation]:
        """One for each sample, or if no parameter stands in it, one for all."""
        names = sorted(self._in_equation)
        samples = list(zip(*(np.ravel(numbers[name]) for name in names), strict=True)) or [()]
        return [self._equation_with(dict(zip(names, values, strict=True))) for values in samples]

    def _equation_with(self, numbers: Mapping[str, float]) -> Equation:
        values = {self._symbols[name]: Float(x, 17) for name, x in numbers.items()}
        kappa, r = (term.xreplace(values) for term in (self.equation.kappa, self.equation.r))
        if kappa.is_number and not (kappa.is_positive if self.is_steady else kappa.is_nonnegative):
            raise CurvbenchError(
                f"The conductivity is {kappa.evalf(3)}{drawn(list(numbers), numbers)}, "
                "which makes the equation ill-posed. Choose a positive --conductivity."
            )
        return replace(self.equation, kappa=kappa, r=r)

    def held(self, mesh: Mesh, numbers: Numbers) -> tuple[Mask, Floats]:
        """The fixed vertices of one sample, and u (vertex, time) at the times in `numbers`.

        It is zero at the other vertices.
        """
        is_held = np.zeros(mesh.vertex_count, bool)
        values = np.zeros((mesh.vertex_count, np.size(numbers.get(TIME, 0))))
        for one, (vertices, _) in place(self.conditions, mesh, numbers).items():
            if isinstance(one, Fixed):
                is_held |= vertices
                values[vertices] = one.value(mesh.vertices[vertices], numbers)
        return is_held, values

    @property
    def _in_equation(self) -> set[str]:
        terms: tuple[Expr, Expr] = self.equation.kappa, self.equation.r
        return {name for name, x in self._symbols.items() if any(term.has(x) for term in terms)}

    def _check_names(self) -> None:
        if clash := self.ranges.keys() & self.fields.keys():
            raise CurvbenchError(
                f"{min(clash)!r} names the field of {self.fields[min(clash)].option}, so it cannot "
                "name a --param too. Choose another, such as k."
            )
        at_start = self.fields[STATE].names if STATE in self.fields else []
        if unused := self._symbols.keys() - {*self.numbers, *at_start}:
            raise CurvbenchError(f"No formula depends on the --param {min(unused)}.")
        for formula in (x for x in self.forcing if x.moves):
            if self.is_steady or formula is self.fields.get(COEFFICIENT) or formula.wavelengths:
                what = "A steady problem" if self.is_steady else "A coefficient or random source"
                raise CurvbenchError(f"{what} cannot depend on t, as {formula} does.")
