"""VTK's XML formats: reading unstructured grids (.vtu) and polydata (.vtp), and writing grids."""

import base64
import lzma
import re
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.manifolds import limits
from curvbench.manifolds.files import scanning, vtk
from curvbench.manifolds.files.cells import surface_of
from curvbench.manifolds.files.polygons import Polygons
from curvbench.manifolds.files.scanning import Stream, damaged, integers, truncated
from curvbench.manifolds.mesh import Mesh

DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
CELL_LISTS = {"Cells": None, "Polys": vtk.POLYGON, "Strips": vtk.STRIP}


def parse(data: bytes) -> Polygons:
    with scanning.expecting("VTK XML"):
        document = Document(scanning.as_utf8(data))
        empty = np.empty(0, np.int64)
        points: list[Floats] = [np.empty((0, 3))]
        cells, vertex_count = [(empty, empty, empty)], 0
        for piece in document.root.iterfind("*/Piece"):
            count = int(piece.attrib["NumberOfPoints"])
            limits.check_size(vertices=vertex_count + count)
            if count == 0:
                continue
            coordinates = document.values(piece.findall("Points/DataArray")[0], "points")
            points.append(scanning.reals(coordinates).reshape(count, 3))
            for tag in CELL_LISTS:
                if int(piece.get(f"NumberOf{tag}", "0")):
                    nodes, sizes, types = document.cells(piece, tag)
                    limits.check_arrays(points[-1], nodes)
                    cells.append((nodes + vertex_count, sizes, types))
            vertex_count += count
    nodes, sizes, types = map(np.concatenate, zip(*cells, strict=True))
    return surface_of(np.concatenate(points), nodes, sizes, types, vtk.SHAPES)


