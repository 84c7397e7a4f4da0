"""NumPy's files of one array, which has no key."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.importers.files.selection import Picks, Shape, pick_whole


def read(path: Path, key: str, shape: Shape, picks: Picks) -> Floats:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # which cannot unpickle
    except (ValueError, SyntaxError, TokenError) as error:
        raise ValueError(f"it is cut short, or not a .npy file of numbers ({error})") from None
    return pick_whole(array, shape, picks)
