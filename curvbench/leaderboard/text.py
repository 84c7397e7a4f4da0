"""Numbers and names, as every form of the report spells them."""

from collections.abc import Iterable
from itertools import groupby


def printable(text: str) -> str:
    """Without control characters, which could break a line or reorder its neighbours."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else "�" for letter in text)


def figure(value: float, digits: int = 3) -> str:
    """Significant digits. Trailing zeros are among them, unless the value is exact without."""
    rounded = float(f"{value:.{digits}g}")
    if 10 ** (digits - 1) <= rounded < 1e6:
        return f"{rounded:,.0f}"
    return format(value, f".{digits}g" if rounded == value else f"#.{digits}g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spans(numbers: Iterable[int]) -> str:
    """1, 3, 4 and 5 as "1, 3–5"."""
    stretches = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    parts = [[number for _, number in stretch] for _, stretch in stretches]
    return ", ".join(f"{part[0]}–{part[-1]}" if part[1:] else str(part[0]) for part in parts)
