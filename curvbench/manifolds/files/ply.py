"""Stanford PLY: text, or binary in either byte order."""

import re
import struct
from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.manifolds.files import scanning
from curvbench.manifolds.files.polygons import FileField, Polygons, runs, strip_triangles
from curvbench.manifolds.files.scanning import Scanner, damaged, quoted, truncated
from curvbench.manifolds.limits import check_size

BYTE_ORDERS = {b"ascii": None, b"binary_little_endian": "<", b"binary_big_endian": ">"}
TYPES = {
    name: code
    for code, names in {
        "i1": b"char int8",
        "u1": b"uchar uint8",
        "i2": b"short int16",
        "u2": b"ushort uint16",
        "i4": b"int int32",
        "u4": b"uint uint32",
        "i8": b"int64",
        "u8": b"uint64",
        "f4": b"float float32",
        "f8": b"double float64",
    }.items()
    for name in names.split()
}
BINARY = re.compile(rb"(?i)[\r\n]\s*format\s+binary")
AXES = b"x", b"y", b"z"
Column = tuple[np.ndarray, Indices]  # All the values of a property, and how many each row has.


@dataclass(frozen=True)
class Property:
    name: bytes  # As the file spells it.
    kind: str
    length_kind: str | None = None  # Only lists have one.


@dataclass(frozen=True)
class Element:
    name: bytes
    count: int
    properties: list[Property] = field(default_factory=list)


def read(path: Path) -> Polygons:
    data = scanning.read_bytes(path)
    elements, stream = _open(data if BINARY.search(data) else scanning.as_utf8(data))
    tables = {element.name: _read(element, stream) for element in elements}
    stream.expect_end("data")

    vertex = tables.get(b"vertex", {})
    axes = [vertex[axis] for axis in AXES if axis in vertex]
    if len(axes) < 3 or any(np.any(sizes != 1) for _, sizes in axes):
        raise damaged("Its vertices lack x, y or z")
    vertices = np.stack([scanning.reals(values) for values, _ in axes], axis=1)
    corners, sizes = _corner_lists(tables.get(b"face", {}))
    strips = _strips(*_corner_lists(tables.get(b"tristrips", {})))
    # Strips have no row among the faces, so they rule out fields on those.
    places = {b"vertex": "point"} if len(strips) else {b"face": "cell", b"vertex": "point"}
    fields = {
        each.name.decode(): FileField(place, tables[name][each.name.lower()][0][:, None])
        for name, place in places.items()
        for element in elements
        for each in element.properties
        if element.name == name and not each.length_kind and each.name.lower() not in AXES
    }
    corners, sizes = np.r_[corners, strips.ravel()], np.r_[sizes, np.full(len(strips), 3)]
    return Polygons(vertices, corners, sizes, fields=fields, cells=np.arange(len(sizes)))


def _corner_lists(table: dict[bytes, Column]) -> tuple[Indices, Indices]:
    for name in b"vertex_indices", b"vertex_index":
        if name in table:
            return scanning.integers(table[name][0]), table[name][1]
    return np.empty(0, np.int64), np.empty(0, np.int64)


def _strips(corners: Indices, sizes: Indices) -> Indices:
    """A strip ends with its row, or at −1."""
    corners = np.insert(corners, sizes.cumsum(), -1)
    lengths = np.diff(np.flatnonzero(corners == -1), prepend=-1) - 1
    return strip_triangles(corners[corners != -1], lengths)


