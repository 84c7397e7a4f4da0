"""Each stand-in for a published file numbers its values, so a value tells where it came from."""

import math
import shutil
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy.io import savemat

from curvbench import CurvbenchError, import_dataset
from curvbench.importers.download import Download
from curvbench.importers.files import selection
from curvbench.importers.layouts import LAYOUTS


def numbered(*shape, start=0):
    assert start + math.prod(shape) < 2**24, "float32 would confuse neighbours"
    return start + np.arange(math.prod(shape), dtype=float).reshape(shape)


def save_old(path, **arrays):
    savemat(path, arrays)


def save_compressed(path, **arrays):
    savemat(path, arrays, do_compression=True)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            chunks = tuple(math.ceil(size / 2) for size in array.T.shape)
            file.create_dataset(key, data=array.T, chunks=chunks, compression=1)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_npy(path, u):
    np.save(path, u)


def save_pt(path, **arrays):
    torch.save({key: torch.from_numpy(array) for key, array in arrays.items()}, path)


@dataclass
class Sizes:
    points: tuple
    samples: int
    train: range
    test: range

    @property
    def rows(self):
        return [*self.train, *self.test]


PUBLISHED = {
    "elasticity": Sizes((972,), 2000, range(1000), range(2000)[-200:]),
    "plasticity": Sizes((101, 31), 987, range(900), range(987)[-80:]),
    "airfoil": Sizes((221, 51), 2490, range(1000), range(1000, 1200)),
    "pipe": Sizes((129, 129), 2310, range(1000), range(1000, 1200)),
    "navier-stokes": Sizes((64, 64), 1200, range(1000), range(1200)[-200:]),
    "darcy": Sizes((421, 421), 1024, range(1000), range(200)),
}
FEW_POINTS = {"elasticity": (7,), "darcy": (11, 16)}


@pytest.fixture(params=["every sample", "every point"])
def shrink(request, monkeypatch):
    """The files hold gigabytes, so each test keeps either their samples or their points."""

    def shrunk(name):
        if request.param == "every sample":
            changes = {"points": FEW_POINTS.get(name, (4, 3))}
        else:
            changes = {"samples": 13, "train": range(10), "test": range(11, 13)}
        monkeypatch.setitem(LAYOUTS, name, replace(LAYOUTS[name], **changes))
        return replace(PUBLISHED[name], **changes)

    return shrunk


def imported(name, folder, sizes, inputs, targets):
    """Imports, and compares with fields whose last axes are the points."""
    dataset = import_dataset(name, folder, folder / "out.zarr")
    header, tenth = dataset.header, len(sizes.train) // 10
    assert (header.inputs, header.targets) == (list(inputs), list(targets))
    assert (header.protocol, header.name) == ("flat", f"imported/{name}@{header.fingerprint[:6]}")
    assert dataset.split.tolist() == [0] * 9 * tenth + [1] * tenth + [2] * len(sizes.test)
    for key, values in (inputs | targets).items():
        expected = values.reshape(*values.shape[: -len(sizes.points)], -1).astype(np.float32)
        assert_array_equal(dataset.read(key), expected, strict=True)
    return dataset


def grid_of(dataset):
    return dataset.domains[0].mesh.vertices.reshape(*dataset.header.grid_shape, 3)[..., :2]


def test_elasticity(shrink, tmp_path):
    sizes, meshes = shrink("elasticity"), tmp_path / "Geo-FNO" / "elasticity" / "Meshes"
    xy = numbered(*sizes.points, 2, sizes.samples)
    stress = -numbered(*sizes.points, sizes.samples)
    meshes.mkdir(parents=True)
    np.save(meshes / "Random_UnitCell_XY_10.npy", xy)
    np.save(meshes / "Random_UnitCell_sigma_10.npy", stress)
    x, y, u = (values.T[sizes.rows] for values in (xy[:, 0], xy[:, 1], stress))
    dataset = imported("elasticity", tmp_path, sizes, {"x": x, "y": y}, {"u": u})
    assert_array_equal(dataset.read("vertices")[dataset.shape_index], np.stack([x, y, 0 * x], -1))
    assert dataset.header.grid_shape is None
    assert not dataset.domains[0].mesh.faces.size


