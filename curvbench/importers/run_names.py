"""Which row of a table is each sample's, by a column of names or of run numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from curvbench.core.errors import CurvbenchError, warn

RUN = "run|case|design|sample|sim|simulation|variant|job|geo|geometry|model|file|name"
KEY = re.compile(rf"(?=.)({RUN})?[\W_]*(?:id|no\.?|nr\.?|num|number|name|index|idx|#)?", re.I)
NUMBERED = re.compile(rf"(?:(?:{RUN})[\W_]*)?(\d+)")


def rows_of(
    samples: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[str]], table: str
) -> dict[str, int]:
    key, labels, wanted = _key(samples, columns, rows)
    by_label = defaultdict(list)
    for index, label in enumerate(labels):
        by_label[label].append(index)
    owners: dict[int, str] = {}
    for sample, own in wanted.items():
        if not (found := next((by_label[label] for label in own if label in by_label), None)):
            run = f", which is {columns[key]} {own[0]}" * own[0].isdigit()
            raise CurvbenchError(
                f"It has no row for {sample}{run}. Add one, or leave that file out with --only."
            )
        run = f"{columns[key]} {rows[found[0]][key]}"
        if len(found) > 1:
            raise CurvbenchError(
                f"It has {len(found)} rows for {run}, which is {sample}. Keep one."
            )
        if (owner := owners.setdefault(found[0], sample)) != sample:
            raise CurvbenchError(
                f"Both {owner} and {sample} are its {run}. Choose one file a run with --only."
            )
    if spare := [row[key] for index, row in enumerate(rows) if index not in owners]:
        listed = ", ".join(spare[:10]) + ", …" * (len(spare) > 10)
        warn(f"Left out the rows of {table} that have no sample: {columns[key]} {listed}.")
    return {sample: row for row, sample in owners.items()}


def _key(
    samples: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[str]]
) -> tuple[int, list[str], dict[str, list[str]]]:
    """The column that names the runs, its labels, and those that each sample may have."""
    names = {sample: _names(sample) for sample in samples}
    known = {name for own in names.values() for name in own}
    labels = [[_label(row[key]) for row in rows] for key in range(len(columns))]
    # Any column of whole numbers would match some files' names.
    hits = [
        len({x for x in own if not NUMBERED.fullmatch(x) or x[0].isalpha()} & known)
        for own in labels
    ]
    keys = {key: found for key, column in enumerate(columns) if (found := KEY.fullmatch(column))}
    numbered = [key for key in keys if any(map(NUMBERED.fullmatch, labels[key]))]
    words = {word for name in known for word in re.findall(r"([^\W\d_]+)[\W_]*\d", name)}
    # Another column may name runs too, such as the one that each was restarted from.
    stated = [key for key in numbered if _word(keys[key]) in words]
    best = max(range(len(hits)), key=lambda key: (hits[key], key in keys))
    is_named = 2 * hits[best] > len(samples) and (best in keys or not stated)
    if is_named or (hits[best] and not keys):
        return best, labels[best], names
    if not numbered:
        if keys:
            return (key := max(keys, key=hits.__getitem__)), labels[key], names
        raise CurvbenchError(
            f"None of its columns has names such as {samples[0]}, and none is called run, case "
            f"or id. Its columns are: {', '.join(columns)}."
        )
    distinct = [key for key in numbered if len({*labels[key]}) == len(rows)]
    key, *others = (
        stated or [x for x in numbered if _word(keys[x]) == "run"] or distinct or numbered
    )
    for other in (x for x in others if x in distinct and labels[x] != labels[key]):
        raise CurvbenchError(
            f"Both {columns[key]} and {columns[other]} may number its runs. Call that column run."
        )
    numbers = [found[1] if (found := NUMBERED.fullmatch(x)) else x for x in labels[key]]
    return key, numbers, _run_numbers(samples, _word(keys[key]) or "run")


def _word(column: re.Match[str]) -> str:
    return (column[1] or "").lower()


def _label(text: str) -> str:
    """The same in any letter case, and with any leading zeros."""
    if re.fullmatch(r"\d+[.,]\d*(e[-+]?\d+)?", text, re.I):  # Programs write 3 as 3.0e+00.
        return f"{float(text.replace(',', '.')):.15g}"
    text = text.casefold().replace("\\", "/").removeprefix("./").rstrip("/")
    return re.sub(r"(?<![\d.])0+(?=\d)", "", text)


def _names(sample: str) -> list[str]:
    """The whole name, the file's, and then the folders', from the innermost."""
    path = PurePosixPath(_label(sample))
    folders = [name for folder in path.parents[:-1] for name in (str(folder), folder.name)]
    return [str(path), str(path.with_suffix("")), path.name, path.stem, *folders]


def _run_numbers(samples: Sequence[str], word: str) -> dict[str, list[str]]:
    """The number after `word` in each name, or else the one that tells the names apart."""
    stems = {sample: str(PurePosixPath(_label(sample)).with_suffix("")) for sample in samples}
    numbers = {x: re.findall(r"([^\W\d_]*)[\W_]*(\d+)", stem) for x, stem in stems.items()}
    common = set.intersection(*map(set, numbers.values())) if len(samples) > 1 else set()
    found = {}
    for sample, pairs in numbers.items():
        own = [pair for pair in pairs if pair not in common] or pairs
        options = [number for before, number in own if before == word][:1]
        options = options or list(dict.fromkeys(number for _, number in own))
        if len(options) != 1:
            raise CurvbenchError(
                f"It numbers the runs, but the name {sample} has {len(options)} numbers. "
                "Add a column with each file's name."
            )
        found[sample] = [str(int(options[0]))]
    return found
