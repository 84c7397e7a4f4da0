"""Shallow water by the spectral transform method, as in weather models.

With the absolute vorticity η = ζ + f, the divergence δ and the elevation e = h − 1:

    ζₜ = −div(ηv),    δₜ = curl(ηv) − Δ|v|²/2 − gΔe,    eₜ = −div(ev) − δ.

The last terms make the gravity waves. They and the hyperviscosity are integrated exactly.
"""

from functools import partial
from math import ceil, sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.core.limits import MAX_STEPS
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.physics import Fields
from curvbench.pdes.shallow_water import ShallowWater
from curvbench.solvers.linalg.simd import (
    WIDTH,
    Rows,
    compiled,
    load,
    row_times,
    rows_of,
    store,
    times,
    to_lanes,
)
from curvbench.solvers.simulations.base import Locate, Simulation
from curvbench.solvers.spaces.gaussian_grid import GaussianGrid, Transform, analyse, synthesise
from curvbench.solvers.spaces.harmonics import compass, curl_and_divergence, eigenvalues, wind
from curvbench.solvers.spaces.sphere_samples import SphereSamples
from curvbench.solvers.steppers.exponential import Function, tableau

DEFAULT_VERTICES = 642


class FlowState(NamedTuple):
    blocks: Floats  # (block, 3 · harmonic, lane): the coefficients of ζ, then δ, then e
    samples: int


class _Terms(NamedTuple):
    """The way from a state to the grid, and from the fluxes there to the state's rate of change."""

    to_fields: Rows
    synthesis: Transform
    coriolis: Floats  # (point,): f
    secants: Floats  # (point,): 1 / cos²φ
    analysis: Transform
    from_fluxes: Rows


