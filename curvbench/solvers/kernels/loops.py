"""Writes the loop that evaluates some expressions on eight samples at once, for numba to compile.

It is kept in the cache folder, under its digest, since numba keeps only what has a file. Equations
that differ only in their constants share it.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
from sympy import Expr, Symbol

from curvbench.core.atomic import write_text
from curvbench.core.cache import writable_cache
from curvbench.core.fingerprints import fingerprint
from curvbench.solvers.kernels import functions
from curvbench.solvers.kernels.printing import Printer
from curvbench.solvers.linalg import simd

HEAD = """\
from curvbench.solvers.kernels.functions import FUNCTIONS
from curvbench.solvers.linalg.simd import WIDTH, compiled, load, store, zero

globals().update(FUNCTIONS)


@compiled
"""

Arrays = Sequence[Sequence[Symbol]]  # the symbols that each one's rows hold


def loop(expressions: Sequence[Expr], uniform: Arrays, varying: Arrays) -> Callable[..., None]:
    """A function of the arrays, and then of `out` (expression, point, lane).

    A uniform array is (row, lane), and a varying one (row, point, lane). Either is flat if all
    lanes share it. `out` may be one of them.
    """
    arrays = [*uniform, *varying]
    used = {x for expression in expressions for x in expression.free_symbols}
    places = {x: (a, row) for a, own in enumerate(arrays) for row, x in enumerate(own) if x in used}
    printer = Printer({x: f"x{a}_{row}" for x, (a, row) in places.items()})
    steps = printer.assignments([f"y{k}" for k in range(len(expressions))], expressions)
    before = [f"count = out.size // {len(expressions) * simd.WIDTH}"]
    before += [f"k{k} = load(constants, {k})" for k in range(len(printer.constants))]
    inside = list[str]()
    for a, row in places.values():
        lines, index = (before, row) if a < len(uniform) else (inside, f"{row} * count + i")
        lines.append(f"x{a}_{row} = load(array{a}, {index})")
    inside += [*steps, *(f"store(out, {k} * count + i, y{k})" for k in range(len(expressions)))]
    head = f"def loop(constants, {', '.join(f'array{a}' for a in range(len(arrays)))}, out):"
    body = [*before, "for i in range(count):", *(f"    {line}" for line in inside)]
    return partial(imported(HEAD + "\n    ".join([head, *body])), np.array(printer.constants))


@cache
def imported(text: str) -> Callable[..., None]:
    """numba does not notice a change in what a function calls, so the digest does."""
    called = [Path(str(module.__file__)).read_text("utf-8") for module in (simd, functions)]
    name = f"curvbench_kernel_{fingerprint([text, called])}"
    path = writable_cache() / "kernels" / f"{name}.py"
    if not (path.exists() and path.read_bytes() == text.encode()):
        write_text(path, text)
    spec = spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := sys.modules.setdefault(name, module_from_spec(spec)))
    return module.loop
