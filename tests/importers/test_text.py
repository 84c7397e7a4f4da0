"""Text that VTK would misread, or refuse for no good reason."""

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_array_equal

from curvbench import CurvbenchError
from curvbench.manifolds.files import read_polygons
from curvbench.manifolds.files.stl import FACET
from tests.importers.writers import POINTS, TRIANGLES, column, ensight, plate

KEY = b'<InformationKey name="MODE" location="vtkAbsent">1</InformationKey>'
KEYS = b"INFORMATION 2\nNAME A LOCATION vtkAbsent\nDATA 1\nNAME B LOCATION vtkAbsent\nDATA 1 2\n"


def edited(path, old, new, binary=False):
    grid = plate(1)
    if path.suffix == ".vti":
        grid = pyvista.ImageData(dimensions=(2, 2, 1))
    grid["u"], grid["last"] = [1.5, 777, 3, 888], [0, 1, 2, 3.0]
    grid["last"].GetRange()  # VTK then has metadata to write.
    grid.save(path, binary=binary)
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return read_polygons(path).fields["u"].values[:, 0]


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk", "a.vti"])
@pytest.mark.parametrize(
    ("word", "value"), [(b"0.25-101", 0.25e-101), (b"-.5+100", -0.5e100), (b"1.5D-03", 1.5e-3)]
)
def test_fortrans_exponents(name, word, value, tmp_path):
    assert_array_equal(edited(tmp_path / name, b" 777", b" " + word), [1.5, value, 3, 888])


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk", "a.vti"])
@pytest.mark.parametrize(
    ("old", "new"),
    [(b" 777", b" 7 7"), (b" 777", b" 7.0-7.0"), (b" 888", b" 8,5"), (b" 888", b" 8 8")],
)
def test_more_numbers_than_an_array_should_have(name, old, new, tmp_path):
    with pytest.raises(CurvbenchError, match=r"damaged|number is expected"):
        edited(tmp_path / name, old, new)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.vtu", b"</DataArray>", KEY + b"</DataArray>"),
        ("a.vtu", b"<PointData", b'<PointData Vectors="u"'),
        ("a.vtk", b"INFORMATION 0\n", KEYS),
        ("a.vtk", b"Version 5.1", b"Version 5.2"),
    ],
)
def test_remarks_that_change_no_value(name, old, new, binary, tmp_path):
    assert_array_equal(edited(tmp_path / name, old, new, binary), [1.5, 777, 3, 888])


WHOLE = "coordinates\n" + column([1, 2, 3, 4.5])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (WHOLE.rstrip(), [1, 2, 3, 4.5]),
        (WHOLE + "  ", [1, 2, 3, 4.5]),
        ("coordinates undef\n" + column([-9, 1, -9, 3, 4]), [1, np.nan, 3, 4]),
        (f"coordinates partial\n{2:10}\n{1:10}\n{3:10}\n" + column([1, 2]), [1, np.nan, 2, np.nan]),
    ],
)
def test_ensight_text(text, values, folder, imported):
    ensight(folder, text, "constant per case: Re 35.5\n")
    (folder / "a.geo").write_text((folder / "a.geo").read_text().rstrip())
    sample = imported(inputs="Re").trajectory(0)
    assert_array_equal(sample["u"], values)
    assert (sample["Re"].item(), sample["mass"].sum().item()) == (35.5, pytest.approx(1))


@pytest.mark.parametrize("file", ["a.geo", "a.u"])
@pytest.mark.parametrize("count", [2, 3, 6, 11, 13, 31])
def test_ensight_text_that_is_cut(file, count, folder):
    ensight(folder, WHOLE)
    (folder / file).write_text((folder / file).read_text()[:-count])
    with pytest.raises(CurvbenchError, match=f"{file}.*truncated"):
        read_polygons(folder / "a.case")


@pytest.mark.parametrize("text", [WHOLE + column([5]), WHOLE.replace("2.00000e+00", "0.25000-101")])
def test_ensight_text_with_too_many_numbers(text, folder):
    ensight(folder, text)
    with pytest.raises(CurvbenchError, match="5 numbers"):
        read_polygons(folder / "a.case")


def stl(path, extras, stated=True, end=b""):
    facets = np.zeros(2, FACET)
    facets["corners"] = corners = POINTS[TRIANGLES]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    facets["attribute"] = [len(extra) * stated for extra in extras]
    body = b"".join(facet.tobytes() + extra for facet, extra in zip(facets, extras, strict=True))
    path.write_bytes(bytes(80) + (2).to_bytes(4, "little") + body + end)
    return path


@pytest.mark.parametrize("extras", [[b"ab", b"cd"], [bytes(4), bytes(4)], [b"x" * 70, b""]])
@pytest.mark.parametrize("end", [b"", b"\0\0\n"])
def test_stl_with_bytes_after_each_facet(extras, end, tmp_path):
    read = read_polygons(stl(tmp_path / "a.stl", extras, end=end))
    assert_array_equal(read.vertices, POINTS[TRIANGLES].reshape(-1, 3).astype("f4"))


@pytest.mark.parametrize("extra", [bytes(2), b"abcd", bytes(8)])
def test_stl_with_bytes_that_it_does_not_state(extra, tmp_path):
    read = read_polygons(stl(tmp_path / "a.stl", [extra] * 2, stated=False))
    assert_array_equal(read.vertices, POINTS[TRIANGLES].reshape(-1, 3).astype("f4"))
    with pytest.raises(CurvbenchError, match="between its facets"):
        read_polygons(stl(tmp_path / "a.stl", [extra, b"z" * len(extra)], stated=False))


@pytest.mark.parametrize("count", [1, 2, 8, 24, 100])
def test_stl_that_is_padded_at_its_end(count, tmp_path):
    read = read_polygons(stl(tmp_path / "a.stl", [b""] * 2, end=bytes(count)))
    assert_array_equal(read.vertices, POINTS[TRIANGLES].reshape(-1, 3).astype("f4"))
