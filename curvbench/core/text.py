"""Users' words, made safe to show."""


def printable(text: str) -> str:
    """Without control characters, which could break a line or reorder its neighbours."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else "�" for letter in text)
