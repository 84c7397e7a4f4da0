"""The same solutions, on an irregular mesh."""

from functools import partial

from curvbench.evaluation.probes.base import Probe
from curvbench.evaluation.probes.transfer import on_another_mesh, summary

PROBE = Probe(partial(on_another_mesh, variation="remesh"), summary)
