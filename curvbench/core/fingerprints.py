"""Short, stable names for settings and arrays."""

import hashlib
import json

import numpy as np


def fingerprint(description: object, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).ravel().data)
    return digest.hexdigest()[:16]
