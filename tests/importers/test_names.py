"""Choosing fields by name, and targets that hold only round-off."""

import numpy as np
import pytest

from curvbench import CurvbenchError, Dataset
from tests.importers.writers import plate


def test_names_with_commas_on_the_command_line(folder, cli):
    grid = plate()
    grid["S, Mises"], grid["U, a,b"], grid["S"] = grid["u"], grid.points, 2 * grid["u"]
    grid.save(folder / "a.vtu")
    chosen = "--inputs", "U, a,b_0, S", "--targets", "u,S, Mises", "--targets", "c"
    assert cli("import", "meshes", str(folder), *chosen, "--out", "out.zarr").code == 0
    header = Dataset("out.zarr").header
    assert (header.inputs, header.targets) == (["U, a,b_0", "S"], ["u", "S, Mises", "c"])


def save_stresses(folder, place, precision):
    """S_1 is round-off, S_2 is zero, S_3 is tiny but smooth, and S_4 is loaded only later."""
    random = np.random.default_rng(0)
    for run in range(3):
        grid = plate(5)
        field = 1e4 * grid["u" if place == "point" else "c"]
        noise = np.finfo(precision).eps * field.max() * random.normal(size=(2, len(field)))
        stress = np.c_[field, noise[0], 0 * field, 1e-9 * field, run * field + noise[1]]
        grid["S"] = stress.astype(precision)
        grid["E11"], grid["E33"] = grid["S"][:, 0], grid["S"][:, 1]
        grid.save(folder / f"{run}.vtu")


@pytest.mark.parametrize("precision", ["f4", "f8"])
@pytest.mark.parametrize("place", ["point", "cell"])
def test_components_of_round_off_are_left_out(place, precision, folder, imported):
    save_stresses(folder, place, precision)
    assert imported("S").header.targets == ["S_0", "S_3", "S_4"]


@pytest.mark.parametrize("name", ["S_1", "E33"])
def test_a_target_of_round_off_is_refused(name, folder, imported):
    save_stresses(folder, "point", "f8")
    with pytest.raises(CurvbenchError, match=f"{name} never varies.*round-off"):
        imported(name)


def test_a_constant_with_round_off_is_refused(folder, imported):
    (grid := plate())["u"] = 293 + np.spacing(293.0) * (np.arange(16) % 3)
    grid.save(folder / "a.vtu")
    with pytest.raises(CurvbenchError, match="round-off"):
        imported()
