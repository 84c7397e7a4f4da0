"""glTF 2 and GLB: every mesh of the scene, placed by its nodes. Nothing is ever fetched."""

import base64
import json
import struct
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from scipy.spatial.transform import Rotation

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError, warn
from curvbench.manifolds import limits
from curvbench.manifolds.files import scanning
from curvbench.manifolds.files.polygons import Polygons, strip_triangles
from curvbench.manifolds.files.scanning import damaged, truncated

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
TRIANGLES, STRIP, FAN = 4, 5, 6
LEAVE_SHAPE_ALONE = "material", "texture", "light", "technique", "quantization", "xmp"
Json = dict[str, Any]


def parse(data: bytes, folder: Path) -> Polygons:
    with scanning.expecting("glTF"), np.errstate(all="ignore"):
        asset = Asset(data, folder)
        vertices: list[Floats] = [np.empty((0, 3))]
        faces: list[Indices] = [np.empty((0, 3), np.int64)]
        vertex_count = face_count = 0
        for mesh, transform in asset.placed_meshes():
            first_vertex = {}  # Primitives often share their positions.
            for primitive in mesh["primitives"]:
                positions, mode = primitive["attributes"].get("POSITION"), primitive.get("mode", 4)
                if positions is None or mode in range(TRIANGLES):
                    continue
                points = asset.accessor(positions, "VEC3")
                if positions not in first_vertex:
                    first_vertex[positions] = vertex_count
                    vertices.append(points @ transform[:3, :3].T + transform[:3, 3])
                    vertex_count += len(points)
                triangles = _triangles(asset, primitive, mode, points)
                if np.linalg.det(transform[:3, :3]) < 0:
                    triangles = triangles[:, [0, 2, 1]]
                faces.append(triangles + first_vertex[positions])
                face_count += len(triangles)
                limits.check_size(vertices=vertex_count, faces=face_count)
    return Polygons.of_triangles(np.concatenate(vertices), np.concatenate(faces))


def _triangles(asset: "Asset", primitive: Json, mode: int, points: Floats) -> Indices:
    corners: Indices = np.arange(len(points))
    if "indices" in primitive:
        corners = scanning.integers(asset.accessor(primitive["indices"], "SCALAR")).ravel()
        limits.check_arrays(points, corners)
    if mode == STRIP:
        return strip_triangles(corners, np.array([len(corners)]))
    if mode == FAN:
        return np.stack([np.full_like(corners[2:], corners[0]), corners[1:-1], corners[2:]], axis=1)
    if mode != TRIANGLES or len(corners) % 3:
        raise damaged("One of its primitives is not a whole number of triangles")
    return corners.reshape(-1, 3)


def _local_transform(node: Json) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    transform = np.eye(4)
    rotation = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
    transform[:3, :3] = rotation * np.array(node.get("scale", [1, 1, 1]), float).reshape(3)
    transform[:3, 3] = np.array(node.get("translation", [0, 0, 0]), float).reshape(3)
    return transform


def _split_glb(data: bytes) -> tuple[bytes, bytes]:
    """The JSON, and the binary chunk."""
    if len(data) < 20 or len(data) < int.from_bytes(data[8:12], "little"):
        raise truncated("chunks")
    version, total = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise CurvbenchError(f"It is GLB version {version}. Export it as glTF 2.")
    chunks, position = dict[bytes, bytes](), 12
    while position + 8 <= total:
        length, kind = struct.unpack_from("<I4s", data, position)
        position += 8 + length
        if position > len(data):
            raise truncated("chunks")
        chunks.setdefault(kind, data[position - length : position])
    return chunks[b"JSON"].rstrip(b"\0"), chunks.get(b"BIN\0", b"")


