"""`predict` reads from a file just what `import meshes` stored of it."""

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose

from curvbench import evaluate, predict
from tests.importers.writers import cube, listing, plate, skin

pytestmark = pytest.mark.filterwarnings("ignore::curvbench.core.errors.CurvbenchWarning")


def with_fields(grid, random):
    for name, width in {"u": 1, "K": 6, "w": 3, "mass": 1, "S, Mises": 1}.items():
        grid.point_data[name] = random.normal(size=(grid.n_points, width))
    grid.field_data["design"] = random.normal(size=4)
    return grid


def volume_and_patch(random):
    fluid, wall = cube(), with_fields(skin(cube()), random)
    fluid["mass"] = np.zeros(27)
    return pyvista.MultiBlock([fluid, wall])


def seam(random):
    """The blocks' fields differ where they meet."""
    blocks = [with_fields(plate(shift=shift), random) for shift in (0, 3)]
    blocks[1].field_data.clear()
    return pyvista.MultiBlock(blocks)


FILES = {
    "plain.vtu": lambda random: with_fields(plate(), random),
    "cloud.vtp": lambda random: with_fields(pyvista.PolyData(plate().points), random),
    "patch.vtm": volume_and_patch,
    "seam.vtm": seam,
    "listed.pvd": lambda random: with_fields(plate(), random),
}


@pytest.mark.parametrize("name", FILES)
def test_the_inputs_are_those_that_were_imported(name, folder, imported, tmp_path):
    for run in range(4):
        mesh, path = FILES[name](np.random.default_rng(run)), folder / f"{run}{name}"
        if path.suffix == ".pvd":
            listing(path, [{"timestep": 0, "file": f"{run}.vtu"}])
        mesh.save(folder / f"{run}.vtu" if path.suffix == ".pvd" else path)
    dataset = imported(inputs="K,w_y,mass,S, Mises,design")
    model = "transolver" if name == "cloud.vtp" else "linear"
    evaluate(model, data=dataset, budget="smoke", out=tmp_path / "runs")
    read = predict(tmp_path / "runs", tmp_path / "new.zarr", mesh=path).trajectory(0)
    stored = dataset.trajectory(3)
    assert len(dataset.header.inputs) == 13
    for key in "vertices", *dataset.header.inputs:
        assert_allclose(read[key], stored[key], rtol=1e-14)