def _open(data: bytes) -> tuple[list[Element], Scanner]:
    magic = re.match(rb"(?i)\s*ply[ \t]*(\r\n|\r|\n)", data)
    if magic is None:
        raise damaged("It does not begin as a PLY file does, with the line 'ply'")
    # Binary data may begin with \n, which belongs to the header only if its lines end so.
    line_end = rb"\r" if magic[1] == b"\r" else rb"(?:\r\n|\r|\n)"
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(?:%s|\Z)" % line_end, data)
    if end is None:
        raise truncated("header")

    encoding, elements = None, list[Element]()
    for line in scanning.as_utf8(data[magic.end() : end.start()]).splitlines():
        match line.lower().split():
            case [b"format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case [b"element", name, count] if all(name != other.name for other in elements):
                elements.append(Element(name, scanning.count_in(count)))
            case [b"property", b"list", length, kind, _] if (
                elements and length in TYPES and kind in TYPES
            ):
                elements[-1].properties.append(
                    Property(line.split()[-1], TYPES[kind], TYPES[length])
                )
            case [b"property", kind, _] if elements and kind in TYPES:
                elements[-1].properties.append(Property(line.split()[-1], TYPES[kind]))
            case [b"format" | b"element" | b"property", *_]:
                raise damaged(f"This line of its header is not valid: {quoted(line)}")
    if encoding is None:
        raise damaged("Its header names no format")
    counts = {element.name: element.count for element in elements}
    check_size(vertices=counts.get(b"vertex", 0), faces=counts.get(b"face", 0))
    body, byte_order = data[end.end() :], BYTE_ORDERS[encoding]
    return elements, Scanner(body if byte_order else scanning.plain_text(body), byte_order)


def _read(element: Element, stream: Scanner) -> dict[bytes, Column]:
    """Its properties, by their names in lower case. The stream moves past the whole element."""
    if not element.properties:
        return {}
    if element.count > stream.remaining:
        raise truncated(f"{quoted(element.name)} elements")
    start = stream.position
    table = _read_uniform(element, stream)
    if table is None:
        stream.position = start
        table = _read_ragged(element, stream)
    return table


def _read_uniform(element: Element, stream: Scanner) -> dict[bytes, Column] | None:
    """All rows at once, if their lists are all as long as the first row's."""
    if element.count == 0:
        return None
    start = stream.position
    starts, sizes = (table[0] for table in _walk(element, stream, 1))
    row_bytes = stream.position - start
    stream.position = start + element.count * row_bytes
    if stream.remaining < 0:
        if all(each.length_kind is None for each in element.properties):
            raise truncated(f"{quoted(element.name)} elements")
        return None

    def column(offset: int, size: int, kind: np.dtype) -> np.ndarray:
        strides = row_bytes, kind.itemsize
        return np.ndarray((element.count, size), kind, stream.data, offset, strides)

    table = {}
    for each, offset, size in zip(element.properties, starts, sizes, strict=True):
        if each.length_kind:
            length = stream.stored(each.length_kind)
            if np.any(scanning.reals(column(offset - length.itemsize, 1, length)) != size):
                return None
        values = column(offset, size, stream.stored(each.kind)).ravel()
        table[each.name.lower()] = values, np.full(element.count, size)
    return table


def _read_ragged(element: Element, stream: Scanner) -> dict[bytes, Column]:
    starts, sizes = _walk(element, stream, element.count)
    octets, table = np.frombuffer(stream.data, np.uint8), {}
    for each, offsets, lengths in zip(element.properties, starts.T, sizes.T, strict=True):
        kind = stream.stored(each.kind)
        values = runs(octets, offsets, lengths * kind.itemsize).view(kind)
        table[each.name.lower()] = values, lengths
    return table


def _walk(element: Element, stream: Scanner, rows: int) -> tuple[Indices, Indices]:
    """(row, property): the byte at which its values begin, and their number."""
    steps = [
        (stream.stored(each.kind).itemsize, each.length_kind and _reader(stream, each.length_kind))
        for each in element.properties
    ]
    starts, sizes = array("q"), array("q")
    position, end, what = stream.position, len(stream.data), f"{quoted(element.name)} elements"
    for _ in range(rows):
        for value_bytes, length in steps:
            size = 1
            if length:
                if position + length.size > end:
                    raise truncated(what)
                (size,) = length.unpack_from(stream.data, position)
                if size < 0 or size % 1:
                    raise damaged(f"A list among its {what} has the length {size}")
                position += length.size
            if position + size * value_bytes > end:
                raise truncated(what)
            starts.append(position)
            sizes.append(int(size))
            position += int(size) * value_bytes
    stream.position = position
    return np.array(starts).reshape(-1, len(steps)), np.array(sizes).reshape(-1, len(steps))


def _reader(stream: Scanner, kind: str) -> struct.Struct:
    stored = stream.stored(kind)
    code = {"i8": "q", "u8": "Q", "i4": "i", "u4": "I"}.get(stored.str[1:], stored.char)
    return struct.Struct((stream.byte_order or "=") + code)
