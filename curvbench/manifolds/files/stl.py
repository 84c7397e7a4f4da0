"""STL, binary or text. Each facet has its own vertices; the stored normals are not trusted."""

import re
from pathlib import Path

import numpy as np

from curvbench.manifolds.files import scanning
from curvbench.manifolds.files.polygons import Polygons
from curvbench.manifolds.files.scanning import damaged, truncated
from curvbench.manifolds.limits import check_size

HEADER_BYTES = 84
PADDING = b"\0\x1a \r\n"
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read(path: Path) -> Polygons:
    data = scanning.read_bytes(path)
    # Binary files often begin with "solid" too, so that word decides nothing.
    count = int.from_bytes(data[80:HEADER_BYTES], "little")
    if len(data) != HEADER_BYTES + count * FACET.itemsize:
        start = scanning.as_utf8(data[:1024]).rstrip(b"\0")
        if b"\0" not in start[:HEADER_BYTES] and re.search(rb"(?i)solid|facet", start):
            return _parse_text(scanning.plain_text(data))
    return _parse_binary(data, count)


def _parse_binary(data: bytes, count: int) -> Polygons:
    if len(data) < HEADER_BYTES:
        raise damaged("It is truncated, or not an STL file: it is too short for a header")
    body = data[HEADER_BYTES:]
    if len(body) != count * FACET.itemsize:
        body = _without_attributes(body, count) or _without_gaps(body, count) or body
    present, spare = divmod(len(body), FACET.itemsize)
    if count == 0 and not spare:
        count = present  # Exporters that stream their output never fill in the count.
    if count > present:
        raise damaged(
            f"It is truncated, or not an STL file: its header says {count:,} faces, "
            f"and it holds {present:,}"
        )
    check_size(faces=count)
    facets, rest = np.frombuffer(body, FACET, count), body[count * FACET.itemsize :]
    if len(rest) >= FACET.itemsize and rest.strip(PADDING):
        raise damaged(f"It holds more than the {count:,} faces that its header says")
    if rest and count > 1 and len(rest) % count == 0 and not _are_aligned(facets):
        raise damaged(f"It has {len(rest):,} bytes too many, which lie between its facets")
    corners = scanning.reals(facets["corners"]).reshape(-1, 3)
    return Polygons.of_triangles(corners, np.arange(3 * count))


def _without_attributes(body: bytes, count: int) -> bytes | None:
    """A facet ends with a count of further bytes. None if that is only a colour, as it often is."""
    facets, position = list[bytes](), 0
    while position + FACET.itemsize <= len(body) and len(facets) < (count or len(body)):
        facets.append(body[position : position + FACET.itemsize])
        position += FACET.itemsize + int.from_bytes(facets[-1][-2:], "little")
    is_whole = position <= len(body) and count in (0, len(facets))
    return b"".join(facets) if is_whole and not body[position:].strip(PADDING) else None


def _without_gaps(body: bytes, count: int) -> bytes | None:
    """Some exporters pad every facet alike, and do not say so."""
    if count < 2 or len(body) % count or len(body) < count * FACET.itemsize:
        return None
    rows = np.frombuffer(body, np.uint8).reshape(count, -1)
    bare, gaps = rows[:, : FACET.itemsize].tobytes(), rows[:, FACET.itemsize - 2 :]
    return bare if (gaps == gaps[0]).all() and _are_aligned(np.frombuffer(bare, FACET)) else None


def _are_aligned(facets: np.ndarray) -> bool:
    """At the wrong offset, normals are neither zero nor of unit length across their facets."""
    normals, corners = scanning.reals(facets["normal"]), scanning.reals(facets["corners"])
    with np.errstate(all="ignore"):
        sides = corners[:, 1:] - corners[:, :1]
        along = np.abs(np.einsum("fx,fsx->fs", normals, sides))
        is_across = (along <= 0.01 * np.linalg.norm(sides, axis=2)).all(axis=1)
        is_unit = np.abs(np.linalg.norm(normals, axis=1) - 1) < 0.01
        is_sound = is_across & (is_unit | ~normals.any(axis=1))
    return is_sound.sum() >= 0.9 * len(normals)


def _parse_text(text: bytes) -> Polygons:
    _, closed, after = text.rpartition(b"endsolid" if b"endsolid" in text else b"end solid")
    if not closed or re.search(rb"\n\s*(solid|facet)", after):
        raise truncated("last solid")
    check_size(faces=text.count(b"endfacet"))
    loops = re.findall(rb"outer\s+loop\s+(vertex\s[^l]*)loop", text)
    if len(loops) != len(re.findall(rb"facet\s+normal", text)):
        raise damaged("One of its facets is incomplete")
    sizes = np.fromiter((loop.count(b"vertex") for loop in loops), np.int64, len(loops))
    # Each loop is "vertex x y z" over and over, and then the "end" of "endloop".
    values = scanning.numbers(b" ".join(loops).replace(b"vertex", b" ").replace(b"end", b" "))
    if np.any(sizes < 3) or np.any(scanning.word_counts(loops) != 4 * sizes + 1):
        raise damaged("One of its facets lacks a vertex or a coordinate")
    if len(values) != 3 * sizes.sum():
        raise damaged("One of its facets has a word in place of a coordinate")
    return Polygons(values.reshape(-1, 3), np.arange(sizes.sum()), sizes)
