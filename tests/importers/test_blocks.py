"""Files of several blocks, patches beside a volume, seams, and values that are not valid."""

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose, assert_array_equal

from curvbench import CurvbenchError, plot
from tests.importers.writers import CODE, cube, plate, skin


def centres(sample):
    """Of the cells."""
    middles = sample["vertices"].values[sample["faces"].values].mean(axis=1)
    cell = sample["face_cell"].values
    return np.stack([np.bincount(cell, x) for x in middles.T], 1) / np.bincount(cell)[:, None]


@pytest.mark.parametrize("form", ["blocks", "one grid", "triangles", "single precision"])
def test_a_patch_has_the_values_where_it_lies_and_the_volume_elsewhere(form, folder, imported):
    fluid = cube().translate([1000.1, 0, 0])
    fluid.points = fluid.points.astype(float) + 1e-7
    wall = skin(fluid)
    wall = skin(wall.extract_cells(wall.cell_centers().points[:, 2] < 0.1))
    wall = wall.triangulate() if form == "triangles" else wall
    if form == "single precision":
        wall.points = wall.points.astype("f4")
    fluid.cell_data["T"], wall.cell_data["T"] = np.full(8, 300.0), np.full(wall.n_cells, 400.0)
    whole = pyvista.MultiBlock([wall, fluid])
    if form == "one grid":
        whole.combine(merge_points=True).save(folder / "a.vtu")
    else:
        whole.save(folder / "a.vtm")
    sample = imported("T").trajectory(0)
    assert len(sample["vertices"]) == 26
    assert_array_equal(sample["T"], np.where(centres(sample)[:, 2] < 0.1, 400, 300))


def test_a_patchs_points_count_before_the_volumes_in_either_place(folder, imported):
    fluid, wall = cube(), skin(cube())
    fluid.cell_data["u"], fluid.point_data["w"] = np.zeros(8), np.zeros(27)
    wall.point_data["u"] = wall.point_data["w"] = wall.points @ CODE
    pyvista.MultiBlock([fluid, wall]).save(folder / "a.vtm")
    sample = imported("u,w").trajectory(0)
    assert_array_equal([sample["u"], sample["w"]], [sample["vertices"].values @ CODE] * 2)


def test_a_field_that_only_some_blocks_have_is_masked_in_the_others(folder, imported):
    left, right = plate(), plate(shift=3)
    left.point_data["shear"] = left["u"]
    pyvista.MultiBlock([right, left]).save(folder / "a.vtm")
    sample = imported("shear").trajectory(0)
    x = sample["vertices"].values
    assert_array_equal(sample["shear"], np.where(x[:, 0] <= 3, x @ CODE, np.nan))
    with pytest.raises(CurvbenchError, match="'shear' is not finite"):
        imported(inputs="shear")


@pytest.mark.parametrize("kind", ["i4", "u2", "f4"])
def test_blocks_may_differ_in_their_types_of_number(kind, folder, imported):
    left, right = plate(), plate(shift=3)
    left["u"], left["c"] = left["u"].astype(kind), (2 * left["c"]).astype(kind)
    right["c"] = 2 * right["c"]
    left["w"], right["w"] = left.points[:, :2], right.points
    left.field_data["load"], right.field_data["load"] = np.float32([0.1]), [0.1]
    pyvista.MultiBlock([left, right]).save(folder / "a.vtm")
    sample = imported("u,c,w", inputs="load").trajectory(0)
    assert (len(sample["u"]), sample["load"].item()) == (28, 0.1)
    assert_array_equal(sample["u"], sample["vertices"].values @ CODE)
    assert_array_equal(sample["w"], sample["vertices"])
    assert_allclose(sample["c"], 2 * centres(sample) @ CODE)


def test_a_field_on_the_points_of_one_block_and_the_cells_of_another(folder, imported):
    left, right = plate(), plate(shift=3)
    left["T"], right["T"] = left["u"], right["c"]
    pyvista.MultiBlock([left, right]).save(folder / "a.vtm")
    with pytest.raises(CurvbenchError, match=r"'T'.*points of some blocks"):
        imported("T")


def test_of_two_fields_with_one_name_either_can_be_chosen(folder, imported):
    (grid := plate()).cell_data["u"] = plate()["c"]
    grid.save(folder / "a.vtu")
    sample = imported("u,u_cells").trajectory(0)
    assert_array_equal(sample["u"], plate()["u"])
    assert_array_equal(sample["u_cells"], plate()["c"])


