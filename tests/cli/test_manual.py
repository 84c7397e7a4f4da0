"""The manual's `sh` and `python` examples run as they are written, and raise no false alarm."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pyvista
import trimesh
from scipy.spatial import KDTree

import curvbench

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

ROOT = Path(__file__).parents[2]
QUICK_PAGES = [
    "introduction.md",
    "training.md",
    "surrogates.md",
    "flat.md",
    "leaderboard.md",
    "your-loop.md",
    "solvers.md",
    "layers.md",
    "models.md",
]
SLOW_PAGES = [
    "your-model.md",
    "your-recipe.md",
    "experiments.md",
    "core/README.md",
    "tasks.md",
    "your-problem.md",
    "your-results.md",
    "targets.md",
    "probes.md",
    "clusters.md",
    "figures.md",
    "verification.md",
    "papers.md",
]


@pytest.mark.parametrize(
    "page", [*QUICK_PAGES, *(pytest.param(page, marks=pytest.mark.slow) for page in SLOW_PAGES)]
)
def test_examples(page, cli):
    follow(ROOT / "docs" / page, cli, {})


@pytest.mark.slow
def test_the_readme_with_less_training_and_data(cli):
    trimesh.creation.annulus(1, 2, 1).export("part.stl")
    smoke = ["--budget", "smoke"]
    less = {"evaluate": smoke, "sweep": smoke, "generate": ["--trajectories", 3, "--remesh", 300]}
    follow(ROOT / "README.md", cli, less)
    assert "MyModel" in Path("leaderboard/leaderboard.tex").read_text("utf-8")


def test_the_researchers_tutorial_quotes_its_example():
    code = (ROOT / "examples/graph_model.py").read_text("utf-8").split("\n", 2)[2]
    assert code in (ROOT / "docs/your-paper.md").read_text("utf-8")


@pytest.mark.slow
def test_the_researchers_tutorial_with_less_training(cli):
    page = ROOT / "docs/your-paper.md"
    follow(page, lambda *words: cli(*words, *["--train-steps", 2] * ("--tune" in words)), {})
    table = Path("paper/leaderboard.tex").read_text("utf-8").partition("\\midrule")[2]
    table = table.partition("\\bottomrule")[0]
    rows = re.findall(r"^(.+?) [&{]", table, re.M)
    assert rows == ["Ours", "Ours (1 layer)", "gat", "diffusionnet", "fem", "meshfree"]
    assert (table.count("\\textbf"), table.count("\\underline")) == (2, 2)
    for figure in "training", "loss", "rollout", "cost", "data", "fields":
        assert Path(f"paper/{figure}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_the_engineers_tutorial_ends_on_top_of_the_original_file(cli):
    less = {
        "generate": ["--trajectories", 8, "--dt", 40, "--steps", 2],
        "evaluate": ["--budget", "smoke", "--lr", 0.001],
    }
    follow(ROOT / "docs/your-part.md", cli, less)
    part, surrogate = pyvista.read("coil.stl"), curvbench.load("coil-run")
    answer, check = (pyvista.read(max(Path(name).glob("*.vtu"))) for name in ("answer", "check"))
    for written in (answer, check):
        np.testing.assert_array_equal(written.points, part.points)
        np.testing.assert_array_equal(written.cell_connectivity, part.regular_faces.ravel())
    gaps, vertex = KDTree(surrogate.mesh.vertices).query(part.points)
    assert not gaps.any()
    temperature = pyvista.read("coil-at-80s.vtp")["temperature"]
    np.testing.assert_allclose(temperature, surrogate.rollout(hot=400, q=1.5).u[-1, vertex])
    is_upper_end = np.linalg.norm(part.points - [-30, 0, 15 * np.pi], axis=1) < 6.01
    assert temperature[is_upper_end].tolist() == [400] * 8
    true = surrogate.dataset.trajectory(int(np.argmax(surrogate.dataset.split == 2)))
    free = surrogate.rollout(hot=true.hot, q=true.q)
    np.testing.assert_allclose(check["truth"], true.u[-1, vertex])
    np.testing.assert_allclose(check["prediction"], free.u[-1, vertex], rtol=1e-5)
    np.testing.assert_allclose(check["error"], check["prediction"] - check["truth"], atol=1e-4)


def follow(page, cli, more_options):
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text, {})
            continue
        for line in text.replace("\\\n", "").splitlines():
            match shlex.split(line, comments=True):
                case ["curvbench", *arguments]:
                    outcome = cli(*arguments, *more_options.get(arguments[0], []))
                    assert outcome.code == 0, outcome.err
                    # The README has an STL file welded and remeshed, which is rightly announced.
                    assert not re.search("Warning: (?!The mesh was changed)", outcome.err)
                case ["python", *arguments]:
                    done = subprocess.run([sys.executable, *arguments], stderr=subprocess.PIPE)
                    assert done.returncode == 0, done.stderr
                    assert b"CurvbenchWarning" not in done.stderr
                case words:
                    assert not words
