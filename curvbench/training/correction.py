"""With --correct, a network sees a coarse solver's prediction, and learns what that leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from curvbench.core.arrays import Array, Floats, like
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.datasets.inputs import Inputs
from curvbench.datasets.samples import Samples
from curvbench.scoring.stepping import Predict

SOLVER = "simulator"
COARSEST = {"refinements": 0}
KEPT_BYTES = 2**29  # Samples past this are solved each time that they come up.


class Guessed(Inputs):
    """Its last fields are the solver's targets, and a network predicts its change from those."""

    @cached_property
    def extrapolated(self) -> Array:
        return self.side_by_side([(_guess_of(name), 0) for name in self.targets])


class Correction:
    def __init__(self, solve: Predict) -> None:
        self._solve = solve
        self._known: dict[str, Floats] = {}

    def __call__(self, inputs: Inputs) -> Guessed:
        """On arrays or on tensors. No gradient passes through the solver."""
        guess = like(self._guess(inputs.map(_as_array)), inputs.boundary)
        fields, vectors = dict(inputs.fields), list(inputs.vectors)
        for name, channels in inputs.target_channels.items():
            is_vector = name in inputs.vectors
            fields[_guess_of(name)] = guess[:, None, :, channels if is_vector else channels.start]
            vectors += [_guess_of(name)] * is_vector
        return Guessed(**vars(replace(inputs, fields=fields, vectors=vectors)))

    @contextmanager
    def remembering(self, *splits: Samples) -> Iterator[None]:
        """Meanwhile these samples are solved only once. Afterwards every prediction is paid for."""
        size = 0
        for batch in chain(*(samples.batches(samples.batch_size) for samples in splits)):
            if (size := size + batch.truth.nbytes) > KEPT_BYTES:
                break
            if not np.isfinite(guess := self._guess(batch.inputs)).all():
                raise CurvbenchError(f"--correct needs {SOLVER}, which blows up on these data.")
            self._known |= zip(_keys(batch.inputs), guess, strict=True)
        try:
            yield
        finally:
            self._known.clear()

    def _guess(self, inputs: Inputs) -> Floats:
        if self._known and set(keys := _keys(inputs)) <= self._known.keys():
            return np.array([self._known[key] for key in keys])
        return inputs.impose(self._solve(inputs))


def _guess_of(name: str) -> str:
    return f"{name}, by {SOLVER}"


def _keys(inputs: Inputs) -> list[str]:
    """By value, so that a state with noise, or a network's own, is never taken for a true one."""
    samples = zip(inputs.boundary, *inputs.fields.values(), strict=True)
    return [fingerprint(inputs.domain.fingerprint, *arrays) for arrays in samples]


def _as_array(values: Array) -> Floats:
    return values if isinstance(values, np.ndarray) else values.detach().cpu().numpy()
