"""The core suite's datasets, as a user makes them."""

from unittest.mock import Mock

import numpy as np
import pytest
import trimesh

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, generate
from curvbench.generators.build import make_generator
from curvbench.generators.core_suite.recipe import CoreRecipe
from curvbench.generators.folders import Polyhedra
from curvbench.generators.polyhedra import Polyhedron
from curvbench.generators.tasks import task_recipe
from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes import Barkley
from tests.cases import slow_except

BLOBS = {"surface": "blobs", "resolution": 200, "trajectories": 13}
# Few vertices, with fronts and eddies to match.
QUICK = {
    "poisson": {},
    "vector-poisson": {},
    "barkley": {"pde_args": {"diffusivity": 0.04}, "steps": 2, "refinements": 4},
    "navier-stokes": {"pde_args": {"viscosity": 0.02}, "steps": 2, "refinements": 3},
}


def blobs(path, pde="poisson", **options):
    return generate(path, pde=pde, **BLOBS | QUICK[pde] | options)


def save(path, stretch=1.0, subdivisions=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    sphere = icosphere(subdivisions)
    trimesh.Trimesh(7 * sphere.vertices * [1, 1, stretch], sphere.faces).export(path)
    return path


@pytest.mark.parametrize("pde", slow_except(["poisson", "vector-poisson", "navier-stokes"], QUICK))
def test_blobs_belong_to_one_split_and_verify(tmp_path, pde):
    data = blobs(tmp_path / "d", pde)
    assert data.shape_index.tolist() == [0] * 8 + [1, 2, 3, 3, 3]
    assert data.split.tolist() == [0] * 9 + [1, 2, 2, 2]
    assert len({domain.mesh.vertex_count for domain in data.domains}) > 1
    assert data.header.truth == ("exact" if "poisson" in pde else "numerical")
    report = curvbench.verify(data)
    assert {check.name: check.status for check in report.checks if check.status != "ok"} == {}
    assert report.scores["simulator"] < report.scores["persistence"]


def unchecked(pde, rows, **options):
    """Trajectories, without the finer solve by which `generate` checks them."""
    return make_generator(CoreRecipe.of(pde, **BLOBS | QUICK[pde] | options)).made(rows)


def test_the_coefficient_varies_thirty_fold():
    for one in unchecked("poisson", range(13)):
        assert one.values["a"].max() > 30 * one.values["a"].min() > 0


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_trajectory_depends_on_neither_the_workers_nor_the_others(tmp_path, workers):
    few = blobs(tmp_path / "few", "navier-stokes", trajectories=3)
    more = blobs(tmp_path / "more", "navier-stokes", workers=workers)
    for ours, theirs in zip(range(3), (0, 9, 10), strict=True):
        assert few.trajectory(ours).equals(more.trajectory(theirs))


def test_the_error_estimate_is_the_distance_to_a_finer_solve(tmp_path):
    coarse = blobs(tmp_path / "d", "navier-stokes", trajectories=3, refinements=2)
    (fine,) = unchecked("navier-stokes", [0], refinements=4)
    ours, truth = coarse.trajectory(0).vorticity.values[1:], fine.values["vorticity"][1:]
    mass = fine.domain.mass
    error = np.sqrt((mass * (ours - truth) ** 2).sum() / (mass * truth**2).sum())
    assert coarse.header.estimated_error["state"] == pytest.approx(error, rel=0.2)


def test_a_trajectory_that_dies_out_is_drawn_again(monkeypatch):
    before = unchecked("barkley", [0, 1], refinements=2)
    doomed = before[0].values["u"]
    monkeypatch.setattr(Barkley, "is_alive", lambda _, mesh, x: not np.array_equal(x["u"], doomed))
    after = unchecked("barkley", [0, 1], refinements=2)
    assert np.abs(after[0].values["u"] - doomed).max() > 0.5
    np.testing.assert_array_equal(after[1].values["u"], before[1].values["u"])


@pytest.mark.parametrize("pde", slow_except(["poisson", "navier-stokes"], QUICK))
def test_a_folder_of_meshes_is_a_family(tmp_path, pde):
    for name, stretch in {"a.obj": 0.8, "b.ply": 1.0, "more/c.off": 1.3}.items():
        save(tmp_path / "zoo" / name, stretch)
    (tmp_path / "zoo" / "README.txt").write_text("Not a mesh.")
    data = generate(tmp_path / "d", mesh=tmp_path / "zoo", pde=pde, trajectories=5, **QUICK[pde])
    assert data.shape_index.tolist() == data.split.tolist() == [0, 0, 0, 1, 2]
    assert [domain.mesh.area for domain in data.domains] == pytest.approx([4 * np.pi] * 3)
    assert data.header.estimated_error["state"] < 0.02
    assert curvbench.verify(data).ok


def test_folders_may_name_the_splits_and_unused_meshes_are_reported(tmp_path):
    for i, name in enumerate(["train/a", "train/b", "val/c", "test/d"]):
        save(tmp_path / "zoo" / f"{name}.obj", 1 + i / 10)
    with pytest.warns(CurvbenchWarning, match="Only 3 of the 4 meshes are used"):
        data = generate(tmp_path / "d", mesh=tmp_path / "zoo", pde="poisson", trajectories=5)
    extents = [np.ptp(domain.mesh.vertices, axis=0) for domain in data.domains]
    assert [z / x for x, _, z in extents] == pytest.approx([1.0, 1.2, 1.3])


@pytest.mark.slow
def test_spirals_run_on_a_surface_with_a_boundary(tmp_path):
    data = generate(
        tmp_path / "d",
        surface="elliptic-paraboloid",
        resolution=14,
        pde="barkley",
        trajectories=3,
        **QUICK["barkley"],
    )
    assert len(data.domains) == 1
    assert 0.02 < (data.trajectory(0).u[-1] > 0.5).mean() < 0.98


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"surface": "torus", "pde": "navier-stokes"}, "has 1 handle"),
        ({"surface": "wrinkle", "pde": "navier-stokes"}, "has a boundary"),
        ({"pde": "barkley", "resolution": 100}, "too coarse for the fronts.*Use 1,000 vertices"),
        ({"pde": "navier-stokes", "pde_args": {"amplitude": 1e9}}, "blew up"),
        ({"pde": "navier-stokes", "pde_args": {"viscosity": 1e3}}, "past the limit of 20,000"),
        ({"pde": "navier-stokes", "refinements": 0}, "under-resolved.*more --refinements"),
        (
            {"pde": "barkley", "pde_args": {"b": 0.9, "diffusivity": 0.05}, "refinements": 0},
            "died out",
        ),
        ({"pde": "barkley", "pde_args": {"epsilon": -1}}, "epsilon must be a positive"),
        ({"pde": "barkley", "pde_args": {"D": 1}}, "Unknown barkley option 'D'"),
        ({"pde": "poisson", "steps": 3}, "is steady and has no frames"),
        ({"pde": "poisson", "refinements": 3}, "This truth is exact"),
        ({"pde": "vector-poisson", "solution": "x"}, "--solution does not apply to vector-poisson"),
        ({"pde": "poisson", "resolution": 10**6}, "--resolution must be"),
        ({"pde": "shallow-water"}, "Give --surface sphere"),
    ],
)
def test_what_cannot_be_solved_gives_the_cause_and_leaves_nothing(tmp_path, options, cause):
    usual = {"surface": "blobs", "resolution": 200} if "surface" not in options else {}
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", trajectories=3, **usual | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("stretches", "cause"),
    [
        ([], "has no mesh"),
        ([1, 2], "too few meshes"),
        ([1, 2, 1], "2.obj holds the same mesh as 0.obj"),
    ],
)
def test_a_folder_that_is_no_family_is_refused(tmp_path, stretches, cause):
    (tmp_path / "zoo").mkdir()
    for i, stretch in enumerate(stretches):
        save(tmp_path / "zoo" / f"{i}.obj", stretch)
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", mesh=tmp_path / "zoo", pde="poisson")


