"""Numbers and names, as every form of the report spells them."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

# The folders of a path that starts at the root, at a home folder, on a drive, or above this folder.
FOLDERS = re.compile(r"""(?<![^\s'"(=\[])(?:~|\.\.|[A-Za-z]:)?[/\\](?:[^/\\'",:\s]+[/\\])*(?=\w)""")


def figure(value: float, digits: int = 3, *, is_rounded: bool = False) -> str:
    """Significant digits. Trailing zeros are among them, unless the value is exact without."""
    rounded = float(f"{value:.{digits}g}")
    if 10 ** (digits - 1) <= rounded < 1e6:
        return f"{rounded:,.0f}"
    is_exact = rounded == value and not (is_rounded and value)
    return format(value, f".{digits}g" if is_exact else f"#.{digits}g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """As "a, b and c", or "a, b and 5 more"."""
    *firsts, last = [*names[:most], f"{len(names) - most} more"] if names[most + 1 :] else names
    return f"{', '.join(firsts)} and {last}" if firsts else last


def shortened_path(path: object) -> str:
    """Its last part, unless it lies within the working folder. A page may be made public."""
    parts = re.split(r"[/\\]", str(path))
    is_outside = parts[0] in ("", "~") or ".." in parts or parts[0].endswith(":")
    return parts[-1] if is_outside else str(path)


def without_folders(text: str) -> str:
    """The same for the paths within a message."""
    return FOLDERS.sub("", text)


def spans(numbers: Iterable[int]) -> str:
    """1, 3, 4 and 5 as "1, 3–5"."""
    stretches = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    parts = [[number for _, number in stretch] for _, stretch in stretches]
    return ", ".join(f"{part[0]}–{part[-1]}" if part[1:] else str(part[0]) for part in parts)
