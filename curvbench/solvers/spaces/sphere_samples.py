"""Between spherical harmonics and scattered points: evaluation one way, and a fit the other."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from curvbench.core.arrays import Floats
from curvbench.core.limits import require_memory
from curvbench.solvers.linalg.simd import compiled
from curvbench.solvers.spaces.harmonics import angles_of, compass, eigenvalues, harmonics, wind

MAX_FITTED_DEGREE = 44  # The fit is dense, and its time grows as the sixth power of the degree.


class SphereSamples:
    """A flow (sample, point, xyz) and a scalar (sample, point), at points of the unit sphere.

    Their coefficients are (3 · harmonic, sample): of vorticity, of divergence and of the scalar.
    """

    def __init__(self, truncation: int, points: Floats, dtype: DTypeLike = np.float64) -> None:
        require_memory(
            f"Evaluating spherical harmonics of degree {truncation} at {len(points):,} points",
            16 * (truncation + 2) ** 2 * len(points),
            "Ask for a lower --resolution, or for fewer refinements.",
        )
        self._truncation, self._dtype = truncation, dtype
        self._fitted = min(truncation, MAX_FITTED_DEGREE)
        latitudes, longitudes = angles_of(points)
        # A wind is divided by cos φ, so a pole is moved aside by as little as round-off allows.
        limit = np.pi / 2 - np.sqrt(np.spacing(np.ones((), dtype)), dtype=float)
        latitudes = latitudes.clip(-limit, limit)
        self._angles = latitudes, longitudes
        frames = compass(latitudes, longitudes)
        self._compass = frames.astype(dtype)
        self._from_wind = np.ascontiguousarray((frames / np.cos(latitudes)).T)
        self._values = harmonics(truncation + 1, latitudes, longitudes).astype(dtype, copy=False)
        padding = sparse.eye_array(len(self._values), (truncation + 1) ** 2)
        self._as_scalars = sparse.block_diag([wind(truncation), padding], "csr", dtype)

    def evaluate(self, coefficients: Floats) -> tuple[Floats, Floats]:
        scalars = (self._as_scalars @ coefficients).reshape(3, len(self._values), -1)
        values = np.concatenate(scalars, axis=1).T @ self._values
        east, north, scalar = values.reshape(3, coefficients.shape[1], -1)
        return _flow(east, north, self._from_wind), scalar.astype(float)

    def fit(self, flow: Floats, scalar: Floats) -> Floats:
        of_flow, of_scalar = self._fits
        components = np.einsum("sxp,cxp->scp", flow.mT.astype(self._dtype, "C"), self._compass)
        fitted = len(of_scalar)
        coefficients = np.zeros((3, (self._truncation + 1) ** 2, len(flow)), self._dtype)
        coefficients[:2, :fitted] = np.split(of_flow @ components.reshape(len(flow), -1).T, 2)
        coefficients[2, :fitted] = of_scalar @ scalar.astype(self._dtype).T
        return coefficients.reshape(-1, len(flow))

    @cached_property
    def _fits(self) -> tuple[Floats, Floats]:
        """The matrices from a flow's eastward and northward components, and from a scalar."""
        values, spectrum = harmonics(self._fitted + 1, *self._angles), eigenvalues(self._fitted)
        scalars = _least_squares(values[: len(spectrum)], spectrum, values.shape[1])
        norms = np.sqrt(np.tile(spectrum, 2))  # These give each harmonic's flow a norm of 1.
        winds = wind(self._fitted) @ sparse.diags_array(norms)
        values /= np.cos(self._angles[0])
        basis = np.hstack([winds[: len(values)].T @ values, winds[len(values) :].T @ values])
        flows = norms[:, None] * _least_squares(basis, norms**2, values.shape[1])
        return flows.astype(self._dtype), scalars.astype(self._dtype)


def _least_squares(basis: Floats, spectrum: Floats, points: int) -> Floats:
    """Where the points cannot tell harmonics apart, a small penalty prefers the lower degrees."""
    penalties = 0.005 * points * ((1 + spectrum) / points) ** 4
    return cho_solve(cho_factor(basis @ basis.T + np.diag(penalties)), basis)


@compiled
def _flow(east: Floats, north: Floats, frames: Floats) -> Floats:
    flow = np.empty((*east.shape, 3))
    for sample in range(len(flow)):
        for point in range(len(frames)):
            u, v = east[sample, point], north[sample, point]
            for axis in range(3):
                flow[sample, point, axis] = u * frames[point, axis, 0] + v * frames[point, axis, 1]
    return flow
