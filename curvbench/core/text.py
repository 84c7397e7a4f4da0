"""Users' words: read as pairs, and made safe to show."""

from curvbench.core.errors import CurvbenchError


def printable(text: str) -> str:
    """Without control characters, which could break a line or reorder its neighbours."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else "�" for letter in text)


def pairs(flag: str, texts: list[str] | None, form: str = "KEY=VALUE") -> dict[str, str]:
    parsed = {}
    for item in texts or []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise CurvbenchError(f"Write {flag} as {form}, not {item!r}.")
        if key in parsed:
            raise CurvbenchError(f"{flag} gives {key} twice.")
        parsed[key] = value
    return parsed