def test_a_default_that_is_given_changes_no_fingerprint():
    plain = CoreRecipe.of("barkley", surface="blobs")
    given = {"resolution": 1000, "steps": 8, "dt": 0.5, "pde_args": {"a": 0.75}}
    assert CoreRecipe.of("barkley", surface="blobs", **given).fingerprint == plain.fingerprint
    assert task_recipe("blobs/barkley").fingerprint != plain.fingerprint


@pytest.mark.parametrize(
    ("task", "fingerprint", "field", "vertices", "size"),
    [
        ("blobs/poisson", "bf48e8361292b36b", "u", 1083, 1.126500),
        ("blobs/vector-poisson", "5ea866c040e53251", "v", 1001, 0.856699),
        pytest.param(
            "blobs/barkley", "f493c5c7e7041c57", "u", 904, 0.481905, marks=pytest.mark.slow
        ),
        ("blobs/navier-stokes", "a3c9127187c63475", "vorticity", 909, 2.311813),
        ("sphere/shallow-water", "5c98dde138b3084a", "velocity", 642, 0.151220),
    ],
)
def test_the_tasks_are_frozen(task, fingerprint, field, vertices, size):
    """The first trajectory's root mean square, as the published tasks hold it."""
    recipe = task_recipe(task)
    (first,) = make_generator(recipe).made([0])
    assert (recipe.fingerprint, first.domain.mesh.vertex_count) == (fingerprint, vertices)
    assert np.sqrt(np.mean(first.values[field] ** 2)) == pytest.approx(size, rel=1e-5)


