"""Every command that writes, on a full disk, killed at any moment, and aimed at the wrong file."""

import multiprocessing
import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import pyvista

import curvbench
from curvbench.cli.main import main
from curvbench.core import atomic

resource = pytest.importorskip("resource")

SPHERE = "--surface sphere --pde heat --resolution 1 --trajectories 3"
TRAINING = "--budget smoke --lr 0.01 --out runs"
DRAWN = "png", "jpg", "gif", "pdf", "svg", "vtu", "pvd"
COMMANDS = {
    "generate": f"generate {SPHERE} --out old.zarr",
    "import": "import meshes files --targets p --out old.zarr",
    **{kind: f"plot d.zarr --out old.{kind}" for kind in DRAWN},
    "predict": "predict runs --initial x --steps 2 --out old.zarr",
    "predict-pvd": "predict runs --initial x --steps 2 --out old.pvd",
    "export": "export runs --out old.pt2",
    "evaluate": f"evaluate --model resnet --data d.zarr {TRAINING}",
    "probe": "evaluate --from RUN --probe rigid",
    "sweep": f"sweep --models resnet --tasks d.zarr --seeds 0,1 {TRAINING}",
    "leaderboard": "leaderboard runs --out site",
}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A folder with data, a run, a report and some files of the user's."""
    folder = tmp_path_factory.mktemp("earlier")
    for name, trajectories in ("d.zarr", 10), ("old.zarr", 4):
        options = {"pde": "heat", "resolution": 1, "steps": 2, "trajectories": trajectories}
        curvbench.generate(folder / name, surface="sphere", **options)
    curvbench.evaluate(
        "resnet", data=folder / "d.zarr", budget="smoke", lr=0.01, out=folder / "runs"
    )
    curvbench.write_leaderboard(None, folder / "site", with_published=True, tasks="torus/wave")
    for name in (*DRAWN, "pt2"):
        (folder / f"old.{name}").write_text("mine")
    (folder / "old_0001.vtu").write_text("mine")
    (folder / "files").mkdir()
    for index, rng in enumerate(np.random.default_rng(0).spawn(4)):
        ball = pyvista.Icosphere(nsub=1).scale(rng.uniform(1, 3, 3))
        ball["p"] = rng.normal(size=ball.n_points)
        ball.cast_to_unstructured_grid().save(folder / f"files/ball{index}.vtu")
    return folder


@pytest.fixture
def here(earlier, tmp_path):
    shutil.copytree(earlier, tmp_path, dirs_exist_ok=True)
    return tmp_path


def contents(folder):
    """Each file or dataset that a user would see, as its bytes."""
    found = {}
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith(".") for part in parts):
            name = parts[0] if parts[0].endswith(".zarr") else "/".join(parts)
            found[name] = found.get(name, b"") + path.read_bytes()
    return found


def in_danger(folder, arguments, cache, errors, limit, moment):
    os.chdir(folder)
    os.environ.update(CURVBENCH_CACHE=cache, LOKY_MAX_CPU_COUNT="1")
    os.dup2(errors.fileno(), 2)  # A pipe has no limit of size.
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1)
    changes = count()

    def die(event, details):
        is_change = event in ("os.rename", "os.remove", "shutil.rmtree", "ctypes.dlsym")
        # Nothing that is done within a scratch folder shows.
        if is_change and not all(".partial" in str(x) for x in details[: 1 + ("rename" in event)]):
            is_near = event != "ctypes.dlsym" or details[1] == "renameat2"
            if is_near and "__pycache__" not in str(details) and next(changes) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die)
    if limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    main(arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_earlier_files_survive_a_full_disk_and_a_kill(name, earlier, tmp_path):
    (run,) = earlier.glob("runs/*.json")
    arguments = COMMANDS[name].replace("RUN", f"runs/{run.name}").split()
    arguments += ["--overwrite"] * arguments[-1].startswith("old")
    before, context = contents(earlier), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "curvbench.plotting.plot", "torch._dynamo"])

    def attempt(limit=None, moment=None):
        folder = shutil.copytree(earlier, tmp_path / f"{limit}-{moment}")
        errors, end = context.Pipe(duplex=False)
        given = folder, arguments, os.environ["CURVBENCH_CACHE"], end, limit, moment
        (process := context.Process(target=in_danger, args=given)).start()
        process.join()
        said = os.read(errors.fileno(), 2**16).decode() if errors.poll() else ""
        return process.exitcode, said, contents(folder)

    code, said, whole = attempt()
    assert code == 0, said
    changed = [len(x) for key, x in whole.items() if x != before.get(key)]

    def assert_old_or_whole(after):
        assert after.keys() >= before.keys()
        for key in after.keys() & whole.keys():  # Times and dates differ from run to run.
            is_new = len(after[key]) == pytest.approx(len(whole[key]), rel=0.05)
            assert after[key] == before.get(key) or is_new or key not in before, key
            assert len(after[key]) > 0, key

    for limit in 0, min(changed) // 30, max(changed) - 200:
        code, said, after = attempt(limit=max(limit, 0))
        assert_old_or_whole(after)
        assert code == 1 or (limit and code == 0), said
        assert "Traceback" not in said
        assert code == 0 or "File too large" in said or "temporary" in said, said
    for moment in count():
        code, said, after = attempt(moment=moment)
        assert_old_or_whole(after)
        if code != -signal.SIGKILL:
            break
    assert (code, moment > 0) == (0, True), said


