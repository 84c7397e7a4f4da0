"""A report's files, which take the place of an earlier report's all together."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from curvbench.core.atomic import atomic_files, require_free

# Text keeps its signature when it is edited, so a checksum follows that, in a comment.
CHECKSUMS = {".html": "<!-- checksum {} -->", ".md": "<!-- checksum {} -->", ".tex": " Checksum {}"}
DIGITS = 12


class Output(NamedTuple):
    render: Callable[[], bytes]  # in memory, since Matplotlib's PDF writer trips on a full disk
    signature: str  # by which a later report knows the file for its own
    within: int = 400  # bytes of its start


def write_outputs(outputs: Mapping[str, Output], out: Path, overwrite: bool) -> None:
    """`outputs` are by the names of their files."""

    def require_all_free() -> None:
        for name, output in outputs.items():
            require_free(out / name, overwrite or _is_untouched(out / name, output))

    require_all_free()
    with atomic_files([out / name for name in outputs]) as paths:
        for output, path in zip(outputs.values(), paths, strict=True):
            path.write_bytes(_with_checksum(output.render(), output, path.suffix))
        require_all_free()  # A name may have been taken meanwhile.


def _with_checksum(content: bytes, output: Output, suffix: str) -> bytes:
    comment = CHECKSUMS.get(suffix, "").format(_checksum(content))
    return content.replace(output.signature.encode(), (output.signature + comment).encode(), 1)


def _is_untouched(path: Path, output: Output) -> bool:
    """Whether an earlier report wrote it, and no checksum says that it was edited since."""
    with suppress(OSError), path.open("rb") as file:
        if output.signature.encode() not in _with_unix_lines(start := file.read(output.within)):
            return False
        if path.suffix not in CHECKSUMS:
            return True
        pattern = CHECKSUMS[path.suffix].format(rf"(\w{{{DIGITS}}})").encode()
        before, *after = re.split(pattern, start + file.read(), maxsplit=1)
        return not after or after[0].decode() == _checksum(before + after[1])
    return False


def _checksum(content: bytes) -> str:
    return sha256(_with_unix_lines(content)).hexdigest()[:DIGITS]


def _with_unix_lines(content: bytes) -> bytes:
    """Git may have changed the ends of its lines."""
    return content.replace(b"\r\n", b"\n")
