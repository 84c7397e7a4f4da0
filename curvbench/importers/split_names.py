"""The splits that the names of folders and files state."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from curvbench.core.errors import CurvbenchError
from curvbench.datasets.schema import SPLIT_NAMES, Split

WORDS = SPLIT_NAMES | {
    **dict.fromkeys(["training", "trn"], Split.TRAIN),
    **dict.fromkeys(["validate", "validating", "dev"], Split.VALIDATION),
    **dict.fromkeys(["testing", "tests", "tst", "holdout", "heldout", "unseen"], Split.TEST),
}
EITHER = "eval", "evaluation"  # the test split, unless there is one
FILLER = r"(?:(?:data|set|split|case|sample|run|file|result|sim|simulation|meshe)s?)*"
PLAIN = re.compile(rf"{FILLER}({'|'.join([*WORDS, *EITHER])}){FILLER}")


def split_by_folders(names: Sequence[str]) -> dict[str, Split]:
    """Empty if no folder is named after a split.

    A name such as test_12 may be any run's, so it counts only beside one such as train_3.
    """
    # A folder that holds everything, such as training_data/, tells nothing apart.
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    common = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    outer = 0 if SPLIT_NAMES.keys() & map(str.lower, common) else len(common)
    parts = {name: name.split("/")[outer:] for name in names}
    plain = {name: word for name in names if (word := _plain_word(parts[name][:-1]))}
    loose = {name: word for name in names if (word := plain.get(name) or _loose_word(parts[name]))}
    stated = {WORDS.get(word) for word in loose.values()}
    words = loose if Split.TRAIN in stated and len(stated) > 1 else plain
    if not words:
        return {}
    if strays := [name for name in names if name not in words]:
        raise CurvbenchError(
            f"{strays[0]} is in none of train/, validation/ and test/, though {next(iter(words))} "
            "is. Move it into one, or rename those folders to have the samples split by seed."
        )
    return split_by_words(words)


def split_by_words(stated: Mapping[str, str]) -> dict[str, Split]:
    """From a word for each sample, such as "Training"."""
    words = {name: _plain_word([text]) or "" for name, text in stated.items()}
    for name in (name for name, word in words.items() if not word):
        raise CurvbenchError(
            f"The split of {name} is {stated[name]!r}, not train, validation or test."
        )
    other = Split.VALIDATION if Split.TEST in map(WORDS.get, words.values()) else Split.TEST
    splits = {name: WORDS.get(word, other) for name, word in words.items()}
    for split in Split.TRAIN, Split.TEST:
        if split not in splits.values():
            raise CurvbenchError(
                f"The folders leave no sample for {split.name.lower()}/. Add some, or rename the "
                "folders to have the samples split by seed."
            )
    return splits


def _plain_word(folders: Sequence[str]) -> str | None:
    """Of the outermost that says nothing else, such as Training_Set."""
    found = (PLAIN.fullmatch(re.sub(r"[\W_]", "", folder.lower())) for folder in folders)
    return next((match[1] for match in found if match), None)


def _loose_word(parts: Sequence[str]) -> str | None:
    """Of the outermost that holds just one, such as 80_train."""
    for part in parts:
        part = re.sub(r"(?i)(hold|held)[\W_]out", r"\1out", part)
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)
        if len(words := {word for piece in pieces if (word := _plain_word([piece]))}) == 1:
            return words.pop()
    return None
