"""What a predictor is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from array_api_compat import array_namespace

from curvbench.core.arrays import Array, Floats, Indices, Mask, constant, mapped
from curvbench.datasets.fields import channels_of
from curvbench.datasets.shapes import Domain, Shapes
from curvbench.datasets.targets import Target
from curvbench.pdes.base import Equation
from curvbench.pdes.physics import Axis, Physics
from curvbench.pdes.problem import BoundaryValueProblem

Placed = Mapping[str, Array]  # each target as (sample, row, component), on its own rows


@dataclass(frozen=True, eq=False)
class Problem:
    """What a `Predictor` is told about the data before it is fitted.

    Attributes:
        equation: The `Equation`, if the data state one of the form ∂ₜᵏu = div(κ∇u) + r + f.
            Otherwise it is None.
        dt: The time between frames, or None for a steady problem.
        domains: A sequence with a `Domain` for each shape. Each is loaded when it is asked for.
        targets: The names of the fields to predict, in the order of their channels.
        is_task: Whether the data are those of a named task.
        physics: In place of `equation`, an equation of the core suite. Its attributes are its
            `name` and the constants that `--pde-arg` sets.
        posed: In place of `equation`, a problem of your own. Of the solvers, only `fem` and
            `simulator` apply its conditions.
    """

    equation: Equation | None
    dt: float | None
    domains: Shapes
    targets: Sequence[str]
    is_task: bool = False
    physics: Physics | None = None
    posed: BoundaryValueProblem | None = None

    @property
    def has_simulator(self) -> bool:
        """Whether the model `simulator` solves it."""
        return bool(self.physics or self.posed)

    @property
    def axis(self) -> Axis | None:
        """The axis as a unit vector, if only rotations about it keep the equation. Else None."""
        return self.physics.axis if self.physics else None


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that a `Predictor` sees of some samples on one shape, in float64 and physical units.

    `len(inputs)` is the number of samples. Along a channel axis, a scalar takes one place and a
    vector three. A predictor gets NumPy arrays. With torch's tensors in their place, every method
    is differentiable.

    Attributes:
        domain: The `Domain` that all these samples lie on.
        fields (sample, frame, vertex[, xyz]): A dictionary with each input field, oldest frame
            first. A field that is constant in time has one frame, and a number is repeated at
            every vertex. A field on cells is averaged at the vertices.
        boundary (sample, vertex, channel): The next frame on the vertices where it is prescribed,
            and zero elsewhere.
        targets: The names of the fields to predict, in the order of their channels.
        order: The order of the time derivative: 1, 2 for waves, or 0 for a steady problem.
        vectors: The names of those inputs and targets that are vectors.
        numbers: The names of the targets that are one number. The area mean of such a target's
            channel is the prediction.
        on_cells: The names of the targets on cells. The mean of such a target's channel over each
            cell is the prediction.
    """

    domain: Domain
    fields: Mapping[str, Array]
    boundary: Array
    targets: Sequence[str]
    order: int
    vectors: Collection[str] = ()
    numbers: Collection[str] = ()
    on_cells: Collection[str] = ()

    def __len__(self) -> int:
        return len(self.boundary)

    def map(self, convert: Callable[[Array], Array]) -> Self:
        fields = {name: convert(values) for name, values in self.fields.items()}
        return replace(self, fields=fields, boundary=convert(self.boundary))

    def copy(self) -> Self:
        return self.map(lambda values: values.copy())

    @property
    def target_channels(self) -> dict[str, slice]:
        """A dictionary with each target's slice of the channel axis."""
        return dict(zip(self.targets, channels_of(self.targets, self.vectors), strict=True))

    @property
    def columns(self) -> list[tuple[str, int]]:
        """The field and frame of each input in turn: each frame's fields, and then static ones."""
        frames = {name: values.shape[1] for name, values in self.fields.items()}
        window = max(frames.values())
        moving = [(name, i) for i in range(window) for name in frames if frames[name] == window]
        return moving + [(name, 0) for name in frames if frames[name] < window]

    @cached_property
    def current(self) -> Array:
        """(sample, vertex, channel): The targets' latest frame uᵗ, or zero in a steady problem."""
        if not self.order:
            return array_namespace(self.boundary).zeros_like(self.boundary)
        return self.side_by_side([(name, -1) for name in self.targets])

    @cached_property
    def extrapolated(self) -> Array:
        """(sample, vertex, channel): uᵗ, or 2uᵗ − uᵗ⁻¹ for waves. Networks predict the rest."""
        if self.order < 2:
            return self.current
        return 2 * self.current - self.side_by_side([(name, -2) for name in self.targets])

    @property
    def prescribed_change(self) -> Array:
        """(sample, vertex, channel): `boundary` minus `extrapolated` where prescribed, else 0."""
        return self.where_prescribed(self.boundary - self.extrapolated, 0.0)

    def channels(self) -> Array:
        """All the inputs as one array (sample, vertex, channel), in the order of a network's x."""
        rim = [self.prescribed_change] if self.domain.dirichlet.any() else []
        return self.side_by_side(self.columns, *rim)

    def side_by_side(self, columns: Sequence[tuple[str, int]], *more: Array) -> Array:
        frames = [as_channels(self.fields[name][:, frame]) for name, frame in columns]
        return array_namespace(self.boundary).concat([*frames, *more], axis=-1)

    def where_prescribed(self, there: Array, elsewhere: Array) -> Array:
        """Only a target at the vertices can be prescribed."""
        fixed = constant(there, getattr, self.domain, "dirichlet")[:, None]
        if self.numbers or self.on_cells:
            fixed = fixed & ~self._are_of([*self.numbers, *self.on_cells], there)
        return array_namespace(there).where(fixed, there, elsewhere)

    def impose(self, prediction: Array) -> Array:
        """Return `prediction` (sample, vertex, channel) with the prescribed values set."""
        if self.numbers:  # Stepped further, it must be uniform, as the true one is.
            is_number, means = self._are_of(self.numbers, prediction), self._mean(prediction)
            prediction = array_namespace(prediction).where(is_number, means, prediction)
        return self.where_prescribed(self.boundary, prediction)

    def placed(self, values: Array) -> dict[str, Array]:
        """From `values` (sample, vertex, channel) to a dictionary of each target where it lies.

        Each is (sample, row, component), with a row for each vertex, for each cell, or just one.
        """
        placed = {name: values[..., channels] for name, channels in self.target_channels.items()}
        placed |= {name: self._mean(placed[name]) for name in self.numbers}
        return placed | {
            name: mapped(self.domain.tiling.from_vertices, placed[name]) for name in self.on_cells
        }

    def _mean(self, values: Array) -> Array:
        shares = constant(values, _area_shares, self.domain)
        return array_namespace(values).astype(shares[None], values.dtype) @ values

    def _are_of(self, names: Collection[str], other: Array) -> Array:
        """(channel,), like `other`."""
        widths = [own.stop - own.start for own in self.target_channels.values()]
        flags = np.repeat([name in names for name in self.targets], widths)
        return constant(other, _mask, self.domain, *flags.tolist())

    def state_after(self, prediction: Array) -> Iterator[tuple[str, Array]]:
        """Each target's window, moved on by one frame."""
        for name, channels in self.target_channels.items():
            window = self.fields[name]
            latest = prediction[..., channels].reshape(window[:, :1].shape)
            yield name, array_namespace(window).concat([window[:, 1:], latest], axis=1)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some samples on one shape, with their answers.

    Attributes:
        inputs: Their `Inputs`.
        truth (sample, vertex, channel): The next frame, or the steady solution. A number is
            repeated, a target on cells is averaged, and a masked part holds the mean of the rest.
        index (sample,): Each sample's place in its split.
        known (sample, vertex, channel): False where `truth` is masked. None if no target ever is.
    """

    inputs: Inputs
    truth: Floats
    index: Indices
    later: tuple["Batch", ...] = ()  # the steps that follow, where training is unrolled
    known: Mask | None = None
    on_cells: Placed = field(default_factory=dict)  # the truth there, with NaN where it is masked
    spreads: Mapping[str, float] = field(default_factory=dict)  # of the numbers

    def subset(self, vertices: Indices) -> "Batch":
        """As a cloud, on which a target on cells is known by its means at the vertices."""
        old, domain = self.inputs, self.inputs.domain.subset(vertices)
        fields = {name: values[:, :, vertices] for name, values in old.fields.items()}
        inputs = replace(
            old, domain=domain, fields=fields, boundary=old.boundary[:, vertices], on_cells=()
        )
        known = None if self.known is None else self.known[:, vertices]
        later = tuple(one.subset(vertices) for one in self.later)
        return Batch(inputs, self.truth[:, vertices], self.index, later, known, {}, self.spreads)

    @property
    def is_plain(self) -> bool:
        """Whether `truth` holds every target just as it is."""
        return self.known is None and not (self.inputs.numbers or self.on_cells)

    @cached_property
    def targets(self) -> dict[str, Target]:
        inputs, targets = self.inputs, {}
        truth = self.truth if self.known is None else np.where(self.known, self.truth, np.nan)
        for name, channels in inputs.target_channels.items():
            if name in inputs.numbers:
                targets[name] = Target.of(truth[:, :1, channels], np.ones(1), self.spreads[name])
            elif name in self.on_cells:
                targets[name] = Target.of(self.on_cells[name], inputs.domain.tiling.areas)
            else:
                targets[name] = Target.of(truth[..., channels], inputs.domain.mass)
        return targets

    def placed(self, prediction: Floats | Placed) -> Placed:
        """A prediction of either form on the targets' own rows, with the prescribed values set."""
        inputs = self.inputs
        if not isinstance(prediction, Mapping):
            return inputs.placed(inputs.where_prescribed(inputs.boundary, prediction))
        fixed, apart = inputs.domain.dirichlet[:, None], {*inputs.numbers, *inputs.on_cells}
        return {
            n: prediction[n] if n in apart else np.where(fixed, self.truth[..., own], prediction[n])
            for n, own in inputs.target_channels.items()
        }

    @cached_property
    def variation(self) -> Floats:
        """The truth less its area mean. A vector keeps its mean."""
        inputs, values = self.inputs, self.truth.copy()
        shares = _area_shares(inputs.domain)
        for name, channels in inputs.target_channels.items():
            if name not in inputs.vectors:
                field = values[..., channels.start]
                field -= field[:, :1].copy()  # so that a constant leaves exactly nothing
                field -= (field @ shares)[:, None]
        return values


def _area_shares(domain: Domain) -> Floats:
    return domain.mass / domain.mass.sum()


def _mask(_: Domain, *flags: bool) -> Mask:
    return np.array(flags)


def as_channels(frame: Array) -> Array:
    """(sample, vertex, channel), from (sample, vertex[, xyz])."""
    return frame.reshape(*frame.shape[:2], -1)