@pytest.mark.parametrize("name", [x for x in COMMANDS if "--out old" in COMMANDS[x]])
def test_no_file_is_replaced_unasked(name, here, cli):
    before = contents(here)
    assert "Add --overwrite" in cli(*COMMANDS[name].split()).err
    assert contents(here) == before


def test_a_picture_replaces_an_earlier_one_unless_that_was_edited(here, cli):
    for frame in 0, 1:
        assert cli("plot", "d.zarr", "--frame", frame, "--out", "new.svg").code == 0
    Path("new.svg").write_text(edited := Path("new.svg").read_text().replace("#ffffff", "#fffeee"))
    assert "Add --overwrite" in cli("plot", "d.zarr", "--out", "new.svg").err
    assert Path("new.svg").read_text() == edited


def test_no_frame_of_a_series_is_replaced_unasked(here, cli):
    Path("old.pvd").unlink()
    before = contents(here)
    assert "old_0001.vtu exists" in cli("plot", "d.zarr", "--out", "old.pvd").err
    assert contents(here) == before


@pytest.mark.parametrize(
    "command",
    [
        "predict runs --initial x --steps 1 --out d.zarr",
        "predict runs --initial x --steps 1 --out moved.zarr",
        "predict runs --initial x --steps 1 --mesh files/ball0.vtu --out files/../files/ball0.vtu",
        "predict runs --initial x --steps 1 --mesh link.vtu --out files/ball0.vtu",
        "predict runs --initial s_0001.vtu:u --steps 1 --out s_0001.vtu",
        "predict runs --initial s_0001.vtu:u --steps 1 --out s.pvd",
        "predict runs --initial x --source s.pvd:f --steps 2 --out s_0002.vtu",
    ],
)
def test_an_input_is_never_an_output(command, here, cli):
    shutil.copytree("d.zarr", "moved.zarr")
    Path("link.vtu").symlink_to("files/ball0.vtu")
    curvbench.plot("d.zarr", "s.pvd")
    before = contents(here)
    assert "is an input" in cli(*command.split(), "--overwrite").err
    assert contents(here) == before


@pytest.mark.parametrize(
    "command",
    [
        "plot d.zarr --out d.zarr/u/new.vtu",
        "plot d.zarr --out link/new.vtu",
        "evaluate --model persistence --data d.zarr --out d.zarr",
        "sweep --models persistence --tasks d.zarr --out d.zarr/runs",
    ],
)
def test_nothing_is_written_within_an_input(command, here, cli):
    Path("link").symlink_to("d.zarr")
    before = contents(here / "d.zarr")
    assert "is an input" in cli(*command.split()).err
    assert contents(here / "d.zarr") == before


def test_a_callback_cannot_replace_the_data_of_its_run(here, monkeypatch):
    monkeypatch.chdir(here)

    def regenerate(_):
        curvbench.generate("d.zarr", surface="sphere", resolution=1, trajectories=3, overwrite=True)

    before = contents(here)
    with pytest.raises(curvbench.CurvbenchError, match="is an input"):
        curvbench.evaluate("resnet", data="d.zarr", budget="smoke", out=None, callbacks=regenerate)
    assert contents(here) == before


@pytest.mark.parametrize("name", [x for x in COMMANDS if "--out" in COMMANDS[x]])
def test_a_path_that_the_disk_refuses_is_explained(name, here, cli):
    *command, out = COMMANDS[name].split()
    assert "name too long" in cli(*command, f"{'x' * 300}/{out}").err


def test_the_longest_name_is_written_and_a_broken_link_is_kept(here, cli):
    assert cli("plot", "d.zarr", "--out", "漢" * 80 + ".vtu").code == 0
    Path("link.vtu").symlink_to("unmounted/mine.vtu")
    assert "Add --overwrite" in cli("plot", "d.zarr", "--out", "link.vtu").err
    assert Path("link.vtu").is_symlink()


def test_a_disk_that_cannot_swap_folders_keeps_the_old_one_until_the_new_is_in(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    (target := tmp_path / "target").mkdir()
    (target / "old").touch()
    with pytest.raises(FileNotFoundError):
        atomic.replace_folder(tmp_path / "new", target)
    assert [path.name for path in tmp_path.rglob("*")] == ["target", "old"]
    (tmp_path / "new").mkdir()
    atomic.replace_folder(tmp_path / "new", target)
    assert not list(target.iterdir())
    assert (tmp_path / "new/old").exists()