@pytest.mark.parametrize(
    ("name", "stem", "channels", "channel"),
    [("airfoil", "NACA_Cylinder", 5, 4), ("pipe", "Pipe", 3, 0)],
)
def test_flows(name, stem, channels, channel, shrink, tmp_path):
    sizes = shrink(name)
    x = numbered(sizes.samples, *sizes.points)
    y = x + np.arange(sizes.points[1])
    q = -numbered(sizes.samples, channels, *sizes.points)
    for letter, values in {"X": x, "Y": y, "Q": q}.items():
        np.save(tmp_path / f"{stem}_{letter}.npy", values)
    x, y, u = x[sizes.rows], y[sizes.rows], q[sizes.rows, channel]
    dataset = imported(name, tmp_path, sizes, {"x": x, "y": y}, {"u": u})
    vertices = np.stack([x, y, 0 * x], -1).reshape(len(x), -1, 3)
    assert_array_equal(dataset.read("vertices")[dataset.shape_index], vertices)
    assert dataset.domains[-1].grid_shape == sizes.points


def test_plasticity(shrink, tmp_path):
    sizes = shrink("plasticity")
    die = -numbered(sizes.samples, sizes.points[0])
    output = numbered(sizes.samples, *sizes.points, 20, 4)
    save_old(tmp_path / "plas_N987_T20.mat", input=die, output=output)
    names = ["deformed_x", "deformed_y", "displacement_x", "displacement_y"]
    targets = {
        key: np.einsum("sijt->stij", output[sizes.rows, ..., c]) for c, key in enumerate(names)
    }
    inputs = {
        "die": die[sizes.rows, :, None].repeat(sizes.points[1], axis=2),
        "t": np.indices(targets["deformed_x"].shape)[1] / 19,
    }
    dataset = imported("plasticity", tmp_path, sizes, inputs, targets)
    assert_array_equal(grid_of(dataset), np.stack(np.indices(sizes.points), -1) / 2)
    assert dataset.times == pytest.approx(np.arange(20) / 19)
    assert len(dataset.samples("test")) == 20 * len(sizes.test)
    assert dataset.header.parts == {"displacement": ["displacement_x", "displacement_y"]}


def test_navier_stokes(shrink, tmp_path):
    sizes = shrink("navier-stokes")
    u = numbered(sizes.samples, *sizes.points, 20)
    save_old(tmp_path / "NavierStokes_V1e-5_N1200_T20.mat", a=-u[..., 0], u=u, t=np.arange(20))
    fields = {"u": np.einsum("sijt->stij", u[sizes.rows])}
    dataset = imported("navier-stokes", tmp_path, sizes, fields, fields)
    assert_array_equal(grid_of(dataset), np.stack(np.indices(sizes.points), -1) / sizes.points)
    assert (dataset.header.rollout, dataset.header.order, dataset.header.dt) == (True, 1, 1)
    first = dataset.samples("test").batch(0)
    assert_array_equal(first.inputs.fields["u"][0, :, 0], u[sizes.test[0], 0, 0, :10])
    assert first.truth[0, 0, 0] == u[sizes.test[0], 0, 0, 10]


def write_darcy(folder, sizes, save):
    values = numbered(2, sizes.samples, *sizes.points, start=1).astype(np.float32)
    for number, a in enumerate(values, start=1):
        save(folder / f"piececonst_r421_N1024_smooth{number}.mat", Kcoeff=a[:1], coeff=a, sol=-a)
    return np.concatenate([values[0, sizes.train], values[1, sizes.test]])[:, ::5, ::5]


