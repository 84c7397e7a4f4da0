"""The sizes past which input is refused, and checks of what the machine has free."""

import shutil
from numbers import Integral, Real
from pathlib import Path

from curvbench.core.errors import CurvbenchError
from curvbench.core.resources import free_memory

MAX_VERTICES = 3_000_000
MAX_SIMULATED_VERTICES = 2_000_000  # after refinement
MAX_TRAJECTORIES = 1_000_000
MAX_STEPS = 10_000
MAX_TRAJECTORY_VALUES = 50_000_000  # frames times vertices: a trajectory is held in memory whole
MAX_SHAPE_VALUES = 100_000_000  # trajectories times vertices, on random shapes
MAX_SEED = 2**32 - 1
MAX_WORKERS = 256


def require_count(name: str, value: object, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise CurvbenchError(f"{name} must be a whole number from {low} to {high:,}, not {value}.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 1e-100 <= float(value) <= 1e100:
        raise CurvbenchError(
            f"{name} must be a positive number, from 1e-100 to 1e100, not {value}."
        )


def require_trajectory(frames: int, vertices: int) -> None:
    if frames * vertices > MAX_TRAJECTORY_VALUES:
        raise CurvbenchError(
            f"A trajectory of {frames:,} frames on {vertices:,} vertices is past the limit of "
            f"{MAX_TRAJECTORY_VALUES:,} values. Ask for fewer --steps or vertices."
        )


def require_disk(path: Path, size: float) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if size > free:
        raise CurvbenchError(
            f"The dataset needs up to {gigabytes(size)}, but the disk of {folder} has "
            f"{gigabytes(free)} free. Ask for fewer trajectories, steps or vertices."
        )


def require_memory(what: str, size: float, remedy: str, free: float | None = None) -> None:
    free = free_memory() if free is None else free
    if size > free:
        raise CurvbenchError(
            f"{what} needs about {gigabytes(size)} of memory, but {gigabytes(free)} is free. "
            f"{remedy}"
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
