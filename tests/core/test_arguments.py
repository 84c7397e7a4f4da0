"""An argument is read by its parameter's type, whatever the parameter is called."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pytest
import torch

import curvbench
from curvbench import CurvbenchError
from curvbench.core.arguments import DeviceName, DtypeName, File, FormulaText, typed


class Further(TypedDict, total=False):
    g: FormulaText | Sequence[FormulaText]
    h: DtypeName


@typed
def echo(
    a: File | Sequence[File] | None = None,
    b: DeviceName = "auto",
    out: str = "",
    source: Any = None,
    **further: Unpack[Further],
):
    return {"a": a, "b": b, "out": out, "source": source, **further}


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("a", Path("~/x"), "/house/x"),
        ("a", ("~/x", "published:gat/wrinkle/heat"), ["/house/x", "published:gat/wrinkle/heat"]),
        ("b", torch.device("cuda:1"), "cuda:1"),
        ("g", np.float32(0.5), "0.5"),
        ("g", [torch.tensor(2), "x"], ["2", "x"]),
        ("h", np.float64, "float64"),
        ("out", "~/x", "~/x"),
        ("source", np.int8(2), 2),
    ],
)
def test_the_type_decides(monkeypatch, name, given, read):
    monkeypatch.setenv("HOME", "/house")
    assert repr(echo(**{name: given})[name]) == repr(read)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: curvbench.evaluate("linear", data=["a", "b"]), "data"),
        (lambda: curvbench.generate(7, surface="sphere"), "out"),
        (lambda: curvbench.load(["a", "b"]), "run"),
    ],
)
def test_what_is_no_path_is_named(call, name):
    with pytest.raises(CurvbenchError, match=f"{name} takes one path"):
        call()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: curvbench.evaluate("linear", task=["a/b", "c/d"]), "task takes one"),
        (lambda: curvbench.evaluate("linear", task="torus/heat", budget=["cpu"]), "one budget"),
        (lambda: curvbench.generate("d", surface=["sphere", "torus"]), "surface takes one"),
        (lambda: curvbench.generate("d", surface="sphere", pde=("heat", "wave")), "pde takes one"),
        (lambda: curvbench.plot("torus/heat", field=["u", "f"]), "field takes one"),
        (lambda: curvbench.sweep(suite=["core"]), "suite takes one"),
    ],
)
def test_a_list_is_refused_where_one_name_is_due(call, said):
    with pytest.raises(CurvbenchError, match=said):
        call()
