"""Each field encodes where it is, so an imported value tells which point or cell it came from."""

import json
from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose, assert_array_equal

from curvbench import CurvbenchError, CurvbenchWarning, import_meshes
from curvbench.datasets.schema import with_validation
from curvbench.importers.folder import find_samples
from curvbench.importers.split_names import split_by_folders
from curvbench.manifolds.files import read_polygons
from curvbench.manifolds.files.fields import FileSurface
from curvbench.manifolds.triangulations import icosphere

pytestmark = pytest.mark.filterwarnings("error::curvbench.core.errors.CurvbenchWarning")
CODE = np.array([1, 10, 100])


def ball(radius=1.0, level=1, **fields):
    sphere = icosphere(level)
    points = radius * sphere.vertices
    data = {"u": points @ CODE, "w": points[:, ::-1].copy()}
    data |= {name: make(points) for name, make in fields.items()}
    return meshio.Mesh(points, [("triangle", sphere.faces.astype("i4"))], data)


def save(path, mesh):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(mesh, meshio.Mesh):
        meshio.write(path, mesh)
    else:
        mesh.save(path)
    return path


def save_series(path, frames, times=None):
    names = [f"{path.name[:4]}/{index}.vtu" for index in range(len(frames))]
    for name, frame in zip(names, frames, strict=True):
        save(path.parent / name, frame)
    entries = list(zip(times or 0.5 * np.arange(len(frames)), names, strict=True))[::-1]
    if path.suffix == ".series":
        path.write_text(json.dumps({"files": [{"name": n, "time": t} for t, n in entries]}))
    else:
        rows = "".join(f'<DataSet timestep="{t}" file="{n}"/>' for t, n in entries)
        path.write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')


def carried(path, name):
    surface = FileSurface(read_polygons(path))
    return surface.mesh.vertices, surface.carry(name, surface.polygons.fields[name])[:, 0]


def block(nx=4, ny=4, nz=4, origin=(0, 0, 0)):
    grid = pyvista.ImageData(dimensions=(nx, ny, nz), origin=origin)
    grid.point_data["u"] = grid.points @ CODE
    grid.cell_data["c"] = grid.cell_centers().points @ CODE
    return grid.cast_to_unstructured_grid()


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def run(results, tmp_path):
    return lambda **options: import_meshes(
        results, tmp_path / "out.zarr", **{"targets": ["u"]} | options
    )


@pytest.fixture
def refused(run, tmp_path):
    def check(cause, **options):
        with pytest.raises(CurvbenchError, match=cause):
            run(**options)
        assert [path.name for path in tmp_path.iterdir()] == ["results"]

    return check


def test_values_and_meshes_are_the_files_own_in_natural_order(results, run):
    names = {"a2.vtu": 700.0, "a10.vtk": 2.0, "b/A1.VTU": 0.003}
    for level, (name, radius) in enumerate(names.items()):
        save(results / name, ball(radius, level))
    for name in "README.md", "._a2.vtu", ".trash/a.vtu", "geometry.stl":
        (results / name).parent.mkdir(exist_ok=True)
        (results / name).write_text("not a result")
    dataset = run(targets=["u", "w"])
    assert (len(dataset), dataset.header.inputs) == (3, [])
    for level, radius in enumerate(names.values()):
        sample, mesh = dataset.trajectory(level), ball(radius, level)
        assert_array_equal(sample["vertices"], mesh.points)
        assert_array_equal(sample["faces"], mesh.cells[0].data)
        for name in "uw":
            assert_array_equal(sample[name], mesh.point_data[name])


def test_welding_carries_fields_and_is_reported_once(results, run):
    whole = ball()
    corners = whole.cells[0].data.ravel()
    points = np.r_[[[9.0, 9, 9]], whole.points[corners]]
    u = np.r_[np.nan, whole.point_data["u"][corners]]  # No face uses the first point.
    faces = 1 + np.arange(len(corners)).reshape(-1, 3)
    faces[5] = faces[5, ::-1]
    for gain, name in zip([2, 1, 3], "abc", strict=True):
        save(results / f"{name}.vtu", meshio.Mesh(points, [("triangle", faces)], {"u": gain * u}))
    with pytest.warns(CurvbenchWarning, match="Repaired 3 of the 3.*Welded 594") as caught:
        sample = run().trajectory(1)
    assert (len(caught), len(sample["u"])) == (1, 42)
    assert_allclose(sample["u"], sample["vertices"].values @ CODE, rtol=1e-14)


SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])


