"""`fno` against neuraloperator's FNO, on the small Darcy files that come with that library.

    python benchmarks/fno.py FOLDER

FOLDER holds darcy_train_16.pt and darcy_test_16.pt, and neuraloperator must be installed. Both
networks have the same width, depth and modes, and train on the same samples for the `cpu` budget's
epochs. The reference is trained by its own tutorial's recipe, with and without padding, and then in
this harness with the better of the two, at the default rate and at `fno`'s. Its best run on
validation data is the one compared.
"""

import argparse
import copy
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import neuralop
import torch
from neuralop.training import AdamW

import curvbench
from curvbench.layers.grid import MARGIN
from curvbench.models.registry import find_model
from curvbench.training.budgets import BUDGETS
from curvbench.training.losses import relative_loss

OURS, EPOCHS, SEED = find_model("fno"), BUDGETS["cpu"].epochs, 0
TUTORIAL_RATE, TUTORIAL_DECAY, TUTORIAL_BATCH = 8e-3, 1e-4, 32
TOLERANCE = 1.1


class Run(NamedTuple):
    parameters: int
    validation: float
    test: float


class Reference(torch.nn.Module):
    needs = ("grid",)

    def __init__(self, in_channels: int, out_channels: int, padded: bool = False) -> None:
        super().__init__()
        size = OURS.default_size
        self.fno = neuralop.models.FNO(
            n_modes=(2 * size["modes"] - 1,) * 2,  # It counts k and −k apart.
            in_channels=in_channels,
            out_channels=out_channels,
            hidden_channels=size["width"],
            n_layers=size["layers"],
            domain_padding=MARGIN if padded else None,
        )

    def forward(self, x, geometry):
        return self.fno(x.mT.unflatten(2, geometry.grid_shape)).flatten(2).mT


def in_harness(model: str | type, data: curvbench.Dataset, **options) -> Run:
    result = curvbench.evaluate(model, data=data, budget="cpu", seed=SEED, device="cpu", **options)
    validation, test = min(result.history["validation"]), result.metrics["unweighted_l2"]
    return Run(result.cost["parameters"], validation, test)


def by_tutorial(data: curvbench.Dataset, padded: bool) -> Run:
    """AdamW, a cosine schedule and the H1 loss on standardised fields; then the best epoch."""
    shape = (-1, 1, *data.header.grid_shape)
    a, u = (torch.tensor(data.read(name)).float().view(shape) for name in "au")
    train, validation, test = (torch.tensor(data.split == k).nonzero()[:, 0] for k in range(3))
    a, mean, deviation = (a - a[train].mean()) / a[train].std(), u[train].mean(), u[train].std()
    torch.manual_seed(SEED)
    network, loss = Reference(1, 1, padded).fno, neuralop.H1Loss(d=2)
    optimizer = AdamW(network.parameters(), lr=TUTORIAL_RATE, weight_decay=TUTORIAL_DECAY)
    schedule, epochs = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS), []

    @torch.no_grad()
    def error(network: torch.nn.Module, rows: torch.Tensor) -> float:
        return relative_loss(mean + deviation * network(a[rows]) - u[rows], u[rows]).item()

    for _ in range(EPOCHS):
        for rows in train[torch.randperm(len(train))].split(TUTORIAL_BATCH):
            optimizer.zero_grad()
            loss(network(a[rows]), (u[rows] - mean) / deviation).backward()
            optimizer.step()
        schedule.step()
        epochs.append(copy.deepcopy(network))
    best = min(epochs, key=partial(error, rows=validation))
    parameters = sum(p.numel() * (1 + p.is_complex()) for p in best.parameters())
    return Run(parameters, error(best, validation), error(best, test))


def shown(name: str, run: Run) -> Run:
    print(f"| {name} | {run.parameters:,} | {run.validation:.4f} | {run.test:.4f} |", flush=True)
    return run


def compare(data: curvbench.Dataset) -> float:
    """Our test error over the reference's."""
    print("| Model and training | Parameters | Validation | Test |\n|---|--:|--:|--:|")
    plain = shown("Reference, its tutorial", by_tutorial(data, padded=False))
    padded = shown("Reference, its tutorial, padded", by_tutorial(data, padded=True))
    size = {"padded": padded.validation < plain.validation}
    references = [plain, padded]
    for lr in sorted({BUDGETS["cpu"].default_rate, OURS.searched_rate}):
        name = f"Reference, this harness at {lr}{', padded' * size['padded']}"
        references.append(shown(name, in_harness(Reference, data, model_args=size, lr=lr)))
    ours = shown("`fno`", in_harness("fno", data))
    return ours.test / min(references, key=lambda run: run.validation).test


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_num_threads(1)  # The last digits depend on how sums are split among threads.
    with tempfile.TemporaryDirectory() as scratch:
        ratio = compare(curvbench.import_dataset("darcy-small", folder, Path(scratch, "data.zarr")))
    print(f"\n`fno`'s test error is {ratio:.3f} times the reference's; the limit is {TOLERANCE}.")
    raise SystemExit(ratio > TOLERANCE)
