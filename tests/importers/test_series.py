"""Restarts, renumbered frames, and which files of a folder are samples."""

import json

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose, assert_array_equal

from curvbench import CurvbenchError, CurvbenchWarning, import_meshes
from curvbench.importers.folder import find_meshes, find_samples
from curvbench.importers.split_names import split_by_folders
from tests.importers.writers import CODE, cube, ensight, exodus, listing, plate


def save_frames(folder, frames, times, suffix=".pvd"):
    names = [
        f"{k}.{'vtm' if isinstance(x, pyvista.MultiBlock) else 'vtu'}" for k, x in enumerate(frames)
    ]
    for name, frame in zip(names, frames, strict=True):
        frame.save(folder / name)
    pairs = list(zip(names, times, strict=True))
    if suffix == ".pvd":
        listing(folder / "a.pvd", [{"timestep": t, "file": name} for name, t in pairs])
    else:
        files = [{"name": name, "time": t} for name, t in pairs]
        (folder / "a.vtu.series").write_text(json.dumps({"files": files}))


@pytest.mark.parametrize("suffix", [".pvd", ".series"])
@pytest.mark.parametrize(
    ("times", "used"),
    [
        ([0, 1, 2, 0, 1, 2], [3, 4, 5]),
        ([0, 1, 1, 2], [0, 2, 3]),
        ([0, 1, 2, 3, 4, 1, 2], [0, 5, 6]),
        ([0.1, 0.2, 0.1 + 0.2, 0.3, 0.4], [0, 1, 3, 4]),
    ],
)
def test_a_restart_replaces_all_from_its_time_on(times, used, suffix, folder, imported):
    save_frames(folder, [plate(gain=1 + k) for k in range(len(times))], times, suffix)
    assert_array_equal(imported().trajectory(0)["u"], [plate(gain=1 + k)["u"] for k in used])


def test_files_of_one_time_in_different_places_are_parts(folder, imported):
    frames = [plate(shift=shift, gain=1 + t) for shift in (0, 3) for t in range(3)]
    save_frames(folder, frames, [0, 1, 2, 0, 1, 2])
    sample = imported().trajectory(0)
    assert_array_equal(sample["u"], np.outer([1, 2, 3], sample["vertices"].values @ CODE))
    assert sample["u"].shape == (3, 28)


def test_a_restart_on_another_mesh_is_refused(folder, imported):
    save_frames(folder, [plate(), plate(), plate(6).scale(0.5)], [0, 1, 1])
    with pytest.raises(CurvbenchError, match="time 1 twice"):
        imported()


def shuffled(grid, seed):
    random = np.random.default_rng(seed)
    points, cells = random.permutation(grid.n_points), random.permutation(grid.n_cells)
    corners = points.argsort()[grid.cell_connectivity.reshape(grid.n_cells, -1)[cells]]
    other = pyvista.UnstructuredGrid({int(grid.celltypes[0]): corners}, grid.points[points])
    other.point_data["u"], other.cell_data["c"] = grid["u"][points], grid["c"][cells]
    return other


@pytest.mark.parametrize("form", ["shuffled", "partitioned"])
@pytest.mark.parametrize("make", [plate, cube])
def test_frames_in_another_numbering(make, form, folder, imported):
    frames = [make() for _ in range(3)]
    for gain, grid in enumerate(frames, 1):
        grid["u"], grid["c"] = gain * grid.points @ CODE, gain * grid.cell_centers().points @ CODE
    for k in 1, 2:
        side = frames[k].cell_centers().points[:, k - 1] < 1
        parts = pyvista.MultiBlock([frames[k].extract_cells(x) for x in (~side, side)])
        frames[k] = shuffled(frames[k], k) if form == "shuffled" else parts
    save_frames(folder, frames, range(3))
    sample = imported("u,c").trajectory(0)
    assert_array_equal(sample["u"], np.outer([1, 2, 3], sample["vertices"].values @ CODE))
    assert_allclose(sample["c"], np.outer([1, 2, 3], sample["c"][0]))