def test_darcy(shrink, tmp_path):
    sizes = shrink("darcy")
    a = write_darcy(tmp_path, sizes, save_old)
    dataset = imported("darcy", tmp_path, sizes, {"a": a}, {"u": -a})
    steps = np.subtract(a.shape[1:], 1)
    assert_array_equal(grid_of(dataset), np.stack(np.indices(a.shape[1:]), -1) / steps)


@pytest.mark.slow
def test_darcy_at_its_published_size(tmp_path):
    marks = {1: {(999, 5, 420): 7, (1000, 5, 420): 8}, 2: {(199, 420, 10): 9, (0, 1, 0): 10}}
    for number, values in marks.items():
        with h5py.File(tmp_path / f"piececonst_r421_N1024_smooth{number}.mat", "w") as file:
            for key in ("coeff", "sol"):
                array = file.create_dataset(key, (421, 421, 1024), "u1", chunks=(1, 421, 1024))
                for place, value in values.items():
                    array[place[::-1]] = value
    expected = np.zeros((1200, 85, 85), np.float32)
    expected[999, 1, 84], expected[1199, 84, 2] = 7, 9
    imported("darcy", tmp_path, PUBLISHED["darcy"], {"a": expected}, {"u": expected})


def test_the_fingerprint_is_of_the_values_and_not_of_their_format(tmp_path, monkeypatch):
    sizes = Sizes((11, 16), 12, range(10), range(2))
    monkeypatch.setitem(LAYOUTS, "darcy", replace(LAYOUTS["darcy"], **vars(sizes)))

    def fingerprint(save):
        write_darcy(tmp_path, sizes, save)
        return import_dataset(
            "darcy", tmp_path, tmp_path / "out", overwrite=True
        ).header.fingerprint

    def save_another(path, coeff, sol, **_):
        sol[1, -1, -1] += 1
        save_old(path, coeff=coeff, sol=sol)

    same = {fingerprint(save) for save in (save_old, save_compressed, save_v73)}
    assert len(same) == 1
    assert fingerprint(save_another) not in same


@pytest.fixture
def small_darcy(tmp_path):
    """Writes the files as neuraloperator has them, with the sample axis fastest."""
    u = numbered(1050, 16, 16).astype(np.float32)
    a = u % 7 < 3
    (tmp_path / "data").mkdir()
    for split, rows in {"train": slice(1000), "test": slice(1000, None)}.items():
        x, y = np.asfortranarray(a[rows]), np.asfortranarray(u[rows])
        save_pt(tmp_path / "data" / f"darcy_{split}_16.pt", x=x, y=y)
    return a, u


def test_small_darcy(small_darcy, tmp_path):
    sizes, (a, u) = Sizes((16, 16), 1000, range(1000), range(50)), small_darcy
    dataset = imported("darcy-small", tmp_path, sizes, {"a": a}, {"u": u})
    assert "not comparable" in dataset.header.note


@pytest.mark.usefixtures("small_darcy")
class TestCommand:
    ARGUMENTS = ("import", "darcy-small", ".", "--out", "out.zarr")

    def test_replaces_a_dataset_only_if_told_to(self, cli):
        assert "900 training, 100 validation and 50 test" in cli(*self.ARGUMENTS).out
        assert "--overwrite" in cli(*self.ARGUMENTS).err
        assert cli(*self.ARGUMENTS, "--overwrite").code == 0

    def test_an_unknown_name(self, cli):
        assert "Did you mean 'airfoil'?" in cli("import", "aerofoil", ".", "--out", "out").err

    def test_a_missing_file(self, cli):
        error = cli("import", "pipe", ".", "--out", "out").err
        assert "no Pipe_X.npy" in error
        assert "https://drive.google.com/drive/folders/1YBuao" in error

    def test_a_file_in_place_of_its_folder(self, cli):
        error = cli("import", "darcy-small", "data/darcy_train_16.pt", "--out", "out").err
        assert "is not a folder" in error

    def test_too_few_samples_leave_no_output(self, cli):
        save_pt("data/darcy_test_16.pt", x=numbered(49, 16, 16), y=numbered(49, 16, 16))
        outcome = cli(*self.ARGUMENTS)
        assert (outcome.code, outcome.err.count("\n")) == (1, 1)
        for part in ("darcy_test_16.pt", "(49, 16, 16)", "'x' of shape (50, 16, 16)", "https://"):
            assert part in outcome.err
        assert list(Path().iterdir()) == [Path("data")]

    def test_copies_must_agree(self, cli):
        shutil.copytree("data", "copy")
        assert cli(*self.ARGUMENTS).code == 0
        save_pt("copy/darcy_test_16.pt", x=numbered(50, 16, 16), y=numbered(50, 16, 16))
        error = cli(*self.ARGUMENTS, "--overwrite").err
        assert (
            f"{Path('copy/darcy_test_16.pt')} and {Path('data/darcy_test_16.pt')} differ" in error
        )


