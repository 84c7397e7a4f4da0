"""u − div(a∇u) = f, by a sparse factorisation of each sample's own matrix."""

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.solvers.linalg import cholesky
from curvbench.solvers.linalg.simd import times
from curvbench.solvers.simulations.elements import OnElements


class PoissonSimulation(OnElements):
    def prepare(self) -> None:
        space, cells = self.space, self.space.cells
        self.pattern, self.mass = cholesky.Pattern(self.stiffness), space.mass[:, None]
        self.diagonal = self.pattern.entries(*2 * [np.arange(len(self.points))])
        # ∫ φₖ ∇φᵢ·∇φⱼ takes a's nodal values straight to the entries of the factor.
        i, j = np.tril_indices(cells.shape[1])
        derivatives = space.derivatives[..., i], space.derivatives[..., j]
        products = np.einsum("pae,pbe,pk->pabek", *derivatives, space.values)
        entries = self.pattern.entries(cells[:, i], cells[:, j])
        where = (x.ravel() for x in np.broadcast_arrays(entries[..., None], cells[:, None]))
        values = np.tensordot(space.metric, products, 3).ravel()
        shape = self.pattern.size, len(self.points)
        self.assembly = self.rows(sparse.coo_array((values, tuple(where)), shape))
        self.mass = self.mass.astype(self.dtype)

    def step(self, a: Floats, f: Floats) -> dict[str, Floats]:
        entries = times(self.assembly, a)
        entries[self.diagonal] += self.mass
        return {"u": cholesky.solve(self.pattern.factorize(entries), self.mass * f)}


SIMULATION = PoissonSimulation
