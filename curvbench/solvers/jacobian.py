"""The derivative of some rows' rates or residuals by those rows, as sparse matrices."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import symbol
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.kernels.compiled import Known, evaluate
from curvbench.solvers.kernels.forms import GEOMETRY, WEIGHT, jet_of
from curvbench.solvers.linalg.simd import WIDTH
from curvbench.solvers.spaces.space import assemble

Pair = tuple[int, int]  # a row, and the one that it is differentiated by
# A W-method stays stable if a sample's diffusion is so many times that in its matrix.
ALIKE = 0.3, 1.5
SLOPES = [4, 8]  # among the nine derivatives: of each flux by the slope along it


class Jacobian:
    """It holds each term's coefficients, with the lane last. A capacity counts as constant."""

    def __init__(self, discrete: Discrete, part: range, state: Floats) -> None:
        self.discrete, self.part, compiled = discrete, part, discrete.compiled
        nodal = np.zeros((len(discrete.grid.mass), WIDTH))
        at_nodes, in_cells = discrete.known_at(state, slice(None)), _in_cells(discrete, state)
        self.capacities = {
            e: evaluate([compiled.forms[e].capacity], at_nodes)[0] + nodal for e in part
        }
        self.pointwise: dict[Pair, Floats] = defaultdict(nodal.copy)
        self.diffusive, self.in_cells = dict[Pair, Floats](), dict[Pair, Floats]()
        for (e, f), (pointwise, nine) in compiled.derivatives.items():
            if e in part and f in part:
                self.pointwise[e, f] += evaluate([pointwise], at_nodes)[0]
                if (
                    diffusivity := compiled.forms[e].diffusivities.get(compiled.rows[f])
                ) is not None:
                    self.diffusive[e, f] = evaluate([diffusivity], at_nodes)[0] + nodal
                if any(term != 0 for term in nine):  # The last two give them all the whole shape.
                    terms = evaluate([*nine, WEIGHT, symbol(TIME)], in_cells)
                    self.in_cells[e, f] = np.stack(terms[:9], axis=2)
        for row, nodes, lengths, value in (x for x in discrete.fluxes if x.row in part):
            for f in (f for f in part if value.has(symbol(compiled.rows[f]))):
                slope = value.diff(symbol(compiled.rows[f]))
                (transfer,) = evaluate([slope], discrete.known_at(state, nodes))
                self.pointwise[row, f][nodes] += (
                    transfer * lengths / discrete.grid.mass[nodes, None]
                )

    @property
    def is_same_for_all(self) -> bool:
        kinds = self.capacities, self.pointwise, self.diffusive, self.in_cells
        return all((x == x[..., :1]).all() for kind in kinds for x in kind.values())

    @property
    def diffuses_alike(self) -> bool:
        """Whether the samples' mean is near each, in the terms that are the stiffest."""
        for strength in map(np.abs, self._strengths()):
            mean = strength[..., : self.discrete.forcing.samples].mean(axis=-1, keepdims=True)
            if ((strength < ALIKE[0] * mean) | (strength > ALIKE[1] * mean)).any():
                return False
        return True

    def matrices(self, is_shared: bool) -> list[sparse.csr_array]:
        """The mean over the samples, or one for each."""
        count = self.discrete.forcing.samples
        lanes = [slice(count)] if is_shared else [slice(i, i + 1) for i in range(count)]
        return list(map(self._matrix, lanes))

    def _strengths(self) -> Iterator[Floats]:
        yield from (x / self.capacities[e] for (e, _), x in self.diffusive.items())
        for (e, _), nine in self.in_cells.items():
            yield nine[:, :, SLOPES].sum(axis=2) / self.capacities[e][self.discrete.grid.cells]

    def _matrix(self, lanes: slice) -> sparse.csr_array:
        def mean(values: Floats) -> Floats:  # A derivative that is not finite is left out.
            return np.nan_to_num(values[..., lanes], posinf=0, neginf=0).mean(axis=-1)

        discrete, part, diagonal = self.discrete, self.part, sparse.diags_array
        grid, size = discrete.grid, len(discrete.grid.jets)
        blocks = [[sparse.csr_array(grid.laplacian.shape) for _ in part] for _ in part]
        products = np.einsum("qai,qbj->qabij", grid.jets, grid.jets).reshape(size, 9, size, size)
        for (e, f), pointwise in self.pointwise.items():
            capacity = self.capacities[e]
            block = diagonal(mean(pointwise / capacity), format="csr")
            if (e, f) in self.diffusive:
                block += diagonal(mean(self.diffusive[e, f] / capacity)) @ grid.laplacian
            if (e, f) in self.in_cells:
                integrals = assemble(
                    grid.cells, np.tensordot(mean(self.in_cells[e, f]), products, 2)
                )
                block += diagonal(1 / (grid.mass * mean(capacity))) @ integrals
            blocks[e - part.start][f - part.start] = block
        is_free = discrete.is_free[part].ravel()
        is_set = ~is_free & np.isin(part, discrete.constrained).repeat(len(grid.mass))
        whole = diagonal(1.0 * is_free) @ sparse.block_array(blocks, format="csr")
        return (whole - diagonal(1.0 * is_set)).tocsr()


def _in_cells(discrete: Discrete, state: Floats) -> Known:
    """Each (cell, node, lane)."""
    grid, compiled = discrete.grid, discrete.compiled
    if not (forms := [form for form in compiled.forms if form.in_cells]):
        return {}
    known = dict(discrete.known_at(None, slice(0)))
    known |= zip(GEOMETRY, np.moveaxis(grid.geometry, -1, 0)[..., None], strict=True)
    for row, values in zip(compiled.rows, discrete.rows(state), strict=True):
        if any(form.holds(row) for form in forms):
            jets = grid.jets.swapaxes(0, 1)[:, None] @ values[grid.cells]
            known |= zip(jet_of(row), jets, strict=True)
    return known
