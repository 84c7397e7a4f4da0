import numpy as np
import pytest
from PIL import Image, ImageSequence

from curvbench import Dataset, plot
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.triangulations import grid_faces, icosphere
from curvbench.plotting.surface import Panel, SurfaceFigure
from curvbench.plotting.visibility import visible_points

SPHERE = icosphere(3)
SQUARE = Mesh(np.c_[np.indices((9, 9)).reshape(2, -1).T / 4 - 1, np.zeros(81)], grid_faces((9, 9)))
_UP, _AROUND = np.radians([35, -65])
EYE = np.array([np.cos(_UP) * np.cos(_AROUND), np.cos(_UP) * np.sin(_AROUND), np.sin(_UP)])


def arrows(mesh, *panels):
    """For each panel, the arrows from tail to tip, their middles and their tips, as x + iy."""
    figure = SurfaceFigure(mesh, panels, [""])
    figure.show(0)
    for each in figure.arrows.values():
        corners = np.array([path.vertices[:-1] @ [1, 1j] for path in each.artist.get_paths()])
        spine = (corners + corners[:, ::-1]) / 2
        yield spine[:, 8] - spine[:, 0], spine[:, 4], spine[:, 8]


def test_rays_meet_a_sphere_on_its_near_side_and_cover_it_evenly():
    points = visible_points(SPHERE.vertices, SPHERE.faces, 0.05) @ SPHERE.vertices
    assert points[:, 2].max() < 0.01
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, atol=0.005)
    assert len(points) * 0.05**2 * np.sqrt(0.75) == pytest.approx(np.pi, rel=0.02)


def test_arrows_point_along_the_field_and_a_prediction_has_the_truths_scale():
    swirl = np.cross([0, 0, 1], SQUARE.vertices)[None]
    panels = Panel("truth", swirl), Panel("prediction", -swirl / 4, scale_like=swirl)
    (truth, middles, _), (prediction, *_) = arrows(SQUARE, *panels)
    ring = abs(abs(middles) / abs(middles.real).max() - 0.6) < 0.2
    assert ring.sum() > 100
    np.testing.assert_allclose(np.angle(truth[ring] / middles[ring]), np.pi / 2, atol=0.05)
    np.testing.assert_allclose(prediction[ring] / truth[ring], -0.5, atol=0.03)


@pytest.mark.parametrize(("side", "is_seen"), [(1, True), (-1, False)])
def test_a_lobe_hides_the_arrows_behind_it_although_they_face_the_eye(side, is_seen):
    lobe = 0.5 * SPHERE.vertices + 1.5 * side * EYE
    faces = np.vstack([SPHERE.faces, SPHERE.faces + SPHERE.vertex_count])
    flow = np.vstack([0 * lobe, np.cross(EYE, SPHERE.vertices)])
    ((drawn, *_),) = arrows(Mesh(np.vstack([SPHERE.vertices, lobe]), faces), Panel("v", flow[None]))
    assert drawn.any() == is_seen


def test_an_arrow_stops_where_it_would_pass_behind_something():
    across = np.cross([0, 0, 1], EYE) / np.cos(_UP)  # to the right, on the screen
    plate = SQUARE.vertices @ [across, np.cross(EYE, across), EYE]
    faces = np.vstack([SQUARE.faces, SQUARE.faces + SQUARE.vertex_count])
    mesh = Mesh(np.vstack([plate, 0.4 * plate + EYE]), faces)
    ((drawn, middles, tips),) = arrows(
        mesh, Panel("v", np.repeat([[across, 0 * across]], 81, axis=1))
    )
    covered, tips = middles[drawn == 0], tips[drawn != 0]
    beside = (covered.imag.min() < tips.imag) & (tips.imag < covered.imag.max())
    assert beside.sum() > 20
    assert not np.any(beside & (covered.real.min() < tips.real) & (tips.real < covered.real.max()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "mesh",
    [Mesh(SPHERE.vertices, SPHERE.faces[:0]), Mesh(SQUARE.vertices * [1, 1e-6, 0], SQUARE.faces)],
    ids=["cloud", "sliver"],
)
@pytest.mark.parametrize("size", [0, 1e-30])
def test_awkward_shapes_and_fields_are_drawn(mesh, size, tmp_path):
    figure = SurfaceFigure(mesh, [Panel("v", size * mesh.vertices[None])], [""])
    figure.save_picture(tmp_path / "v.png", 0)


def test_an_animation_redraws_the_arrows(tmp_path):
    # The magnitude never changes, so only arrows can tell the frames apart.
    flow = np.cross([0, 0, 1], SPHERE.vertices) * np.array([1, -1, 1])[:, None, None]
    samples = [
        {"vertices": SPHERE.vertices, "faces": SPHERE.faces, "v": k * flow} for k in (1, 2, 3)
    ]
    data = Dataset.from_samples(tmp_path / "flow.zarr", samples, ["v"], ["v"], dt=1)
    frames = ImageSequence.Iterator(Image.open(plot(data, tmp_path / "v.gif")))
    first, second, third = (np.asarray(frame.convert("L"))[40:] < 60 for frame in frames)
    assert np.sum(first != second) > 1000 > 10 * np.sum(first != third)
