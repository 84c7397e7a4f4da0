"""The main metric within each band of Gaussian curvature."""

import math
from itertools import pairwise

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import NotApplicable
from curvbench.datasets.inputs import Batch
from curvbench.datasets.protocols import Protocol
from curvbench.evaluation.probes.base import FittedModel, Probe, Report
from curvbench.manifolds.curvature import gaussian_curvature
from curvbench.scoring.metrics import METRICS, over_fields, reduce
from curvbench.scoring.scores import forecasts
from curvbench.scoring.stepping import stepped

# In units of the curvature of a sphere with the surface's area.
EDGES = (-math.inf, -5.0, -0.3, 0.3, 5.0, math.inf)
NAMES = ("strongly negative", "negative", "flat", "positive", "strongly positive")


def run(fitted: FittedModel) -> Report:
    test, rules = fitted.dataset.samples("test"), fitted.dataset.header.rules
    if rules.is_planar:
        raise NotApplicable("These data are flat.")
    if len(test.numbers) == len(test.header.targets):
        raise NotApplicable("A number for the whole shape lies in no band.")
    # (trajectory, band, target, 2)
    terms = np.zeros((len(test.trajectories), len(NAMES), len(test.header.targets), 2))
    areas, metric = np.zeros(len(NAMES)), METRICS[rules.probed]
    for batch, prediction in forecasts(stepped(fitted.predict), test):
        domain = batch.inputs.domain
        if not len(domain.mesh.faces):
            raise NotApplicable("A point cloud has no curvature.")
        relative = gaussian_curvature(domain.mesh) * domain.mesh.area / (4 * math.pi)
        is_in_band = np.digitize(relative, EDGES[1:-1]) == np.arange(len(NAMES))[:, None]
        weights = is_in_band * domain.mass * ~domain.dirichlet
        both = np.stack([prediction - batch.truth, metric.reference(batch)], axis=-1)
        for field, (name, channels) in enumerate(batch.inputs.target_channels.items()):
            squares = (both[:, :, channels] ** 2).sum(axis=2)
            sums = weights @ (squares if batch.is_plain else _squares(batch, prediction, name))
            np.add.at(terms[:, :, field], batch.index // test.windows, sums)
        areas += len(prediction) * weights.sum(axis=1)
    if not np.isfinite(terms).all():
        return {"status": "diverged", "message": "The error is not finite."}
    bands = [
        {"name": name, "from": low, "to": high, "area_share": area / areas.sum()}
        | {
            rules.probed: reduce(
                rules.probed, over_fields(own) if metric.over == "field" else own.sum(axis=1)
            )
        }
        for name, (low, high), area, own in zip(
            NAMES, pairwise(EDGES), areas, terms.swapaxes(0, 1), strict=True
        )
        if own[..., 1].any()
    ]
    return {"status": "ok", "bands": bands}


def _squares(batch: Batch, prediction: Floats, name: str) -> Floats:
    """(sample, vertex, 2): of the error and the variation. A cell shares its own among vertices."""
    inputs, target = batch.inputs, batch.targets[name]
    both = np.stack([target.error_of(batch.placed(prediction)[name]), target.variation], axis=-1)
    squares = (both**2).sum(axis=2)
    if name in inputs.numbers:
        return np.zeros((*prediction.shape[:2], 2))
    return inputs.domain.tiling.at_vertices(squares) if name in inputs.on_cells else squares


def summary(report: Report, rules: Protocol) -> str:
    main = rules.probed
    return f"{main} " + ", ".join(f"{band[main]:.3g} {band['name']}" for band in report["bands"])


PROBE = Probe(run, summary)
