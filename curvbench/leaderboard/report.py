"""`curvbench leaderboard`, as a function."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from curvbench.core.atomic import write_text
from curvbench.core.errors import CurvbenchError
from curvbench.evaluation.results.choice import Names
from curvbench.leaderboard.contents import Contents
from curvbench.leaderboard.exports import latex, markdown, page, spreadsheet
from curvbench.leaderboard.filming import record_films
from curvbench.leaderboard.ranking import Table
from curvbench.models.registry import ModelLike

FILES = {
    "index.html": page,
    "leaderboard.md": markdown,
    "leaderboard.csv": spreadsheet,
    "leaderboard.tex": latex,
}
SIGNED_BYTES = 400  # A signature is within this much of a file's start.


def write_leaderboard(
    results: str | PathLike[str] | None,
    out: str | PathLike[str],
    *,
    with_published: bool = False,
    models: Names = (),
    tasks: Names = (),
    metric: Names = (),
    films: bool | ModelLike | Sequence[ModelLike] = False,
) -> list[Table]:
    """Rank the results in a folder, and write a page, Markdown, CSV and LaTeX.

    With any of `models`, `tasks` and `metric`, the Markdown and the LaTeX hold just that one table.
    See docs/leaderboard.md.

    Args:
        results: A folder of results, or None for the published results alone.
        out: The folder for the report.
        with_published: Whether to rank them among the project's own results.
        models: Only these rows, in this order.
        tasks: Only these tasks, in this order.
        metric: A column for each of these metrics, or for "params". The default is the main one.
        films: Whether to first record rollouts beside the results, for the page to play. That needs
            their data and weights. To film models of your own too, give them in place of True.

    Returns:
        A list of the ranked tables, each with its `task` and its `rows`, best first.
    """
    folder = None if results is None else Path(results)
    if films:
        record_films(folder, None if films is True else films)
    contents = Contents.gather(folder, with_published, models, tasks, metric)
    write_report(contents, Path(out))
    return contents.tables


def write_report(contents: Contents, out: Path) -> None:
    for name, form in FILES.items():
        require_replaceable(out / name, form.SIGNATURE)
    texts = {name: form.render(contents) for name, form in FILES.items()}
    for name, text in texts.items():
        write_text(out / name, text)


def require_replaceable(path: Path, signature: str, within: int = SIGNED_BYTES) -> None:
    try:
        with path.open("rb") as file:
            if signature.encode() in file.read(within):
                return
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:  # such as a folder of that name
        pass
    raise CurvbenchError(f"{path} is not from an earlier report. Move it, or choose another --out.")