def test_a_cloud_in_another_numbering(folder, imported):
    orders = [np.random.default_rng(seed).permutation(16) for seed in range(3)]
    for k, order in enumerate(orders):
        cloud = pyvista.PolyData(plate().points[order])
        cloud["u"] = (k + 1) * cloud.points @ CODE
        cloud.save(folder / f"{k}.vtp")
    listing(folder / "a.pvd", [{"timestep": k, "file": f"{k}.vtp"} for k in range(3)])
    sample = imported().trajectory(0)
    assert_array_equal(sample["u"], np.outer([1, 2, 3], sample["vertices"].values @ CODE))


@pytest.mark.parametrize("name", ["TIME", "time", "SolutionTime", "CYCLE", "t"])
def test_loose_frames_are_noticed_by_any_clock(name, folder, tmp_path):
    for step in range(3):
        (grid := plate(gain=1 + step)).field_data[name] = [step]
        grid.save(folder / f"{step}.vtu")
    with pytest.warns(CurvbenchWarning, match="different times"):
        import_meshes(folder, tmp_path / "out.zarr", targets="u")


def test_a_list_of_some_of_a_runs_files_is_no_sample(folder):
    for step in range(2):
        for part in "inside", "wall":
            plate().save(folder / f"{part}{step}.vtu")
        listing(folder / f"all{step}.vtm", [{"file": f"{x}{step}.vtu"} for x in ("inside", "wall")])
        listing(folder / f"only{step}.vtm", [{"file": f"wall{step}.vtu"}])
    assert list(find_samples(folder)) == list(find_meshes(folder)) == ["all0.vtm", "all1.vtm"]
    listing(folder / "run.pvd", [{"timestep": k, "file": f"all{k}.vtm"} for k in range(2)])
    listing(folder / "a wall.pvd", [{"timestep": k, "file": f"wall{k}.vtu"} for k in range(2)])
    assert list(find_samples(folder)) == ["run.pvd"]
    assert list(find_samples(folder, ["wall*.vtu"])) == ["wall0.vtu", "wall1.vtu"]


def test_runs_that_share_a_file_stay_apart(folder):
    for name in "ground", "car1", "car2":
        plate().save(folder / f"{name}.vtu")
    for run in 1, 2:
        listing(folder / f"{run}.vtm", [{"file": "ground.vtu"}, {"file": f"car{run}.vtu"}])
    assert list(find_samples(folder)) == ["1.vtm", "2.vtm"]


def test_a_case_of_the_geometry_alone_is_no_sample(folder):
    ensight(folder, "")
    (folder / "0.case").write_text("FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\n")
    assert list(find_samples(folder)) == ["a.case"]


def test_a_database_beside_its_export_is_taken_only_if_asked_for(folder):
    exodus(folder / "a.e", [0])
    plate().save(folder / "a.vtu")
    with pytest.warns(CurvbenchWarning, match=r"first a\.e"):
        assert list(find_samples(folder)) == ["a.vtu"]
    assert list(find_samples(folder, ["*.e"])) == ["a.e"]
    with pytest.raises(CurvbenchError, match="matches no file"):
        find_samples(folder, ["*.vtp"])


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("training/a testing/b", [0, 2]),
        ("Train_Set/a Validation-Data/b TestCases/c", [0, 1, 2]),
        ("01_train/a 02_val/b 03_held_out/c", [0, 1, 2]),
        ("test_rig/train/a test_rig/eval/b", [0, 2]),
        ("train/a eval/b test/c", [0, 1, 2]),
        ("train_001.vtu test_001.vtu", [0, 2]),
        ("test_1/a test_2/b", []),
        ("training_data/a training_data/b", []),
        ("train_1/a truck_1/b contest/c", []),
    ],
)
def test_names_that_state_the_splits(names, splits):
    assert list(split_by_folders(names.split()).values()) == splits


def test_a_folder_that_is_held_out_beside_one_of_no_known_name():
    with pytest.raises(CurvbenchError, match="fit/a is in none"):
        split_by_folders(["fit/a", "testing/b"])