def test_the_error_is_estimated_where_the_truth_is_coarsest(monkeypatch):
    """The smaller mesh is refined once more, and so has the finer truth."""
    rng = np.random.default_rng(0)
    small, large = (Polyhedron("", Blob.sphere().mesh(rng, count)) for count in (800, 900))
    recipe = CoreRecipe.of("poisson", mesh="", trajectories=3)
    generator = make_generator(recipe, Polyhedra([[small], [large], [small]]))
    monkeypatch.setattr(generator, "compared", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        _ = generator.estimate
    assert generator.name_of(generator.compared.call_args.args[0][0]) is large


@pytest.mark.parametrize(("pde", "limit"), [("navier-stokes", 0.02), ("vector-poisson", 0.004)])
def test_truth_converges_on_a_polyhedron_with_sharp_corners(tmp_path, pde, limit):
    rng = np.random.default_rng(0)
    rough = Blob.draw(rng).mesh(rng, 150)
    trimesh.Trimesh(rough.vertices, rough.faces).export(file := tmp_path / "rough.obj")
    options = QUICK[pde] | {"refinements": 3, "trajectories": 3}
    data = generate(tmp_path / "d", mesh=file, pde=pde, **options)
    assert data.header.estimated_error["state"] < limit


def test_the_command_shows_its_check_counts_the_vertices_and_advises_only_what_is_allowed(
    cli, tmp_path
):
    command = ["generate", "--pde", "poisson", "--trajectories", "3", "--out"]
    said = cli(*command, tmp_path / "a", "--surface", "blobs", "--resolution", "200")
    assert "Checking the truth" in said.err
    counts = curvbench.Dataset(tmp_path / "a").domains.vertex_counts
    assert f"on {counts.min()} to {counts.max()} vertices" in said.out
    said = cli(*command, tmp_path / "b", "--mesh", save(tmp_path / "m.obj"), "--refinements", "3")
    assert "was scaled" in said.out
    assert "--keep-units" not in said.out


def test_a_solve_too_large_for_the_memory_is_refused_before_any_meshing(tmp_path, monkeypatch):
    monkeypatch.setattr("curvbench.core.limits.free_memory", lambda: 16e9)
    monkeypatch.setattr("curvbench.manifolds.families.blobs.Blob.mesh", None)
    with pytest.raises(CurvbenchError, match="110,000 vertices needs about"):
        generate(tmp_path / "d", surface="blobs", pde="navier-stokes", resolution=100_000)