class Document:
    def __init__(self, data: bytes) -> None:
        self.appended = b""
        # Appended data may be raw bytes, which are not XML.
        if start := re.search(rb"(<AppendedData[^>]*>)\s*_", data):
            self.appended, closed, _ = data[start.end() :].rpartition(b"</AppendedData>")
            if not closed:
                raise truncated("appended data")
            data = data[: start.end(1)] + b"</AppendedData></VTKFile>"
        if b"<!DOCTYPE" in data:
            raise damaged("It is not a VTK file: it declares a document type")
        try:
            self.root = ElementTree.fromstring(data.decode(errors="replace").lstrip())
        except ElementTree.ParseError as error:
            raise damaged(f"It is truncated or not XML ({error})") from None
        if self.root.get("type") not in ("UnstructuredGrid", "PolyData"):
            raise CurvbenchError(
                "It holds neither an UnstructuredGrid nor PolyData. "
                "Apply Extract Surface in ParaView, and save that."
            )
        self.byte_order = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self.size_t = self.root.get("header_type", "UInt32").lower()
        self.is_raw = self.root.find("AppendedData[@encoding='raw']") is not None
        offsets = (int(each.attrib["offset"]) for each in self.root.iterfind(".//*[@offset]"))
        self.offsets = sorted({*offsets, len(self.appended)})
        self.allowance = limits.MAX_FILE_BYTES

    def cells(self, piece: Element, tag: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def named(name: str) -> np.ndarray:
            array = piece.findall(f"{tag}/DataArray[@Name='{name}']")[0]
            return integers(self.values(array, "cells"))

        nodes, sizes = named("connectivity"), np.diff(named("offsets"), prepend=0)
        if len(sizes) != int(piece.attrib[f"NumberOf{tag}"]) or sizes.sum() != len(nodes):
            raise damaged("Its cells do not add up to the counts in their header")
        return (
            nodes,
            sizes,
            named("types") if tag == "Cells" else np.full(len(sizes), CELL_LISTS[tag]),
        )

    def values(self, array: Element, what: str) -> np.ndarray:
        text = "".join([array.text or "", *(child.tail or "" for child in array)]).encode()
        encoding = array.get("format", "ascii")
        if encoding == "ascii":
            return scanning.numbers(text.lower())
        if encoding == "appended":
            start = int(array.attrib["offset"])
            text = self.appended[start : self.offsets[self.offsets.index(start) + 1]]
        if encoding != "appended" or not self.is_raw:
            # The header and the data may be encoded apart, each with its own padding.
            text = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", text)))
        stream = Stream(text, self.byte_order)
        if re.fullmatch(r"Float(32|64)|U?Int(8|16|32|64)", array.attrib["type"]) is None:
            raise damaged(f"Its {what} are not of a numeric type")
        kind = stream.stored(array.attrib["type"].lower())
        if self.root.get("compressor"):
            return np.frombuffer(self._inflate(stream, what), kind)
        (size,) = stream.counts(1, self.size_t, what)
        return stream.take(size // kind.itemsize, kind, what)

    def _inflate(self, stream: Stream, what: str) -> bytes:
        if self.root.attrib["compressor"] not in DECOMPRESSORS:
            raise CurvbenchError("Its compressor is not supported. Save it with ZLib or with none.")
        block_count, full_size, last_size = stream.counts(3, self.size_t, what)
        self.allowance -= max(block_count - 1, 0) * full_size + (last_size or full_size)
        if self.allowance < 0 or min(full_size, last_size) < 0:
            raise CurvbenchError(
                f"It unpacks to more than the limit of {limits.MAX_FILE_BYTES:,} bytes. "
                "Export only its surface."
            )
        blocks = []
        for index, size in enumerate(stream.counts(block_count, self.size_t, what), 1):
            expected = last_size if index == block_count and last_size else full_size
            decompressor = DECOMPRESSORS[self.root.attrib["compressor"]]()
            try:
                block = decompressor.decompress(stream.take(size, "u1", what).data, expected + 1)
            except (zlib.error, lzma.LZMAError):
                raise damaged(f"Its compressed {what} are damaged") from None
            if len(block) != expected or not decompressor.eof:
                raise damaged(f"Its compressed {what} are not as long as their header says")
            blocks.append(block)
        return b"".join(blocks)


def write_vtu(path: str | PathLike[str], mesh: Mesh, fields: Mapping[str, ArrayLike]) -> None:
    """Write a mesh for ParaView, with fields of shape (vertex,) or (vertex, component)."""
    # ParaView draws only cells, so each point of a cloud becomes one.
    is_cloud = len(mesh.faces) == 0
    cells = np.arange(mesh.vertex_count)[:, None] if is_cloud else mesh.faces
    root = Element("VTKFile", type="UnstructuredGrid", version="1.0")
    root.attrib |= {"byte_order": "LittleEndian", "header_type": "UInt64"}
    counts = {"NumberOfPoints": str(mesh.vertex_count), "NumberOfCells": str(len(cells))}
    piece = SubElement(SubElement(root, "UnstructuredGrid"), "Piece", counts)

    point_data = SubElement(piece, "PointData")
    for name, field in fields.items():
        values = np.asarray(field)
        if values.ndim not in (1, 2) or len(values) != mesh.vertex_count:
            raise CurvbenchError(
                f"The field {name!r} has shape {values.shape}. "
                f"Give it one row for each of the {mesh.vertex_count:,} vertices."
            )
        point_data.attrib.setdefault("Scalars", name)
        _add_array(point_data, name, values, "Float32" if values.dtype == "f4" else "Float64")
    _add_array(SubElement(piece, "Points"), "Points", mesh.vertices, "Float64")
    lists = SubElement(piece, "Cells")
    _add_array(lists, "connectivity", cells.ravel(), "Int64")
    _add_array(lists, "offsets", cells.shape[1] * np.arange(1, len(cells) + 1), "Int64")
    _add_array(lists, "types", np.full(len(cells), 1 if is_cloud else vtk.TRIANGLE), "UInt8")
    ElementTree.indent(root)
    Path(path).write_bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _add_array(parent: Element, name: str, values: np.ndarray, kind: str) -> None:
    array = SubElement(parent, "DataArray", type=kind, Name=name, format="binary")
    if values.ndim == 2:
        array.set("NumberOfComponents", str(values.shape[1]))
    data = values.astype(np.dtype(kind.lower()).newbyteorder("<")).tobytes()
    array.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
