"""Small files in solvers' formats, written without the libraries that read them."""

import h5py
import numpy as np
import pyvista
from scipy.io import netcdf_file

CODE = np.array([1, 10, 100])  # A field of points @ CODE tells where each value came from.
POINTS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.25]]) + 0.123456789012
TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])


def plate(cells=3, shift=0.0, gain=1.0):
    grid = pyvista.ImageData(dimensions=(cells + 1, cells + 1, 1), origin=(shift, 0, 0))
    grid = grid.cast_to_unstructured_grid()
    grid.point_data["u"] = gain * grid.points @ CODE
    grid.cell_data["c"] = gain * grid.cell_centers().points @ CODE
    return grid


def cube(cells=2):
    return pyvista.ImageData(dimensions=[cells + 1] * 3).cast_to_unstructured_grid()


def skin(grid):
    surface = grid.extract_surface(algorithm="dataset_surface")
    surface.clear_data()
    return surface


def listing(path, rows):
    """A .pvd or .vtm, from each entry's attributes."""
    kind = "Collection" if path.suffix == ".pvd" else "vtkMultiBlockDataSet"
    entries = (" ".join(f'{key}="{value}"' for key, value in row.items()) for row in rows)
    body = "".join(f"<DataSet {entry}/>" for entry in entries)
    path.write_text(f'<VTKFile type="{kind}" version="1.0"><{kind}>{body}</{kind}></VTKFile>')


def column(values):
    return "".join(f"{value:12.5e}\n" for value in np.ravel(values))


def ensight(folder, values, variables=""):
    """A unit square. `values` is the text of its field u, from the keyword on."""
    square = [0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0]
    (folder / "a.geo").write_text(
        f"a\nb\nnode id off\nelement id off\npart\n{1:10}\n2 walls\ncoordinates\n{4:10}\n"
        f"{column(square)}tria3\n{2:10}\n{1:10}{2:10}{3:10}\n{1:10}{3:10}{4:10}\n"
    )
    (folder / "a.u").write_text(f"u\npart\n{1:10}\n{values}")
    (folder / "a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo  \nVARIABLE\n"
        f"{variables}scalar per node: u a.u"
    )


def exodus(path, times):
    """Two blocks of a triangle. Each frame adds 1000 to every field."""
    later = 1000.0 * np.arange(len(times))[:, None]
    sizes = {"time_step": None, "len_string": 33, "num_dim": 3, "num_nodes": 4, "num_elem": 2}
    sizes |= {"num_el_blk": 2, "num_nod_var": 4, "num_glo_var": 1, "num_elem_var": 1}
    with netcdf_file(path, "w") as file:
        file.api_version = file.version = np.float32(5.1)
        file.floating_point_word_size, file.file_size, file.title = 8, 1, "test"
        for name, size in sizes.items():
            file.createDimension(name, size)

        def add(name, kind, axes, values):
            file.createVariable(name, kind, axes.split())[:] = values
            return file.variables[name]

        add("time_whole", "d", "time_step", times)
        add("eb_status", "i", "num_el_blk", [1, 1])
        add("eb_prop1", "i", "num_el_blk", [1, 2]).name = "ID"
        for axis, values in zip("xyz", POINTS.T, strict=True):
            add(f"coord{axis}", "d", "num_nodes", values)
        for block, corners in enumerate(TRIANGLES + 1, 1):
            file.createDimension(f"num_el_in_blk{block}", 1)
            file.createDimension(f"num_nod_per_el{block}", 3)
            axes = f"num_el_in_blk{block} num_nod_per_el{block}"
            add(f"connect{block}", "i", axes, [corners]).elem_type = "TRI3"
        names = {"nod": ["Heat", "disp_x", "disp_y", "disp_z"], "glo": ["load"], "elem": ["c"]}
        for kind, own in names.items():
            letters = np.array(own, "S33").view("S1").reshape(-1, 33)
            add(f"name_{kind}_var", "c", f"num_{kind}_var len_string", letters)
        for index, values in enumerate([POINTS @ CODE, *POINTS.T], 1):
            add(f"vals_nod_var{index}", "d", "time_step num_nodes", values + later)
        add("vals_glo_var", "d", "time_step num_glo_var", 7 + later)
        for block in 1, 2:
            add(f"vals_elem_var1eb{block}", "d", f"time_step num_el_in_blk{block}", block + later)


def node(parent, name, label, data=None):
    group = parent.create_group(name, track_order=True)
    kind = "MT"
    if data is not None:
        data = np.frombuffer(data.encode(), "i1") if isinstance(data, str) else np.asarray(data)
        group[" data"] = data
        kind = "C1" if data.itemsize == 1 else f"{'RI'[data.dtype.kind == 'i']}{data.itemsize}"
    _describe(group, name, label, kind)
    group.attrs["flags"] = np.int32([1])
    return group


def _describe(group, name, label, kind):
    for key, text, size in ("name", name, 33), ("label", label, 33), ("type", kind, 3):
        group.attrs[key] = np.array(text, f"S{size}")


def cgns(path, solutions, numbers=(), time=0.0, bases=(("Base_2_3", POINTS),)):
    """`solutions` has (location, fields) by name. Every base gets them all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", track_order=True) as file:
        _describe(file, "HDF5 MotherNode", "Root Node of HDF5 File", "MT")
        file[" format"] = np.frombuffer(b"IEEE_LITTLE_32\0", "i1")
        file[" hdf5version"] = np.frombuffer(b"HDF5 Version 1.12.1".ljust(33, b"\0"), "i1")
        node(file, "CGNSLibraryVersion", "CGNSLibraryVersion_t", np.float32([4]))
        if numbers:
            base = node(file, "Global", "CGNSBase_t", np.int32([1, 1]))
            for name, value in numbers.items():
                node(base, name, "DataArray_t", [value])
        for name, points in bases:
            base = node(file, name, "CGNSBase_t", np.int32([2, points.shape[1]]))
            clock = node(base, "Time", "BaseIterativeData_t", np.int32([1]))
            node(clock, "TimeValues", "DataArray_t", [time])
            zone = node(base, "Zone", "Zone_t", [[4], [2], [0]])
            node(zone, "ZoneType", "ZoneType_t", "Unstructured")
            grid = node(zone, "GridCoordinates", "GridCoordinates_t")
            for axis, values in zip("XYZ", points.T, strict=False):
                node(grid, f"Coordinate{axis}", "DataArray_t", values)
            elements = node(zone, "Elements_TRI_3", "Elements_t", np.int32([5, 0]))
            node(elements, "ElementRange", "IndexRange_t", [1, 2])
            node(elements, "ElementConnectivity", "DataArray_t", TRIANGLES.ravel() + 1)
            for key, (location, fields) in solutions.items():
                solution = node(zone, key, "FlowSolution_t")
                node(solution, "GridLocation", "GridLocation_t", location)
                for field, values in fields.items():
                    node(solution, field, "DataArray_t", values)
