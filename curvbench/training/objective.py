"""What training minimises: a batch's loss, with any noise, rotation and unrolling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.datasets.inputs import Batch, Inputs, Problem
from curvbench.pdes.physics import Axis
from curvbench.scoring.stepping import roll_out
from curvbench.training.loss_batch import LossBatch
from curvbench.training.losses import LOSSES
from curvbench.training.options import Options
from curvbench.training.stepper import Stepper

Outcome = tuple[Inputs, Tensor, Tensor]  # what the network saw, its output, and the scaled error


def random_rotation(rng: Generator, axis: Axis | None) -> Floats:
    """Uniform over all rotations, or over those about `axis`."""
    if axis is None:
        return Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return Rotation.from_rotvec(rng.uniform(0, 2 * np.pi) * np.array(axis)).as_matrix()


@dataclass(frozen=True)
class Objective:
    stepper: Stepper
    options: Options
    loss: str  # in `LOSSES`
    problem: Problem
    own_loss: Callable[..., Tensor] | None = None

    def __call__(self, batch: Batch, rng: Generator) -> Tensor:
        """The mean over the batch, and over the frames that it is unrolled through."""
        if (count := batch.truth.shape[1]) > (points := self.options.points or count):
            batch = batch.subset(np.sort(rng.choice(count, points, replace=False)))
        inputs = self.disturbed(batch.inputs, rng)
        rotation = random_rotation(rng, self.problem.axis) if self.options.augment else None
        outcomes = (self._unrolled if batch.later else self._single)(inputs, batch, rotation)
        return torch.stack(list(map(self._of_frame, (batch, *batch.later), outcomes))).mean()

    def _of_frame(self, frame: Batch, outcome: Outcome) -> Tensor:
        (seen, output, error), stepper = outcome, self.stepper
        if h1 := self.options.loss == "h1":  # A gradient would reach the prescribed vertices.
            error = seen.where_prescribed(torch.zeros_like(error), error)
        loss = LOSSES[self.loss](error, frame, stepper.scaling, stepper.geometry(seen.domain), h1)
        if not self.own_loss:
            return loss
        batch = LossBatch(stepper, self.problem, seen, frame, output, loss)
        return batch.loss_by(self.own_loss, asks_h1=h1)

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

    def _single(self, inputs: Inputs, batch: Batch, rotation: Floats | None) -> Iterator[Outcome]:
        """One step never has to leave the scaled units."""
        stepper = self.stepper
        inputs = stepper.guide(inputs).map(stepper.tensor)
        target = stepper.scaling.target(inputs, stepper.tensor(batch.truth))
        output = stepper.output(inputs, rotation)
        yield inputs, output, output - target.float()

    def _unrolled(self, inputs: Inputs, batch: Batch, rotation: Floats | None) -> Iterator[Outcome]:
        """Each frame, with gradients through the frames before it."""
        stepper, scale = self.stepper, self.stepper.tensor(self.stepper.scaling.change_scale)
        calls: list[tuple[Inputs, Tensor]] = []

        def step(inputs: Inputs) -> Tensor:
            output = stepper.output(seen := stepper.guide(inputs), rotation)
            calls.append((seen, output))
            return stepper.scaling.decode(seen, output.double())

        given = (x.map(stepper.tensor) for x in (inputs, *(frame.inputs for frame in batch.later)))
        for prediction, frame in zip(roll_out(step, given), (batch, *batch.later), strict=True):
            yield *calls.pop(), ((prediction - stepper.tensor(frame.truth)) / scale).float()
