"""`curvbench leaderboard`, as a function."""

from os import PathLike
from pathlib import Path

from curvbench.core.atomic import write_text
from curvbench.core.errors import CurvbenchError
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports import latex, markdown, page, spreadsheet
from curvbench.leaderboard.ranking import Table

FILES = {
    "index.html": page,
    "leaderboard.md": markdown,
    "leaderboard.csv": spreadsheet,
    "leaderboard.tex": latex,
}
SIGNED_BYTES = 400  # A signature is within this much of a file's start.


def write_leaderboard(
    results: str | PathLike[str] | None, out: str | PathLike[str], *, with_published: bool = False
) -> list[Table]:
    """Rank the results in a folder, and write a page, Markdown, CSV and LaTeX into `out`.

    `with_published` sets them among the project's own results; `results` may then be None.
    """
    return write_report(results, out, with_published).tables


def write_report(
    results: str | PathLike[str] | None, out: str | PathLike[str], with_published: bool
) -> Contents:
    for name, form in FILES.items():
        _require_replaceable(Path(out) / name, form.SIGNATURE)
    contents = Contents.gather(None if results is None else Path(results), with_published)
    texts = {name: form.render(contents) for name, form in FILES.items()}
    for name, text in texts.items():
        write_text(Path(out) / name, text)
    return contents


def _require_replaceable(path: Path, signature: str) -> None:
    try:
        with path.open("rb") as file:
            if signature.encode() in file.read(SIGNED_BYTES):
                return
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:  # such as a folder of that name
        pass
    raise CurvbenchError(f"{path} is not from an earlier report. Move it, or choose another --out.")