def test_parts_that_touch_keep_their_own_values(tmp_path):
    points, cells = np.r_[SQUARE[:3], -SQUARE[:3]], [("triangle", [[0, 1, 2], [3, 4, 5]])]
    mesh = meshio.Mesh(points, cells, {"u": np.arange(6.0)}, {"c": [[7.0, 8.0]]})
    path = save(tmp_path / "a.vtu", mesh)
    assert_array_equal(carried(path, "u")[1], [0, 1, 2, 4, 5, 3])
    assert_array_equal(carried(path, "c")[1], [7, 7, 7, 8, 8, 8])


def test_a_t_junction_takes_nothing_from_the_face_that_closed_it(tmp_path):
    points = np.array([[0.0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 0], [1, -1, 0]])
    cells = [("triangle", [[0, 1, 2], [0, 2, 3], [2, 1, 3], [1, 0, 4]])]
    mesh = meshio.Mesh(points, cells, {"u": points @ CODE}, {"c": [[np.nan, 0.1, 0.1, 0.1]]})
    assert_array_equal(carried(save(tmp_path / "a.vtu", mesh), "u")[1], points @ CODE)
    assert_array_equal(carried(tmp_path / "a.vtu", "c")[1], [0.1] * 5)


def test_cells_are_weighted_by_area(tmp_path):
    points = np.r_[SQUARE, [[7, 0, 0]]]
    cells = [("line", [[0, 1]]), ("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]])]
    mesh = meshio.Mesh(points, cells, cell_data={"c": [[99.0], [4.0], [8.0]]})
    assert_array_equal(carried(save(tmp_path / "a.vtu", mesh), "c")[1], [4, 7, 7, 4, 8])


def test_strips_keep_their_cells(tmp_path):
    points = np.r_[SQUARE, SQUARE + 5, SQUARE + 9]
    mesh = pyvista.PolyData(points, [4, 8, 9, 10, 11], strips=[4, 0, 1, 3, 2, 4, 4, 5, 7, 6])
    mesh.cell_data["c"] = [9.0, 0, 5]
    vertices, values = carried(save(tmp_path / "a.vtp", mesh), "c")
    assert_array_equal(values, vertices[:, 2])


@pytest.mark.parametrize("form", ["plain", "repeated nodes", "polyhedra", "partitions", "patch"])
def test_a_volume_gives_the_values_at_its_boundary(form, tmp_path):
    grid = block()
    grid.cell_data["c"][13] = grid.point_data["u"][21] = np.nan  # Inside.
    if form == "polyhedra":
        hexahedra = pyvista.ImageData(dimensions=(4, 4, 4)).cast_to_structured_grid()
        faces = [[n for f in c.faces for n in (4, *f.point_ids)] for c in hexahedra.cell]
        cells = np.array([[31, 6, *row] for row in faces]).ravel()
        polyhedra = pyvista.UnstructuredGrid(cells, [42] * 27, grid.points)
        polyhedra.copy_attributes(grid)
        grid = polyhedra
    elif form == "repeated nodes":
        grid = grid.separate_cells()
    elif form == "partitions":
        grid = pyvista.MultiBlock([block(nz=2), block(nz=3, origin=(0, 0, 1))])
    elif form == "patch":
        grid = pyvista.MultiBlock([pyvista.PolyData(SQUARE, [4, 1, 2, 3, 0]), grid])
    path = save(tmp_path / ("a.vtm" if isinstance(grid, pyvista.MultiBlock) else "a.vtu"), grid)
    vertices, u = carried(path, "u")
    assert len(vertices) == 4**3 - 2**3
    assert_array_equal(u, vertices @ CODE)
    # The cells around a point of the boundary have their mean centre half a cell inside.
    assert_allclose(carried(path, "c")[1], vertices.clip(0.5, 2.5) @ CODE, rtol=1e-14)


@pytest.mark.parametrize("binary", [False, True])
def test_ply_properties(binary, tmp_path):
    mesh = ball(Stress=lambda points: points[:, 1])
    del mesh.point_data["w"]
    meshio.write(tmp_path / "a.ply", mesh, binary=binary)
    vertices, values = carried(tmp_path / "a.ply", "Stress")
    assert_array_equal(values, vertices[:, 1])


def test_clouds_and_numbers(results, run):
    for index in range(3):
        cloud = pyvista.PolyData(ball(index + 1.0).points)
        cloud["u"], cloud.field_data["load"] = cloud.points @ CODE, [0.1 * index]
        save(results / f"{index}.vtp", cloud)
    sample = run(inputs=["load"]).trajectory(2)
    assert (sample["load"].item(), sample["faces"].size) == (0.2, 0)
    assert_array_equal(sample["u"], ball(3.0).points @ CODE)


def test_planar_vectors_tensors_and_reserved_names(results, run):
    mesh = ball(flat=lambda p: p[:, :2], S=lambda p: np.c_[p, 2 * p], mass=lambda p: p[:, 2])
    save(results / "a.vtu", mesh)
    with pytest.warns(CurvbenchWarning, match="is stored as (mass_field|S_0, S_1)") as caught:
        sample = run(inputs=["mass", "w_0"], targets=["flat", "S"]).trajectory(0)
    assert len(caught) == 2
    assert_array_equal(sample["flat"], mesh.points * [1, 1, 0])
    assert_array_equal(sample["S_4"], 2 * mesh.points[:, 1])
    assert_array_equal(sample["mass_field"], mesh.points[:, 2])
    assert_array_equal(sample["w_0"], mesh.points[:, 2])


def frames(count=3, start=0):
    return [ball(u=lambda p, k=k: p @ CODE + 1000 * k) for k in range(start, start + count)]


def test_a_series_is_a_trajectory_and_its_frames_are_not_samples(results, run):
    save_series(results / "run1.pvd", frames())
    save_series(results / "run2.pvd", frames(start=5))
    save_series(results / "run2.vtu.series", frames(start=5))
    save_series(results / "run3.vtu.series", frames(start=9))
    dataset = run()
    assert (len(dataset), dataset.header.dt) == (3, 0.5)
    for index, start in enumerate([0, 5, 9]):
        expected = [frame.point_data["u"] for frame in frames(start=start)]
        assert_array_equal(dataset.trajectory(index)["u"], expected)
    assert run(dt=7, overwrite=True).header.dt == 7


def test_ensight_with_several_times(results, run):
    def column(values):
        return "".join(f"{value:12.5e}\n" for value in np.ravel(values))

    results.mkdir()
    (results / "a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\nscalar per node: 1 u a.u*\n"
        "TIME\ntime set: 1\nnumber of steps: 3\nfilename start number: 0\n"
        "filename increment: 1\ntime values: 0 0.25 0.5\n"
    )
    (results / "a.geo").write_text(
        f"a\nb\nnode id off\nelement id off\npart\n{1:10}\nwall\ncoordinates\n{4:10}\n"
        f"{column(SQUARE.T)}quad4\n{1:10}\n{1:10}{2:10}{3:10}{4:10}\n"
    )
    u = SQUARE @ CODE + 1000 * np.arange(3)[:, None]
    for step in range(3):
        (results / f"a.u{step}").write_text(f"u\npart\n{1:10}\ncoordinates\n{column(u[step])}")
    dataset = run()
    assert dataset.header.dt == 0.25
    assert_array_equal(dataset.trajectory(0)["u"], u)
    (results / "a.u2").write_bytes((results / "a.u2").read_bytes()[:-20])
    with pytest.raises(CurvbenchError, match=r"a\.case.*a\.u2.*truncated"):
        run(overwrite=True)


def test_folders_give_the_split(results, run):
    for radius, name in enumerate(["Test/a", "train/test/b", "train/c", "val/d"], 1):
        save(results / f"{name}.vtu", ball(radius))
    assert run().split.tolist() == [2, 0, 0, 1]


@pytest.mark.parametrize(("count", "held_out"), [(2, 1), (39, 3)])
def test_validation_is_a_seeded_tenth_of_training(count, held_out):
    names = ["test/a", *(f"train/{index}" for index in range(count))]
    given = np.array(list(split_by_folders(names).values()))
    splits = [list(with_validation(given, seed)) for seed in (0, 0, 3)]
    assert np.bincount(splits[0]).tolist() == [count - held_out, held_out, 1]
    assert splits[0] == splits[1] != splits[2]


def test_a_link_that_leads_back_repeats_nothing(results):
    save(results / "b/a.vtu", ball())
    (results / "b/back").symlink_to(results)
    assert list(find_samples(results)) == ["b/a.vtu"]


class TestRefusals:
    @pytest.fixture(autouse=True)
    def sound(self, results, request):
        if "series" in request.node.name:
            save_series(results / "run1.pvd", frames())
        else:
            save(results / "a.vtu", ball())

    def test_a_missing_field(self, results, refused):
        save(results / "b.vtu", meshio.Mesh(ball().points, ball().cells, {"U": np.ones(42)}))
        refused(r"b\.vtu.*no field 'u'.*are: U")

    def test_a_value_that_is_not_finite(self, results, refused):
        save(results / "b.vtu", ball(u=lambda p: np.where(np.arange(42) == 7, np.inf, 1)))
        refused(r"b\.vtu.*'u' is not finite at point 7")

    def test_a_field_of_another_kind(self, results, refused):
        save(results / "b.vtu", ball(u=lambda p: p))
        refused(r"b\.vtu.*is a vector, but in a\.vtu it is a scalar")

    @pytest.mark.parametrize("binary", [False, True])
    def test_a_file_cut_within_a_field(self, binary, results, refused):
        meshio.write(results / "b.vtk", ball(), binary=binary)
        (results / "b.vtk").write_bytes((results / "b.vtk").read_bytes()[:-200])
        refused(r"b\.vtk.*truncated")

    def test_a_file_outside_the_split_folders(self, results, refused):
        save(results / "train/b.vtu", ball())
        refused(r"a\.vtu is in none of train/")

    def test_a_series_whose_mesh_moves(self, results, refused):
        save_series(results / "run2.pvd", [ball(), ball(), ball(1.01)])
        refused(r"run2\.pvd.*2\.vtu.*mesh changes")

    def test_a_series_with_uneven_steps(self, results, refused):
        save_series(results / "run2.pvd", frames(), [0, 0.5, 1.2])
        refused(r"run2\.pvd.*uneven")

    def test_a_series_with_a_lost_frame(self, results, refused):
        (results / "run1/1.vtu").unlink()
        refused(r"run1\.pvd.*1\.vtu.*does not exist")

    def test_a_series_beside_a_steady_file(self, results, refused):
        save(results / "steady.vtu", ball())
        refused(r"steady\.vtu.*time series")


def test_the_command_lists_fields_and_then_imports(cli):
    for index in range(3):
        grid = block(4 + index)
        if index:
            grid.field_data["load"] = [index]
        save(Path(f"results/{index}.vtu"), grid)
    listing = cli("import", "meshes", "results")
    assert (listing.code, list(Path().iterdir())) == (0, [Path("results")])
    assert [" ".join(line.split()) for line in listing.out.splitlines()[1:4]] == [
        "c cell scalar 3 of 3",
        "load number number 2 of 3",
        "u point scalar 3 of 3",
    ]
    assert "--out" in cli("import", "meshes", "results", "--targets", "u").err
    assert "only for" in cli("import", "darcy", "results", "--targets", "u").err
    outcome = cli("import", "meshes", "results", "--targets", "u, c", "--out", "out.zarr")
    assert "on 56 to 80 vertices" in outcome.out
    assert "Warning" not in outcome.err
    one = cli("import", "meshes", "results/0.vtu", "--targets", "u", "--out", "one.zarr")
    assert "on 56 vertices" in one.out


def test_ghost_cells_and_what_is_given_for_a_whole_file(tmp_path):
    """Two blocks of a strip, each with a stale copy of a cell of the other."""
    strip = pyvista.ImageData(dimensions=(5, 2, 1)).cast_to_unstructured_grid()
    strip.cell_data["s"] = [1.0, 2, 3, 4]
    blocks = []
    for cells, ghost in ([0, 1, 2], 2), ([1, 2, 3], 0):
        blocks.append(block := strip.extract_cells(cells))
        block.cell_data["vtkGhostType"] = (np.arange(3) == ghost).astype(np.uint8)
        block.cell_data["s"][ghost] = 0
        block.field_data.update({"wind": [[1.0, 2, 3]], "part": [ghost]})
    pyvista.MultiBlock(blocks).save(path := tmp_path / "a.vtm")
    with pytest.warns(CurvbenchWarning, match="Welded 2"):
        read = import_meshes(path, tmp_path / "d", inputs="wind", targets="s").trajectory(0)
    np.testing.assert_array_equal(read.s, [1, 2, 3, 4])
    np.testing.assert_array_equal(read.wind, [[1, 2, 3]] * 10)
    with pytest.raises(CurvbenchError, match="no field 'part'"):
        import_meshes(path, tmp_path / "e", inputs="part", targets="s")


def test_loose_frames_get_a_warning(tmp_path):
    for time in range(3):
        ball = pyvista.Icosphere(nsub=1)
        ball["s"], ball.field_data["TimeValue"] = ball.points[:, 0] * (1 + time), [float(time)]
        ball.save(tmp_path / f"step{time}.vtp")
    with pytest.warns(CurvbenchWarning, match="different times"):
        import_meshes(tmp_path, tmp_path / "d", targets="s")
