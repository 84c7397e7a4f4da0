"""A report's files, which take the place of an earlier report's all together."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from curvbench.core.atomic import SIGNED_BYTES, atomic_files, require_free


class Output(NamedTuple):
    render: Callable[[], bytes]  # in memory, since Matplotlib's PDF writer trips on a full disk
    signature: str  # by which a later report knows the file for its own
    within: int = SIGNED_BYTES


def write_outputs(outputs: Mapping[str, Output], out: Path, overwrite: bool) -> None:
    """`outputs` are by the names of their files."""

    def require_all_free() -> None:
        for name, output in outputs.items():
            require_free(out / name, overwrite, output.signature, output.within)

    require_all_free()
    with atomic_files([out / name for name in outputs]) as paths:
        for output, path in zip(outputs.values(), paths, strict=True):
            path.write_bytes(output.render())
        require_all_free()  # A name may have been taken meanwhile.