class Asset:
    def __init__(self, data: bytes, folder: Path) -> None:
        text, self.binary = _split_glb(data) if data.startswith(b"glTF") else (data, b"")
        try:
            self.tree = json.loads(scanning.as_utf8(text).decode(errors="replace"))
        except (json.JSONDecodeError, RecursionError) as error:
            raise damaged(f"It is truncated or not glTF: its JSON is broken ({error})") from None
        if not str(self.tree["asset"]["version"]).startswith("2"):
            raise CurvbenchError("It is not glTF version 2. Export it as that.")
        for extension in self.tree.get("extensionsRequired", []):
            if not any(word in extension for word in LEAVE_SHAPE_ALONE):
                raise _unsupported(extension)
        self.folder = folder
        self.buffers: dict[int, bytes] = {}

    def item(self, kind: str, index: int) -> Json:
        if index < 0:  # Python would count from the end.
            raise IndexError(f"{kind}[{index}]")
        return self.tree[kind][index]

    def placed_meshes(self) -> Iterator[tuple[Json, Floats]]:
        nodes = self.tree.get("nodes", [])
        if not nodes:
            yield from ((mesh, np.eye(4)) for mesh in self.tree.get("meshes", []))
        if self.tree.get("scenes"):
            roots = self.item("scenes", self.tree.get("scene", 0)).get("nodes", [])
        else:
            children = {child for node in nodes for child in node.get("children", [])}
            roots = [index for index in range(len(nodes)) if index not in children]
        waiting, seen = [(root, np.eye(4)) for root in reversed(roots)], set()
        while waiting:
            index, parent = waiting.pop()
            if index in seen:
                raise damaged("Its nodes do not form a tree")
            seen.add(index)
            node = self.item("nodes", index)
            transform = parent @ _local_transform(node)
            waiting += [(child, transform) for child in reversed(node.get("children", []))]
            if "EXT_mesh_gpu_instancing" in node.get("extensions", {}):
                raise _unsupported("EXT_mesh_gpu_instancing")
            if "mesh" in node:
                mesh = self.item("meshes", node["mesh"])
                if "skin" in node or any(node.get("weights", mesh.get("weights")) or []):
                    warn("The mesh is skinned or morphed. It is read in its rest pose.")
                yield mesh, transform

    def accessor(self, index: int, shape: str) -> np.ndarray:
        """(count, component)."""
        accessor = self.item("accessors", index)
        count, width = accessor["count"], 3 if shape == "VEC3" else 1
        limits.check_size(vertices=count)
        if accessor["type"] != shape:
            raise damaged(f"Its accessor {index} should be of type {shape}")
        kind = np.dtype(COMPONENTS[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self._view(accessor, kind, count, width)
        elif "sparse" in accessor:
            values = np.zeros((count, width), kind)
        else:
            raise CurvbenchError(
                "Its geometry is missing, or compressed as by Draco. Export it without compression."
            )
        if sparse := accessor.get("sparse"):
            index_kind = np.dtype(COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._view(sparse["indices"], index_kind, sparse["count"], 1).ravel()
            values = values.copy()
            values[rows] = self._view(sparse["values"], kind, sparse["count"], width)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def _view(self, source: Json, kind: np.dtype, count: int, width: int) -> np.ndarray:
        view = self.item("bufferViews", source["bufferView"])
        start, offset = view.get("byteOffset", 0), source.get("byteOffset", 0)
        row_bytes = width * kind.itemsize
        stride = view.get("byteStride") or row_bytes
        if min(start, offset, count) < 0 or stride < row_bytes:
            raise damaged("One of its accessors has a negative offset or overlapping rows")
        data = memoryview(self._buffer(view["buffer"]))[start : start + view["byteLength"]]
        if offset + (count - 1) * stride + row_bytes > len(data):
            raise truncated("buffers")
        return np.ndarray((count, width), kind, data, offset, (stride, kind.itemsize))

    def _buffer(self, index: int) -> bytes:
        if index not in self.buffers:
            buffer = self.item("buffers", index)
            data = self._resolve(buffer["uri"]) if "uri" in buffer else self.binary
            if len(data) < buffer["byteLength"]:
                raise truncated("buffers")
            self.buffers[index] = data
            if sum(map(len, self.buffers.values())) > limits.MAX_FILE_BYTES:
                raise CurvbenchError(
                    f"Its buffers pass the limit of {limits.MAX_FILE_BYTES:,} bytes. "
                    "Export a coarser mesh."
                )
        return self.buffers[index]

    def _resolve(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(";base64,")[2])
        relative = PureWindowsPath(unquote(uri))  # Takes both kinds of slash.
        if urlsplit(uri).scheme or relative.anchor or ".." in relative.parts:
            raise CurvbenchError(
                f"Its buffer {uri[:80]!r} lies outside its folder, and is not fetched. "
                "Put the buffer beside it, or export it as GLB."
            )
        try:
            return scanning.read_bytes(self.folder.joinpath(*relative.parts))
        except CurvbenchError as error:
            raise CurvbenchError(f"It needs the buffer {uri[:80]!r}. {error}") from None


def _unsupported(extension: str) -> CurvbenchError:
    return CurvbenchError(
        f"It needs the extension {extension[:80]!r}, which is not supported. "
        "Export it without compression (Draco, meshopt) or instancing."
    )
