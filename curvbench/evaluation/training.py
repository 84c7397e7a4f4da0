"""The one training loop."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from curvbench.core.progress import progress
from curvbench.datasets.samples import Batch, Samples
from curvbench.evaluation.metrics import score
from curvbench.evaluation.neural import NeuralPredictor
from curvbench.evaluation.scaling import loss_weights

WARM_UP = 0.1  # of all steps
GRADIENT_CLIP = 1.0


@dataclass
class History:
    """For each epoch, the mean training loss and the validation `paper_l2`."""

    loss: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    samples_per_second: float | None = None
    diverged: bool = False


def mass_weighted_loss(predictor: NeuralPredictor, batch: Batch) -> Tensor:
    """The mean square error of the scaled change, over the area that is not prescribed."""
    inputs, domain = batch.inputs, batch.inputs.domain
    geometry = predictor.geometry(domain)
    error = predictor.forward(inputs) - geometry.tensor(
        predictor.scaling.target(inputs, batch.truth)
    )
    weights = geometry.tensor(loss_weights(domain.mass, domain.dirichlet))
    return (error.square().mean(dim=(0, 2)) * weights).sum()


def one_cycle(step: int, steps: int) -> float:
    """A linear rise to 1, and a cosine fall to 0."""
    rise = max(WARM_UP * steps, 1)
    if step < rise:
        return min((step + 1) / rise, 1)
    return (1 + math.cos(math.pi * (step - rise) / max(steps - rise, 1))) / 2


def train(
    predictor: NeuralPredictor,
    samples: Samples,
    validation: Samples,
    *,
    epochs: int,
    batch_size: int,
    lr: float,
    seed: int,
) -> History:
    """Leaves the network with the weights of the epoch that was best on validation."""
    network, history = predictor.network, History()
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if not parameters:
        return history
    fused = not any(parameter.is_complex() for parameter in parameters)
    optimizer = torch.optim.Adam(parameters, lr, fused=fused)
    rng = np.random.default_rng(seed)
    best, seen, seconds = predictor.snapshot(), 0, 0.0
    with progress(f"Training {predictor.name}", epochs) as advance:
        for _ in range(epochs):
            network.train()
            start, total = time.perf_counter(), 0.0
            for batch in samples.batches(batch_size, rng):
                pace = one_cycle(seen // batch_size, math.ceil(epochs * len(samples) / batch_size))
                optimizer.param_groups[0]["lr"] = lr * pace
                optimizer.zero_grad()
                loss = mass_weighted_loss(predictor, batch)
                loss.backward()
                torch.nn.utils.clip_grad_norm_(parameters, GRADIENT_CLIP, foreach=fused)
                optimizer.step()
                seen += len(batch.inputs)
                total += loss.item() * len(batch.inputs)
            seconds += time.perf_counter() - start
            history.samples_per_second = seen / seconds
            error = score(predictor.predict, validation, batch_size)["paper_l2"]
            if not math.isfinite(total + error):
                history.diverged = True
                break
            if error < min(history.validation, default=math.inf):
                best = predictor.snapshot()
            history.loss.append(total / len(samples))
            history.validation.append(error)
            advance(note=f"validation paper_l2 {error:.3g}")
    network.load_state_dict(best)
    return history
