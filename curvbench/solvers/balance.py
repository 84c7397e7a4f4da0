"""What enters, leaves and is stored, in the first sample. Each is summed by itself, as a check."""

import numpy as np
from sympy import S

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import symbol
from curvbench.solvers.discrete import RATES, Discrete
from curvbench.solvers.kernels.compiled import evaluate
from curvbench.solvers.kernels.integrands import WeakForms


class Ledger:
    """Of each field that has a flux, and is steady or of first order in time."""

    def __init__(self, discrete: Discrete, state: Floats) -> None:
        self.discrete, self.part = discrete, discrete.evolving or discrete.constrained
        compiled, orders = discrete.compiled, discrete.problem.system.orders
        self._rows = [
            e for e in self.part if any(compiled.balances[e].flux) and compiled.rows[e] in orders
        ]
        sources = [
            [*form.in_cells[:1], S.Zero, S.Zero][: len(form.in_cells)] for form in self.part.forms
        ]
        self._in_cells = WeakForms(sources, *compiled.names)
        self._flows, self._held, self._values = self._now(state)
        self._sums = np.zeros((len(self._rows), 3))
        self._sums[:, :2] = self._flows * (not discrete.evolving)

    def __call__(self, step: float, state: Floats) -> None:
        flows, held, values = self._now(state)
        stored = ((held + self._held) / 2 * (values - self._values)).sum(axis=1)
        self._sums += np.c_[step * (flows + self._flows) / 2, stored]
        self._flows, self._held, self._values = flows, held, values

    def sentences(self) -> list[str]:
        names, found = [self.discrete.compiled.rows[e] for e in self._rows], []
        for name, values, (entered, left, stored) in zip(
            names, self._values, self._sums, strict=True
        ):
            is_noise = not self.discrete.evolving and np.ptp(values) <= 1e-9 * np.abs(values).max()
            if (scale := max(entered, left := abs(left))) and not (
                is_noise and abs(entered - left) > scale / 100
            ):
                kept = f", and {stored:.4g} was stored" if self.discrete.evolving else ""
                gap = abs(entered - left - stored) / scale
                found.append(
                    f"Of {name}, {entered:.4g} entered, {left:.4g} left{kept}. "
                    f"That balances to {gap:.2%}."
                )
        return found

    def _now(self, state: Floats) -> tuple[Floats, Floats, Floats]:
        """The rates (row, in or out), and each node's capacity and value (row, node)."""
        discrete, part, mass = self.discrete, self.part, self.discrete.grid.mass
        own = state if part is discrete.evolving else discrete.constraints
        in_cells, rates = np.zeros((2, *own.shape))
        self._in_cells.add_to(in_cells, *discrete.in_cells(state))
        discrete.stage(part, RATES, state, (own, own, own), rates)
        known, flows, held = discrete.known_at(state, slice(None)), [], []
        for e in self._rows:
            form, unknowns = part.forms[e], map(symbol, discrete.compiled.unknowns)
            free, rest = form.pointwise.as_independent(*unknowns, as_Add=True)
            level, applied = free.as_independent(
                *(free.free_symbols - {*discrete.compiled.symbols}), as_Add=True
            )
            terms = evaluate([form.capacity, applied, level + rest], known)
            capacity, *sources = (mass * np.atleast_2d(x)[:, 0] for x in terms)
            parts, pulled = [*sources, in_cells[e, :, 0]], np.zeros(len(mass))
            for one, _, nodes, lengths in (x for x in discrete.conditions.fluxes if x.row == e):
                parts.append(
                    (lengths * evaluate([one.value], discrete.known_at(state, nodes))[0])[:, 0]
                )
            for fixed in (x for x in discrete.fixed if x.row == e):
                rate = discrete.held(fixed, 1)[:, 0] - rates[e, fixed.nodes, 0]
                forces = capacity[fixed.nodes] * rate - pulled[fixed.nodes]
                parts.append(forces @ discrete.grid.nodes.linear[fixed.nodes])  # by vertex
                pulled[fixed.nodes] = capacity[fixed.nodes] * rate
            flows.append(
                [np.concatenate(parts).clip(0).sum(), -np.concatenate(parts).clip(max=0).sum()]
            )
            held.append(capacity)
        return np.reshape(flows, (-1, 2)), np.reshape(held, (-1, len(mass))), own[self._rows, :, 0]