class SpectralShallowWater(Simulation):
    truth = 4

    def __init__(
        self,
        physics: ShallowWater,
        mesh: Mesh,
        dt: float,
        refinements: int,
        *,
        damping: float = 0.0,
        courant: float | None = None,
        truncation: int | None = None,
        dealiased: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> None:
        """`damping` is an extra rate of decay at the last degree, in place of the missing ones.

        `courant` bounds the step times the fastest explicit rate. Unless `dealiased`, the grid has
        only the points that the fields need, and not the 2.25 times as many that products need.
        """
        self.truncation = last = truncation or truncation_for(mesh.vertex_count, refinements)
        self._dtype, self._samples = dtype, SphereSamples(last, _centred(mesh), dtype)
        self._grid = GaussianGrid(last + 1, 3 * last + 2 if dealiased else 2 * last + 2, dtype)
        self.points = self._grid.points
        self._terms = _terms(physics, last, self._grid, dtype)
        # The lower levels err by their truncation, so they step at the method's limit of stability.
        self.steps = _steps(physics, last, dt, courant or (2.8 if refinements < 2 else 2.0))
        stages = tableau(partial(_of_linear_terms, physics, last, damping), dt / self.steps)
        self._stages = tuple(rows_of(stage, dtype) for stage in stages)

    @classmethod
    def candidates(cls, refinements: int) -> list[dict[str, Any]]:
        return [{"damping": damping} for damping in (0.0, 0.5, 1.0, 2.0)]

    @classmethod
    def for_truth(
        cls, physics: Any, mesh: Mesh, dt: float, refinements: int, locate: Locate | None
    ) -> Self:
        """The mesh only says where to sample, so every resolution holds the same flows."""
        last = truncation_for(DEFAULT_VERTICES, refinements)
        return cls(
            physics, mesh, dt, refinements, courant=1, truncation=last, dealiased=True, dtype=float
        )

    def start(self, fields: Fields) -> FlowState:
        grid, count = self._grid, len(fields["height"])
        frames = compass(grid.latitudes, grid.longitudes) / np.cos(grid.latitudes)
        winds = np.einsum("spx,cxp->spc", fields["velocity"], frames)
        values = np.dstack([winds, fields["height"] - 1]).reshape(count, -1)
        parts = [curl_and_divergence(self.truncation), _padding(self.truncation).T]
        to_state = sparse.block_diag(parts) @ grid.shuffle(3).T
        blocks = [to_state @ analyse(grid.analysis, x) for x in to_lanes(values, self._dtype)]
        return FlowState(np.array(blocks, self._dtype), count)

    def lift(self, fields: Fields) -> FlowState:
        coefficients = self._samples.fit(fields["velocity"], fields["height"] - 1).T
        return FlowState(to_lanes(coefficients, self._dtype), len(coefficients))

    def advance(self, state: FlowState) -> FlowState:
        _advance(self._terms, self._stages, self.steps, state.blocks)
        return state

    def sample(self, state: FlowState) -> dict[str, Floats]:
        coefficients = np.concatenate(state.blocks, axis=1)[:, : state.samples]
        with np.errstate(all="ignore"):  # A state that blew up is the caller's to report.
            velocity, elevation = self._samples.evaluate(coefficients)
        return {"height": 1 + elevation, "velocity": velocity}


def truncation_for(vertices: int, refinements: int) -> int:
    """Each level doubles the harmonics. Level 3 has half as many again as there are vertices."""
    return 2 * max(round(0.209 * sqrt(vertices * 2**refinements)), 1 + refinements)


def _centred(mesh: Mesh) -> Floats:
    # On a sphere, |x|² is a linear function of x, whose gradient is twice the centre.
    x = mesh.vertices - mesh.vertices.mean(axis=0)
    x -= np.linalg.lstsq(2 * x, np.vecdot(x, x) - np.vecdot(x, x).mean())[0]
    if not np.allclose(np.vecdot(x, x), 1, atol=1e-3):
        raise NotApplicable("shallow-water is solved only on a sphere of radius 1.")
    return x


def _steps(physics: ShallowWater, truncation: int, dt: float, courant: float) -> int:
    """From the equation's constants alone, so that no sample's result depends on its batch."""
    speed = max(physics.speed, physics.waves * sqrt(physics.gravity))
    steps = ceil(dt * (1.5 * speed * truncation + 2 * physics.rotation) / courant)
    if steps > MAX_STEPS:
        raise CurvbenchError(
            f"A frame of this flow would take over {MAX_STEPS:,} steps. Ask for a smaller --dt, or "
            "for a smaller speed or rotation with --pde-arg."
        )
    return steps


def _of_linear_terms(
    physics: ShallowWater, truncation: int, damping: float, f: Function
) -> sparse.csr_array:
    """f(A). In each harmonic ζ decays, while δ and e also oscillate, at ω = √(−gΔ)."""
    spectrum, diagonal = eigenvalues(truncation), sparse.diags_array
    decay = physics.hyperviscosity * spectrum**2 + damping * (spectrum / spectrum[-1]) ** 4
    frequency = np.sqrt(physics.gravity * spectrum)
    eddies, waves = f(-decay).real, f(-decay + 1j * frequency)
    frequency[0] = 1  # The mean of δ is zero, and nothing oscillates there.
    rows = [
        [diagonal(eddies), None, None],
        [None, diagonal(waves.real), diagonal(waves.imag * frequency)],
        [None, diagonal(-waves.imag / frequency), diagonal(waves.real)],
    ]
    return sparse.block_array(rows, format="csr")


def _padding(truncation: int) -> sparse.sparray:
    """To the degree of a wind."""
    return sparse.eye_array((truncation + 2) ** 2, (truncation + 1) ** 2)


def _terms(physics: ShallowWater, truncation: int, grid: GaussianGrid, dtype: DTypeLike) -> _Terms:
    padding, derivatives = _padding(truncation), curl_and_divergence(truncation)
    size = padding.shape[1]
    vorticity = padding @ sparse.eye_array(size, 2 * size)
    fields = [[wind(truncation), None], [vorticity, None], [None, padding]]
    curl, div = derivatives[:size], derivatives[size:]
    laplacian = sparse.diags_array(-eigenvalues(truncation)) @ padding.T
    rates = [[-div, None, None], [curl, -laplacian / 2, None], [None, None, -div]]
    return _Terms(
        rows_of(grid.shuffle(4) @ sparse.block_array(fields), dtype),
        grid.synthesis,
        (2 * physics.rotation * np.sin(grid.latitudes)).astype(dtype),
        (1 / np.cos(grid.latitudes) ** 2).astype(dtype),
        grid.analysis,
        rows_of(sparse.block_array(rates) @ grid.shuffle(5).T, dtype),
    )


@compiled
def _fluxes(terms: _Terms, state: Floats) -> Floats:
    """The coefficients of ηv, |v|² and ev, with each vector as its wind / cos²φ."""
    fields = synthesise(terms.synthesis, times(terms.to_fields, state))
    fluxes = np.empty((5 * len(terms.secants), WIDTH), state.dtype)
    for point in range(len(terms.secants)):
        i, j, f, secant = 4 * point, 5 * point, terms.coriolis[point], terms.secants[point]
        east, north = load(fields, i), load(fields, i + 1)
        eta, elevation = load(fields, i + 2) + f, load(fields, i + 3)
        u, v = east * secant, north * secant
        store(fluxes, j, eta * u)
        store(fluxes, j + 1, eta * v)
        store(fluxes, j + 2, east * u + north * v)
        store(fluxes, j + 3, elevation * u)
        store(fluxes, j + 4, elevation * v)
    return analyse(terms.analysis, fluxes)


@compiled
def _advance(terms: _Terms, stages: tuple[Rows, ...], steps: int, blocks: Floats) -> None:
    size = blocks.shape[1]
    stack = np.empty((5 * size, WIDTH), blocks.dtype)  # as `tableau` describes it
    for block in range(len(blocks)):
        state = blocks[block]
        for _ in range(steps):
            for row in range(size):
                store(stack, row, load(state, row))
            for i in range(4):
                fluxes, stage, to_rates = _fluxes(terms, state), stages[i], terms.from_fluxes
                for row in range(size):
                    store(stack, (i + 1) * size + row, row_times(to_rates, row, fluxes))
                for row in range(size):
                    store(state, row, row_times(stage, row, stack))


SIMULATION = SpectralShallowWater
