"""Fields as files for ParaView."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from curvbench.core.arrays import Floats
from curvbench.core.atomic import atomic_file
from curvbench.manifolds.files.vtu import write_vtu
from curvbench.manifolds.mesh import Mesh
from curvbench.plotting.surface import Panel


def write_frame(path: Path, mesh: Mesh, panels: Sequence[Panel], frame: int) -> None:
    with atomic_file(path) as partial:
        write_vtu(partial, mesh, {panel.name: panel.values[frame] for panel in panels})


def write_series(path: Path, mesh: Mesh, panels: Sequence[Panel], times: Floats) -> None:
    """A .pvd file, and beside it a .vtu file for each time."""
    root = Element("VTKFile", type="Collection", version="1.0")
    collection = SubElement(root, "Collection")
    for frame, time in enumerate(times):
        name = f"{path.stem}_{frame:04d}.vtu"
        write_frame(path.with_name(name), mesh, panels, frame)
        SubElement(collection, "DataSet", timestep=repr(float(time)), file=name)
    with atomic_file(path) as partial:
        ElementTree(root).write(partial, encoding="utf-8", xml_declaration=True)
