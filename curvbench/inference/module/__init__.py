"""One step of a surrogate as a torch module, from tensors in physical units to tensors."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from curvbench.core.arrays import mapped
from curvbench.core.errors import CurvbenchError, lookup
from curvbench.core.user_errors import user_errors
from curvbench.datasets.carrying import at_vertices
from curvbench.datasets.fields import Field
from curvbench.datasets.inputs import Inputs, as_channels
from curvbench.datasets.shapes import Domain
from curvbench.evaluation.training_range import TrainingRange
from curvbench.inference.domains import InferenceDomain
from curvbench.inference.member import Member, samples_of
from curvbench.inference.module.precision import Rounded, called
from curvbench.inference.module.records import Records
from curvbench.inference.solution import SPREAD
from curvbench.layers.geometry import Geometry
from curvbench.training.geometries import geometry_of
from curvbench.training.stepper import Stepper
from curvbench.training.weights import copy_of

FIXED = "{}_fixed"  # the keyword of a target's prescribed values, in the frame that is predicted


class Step(nn.Module):
    """`shapes` has those of one sample, for each keyword that it takes, and `mesh` its `Mesh`."""

    def __init__(
        self, members: Sequence[Member], place: InferenceDomain, training_range: TrainingRange
    ) -> None:
        super().__init__()
        data, self.name = members[0].data, members[0].saved.result.model
        self._header, self._fields = data.header, data.fields
        self._formulas: Any = None
        if data.problem.posed:
            from curvbench.inference.module.formulas import Formulas  # slow to import

            self._formulas = Formulas(data, place, training_range)
            if self._formulas.held:
                place = replace(
                    place, domain=replace(place.domain, dirichlet=self._formulas.is_fixed)
                )
        self._domain, self.mesh = place.domain, place.domain.copy().mesh
        self._steppers: list[Stepper] = [x.predictor.stepper for x in members]  # type: ignore[attr-defined]
        self.networks = nn.ModuleList(copy_of(stepper.network) for stepper in self._steppers)
        cells = place.domain.cells
        self._counts = self.mesh.vertex_count, cells.count if cells else len(self.mesh.faces)
        self._geometries: dict[tuple[Any, ...], Geometry] = {}
        self.shapes = {name: self._shape(self._fields[name], True) for name in data.header.inputs}
        held = [x for x in data.header.targets if "vertex" in self._fields[x].axes]
        held *= bool(place.domain.dirichlet.any())
        self.shapes |= {FIXED.format(name): self._shape(self._fields[name]) for name in held}
        sizes = data.header.window + 1, *self._counts
        zeros = {name: np.zeros(self._fields[name].shape(*sizes)) for name in data.field_names}
        self._blank = samples_of(data, place.domain, zeros).batch(0).inputs
        self._records = Records(data, place.domain, training_range)
        self.requires_grad_(False).eval()

    def forward(self, **given: Any) -> dict[str, Tensor]:
        tensors = self._checked(given)
        first = next(iter(tensors.values()), torch.zeros(1))
        is_double = any(x.dtype == torch.float64 for x in tensors.values())
        dtype = torch.float64 if is_double else torch.float32
        inputs = self._inputs(tensors := {name: x.double() for name, x in tensors.items()}, first)
        with user_errors(f"Calling {self.name} in {dtype}"):
            steps = [self._step(k, inputs, dtype) for k in range(len(self.networks))]
        steps = [step | self._records.of(tensors | step) for step in steps]
        found = steps[0] if len(steps) == 1 else _pooled(steps)
        return {name: x.to(dtype) for name, x in found.items()}

    @property
    def required(self) -> list[str]:
        """The inputs, and the prescribed values where there is neither a formula nor a state."""
        is_known = self._header.window or (self._formulas and self._formulas.held)
        return list(self._header.inputs if is_known else self.shapes)

    @property
    def units(self) -> dict[str, float]:
        """For each output, the usual size of what a network adds."""
        scales, channels = self._steppers[0].scaling.change_scale, self._blank.target_channels
        units = {name: float(scales[span].max()) for name, span in channels.items()}
        units |= self._records.units(units)
        return units | {SPREAD.format(name): x for name, x in units.items()}

    def _shape(self, field: Field, is_input: bool = False) -> tuple[int, ...]:
        window = self._header.window
        has_frames = is_input and field.moves and window > 1
        return replace(field, moves=has_frames).shape(window, *self._counts)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Tensor]:
        """Broadcasting would hide a mistaken axis, so every shape must be exact."""
        optional = self._formulas.stated if self._formulas else ()
        if missing := [name for name in self.required if name not in (*given, *optional)]:
            raise CurvbenchError(
                f"This module takes {', '.join(self.required)}, and was not given "
                f"{', '.join(missing)}."
            )
        tensors = {name: torch.as_tensor(x) for name, x in given.items()}
        for name, x in tensors.items():
            shape, first = lookup("input", name, self.shapes), next(iter(tensors))
            if not x.ndim or x.shape[1:] != shape:
                axes = ", ".join(["batch", *map(str, shape)]) + "," * (not shape)
                raise CurvbenchError(f"{name} has shape {tuple(x.shape)}, but must be ({axes}).")
            if x.shape[0] != tensors[first].shape[0]:
                raise CurvbenchError(f"{name} and {first} have batches of different sizes.")
        return tensors

    def _inputs(self, given: dict[str, Tensor], like: Tensor) -> Inputs:
        blank = self._blank.map(lambda x: torch.tensor(x, device=like.device))
        blank = blank.map(lambda x: x.expand(like.shape[0], *x.shape[1:]))
        formulas, zeros, fields = self._formulas, blank.boundary[..., 0], dict(blank.fields)
        for name in self._header.inputs:
            x = given[name] if name in given else formulas.field(name, given, zeros)
            x = x if self._fields[name].moves and self._header.window > 1 else x[:, None]
            fields[name] = self._at_vertices(self._fields[name], x).expand_as(fields[name])
        inputs, parts = replace(blank, fields=fields), []
        if not self._domain.dirichlet.any():
            return inputs
        for name, channels in inputs.target_channels.items():
            if (key := FIXED.format(name)) in given:
                parts.append(as_channels(given[key]))
            elif formulas and formulas.held:
                parts.append(formulas.fixed(name, given, zeros)[..., None])
            else:
                parts.append(inputs.current[..., channels])
        return replace(inputs, boundary=inputs.where_prescribed(torch.cat(parts, -1), 0.0))

    def _at_vertices(self, field: Field, x: Tensor) -> Tensor:
        """(batch, frame, vertex[, xyz]), as a model is given it."""
        domain, frames = self._domain, x.flatten(0, 1)
        if field.is_direction:
            if type(x) is not Tensor or torch.jit.is_tracing():  # as in either exporter
                raise CurvbenchError(
                    f"It finds the main axes of {field.name} outside torch, which no file can."
                )
            if x.requires_grad:
                raise CurvbenchError(f"{field.name} is a direction, so it takes no gradient.")
            frames = x.new_tensor(at_vertices(field, frames.numpy(force=True), domain))
        elif field.on_cells:
            shares = domain.tiling.from_vertices.T * domain.tiling.areas
            frames = mapped((shares / domain.mesh.vertex_areas[:, None]).tocsr(), frames)
        else:
            return x[..., None] if field.kind == "number" else x
        return frames.unflatten(0, x.shape[:2])

    def _step(self, member: int, inputs: Inputs, dtype: torch.dtype) -> dict[str, Tensor]:
        stepper: Any = copy(self._steppers[member])
        stepper.geometry = partial(self._geometry, member, inputs.boundary.device, dtype)
        stepper.network = partial(called, self.networks[member])
        prediction = inputs.impose(stepper(inputs))
        placed = inputs.placed(prediction).items()
        return {name: x.reshape(-1, *self._shape(self._fields[name])) for name, x in placed}

    def _geometry(
        self, member: int, device: torch.device, dtype: torch.dtype, domain: Domain
    ) -> Geometry:
        """A network that was trained with --points sees the shape in several parts."""
        if (key := (member, device, dtype, domain.fingerprint)) not in self._geometries:
            self._geometries[key] = geometry_of(domain, device, partial(Rounded, dtype=dtype))
        return self._geometries[key]


def _pooled(steps: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    pooled = dict[str, Tensor]()
    for name, first in steps[0].items():
        gaps = torch.stack([step[name] - first for step in steps])
        variance = (gaps - gaps.mean(0)).square().sum(0) / (len(steps) - 1)
        # Where the seeds agree, as on prescribed vertices, the root would have no derivative.
        spread = torch.where(variance == 0, 0.0, torch.where(variance == 0, 1.0, variance).sqrt())
        pooled |= {name: first + gaps.mean(0), SPREAD.format(name): spread}
    return pooled
