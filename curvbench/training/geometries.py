"""Each shape's `Geometry`, in bounded memory however many shapes there are."""

import os
import pickle
import shutil
import tempfile
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import IO

import torch

from curvbench.core.cache import writable_cache
from curvbench.datasets.shapes import Domain
from curvbench.layers.geometry import Geometry

KEPT_BYTES = 7e8
MESH_BYTES = 500  # for each vertex, with all that a mesh caches
GPU_SHARE = 1 / 8  # of its memory, for what is derived from the shapes
LEFT_FREE = 5e9  # bytes of the disk


def geometry_of(
    domain: Domain, device: torch.device, build: Callable[..., Geometry] = Geometry
) -> Geometry:
    domain = domain.unit_free()  # A copy: a network may change it, and its caches go with it.
    return build(
        domain.mesh,
        mass=domain.mass,
        weights=domain.weights,
        dirichlet=domain.dirichlet,
        grid_shape=domain.grid_shape,
        periodic=domain.periodic,
        device=device,
    )


class Geometries:
    """The latest stay in memory. What was derived from the others waits in a nameless file.

    Deriving it again in every epoch would cost several training steps: see benchmarks/spill.py.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self._vertices = device, 0
        self._latest: OrderedDict[Domain, Geometry] = OrderedDict()
        self._aside: dict[str, tuple[int, int]] = {}  # where in the file, and how many quantities

    def __call__(self, domain: Domain) -> Geometry:
        if domain.normals is not None:  # A subset is met only once.
            return geometry_of(domain, self.device)
        if domain not in self._latest:
            self._vertices += len(domain.mass)
            while self._latest and self._vertices > self._most_vertices:
                self._set_aside(*self._latest.popitem(last=False))
            self._latest[domain] = geometry = geometry_of(domain, self.device)
            if self._aside and domain.fingerprint in self._aside:
                self._file.seek(self._aside[domain.fingerprint][0])
                geometry.remembered = pickle.load(self._file)  # Only this object wrote it.
        self._latest.move_to_end(domain)
        return self._latest[domain]

    def _set_aside(self, domain: Domain, geometry: Geometry) -> None:
        self._vertices -= len(domain.mass)
        count = len(geometry.remembered)
        if count > self._aside.get(domain.fingerprint, (0, 0))[1]:
            with suppress(OSError):
                offset = self._file.seek(0, os.SEEK_END)
                has_room = shutil.disk_usage(writable_cache()).free > LEFT_FREE
                if has_room and self._file.write(_pickled(geometry)):
                    self._aside[domain.fingerprint] = offset, count

    @cached_property
    def _most_vertices(self) -> float:
        """From the size of the first shape, once the network has used it."""
        first = next(iter(self._latest.values()))
        derived = len(_pickled(first)) / first.vertex_count or MESH_BYTES
        if self.device.type != "cuda":
            return KEPT_BYTES / (MESH_BYTES + derived)
        room = GPU_SHARE * torch.cuda.get_device_properties(self.device).total_memory
        return min(KEPT_BYTES / MESH_BYTES, room / derived)

    @cached_property
    def _file(self) -> IO[bytes]:
        """In the cache, since the usual temporary folder may itself be memory."""
        file = tempfile.TemporaryFile(dir=writable_cache())  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _pickled(geometry: Geometry) -> bytes:
    """Nothing, if a network keeps what cannot be pickled. That is then computed again."""
    try:
        return pickle.dumps(geometry.remembered)
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        return b""