SHAPE = (7, 5, 6)
SUFFIXES = {save_npy: "npy", save_pt: "pt"}
KEYED = [save_old, save_compressed, save_v73, save_pt]
every_format = pytest.mark.parametrize("save", [save_npy, *KEYED])


@pytest.fixture
def path(save, tmp_path):
    return tmp_path / f"values.{SUFFIXES.get(save, 'mat')}"


def read(path, picks=None, key="u"):
    return Download(path, "the address").read(SHAPE, picks or {}, key)


def refused(path, fault, **options):
    with pytest.raises(CurvbenchError, match=fault) as error:
        read(path, **options)
    assert all(part in str(error.value) for part in (str(path), str(SHAPE), "the address"))


@every_format
@pytest.mark.parametrize("box_values", [4, 20, 80, 10**6])
def test_pieces_of_any_size_give_the_same_values(save, path, box_values, monkeypatch):
    monkeypatch.setattr(selection, "BOX_VALUES", box_values)
    u = numbered(*SHAPE)
    save(path, u=u)
    picks = {0: np.array([0, 1, 6]), 2: np.array([1, 4])}
    assert_array_equal(read(path, picks), u[[0, 1, 6]][..., [1, 4]])


def test_no_chunk_is_loaded_twice_and_no_piece_is_large(monkeypatch):
    monkeypatch.setattr(selection, "BOX_VALUES", 40)
    chunk_of = np.ravel_multi_index(
        np.indices(SHAPE) // np.c_[[3, 2, 2]][..., None, None], (3,) * 3
    )
    loaded = []

    def load(box):
        assert chunk_of[box].size <= 40
        loaded.extend(np.unique(chunk_of[box]))
        return chunk_of[box]

    selection.pick_piecewise(load, SHAPE, [np.arange(size) for size in SHAPE], (3, 2, 2))
    assert sorted(loaded) == list(range(27))


@pytest.mark.parametrize(("dtype", "order"), [(">f8", "C"), ("<f4", "F"), (">i2", "F")])
def test_npy_in_either_order(dtype, order, tmp_path):
    np.save(tmp_path / "u.npy", numbered(*SHAPE).astype(dtype, order))
    assert_array_equal(read(tmp_path / "u.npy"), numbered(*SHAPE))


def test_big_endian_doubles_stored_as_small_integers(tmp_path):
    """As MATLAB writes whole numbers, such as Darcy's coefficient; scipy never does."""
    values = numbered(*SHAPE).astype(">u2").tobytes("F")
    flags, sizes = struct.pack(">4I", 6, 8, 6, 0), struct.pack(">5I4x", 5, 12, *SHAPE)
    name = struct.pack(">2H4s", 1, 1, b"u")
    variable = flags + sizes + name + struct.pack(">2I", 4, len(values)) + values + bytes(4)
    header = b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">2I", 14, len(variable))
    (tmp_path / "u.mat").write_bytes(header + variable)
    assert_array_equal(read(tmp_path / "u.mat"), numbered(*SHAPE))


