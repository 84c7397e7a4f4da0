from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from PIL import Image

from curvbench import CurvbenchError, evaluate, plot


def test_a_picture_shows_the_fields_sign(small, tmp_path):
    def red_less_blue(solution):
        data = small(solution=solution, trajectories=1)
        pixels = np.asarray(Image.open(plot(data, tmp_path / "u.png")), dtype=float)
        return (pixels[..., 0] - pixels[..., 2]).mean()

    assert red_less_blue("1 - x^2/20 + t") > 1
    assert red_less_blue("x^2/20 - 1 + t") < -1


def test_an_animation_has_a_frame_for_each_time(small, tmp_path):
    data = small("wrinkle", "heterogeneous-wave", steps=2)
    assert Image.open(plot(data, tmp_path / "u.gif")).n_frames == 4


def test_paraview_gets_every_field_at_every_time(small, tmp_path):
    data = small("wrinkle", "heterogeneous-wave", steps=2)
    frames = ElementTree.parse(plot(data, tmp_path / "wave.pvd", trajectory=3)).findall(
        ".//DataSet"
    )
    assert [float(frame.get("timestep")) for frame in frames] == list(data.times)
    with pytest.raises(CurvbenchError, match="--overwrite"):
        plot(data, tmp_path / frames[2].get("file"))
    grid = meshio.read(tmp_path / frames[2].get("file"))
    np.testing.assert_array_equal(grid.points, data.read("vertices"))
    np.testing.assert_array_equal(grid.point_data["f"], data.read("f")[3, 2])
    np.testing.assert_array_equal(grid.point_data["a"], data.read("a")[3])


def test_a_runs_error_is_the_one_that_was_scored(small, tmp_path):
    data = small()
    result = evaluate("fem", data=data, out=tmp_path)
    run = tmp_path / f"{result.stem}.json"
    error = meshio.read(plot(data, tmp_path / "e.vtu", run=run, trajectory=25)).point_data["error"]
    assert error**2 @ data.read("mass") == pytest.approx(result.samples["paper_l2"][1][0], rel=1e-5)
    wide = Image.open(plot(data, tmp_path / "e.png", run=run))
    assert wide.width > 2.5 * wide.height
    with pytest.raises(CurvbenchError, match="was fitted on"):
        plot(small("sphere"), tmp_path / "e.png", run=run)


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("p.docx", {}, "Unknown suffix"),
        ("p.png", {"field": "mass"}, "Unknown field"),
        ("p.png", {"trajectory": 30}, "from 0 to 29"),
        ("p.png", {"frame": 2}, "--frame"),
    ],
)
def test_bad_requests_are_refused(small, tmp_path, out, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        plot(small(), tmp_path / out, **options)
