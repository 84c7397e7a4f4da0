"""The text in VTK's own formats, checked and put in the form that VTK needs."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from curvbench.manifolds.files import scanning

BINARY = re.compile(rb"(?is).{0,1000}?\sbinary\s+dataset\s")
TEXT_ARRAY = re.compile(rb"""format\s*=\s*["']ascii""")
# VTK loses its place among the keys of a module that it has not loaded.
KEYS = re.compile(rb"\nINFORMATION \d+\nNAME \S+ LOCATION \S+\n(?:.+\n)*")
# VTK is strict about headers, knows neither Fortran's exponents nor Windows' NaN, and rounds
# digits to the precision that the file declares.
NUMBERS = {scanning.FORTRAN: rb"\1e\2", rb"1\.#[A-Z]+\d*": b"nan"}
LEGACY = NUMBERS | {
    rb"(?is)\A\s*#\s*vtk\D*([\d.]+).*?\n\s*ascii\s": rb"# vtk DataFile Version \1\n\nASCII\n",
    rb"(?i)[ \t]float(?=\s)": b" double",
    rb"(?i)(\nscalars\s.*\n)(?!\s*lookup_table)": rb"\1LOOKUP_TABLE default\n",
    KEYS: b"\nINFORMATION 0\n",
}
XML = NUMBERS | {
    rb"""(<DataArray(?=[^>]*format=["']ascii)[^>]*type=["'])Float32""": rb"\1Float64",
}
DECLARATION = re.compile(rb"\A\s*<\?xml[^>]*>")  # It may name the former encoding.
PLAIN = re.compile(rb"""(<\?xml version=["']1.0["']\?>)?\s*<VTKFile""")
CELL_COUNTS = "Cells", "Verts", "Lines", "Strips", "Polys"


def readable(path: Path, scratch: Path) -> Path:
    """The file itself, or a copy of it in the folder `scratch`."""
    data = scanning.read_bytes(path)
    if path.suffix.lower() != ".vtk":
        mended = _xml(data)
    elif BINARY.match(data):
        mended = KEYS.sub(LEGACY[KEYS], data)
    else:
        # If a file is cut off right after a digit, VTK makes up the rest and says nothing.
        mended = _replaced(_text(data), LEGACY) + b"\n"
    if mended == data:
        return path
    (scratch / path.name).write_bytes(mended)
    return scratch / path.name


def own_numbers(path: Path, scratch: Path) -> Path | None:
    """A file without a mesh, which holds the field data of a file that lists others."""
    with scanning.expecting("XML"):
        root = ElementTree.fromstring(DECLARATION.sub(b"", _text(scanning.read_bytes(path))))
    if not (numbers := root.findall(".//FieldData/*")):
        return None
    copy = Element("VTKFile", root.attrib | {"type": "PolyData"})
    grid = ElementTree.SubElement(copy, "PolyData")
    ElementTree.SubElement(grid, "FieldData").extend(numbers)
    ElementTree.SubElement(grid, "Piece", NumberOfPoints="0")
    copy.extend(root.findall("AppendedData"))
    (scratch / "numbers.vtp").write_bytes(_xml(ElementTree.tostring(copy)))
    return scratch / "numbers.vtp"


def require_count(name: str, text: str, expected: int) -> None:
    """VTK takes as many numbers as it expects, or the start of a word, and ignores the rest."""
    if (count := len(scanning.numbers(text.encode().lower()))) != expected:
        cause = "It is truncated or damaged" if count < expected else "It is damaged"
        raise scanning.damaged(f"{cause}: {name} has {count:,} numbers in place of {expected:,}")


def _text(data: bytes) -> bytes:
    return scanning.as_utf8(data).rstrip(b"\0\x1a")


def _replaced(text: bytes, replacements: dict) -> bytes:
    for pattern, replacement in replacements.items():
        text = re.sub(pattern, replacement, text)
    return text


def _xml(data: bytes) -> bytes:
    head, mark, appended = data.partition(b"<AppendedData")
    if PLAIN.match(head) and head.isascii() and b"\0" not in head and not TEXT_ARRAY.search(head):
        return data  # The usual file, which may be too large to copy.
    head = DECLARATION.sub(b"", _text(head))
    if TEXT_ARRAY.search(head):
        head = _replaced(head, XML)
        with scanning.expecting("XML"):
            _check_counts(ElementTree.fromstring(head + b"</VTKFile>" * bool(mark)))
    return head + mark + appended


def _check_counts(root: Element) -> None:
    for array in root.iterfind(".//FieldData/DataArray[@NumberOfTuples]"):
        _check_array(array, int(array.attrib["NumberOfTuples"]))
    for piece in root.iter("Piece"):
        ends = [int(end) for end in piece.get("Extent", "").split()]
        spans = [high - low for low, high in zip(ends[::2], ends[1::2], strict=True)]
        counts = {name: int(piece.get(f"NumberOf{name}", 0)) for name in ("Points", *CELL_COUNTS)}
        points = math.prod(span + 1 for span in spans) if spans else counts["Points"]
        cells = math.prod(span or 1 for span in spans) if spans else sum(counts.values()) - points
        for section, rows in ("Points", points), ("PointData", points), ("CellData", cells):
            for array in piece.iterfind(f"{section}/DataArray"):
                _check_array(array, rows)
        for array, span in zip(piece.iterfind("Coordinates/DataArray"), spans, strict=False):
            _check_array(array, span + 1)
        for section in CELL_COUNTS:
            arrays = {x.get("Name"): x for x in piece.iterfind(f"{section}/DataArray")}
            if counts[section] and (offsets := arrays["offsets"]).get("format") == "ascii":
                _check_array(offsets, counts[section])
                _check_array(arrays["connectivity"], int(_words(offsets).rsplit(None, 1)[-1]))


def _check_array(array: Element, rows: int) -> None:
    if rows and array.get("format") == "ascii" and array.get("type") != "String":
        expected = rows * int(array.get("NumberOfComponents") or 1)
        require_count(f"its array {array.get('Name', 'Points')!r}", _words(array), expected)


def _words(array: Element) -> str:
    """Without those of its metadata."""
    return " ".join([array.text or "", *(child.tail or "" for child in array)])
