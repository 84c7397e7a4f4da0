"""The files that a traced step is written to, and how a program without curvbench runs them."""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.export import ExportedProgram

from curvbench.core.errors import CurvbenchError
from curvbench.inference.export.tracing import keywords_of

NOTES = "curvbench.json"
OWN_OPERATORS = "aten", "prims"  # the namespaces that every installation of torch has
Tensors = Mapping[str, Tensor]


class Names(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]


class TorchProgram:
    packages: tuple[str, ...] = ()

    def write(self, path: Path, program: ExportedProgram, names: Names, notes: Any) -> None:
        for node in program.graph.nodes:
            if getattr(node.target, "namespace", "aten") not in (*OWN_OPERATORS, "higher_order"):
                raise CurvbenchError(f"It calls {node.target}, which is no part of torch.")
        program.example_inputs = None  # They would be pickled.
        torch.export.save(program, archive := BytesIO(), extra_files={NOTES: json.dumps(notes)})
        path.write_bytes(archive.getbuffer())  # torch's own writer aborts on a full disk.

    def read(self, path: Path, names: Names) -> Callable[[Tensors], Tensors]:
        module = torch.export.load(path).module()
        return lambda given: module(**{x: given[n] for n, x in keywords_of(names.inputs).items()})


class Onnx(TorchProgram):
    packages = "onnx", "onnxscript", "onnxruntime"

    def write(self, path: Path, program: ExportedProgram, names: Names, notes: Any) -> None:
        written = torch.onnx.export(
            program, input_names=names.inputs, output_names=_outputs(names), verbose=False
        )
        assert written is not None
        for value in (*written.model.graph.inputs, *written.model.graph.outputs):
            if value.shape and not isinstance(value.shape[0], int):
                value.shape = type(value.shape)(["batch", *value.shape[1:]])
        written.model.metadata_props[NOTES] = json.dumps(notes)
        written.save(path, external_data=False)

    def read(self, path: Path, names: Names) -> Callable[[Tensors], Tensors]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

        def run(given: Tensors) -> Tensors:
            found = session.run(_outputs(names), {name: x.numpy() for name, x in given.items()})
            return dict(zip(names.outputs, map(torch.from_numpy, found), strict=True))

        return run


FORMATS = {".pt2": TorchProgram(), ".onnx": Onnx()}


def format_of(out: Path) -> TorchProgram:
    if (found := FORMATS.get(out.suffix)) is None:
        raise CurvbenchError(f"End --out in {' or '.join(FORMATS)}, which says what to write.")
    if not all(map(find_spec, found.packages)):
        raise CurvbenchError(
            f"An ONNX file needs {', '.join(found.packages)}: pip install 'curvbench[onnx]'."
        )
    return found


def _outputs(names: Names) -> list[str]:
    """In ONNX, no output may have the name of an input."""
    return [f"{name}_next" if name in names.inputs else name for name in names.outputs]
