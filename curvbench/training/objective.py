"""What training minimises: a batch's loss, with any noise, rotation and unrolling."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.inputs import Batch, Inputs, Problem
from curvbench.layers.geometry import Geometry
from curvbench.pdes.physics import Axis
from curvbench.scoring.stepping import roll_out
from curvbench.training.devices import uploaded
from curvbench.training.hooks import hook
from curvbench.training.loss_batch import LossBatch
from curvbench.training.losses import Frame, Loss, References
from curvbench.training.options import Options
from curvbench.training.resident import Scaled
from curvbench.training.stepper import Call, Stepper

Outcome = tuple[Inputs, Tensor, Tensor]  # what the network saw, its output, and the scaled error


def random_rotation(rng: Generator, axis: Axis | None) -> Floats:
    """Uniform over all rotations, or over those about `axis`."""
    if axis is None:
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return Rotation.from_rotvec(rng.uniform(0, 2 * np.pi) * np.array(axis)).as_matrix()


def accelerated(network: nn.Module, options: Options, shapes: int) -> Call:
    """As training calls it. Validation and the test call the network itself."""
    call: Call = network
    if options.compile:
        from curvbench.training.compilation import Compiled

        # Fixed sizes compile sooner, and to faster code. A turned shape may get another graph.
        call = Compiled(network, is_dynamic=shapes > 1 or bool(options.augment))
    return partial(_in_bfloat16, call) if options.precision == "bf16" else call


def _in_bfloat16(call: Call, x: Tensor, geometry: Geometry) -> Tensor:
    """It has the range of float32, so the loss needs no scaling."""
    with torch.autocast(x.device.type, torch.bfloat16):
        return call(x, geometry).to(x.dtype)


class Objective:
    """Of the network that `stepper` has now."""

    def __init__(self, stepper: Stepper, options: Options, loss: Loss, problem: Problem) -> None:
        self.stepper, self.options, self.loss, self.problem = stepper, options, loss, problem
        self.own_loss = hook(stepper.network, "loss")
        self._call = accelerated(stepper.network, options, len(problem.domains))

    @property
    def is_fixed(self) -> bool:
        """Whether a sample's x and target are always the same, and are all that it needs of one."""
        options = self.options
        return not (self.own_loss or options.noise or options.points or options.unroll > 1)

    def __call__(self, batch: Batch | Scaled, rng: Generator) -> Tensor:
        """The mean over the batch, and over the frames that it is unrolled through."""
        stepper = self.stepper
        if isinstance(batch, Scaled):
            output = stepper.of_scaled(
                batch.x, batch.inputs.domain, self._rotation(rng), self._call
            )
            return self._data_loss((batch.inputs, output, output - batch.target), batch.references)
        if (count := batch.truth.shape[1]) > (points := self.options.points or count):
            batch = batch.subset(np.sort(rng.choice(count, points, replace=False)))
        inputs, rotation = self.disturbed(batch.inputs, rng), self._rotation(rng)
        first, *later = (self.loss.frame(one, stepper.scaling) for one in (batch, *batch.later))
        if not later:
            (frame,) = uploaded([replace(first, inputs=stepper.guide(inputs))], stepper.device)
            return self._of_frame(frame, self._single(frame, rotation))
        frames = uploaded([replace(first, inputs=inputs), *later], stepper.device)
        return torch.stack([*map(self._of_frame, frames, self._unrolled(frames, rotation))]).mean()

    def _rotation(self, rng: Generator) -> Floats | None:
        return random_rotation(rng, self.problem.axis) if self.options.augment else None

    def _of_frame(self, frame: Frame, outcome: Outcome) -> Tensor:
        (seen, output, _), loss = outcome, self._data_loss(outcome, frame.references)
        if not self.own_loss:
            return loss
        batch = LossBatch(self.stepper, self.problem, seen, frame, output, loss)
        return batch.loss_by(self.own_loss, asks_h1=self.options.loss == "h1")

    def _data_loss(self, outcome: Outcome, references: References) -> Tensor:
        seen, output, error = outcome
        if not output.requires_grad:
            name = type(self.stepper.network).__name__
            raise CurvbenchError(f"{name}'s output has no gradient in training. Is it detached?")
        if self.options.loss != "h1":
            return self.loss.of(error, seen, references, None)
        # The gradient would reach the prescribed vertices.
        error = seen.where_prescribed(torch.zeros_like(error), error)
        return self.loss.of(error, seen, references, self.stepper.geometry(seen.domain))

    def disturbed(self, inputs: Inputs, rng: Generator) -> Inputs:
        """The truth stays, so the network learns to undo errors like its own in a rollout."""
        if not self.options.noise:
            return inputs
        fields, free = dict(inputs.fields), ~inputs.domain.dirichlet
        for name, channels in inputs.target_channels.items():
            scale = self.options.noise * self.stepper.scaling.change_scale[channels.start]
            noise = rng.normal(0, scale, fields[name].shape)
            fields[name] = fields[name] + noise * (
                free[:, None] if name in inputs.vectors else free
            )
        return replace(inputs, fields=fields)

    def _single(self, frame: Frame, rotation: Floats | None) -> Outcome:
        """One step never has to leave the scaled units."""
        target = self.stepper.scaling.target(frame.inputs, frame.truth)
        output = self.stepper.output(frame.inputs, rotation, self._call)
        return frame.inputs, output, output - target.float()

    def _unrolled(self, frames: list[Frame], rotation: Floats | None) -> Iterator[Outcome]:
        """Each frame, with gradients through the frames before it."""
        stepper, scale = self.stepper, self.stepper.scaling.like(frames[0].truth, "change_scale")
        calls: list[tuple[Inputs, Tensor]] = []

        def step(inputs: Inputs) -> Tensor:
            output = stepper.output(seen := stepper.guide(inputs), rotation, self._call)
            calls.append((seen, output))
            return stepper.scaling.decode(seen, output.double())

        predictions = roll_out(step, (frame.inputs for frame in frames))
        for prediction, frame in zip(predictions, frames, strict=True):
            yield *calls.pop(), ((prediction - frame.truth) / scale).float()
