"""A dictionary of tensors from `torch.save`, loaded so that no code in the file can run."""

from pathlib import Path
from pickle import UnpicklingError
from zipfile import ZipFile, is_zipfile

from curvbench.core.arrays import Floats
from curvbench.importers.files.selection import Picks, Shape, pick_whole, require_key

FOREIGN = "it is not a plain dictionary of tensors from torch.save"


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    import torch

    if not is_zipfile(path):
        raise ValueError("it is cut short, or not from torch.save of version 1.6 or later")
    with ZipFile(path) as archive:
        if archive.testzip():  # torch ignores the checksums.
            raise ValueError("its values are damaged")
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError:
        raise ValueError(FOREIGN) from None
    if not isinstance(tensors, dict):
        raise ValueError(FOREIGN)
    require_key(key, tensors)
    if not isinstance(tensors[key], torch.Tensor):
        raise ValueError(FOREIGN)
    return pick_whole(tensors[key].numpy(force=True), shape, picks)
