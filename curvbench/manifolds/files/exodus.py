"""Exodus II. VTK's IOSS reader keeps double precision, which its older reader does not."""

from pathlib import Path

import numpy as np
from scipy.io import netcdf_file

from curvbench.manifolds.files import hdf5, scanning
from curvbench.manifolds.files.source import MeshSource, opening, require_distinct

CALLS = (
    ("SetDatabaseTypeOverride", "exodus"),
    ("SetApplyDisplacements", False),  # They stay a field, on a mesh that does not move.
    ("SetReadIds", False),
    ("SetReadQAAndInformationRecords", False),
)


def source(path: Path, _scratch: Path) -> MeshSource:
    start, times = scanning.read_bytes(path, 1024), np.empty(0)
    with scanning.expecting("Exodus II"):
        # netCDF's own library reads zeros past the end of a truncated file, and SciPy does not.
        if start.startswith((b"CDF\1", b"CDF\2")):
            with path.open("rb") as stream, netcdf_file(stream, mmap=True) as file:
                if "time_whole" in file.variables:
                    times = file.variables["time_whole"].data.copy()
        elif not start.startswith(b"CDF\5"):
            with hdf5.opened(path, "Exodus II") as file:
                times = np.array(file.get("time_whole", times))
    require_distinct(times.tolist())
    return MeshSource(path, "vtkIOIOSS.vtkIOSSReader", [*CALLS, *opening(path)])
