"""XDMF. VTK reads it, but trusts the sizes that it states."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from curvbench.core.errors import CurvbenchError
from curvbench.manifolds.files import hdf5, scanning
from curvbench.manifolds.files.series import naming
from curvbench.manifolds.files.source import Source, require_distinct
from curvbench.manifolds.files.vtk_text import DECLARATION, require_count

SYMMETRIC = [0, 1, 2, 4, 5, 8]  # VTK makes nine components of a file's six.
REMOTE = re.compile(rb"""(?:href\s*=|<!ENTITY[^>]*?)\s*["']\w{2,}:""")


def source(path: Path, _scratch: Path) -> Source:
    text = scanning.as_utf8(scanning.read_bytes(path))
    if REMOTE.search(text):
        raise CurvbenchError("It includes an address, which is not fetched. Use local files.")
    with scanning.expecting("XDMF"):
        root = ElementTree.fromstring(DECLARATION.sub(b"", text))
        for item in root.iter("DataItem"):
            _check_item(item, path.parent)
        for series in root.iterfind(".//Grid[@CollectionType='Temporal']"):
            require_distinct([float(x.attrib["Value"]) for x in series.iterfind("*/Time[@Value]")])
    tensors = root.iterfind(".//Attribute[@AttributeType='Tensor6']")
    columns = {tensor.get("Name", ""): SYMMETRIC for tensor in tensors}
    return Source(path, "vtkIOXdmf2.vtkXdmfReader", columns=columns)


def _check_item(item: Element, folder: Path) -> None:
    if len(item) or "Dimensions" not in item.attrib or item.get("Reference"):
        return
    if item.get("ItemType", item.get("Type", "Uniform")) != "Uniform":
        return
    size = math.prod(map(int, item.attrib["Dimensions"].split()))
    text, form = (item.text or "").strip(), item.get("Format", "XML").upper()
    if form == "XML":
        if re.search(r"[dD]|[\d.][-+]", text):
            raise CurvbenchError(
                "It has Fortran's exponents, which are misread. Write them with E."
            )
        require_count("an array", text, size)
    elif form == "HDF":
        name, _, key = text.rpartition(":")
        with naming(name), hdf5.opened(folder / name, "HDF5") as file:
            if (found := file[key].size) != size:
                raise scanning.damaged(f"Its {key} has {found:,} numbers in place of {size:,}")
    elif form == "BINARY":
        with naming(text):
            scanning.read_bytes(folder / text, 1024)
            end = int(item.get("Seek", 0)) + size * int(item.get("Precision", 1))
            if item.get("Compression", "Raw") == "Raw" and (folder / text).stat().st_size < end:
                raise scanning.truncated("numbers")