def test_a_tensor_that_is_a_view(tmp_path):
    whole = torch.from_numpy(numbered(9, 6, 10))
    torch.save({"whole": whole, "u": whole[2:, :, 1::2].transpose(1, 2)}, tmp_path / "u.pt")
    assert_array_equal(read(tmp_path / "u.pt"), numbered(9, 6, 10)[2:, :, 1::2].swapaxes(1, 2))


@every_format
def test_swapped_axes(save, path):
    save(path, u=numbered(*SHAPE[::-1]))
    refused(path, r"the shape is \(6, 5, 7\)")


@pytest.mark.parametrize("save", KEYED)
def test_a_missing_key(save, path):
    save(path, w=numbered(*SHAPE))
    refused(path, r"no 'u', only \['w'\]")


@every_format
def test_complex_values(save, path):
    save(path, u=numbered(*SHAPE) + 1j)
    refused(path, "not real numbers|not a plain dictionary")


@every_format
@pytest.mark.parametrize("value", [np.nan, 1e300])
def test_values_must_be_finite_where_they_are_used(save, path, value):
    u = numbered(*SHAPE)
    u[4, 3, 2] = value
    save(path, u=u)
    refused(path, r"value at \(4, 3, 2\) is not finite", picks={0: np.array([1, 4])})
    assert_array_equal(read(path, {0: np.arange(4)}), u[:4])


@every_format
def test_a_file_cut_short(save, path):
    save(path, u=numbered(*SHAPE))
    content = path.read_bytes()
    for size in (0, 5, 128, 132, 150, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:size])
        refused(path, "Cannot import")


@every_format
def test_a_web_page_in_place_of_the_download(path):
    path.write_text("<!DOCTYPE html><title>Quota exceeded</title>" * 9)
    refused(path, "Cannot import")


@pytest.mark.parametrize("save", [save_compressed, save_v73, save_pt])
def test_a_changed_bit_where_the_format_has_checksums(save, path):
    # Noise does not compress, so the file holds it as it is, and only a checksum shows the change.
    u = np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    save(path, u=u)
    content = bytearray(path.read_bytes())
    content[content.index((u if save is save_pt else u.T)[-1, -9:].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(CurvbenchError, match="Cannot import"):
        Download(path, "the address").read(u.shape, {}, "u")


def test_a_damaged_npy_header(tmp_path):
    path = tmp_path / "u.npy"
    np.save(path, numbered(*SHAPE))
    path.write_bytes(path.read_bytes().replace(b"}", b"|", 1))
    refused(path, "not a .npy file of numbers")


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    tripwire = Tripwire(tmp_path / "tripped")
    np.save(tmp_path / "u.npy", np.full(SHAPE, tripwire))
    torch.save({"u": tripwire}, tmp_path / "u.pt")
    refused(tmp_path / "u.npy", "Python objects")
    refused(tmp_path / "u.pt", "not a plain dictionary of tensors")
    assert not tripwire.path.exists()


@pytest.mark.parametrize("key", ["linked", "external", "virtual", "group"])
def test_hdf5_reads_no_other_file(key, tmp_path):
    other, raw, shape = tmp_path / "other.mat", tmp_path / "raw", SHAPE[::-1]
    save_v73(other, u=numbered(*SHAPE))
    numbered(*SHAPE).tofile(raw)
    with h5py.File(tmp_path / "u.mat", "w") as file:
        file["linked"] = h5py.ExternalLink(other, "u")
        file.create_dataset("external", shape, float, external=raw)
        layout = h5py.VirtualLayout(shape, float)
        layout[...] = h5py.VirtualSource(other, "u", shape)
        file.create_virtual_dataset("virtual", layout)
        file.create_group("group")
    refused(tmp_path / "u.mat", "not an array stored in this file", key=key)