def test_numbers_on_the_files_that_list_the_blocks(folder, imported):
    inner = pyvista.MultiBlock([plate()])
    inner.field_data.update({"wind": [[1.0, 2, 3]], "design": [4.0, 5, 6, 7]})
    inner[0].field_data["load"] = [1.0]
    inner.save(folder / "inner.vtm")
    (folder / "a.vtm").write_text(
        '<VTKFile type="vtkMultiBlockDataSet"><vtkMultiBlockDataSet><FieldData>'
        '<DataArray type="Float32" Name="load" NumberOfTuples="1" format="ascii">0.1</DataArray>'
        '</FieldData><DataSet file="inner.vtm"/></vtkMultiBlockDataSet></VTKFile>'
    )
    sample = imported(inputs="load,wind,design").trajectory(0)
    assert (sample["load"].item(), sample["design_3"].item()) == (0.1, 7)
    assert_array_equal(sample["wind"][5], [1, 2, 3])


def test_a_field_that_jumps_is_not_welded_there_and_goes_back_whole(folder, imported):
    """Three blocks in a row, of which the last is hotter."""
    blocks = [plate(shift=shift) for shift in (0, 3, 6)]
    blocks[2]["u"] += 1000
    whole = pyvista.MultiBlock(blocks).combine()
    whole.save(folder / "a.vtu")
    dataset = imported()
    sample = dataset.trajectory(0)
    assert len(sample["u"]) == 3 * 16 - 4
    assert_array_equal(sample["u"], whole["u"][sample["file_vertex"]])
    corners = sample["u"].values[sample["faces"].values]
    assert np.ptp(corners, axis=1).max() <= 11
    plot(dataset.path, folder / "back.vtu", trajectory=0)
    assert_array_equal(pyvista.read(folder / "back.vtu")["u"], whole["u"])


def test_the_sign_of_a_direction_makes_no_seam(folder, imported):
    blocks = [plate(shift=shift) for shift in (0, 3)]
    for block, sign in zip(blocks, (1, -1), strict=True):
        block["fibre"] = np.tile([0.6 * sign, 0.8 * sign, 0], (16, 1))
    pyvista.MultiBlock(blocks).save(folder / "a.vtm")
    dataset = imported(inputs="fibre", directions="fibre")
    assert dataset.fields["fibre"].is_direction
    assert_array_equal(np.abs(dataset.trajectory(0)["fibre"]), [[0.6, 0.8, 0]] * 28)


def test_a_stale_copy_of_a_point_takes_its_owners_value(folder, imported):
    left, right = plate(), plate(shift=3)
    left["vtkGhostType"] = (left.points[:, 0] == 3).astype("u1")
    left["u"][left.points[:, 0] == 3] = 0
    pyvista.MultiBlock([left, right]).save(folder / "a.vtm")
    sample = imported().trajectory(0)
    assert len(sample["u"]) == 28
    assert_array_equal(sample["u"], sample["vertices"].values @ CODE)


@pytest.mark.parametrize("name", ["u", "c"])
def test_the_same_faces_with_other_values_are_refused(name, folder, imported):
    pyvista.MultiBlock([plate(), plate(gain=2)]).save(folder / "a.vtm")
    with pytest.raises(CurvbenchError, match="same faces twice"):
        imported(name)


@pytest.mark.parametrize(
    ("name", "mask", "bad", "good"),
    [
        ("u", "vtkValidPointMask", 0, 1),
        ("c", "vtkValidPointMask", 0, 1),
        ("u", "vtkGhostType", 2, 0),
    ],
)
def test_values_that_the_file_marks_as_invalid_are_masked(name, mask, bad, good, folder, imported):
    grid = plate()
    is_bad = np.arange(len(grid[name])) % 4 == 1
    expected = np.where(is_bad, np.nan, grid[name])
    grid[name], grid[mask] = np.where(is_bad, 0, expected), np.where(is_bad, bad, good).astype("u1")
    grid["other"] = grid.points[:, 0]
    grid.save(folder / "a.vtu")
    assert_array_equal(imported(name).trajectory(0)[name], expected)
    with pytest.raises(CurvbenchError, match="not valid"):
        imported("other", inputs=name)
