"""What makes a user's data misleading to score on, though every value in them is sound."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import warn
from curvbench.core.fingerprints import fingerprint
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.welding import weld

if TYPE_CHECKING:
    from curvbench.datasets.reader import Dataset

COARSE_ROUNDING = 2e-3  # of what is to be resolved


class Repeats(NamedTuple):
    twins: list[list[int]]  # of equal trajectories
    leaks: int  # target frames that stand in more than one split


def report_data_diagnostics(dataset: "Dataset") -> None:
    """Once for each kind, with the first place where it shows."""
    found: dict[str, list[str]] = defaultdict(list)
    _, firsts = np.unique(dataset.shape_index, return_index=True)
    is_repaired = any(dataset.header.files or ())  # A cut leaves two vertices in one place.
    for domain, row in zip(dataset.domains, firsts, strict=True):
        for diagnostic in _of_mesh(domain.mesh, is_repaired):
            found[diagnostic].append(dataset.label(row))
    for row, values in enumerate(dataset.each()):
        for name in (name for name in values if dataset.fields[name].kind != "number"):
            for diagnostic in _of_field(dataset, name, values[name]):
                found[diagnostic].append(dataset.label(row))
    for diagnostic, places in found.items():
        others = f" and {len(places) - 1:,} more" if len(places) > 1 else ""
        warn(f"In {places[0]}{others}: {diagnostic}")
    twins, leaks = repeats(dataset)
    if leaks or twins:
        equal = " and ".join(map(dataset.label, twins[0][:2])) + " are equal" if twins else ""
        leak = f"{leaks:,} target frames stand in more than one split" if leaks else ""
        advice = " A model could score by recalling them." * bool(leaks)
        warn(f"The data repeat themselves: {'; '.join(filter(None, [equal, leak]))}.{advice}")


def repeats(dataset: "Dataset") -> Repeats:
    header = dataset.header
    rows, splits_of_frame = defaultdict(list), defaultdict(set)
    targets = [dataset.fields[name] for name in header.targets]
    target = next((x for x in targets if x.kind != "number"), targets[0])
    for row, values in enumerate(dataset.each()):
        rows[fingerprint(int(dataset.shape_index[row]), *values.values())].append(row)
        frames = values[target.name][header.window :] if target.moves else values[target.name][None]
        # Runs may well share an early frame, such as Plasticity's block before the die falls.
        for frame in frames if header.window and not header.rollout else frames[-1:]:
            frame = _known(np.atleast_1d(frame))  # Numbers may well be equal.
            if np.ptp(frame, axis=0).any():  # or settle to the same constant
                splits_of_frame[fingerprint("", _coarsened(frame))].add(dataset.split[row])
    leaks = sum(len(splits) > 1 for splits in splits_of_frame.values())
    return Repeats([equal for equal in rows.values() if len(equal) > 1], leaks)


def _of_mesh(mesh: Mesh, is_repaired: bool) -> Iterator[str]:
    if not len(mesh.faces):
        return
    remedy = "curvbench.manifolds.loading.repair mends a mesh, and says where each vertex went."
    if not is_repaired and not np.array_equal(weld(mesh.vertices, mesh.faces)[0], mesh.faces):
        yield f"some vertices coincide but are not welded, so nothing flows between them. {remedy}"
    edges = np.linalg.norm(np.subtract(*mesh.vertices[mesh.faces[:, :2].T]), axis=1)
    if _rounding(mesh.vertices) > COARSE_ROUNDING * np.median(edges):
        yield (
            "the vertices lie so far from the origin that float32 has rounded the mesh's shape. "
            "Move it to the origin first, or keep it in float64."
        )


def _of_field(dataset: "Dataset", name: str, values: Floats) -> Iterator[str]:
    is_target, is_vector = name in dataset.header.targets, dataset.fields[name].kind == "vector"
    order = dataset.header.order * is_target
    if name in dataset.header.masked:
        if np.isnan(values).all():
            return
        values = _known(values)
    varies = values[order:] if is_vector else np.ptp(values[order:], axis=-1)
    if is_target and not varies.any() and dataset.header.rules.is_unit_free:
        yield f"{name} does not vary over the surface, so it has no relative error and no score."
    sizes = {"changes in a step": np.diff(values.astype(float), order, axis=0)} if order else {}
    if dataset.header.rules.is_unit_free or not order:
        sizes["varies over the surface"] = varies
    for how, size in sizes.items():
        if _rounding(values, may_be_half=is_target) > COARSE_ROUNDING * np.abs(size).max() > 0:
            yield (
                f"{name} {how} by little beside its rounding, which will show as a large error. If "
                "it was in float32 or float16, subtract its offset first or keep it in float64; "
                "if it is meant to be uniform, leave that sample out."
            )


def _known(values: Floats) -> Floats:
    """With one of the other values in place of what is masked."""
    return np.nan_to_num(values, nan=np.nan_to_num(np.fmax.reduce(values, None)))


def _coarsened(frame: Floats) -> Floats:
    """In float32, as a copy may be, unless that would hide how frames differ."""
    single = np.clip(frame, -1e38, 1e38).astype(np.float32)
    return single if np.ptp(single) > 1000 * np.spacing(np.abs(single).max()) else frame


def _rounding(values: Floats, may_be_half: bool = False) -> float:
    """The spacing of the largest, in float32 or float16 if that is all their precision."""
    with np.errstate(over="ignore"):
        single, half = values.astype(np.float32), values.astype(np.float16)
    # Exact whole numbers and halves fit in float16 too, but no fraction uses its last bit.
    if may_be_half and (half == values).all() and (half[half % 1 != 0].view(np.uint16) & 1).any():
        return float(np.spacing(np.abs(half).max()))
    return float(np.spacing(np.abs(single if (single == values).all() else values).max()))
