"""What fixed steps must know of a problem, from the states that adaptive ones went through."""

from collections import defaultdict
from typing import Any

import numpy as np

from curvbench.pdes.language.calculus import rate_of
from curvbench.solvers.evolution import Evolution
from curvbench.solvers.jacobian import Jacobian
from curvbench.solvers.kernels.compiled import Pair
from curvbench.solvers.steppers.bdf import Linear
from curvbench.solvers.steppers.rkc import RKC


class Stiffness:
    def __init__(self) -> None:
        self._radii, self._rate = list[tuple[float, float]](), 0.0
        self._diffusivities, self._slopes = (
            defaultdict[Pair, list](list),
            defaultdict[Pair, list](list),
        )

    def observe(self, evolution: Evolution) -> None:
        discrete, samples = evolution.discrete, evolution.discrete.forcing.samples
        jacobian = Jacobian(discrete, part := discrete.compiled.whole, evolution.state)
        count, names = len(discrete.evolving), part.names
        for (e, f), slope in jacobian.pointwise.items():
            slope = (slope / jacobian.capacities[e])[:, :samples]
            self._rate = max(self._rate, float(-slope.min()) if e == f else 0)
            is_wave = rate_of(names[e]) == names[f] or rate_of(names[f]) == names[e]
            if e == f or max(e, f) >= count or is_wave:  # Other fields are solved for one by one.
                is_kept = e == f >= count or not np.ptp(slope, axis=0).any()
                self._slopes[e, f].append(float(slope.mean()) * is_kept)
                self._diffusivities[e, f].append(_extreme(jacobian.diffusivity(e, f)))
        is_explicit = isinstance(evolution.method, RKC)
        radius = evolution.method.radius if is_explicit else np.nan
        self._radii.append((radius, discrete.grid.fastest_decay if is_explicit else np.nan))

    def explicit(self) -> dict[str, Any]:
        """Its spectral radius, as the reaction's own rate and a multiple of the Laplacian's."""
        radii, decays = np.transpose(self._radii)
        own = (_extreme(x) for (e, f), x in self._diffusivities.items() if e == f)
        if np.isnan(radii).any():
            return {}
        diffusivity = max(float(((radii - self._rate) / decays).max()), *own, 0)
        return {"diffusivity": diffusivity, "rate": self._rate}

    def linear(self, margin: float) -> Linear:
        """Each diffusivity is the greatest that was met, times the margin."""
        return [
            (e, f, margin * _extreme(x), float(np.mean(self._slopes[e, f])))
            for (e, f), x in self._diffusivities.items()
        ]


def _extreme(values: Any) -> float:
    return float(max(np.min(values), np.max(values), key=abs))
