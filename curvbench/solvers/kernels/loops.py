"""Writes the loops that evaluate some forms on eight samples at once, for numba to compile.

They are kept in the cache folder, under their digest, since numba keeps only what has a file.
"""

import sys
from collections.abc import Iterable, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from sympy import Dummy, Symbol

from curvbench.core.atomic import write_text
from curvbench.core.cache import cache_folder
from curvbench.core.fingerprints import fingerprint
from curvbench.pdes.language.calculus import POSITION, symbol
from curvbench.solvers.kernels import functions
from curvbench.solvers.kernels.forms import GEOMETRY, Form, jet_of
from curvbench.solvers.kernels.printing import assignments
from curvbench.solvers.linalg import simd as lanes

HEAD = """\
import numpy as np

from curvbench.solvers.linalg.simd import WIDTH, compiled, load, row_times, store, zero
from curvbench.solvers.kernels.functions import FUNCTIONS

globals().update(FUNCTIONS)
"""


class Kernels:
    """Arrays are (row, node, lane). The first of `rows` are in `state`, and the rest in `others`.

    `in_cells` adds its integrals to `out`. `at_nodes` then turns them, and whatever else has been
    added there for the forms that are `loaded`, into the rates.
    """

    def __init__(
        self,
        forms: Sequence[Form],
        loaded: Sequence[bool],
        rows: Sequence[str],
        state: int,
        numbers: Sequence[str],
    ) -> None:
        self.forms, self.loaded, self.rows = forms, loaded, rows
        self._names = {symbol(name): f"n{i}" for i, name in enumerate(numbers)}
        self._names |= {x: f"g{i}" for i, x in enumerate(GEOMETRY)}
        self._names |= {
            x: f"{kind}{i}"
            for i, row in enumerate(rows)
            for kind, x in zip("uab", jet_of(row), strict=True)
        }
        self._opening = [f"n{i} = load(numbers, {i})" for i in range(len(numbers))]
        self._opening += [f"out{e} = out[{e}]" for e in range(len(forms))]
        self._opening += [
            f"row{i} = " + (f"state[{i}]" if i < state else f"others[{i - state}]")
            for i, row in enumerate(rows)
            if any(form.holds(row) for form in forms)
        ]
        module = _imported("\n".join([HEAD, *self._at_nodes(), "", *self._in_cells(), ""]))
        self.at_nodes, self.in_cells = module.at_nodes, getattr(module, "in_cells", None)

    def _at_nodes(self) -> list[str]:
        spread = {row: Dummy() for form in self.forms for row in form.diffusivities}
        loads = [Dummy() for _ in self.forms]
        names = self._names | {x: f"l{self.rows.index(row)}" for row, x in spread.items()}
        names |= {x: f"f{e}" for e, x in enumerate(loads)}
        rates = [
            (
                sum(x * spread[row] for row, x in form.diffusivities.items())
                + form.pointwise
                + load * is_loaded
            )
            / form.capacity
            for form, load, is_loaded in zip(self.forms, loads, map(int, self.loaded), strict=True)
        ]
        used = {x for rate in rates for x in rate.free_symbols}
        body = [f"u{i} = load(row{i}, i)" for i in self._among(used, 0)]
        body += [
            f"{names[x]} = row_times(laplacian, i, row{names[x][1:]})" for x in spread.values()
        ]
        body += [
            f"{names[x]} = load(points, 3 * i + {k})" for k, x in enumerate(POSITION) if x in used
        ]
        body += [
            f"f{e} = load(out{e}, i) / load(mass, i)" for e, x in enumerate(loads) if x in used
        ]
        body += assignments([f"rate{e}" for e in range(len(rates))], rates, names)
        body += [f"store(out{e}, i, rate{e})" for e in range(len(rates))]
        loop = _block("for i in range(len(mass)):", body)
        return self._function("at_nodes", "points, mass, laplacian", loop)

    def _in_cells(self) -> list[str]:
        forms = {e: form.in_cells for e, form in enumerate(self.forms) if form.in_cells}
        if not forms:
            return []
        terms = [term for three in forms.values() for term in three]
        used = {x for term in terms for x in term.free_symbols}
        sloped = sorted({*self._among(used, 1), *self._among(used, 2)})
        fetched = sorted({*self._among(used, 0), *sloped})
        scratch = [*(f"own{i}" for i in fetched), *(f"sum{e}" for e in forms)]
        each, node = "for j in range(size):", "node = load(cells, cell * size + j)"
        slopes = "da, db = load(slopes, 2 * (q * size + j)), load(slopes, 2 * (q * size + j) + 1)"
        at_point = [
            f"g{k} = load(geometry, (cell * size + q) * {len(GEOMETRY)} + {k})"
            for k, x in enumerate(GEOMETRY)
            if x in used
        ]
        at_point += [f"u{i} = load(own{i}, q)" for i in fetched]
        at_point += [f"a{i} = b{i} = zero(out)" for i in sloped]
        at_point += _block(
            each,
            [slopes, *(f"{k}{i} += d{k} * load(own{i}, j)" for i in sloped for k in "ab")],
        )
        at_point += assignments(
            [f"{k}{e}" for e in forms for k in ("s", "fa", "fb")], terms, self._names
        )
        at_point += [f"store(sum{e}, q, load(sum{e}, q) + s{e})" for e in forms]
        at_point += _block(
            each,
            [
                slopes,
                *(f"store(sum{e}, j, load(sum{e}, j) + da * fa{e} + db * fb{e})" for e in forms),
            ],
        )
        gather = [node, *(f"store(own{i}, j, load(row{i}, node))" for i in fetched)]
        gather += [f"store(sum{e}, j, 0.0)" for e in forms]
        scatter = [
            node,
            *(f"store(out{e}, node, load(out{e}, node) + load(sum{e}, j))" for e in forms),
        ]
        in_cell = (
            _block(each, gather) + _block("for q in range(size):", at_point) + _block(each, scatter)
        )
        body = [f"{name} = np.empty((size, WIDTH), out.dtype)" for name in scratch]
        body += _block("for cell in range(len(cells) // size):", in_cell)
        return self._function("in_cells", "cells, size, slopes, geometry", body)

    def _among(self, used: set[Symbol], part: int) -> list[int]:
        """The rows of which this part of the jet is used."""
        return [i for i, row in enumerate(self.rows) if jet_of(row)[part] in used]

    def _function(self, name: str, arguments: str, body: list[str]) -> list[str]:
        head = f"def {name}(state, others, numbers, out, {arguments}):"
        return ["@compiled", *_block(head, [*self._opening, *body])]


def _block(head: str, lines: Iterable[str]) -> list[str]:
    return [head, *(f"    {line}" for line in lines)]


def _imported(text: str) -> ModuleType:
    """numba does not notice a change in what a function calls, so the digest does."""
    called = [Path(str(module.__file__)).read_text("utf-8") for module in (lanes, functions)]
    if (name := f"curvbench_kernel_{fingerprint([text, called])}") not in sys.modules:
        path = cache_folder() / "kernels" / f"{name}.py"
        if not (path.exists() and path.read_bytes() == text.encode()):
            write_text(path, text)
        spec = spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
        sys.modules[name] = module
    return sys.modules[name]
