"""Sums of plane waves: the random fields of space and time, with exact derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvbench.core.arrays import Floats, unit

MODES = 16

History = Callable[[Floats], Floats]  # times to values (time, point)


@dataclass(frozen=True, eq=False)
class Jet:
    """A field and its derivatives in the space around the surface. The last axes: (time, point)."""

    value: Floats
    gradient: Floats  # (xyz, …)
    hessian: Floats  # (xyz, xyz, …)
    rates: Floats  # (2, …): ∂ₜ and ∂ₜ²

    @classmethod
    def from_rows(cls, rows: Floats) -> Self:
        """From 15 rows, in the order of the fields above."""
        return cls(rows[0], rows[1:4], rows[4:13].reshape(3, 3, *rows.shape[1:]), rows[13:])


@dataclass(frozen=True, eq=False)
class PlaneWaves:
    """Re Σⱼ cⱼ exp i(kⱼ·X + ωⱼt). As a function of space, it is smooth across seams and poles."""

    amplitudes: np.ndarray  # (mode,), complex
    wavevectors: Floats  # (mode, xyz)
    frequencies: Floats  # (mode,)

    @classmethod
    def draw(cls, rng: np.random.Generator, wavenumber: float, frequency: float) -> Self:
        """Unit variance, |k| from 0.3 to 1 times `wavenumber`, and ω within ±`frequency`."""
        amplitudes = rng.normal(size=MODES) * np.exp(2j * np.pi * rng.uniform(size=MODES))
        directions = rng.normal(size=(MODES, 3))
        lengths = wavenumber * rng.uniform(0.3, 1, size=MODES)
        return cls(
            amplitudes * np.sqrt(2) / np.linalg.norm(amplitudes),
            directions * (lengths / np.linalg.norm(directions, axis=1))[:, None],
            frequency * rng.uniform(-1, 1, size=MODES),
        )

    @classmethod
    def in_band(
        cls, rng: np.random.Generator, band: tuple[float, float], decay: float = 0.0
    ) -> Self:
        """At rest, of unit variance, with log|k| even over `band` and amplitudes as |k|^−decay."""
        low, high = band
        lengths = low * (high / low) ** ((np.arange(MODES) + rng.uniform(size=MODES)) / MODES)
        amplitudes = (rng.normal(size=MODES) + 1j * rng.normal(size=MODES)) * lengths**-decay
        return cls(
            amplitudes * np.sqrt(2) / np.linalg.norm(amplitudes),
            random_directions(rng, MODES) * lengths[:, None],
            np.zeros(MODES),
        )

    def __call__(self, positions: Floats) -> Floats:
        """The values at time zero."""
        return self.at(positions)(np.zeros(1))[0]

    def quickly(self, positions: Floats) -> Floats:
        """The same, but for the last bits. NumPy vectorises the tangent, and not the cosine."""
        halves = self.wavevectors / 2 @ positions.T + np.angle(self.amplitudes)[:, None] / 2
        return np.abs(self.amplitudes) @ (2 / (1 + np.tan(halves) ** 2) - 1)

    def derivatives(self, positions: Floats, order: int) -> Floats:
        """(xyz, …, xyz, point) at time zero, with an axis for each differentiation."""
        gains = np.ones(len(self.amplitudes), complex)
        for _ in range(order):
            gains = gains[..., None, :] * 1j * self.wavevectors.T
        return self.weights(np.zeros(1), gains[..., None, :])[..., 0, :] @ self.basis(positions)

    def filtered(self, gains: np.ndarray) -> "PlaneWaves":
        """Each mode times its gain: iω differentiates in time, for example."""
        return PlaneWaves(gains * self.amplitudes, self.wavevectors, self.frequencies)

    def basis(self, positions: Floats) -> Floats:
        """(2 · mode, point): cosines, then sines. They are most of the cost, and do not move."""
        phases = self.wavevectors @ positions.T
        return np.concatenate([np.cos(phases), np.sin(phases)])

    def weights(self, times: Floats, gains: np.ndarray | float = 1.0) -> Floats:
        """(…, time, 2 · mode), such that `weights @ basis` is the field filtered by `gains`."""
        moved = gains * self.amplitudes * np.exp(1j * np.outer(times, self.frequencies))
        return np.concatenate([moved.real, -moved.imag], axis=-1)

    def at(self, positions: Floats) -> History:
        basis = self.basis(positions)
        return lambda times: self.weights(times) @ basis

    def jet(self, positions: Floats, times: Floats) -> Jet:
        ik, iw = 1j * self.wavevectors.T, 1j * self.frequencies
        gains = np.vstack([np.ones(MODES), ik, (ik[:, None] * ik).reshape(9, -1), iw, iw**2])
        weights = self.weights(times, gains[:, None])
        rows = weights.reshape(-1, 2 * MODES) @ self.basis(positions)
        return Jet.from_rows(rows.reshape(len(gains), len(times), -1))


def random_directions(rng: np.random.Generator, count: int) -> Floats:
    return unit(rng.normal(size=(count, 3)))
