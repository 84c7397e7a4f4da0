import json
from typing import Annotated

import typer

from curvbench.cli.options import AsJson
from curvbench.cli.tables import print_table


def list_names(
    kind: Annotated[str, typer.Argument(help="surfaces, pdes, tasks, models or suites.")],
    as_json: AsJson = False,
) -> None:
    """Show what there is to choose from."""
    from curvbench.cli.stored_catalogue import entries_of

    entries = entries_of(kind)
    if as_json:
        print(json.dumps(entries, indent=1))
    else:
        print_table(list(entries[0]), [list(map(_text, entry.values())) for entry in entries])


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = [key if item is None else f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        return ", ".join(value)
    return "" if value is None else str(value)
