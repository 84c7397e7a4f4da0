"""A report replaces an earlier one whole, and nothing else."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from curvbench import CurvbenchError, draw_results, write_leaderboard
from curvbench.leaderboard.report import FILES
from tests.leaderboard.fabricated import CPU, SECONDS, run, save

OWN_WORK = "<title>curvbench leaderboard</title> My notes on the curvbench leaderboard"


@pytest.fixture
def runs(cli):
    return save([run("a", 1.0, cost={SECONDS: 0.1}, hardware=CPU)], Path("runs"))


def stored(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("name", [*FILES, "cost.pdf", "cost.png"])
def test_a_users_own_file_needs_overwrite_and_stops_the_whole_report(runs, cli, name):
    command = ["leaderboard", runs, "--out", ".", *["--figures"] * name.startswith("cost")]
    Path(name).write_text(OWN_WORK)
    assert f"{name} exists. Add --overwrite" in cli(*command).err
    assert stored(".") == {name: OWN_WORK.encode()}
    assert cli(*command, "--overwrite").code == 0
    assert Path(name).read_bytes() != OWN_WORK.encode()


def test_an_earlier_report_is_replaced_and_other_files_stay(runs, cli):
    Path("README.md").write_text(OWN_WORK)
    cli("leaderboard", runs, "--out", ".", "--figures")
    first = stored(".")
    save([run("b", 2.0, cost={SECONDS: 0.2}, hardware=CPU)], runs)
    assert cli("leaderboard", runs, "--out", ".", "--figures").code == 0
    assert [name for name, x in stored(".").items() if x == first[name]] == ["README.md"]


@pytest.mark.parametrize("name", ["index.html", "leaderboard.md", "leaderboard.tex"])
def test_an_edited_report_is_the_users(runs, cli, name):
    command, file = ["leaderboard", runs, "--out", "."], Path(name)
    cli(*command)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))  # as a checkout on Windows has it
    assert cli(*command).code == 0
    file.write_bytes(edited := file.read_bytes() + b"A caption of my own.\n")
    assert f"{name} exists. Add --overwrite" in cli(*command).err
    assert file.read_bytes() == edited
    assert cli(*command, "--overwrite").code == cli(*command).code == 0


def test_draw_results_keeps_a_users_own_figure(runs):
    Path("cost.png").write_text(OWN_WORK)
    with pytest.raises(CurvbenchError, match=r"cost\.png exists"):
        draw_results(runs, ".")
    assert list(stored(".")) == ["cost.png"]
    draw_results(runs, ".", overwrite=True)
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege")
def test_a_result_is_never_replaced(runs, cli):
    (result,) = runs.iterdir()
    result.rename("leaderboard.csv")
    result.symlink_to(Path("leaderboard.csv").absolute())
    assert "is an input" in cli("leaderboard", runs, "--out", ".", "--overwrite").err
    with pytest.raises(CurvbenchError, match="is an input"):
        write_leaderboard(runs, ".", overwrite=True)


def test_a_full_disk_leaves_the_whole_earlier_report(runs, cli):
    resource = pytest.importorskip("resource")
    cli("leaderboard", runs, "--out", "site")
    before, limits = stored("site"), resource.getrlimit(resource.RLIMIT_FSIZE)
    save([run("b", 2.0)], runs)
    import curvbench.leaderboard.figures  # noqa: F401, which may write Matplotlib's list of fonts

    for room in 0, 2000:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(CurvbenchError, match="Cannot write"):
                draw_results(runs, "site")
            with pytest.raises(CurvbenchError, match="Cannot write"):
                write_leaderboard(runs, "site")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert stored("site") == before
    assert len(list(Path("site").iterdir())) == len(FILES)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL")
def test_a_kill_at_the_last_file_leaves_the_whole_earlier_report(runs):
    write_leaderboard(runs, "site")
    before = stored("site")
    save([run("b", 2.0)], runs)
    code = """
import os, signal, curvbench, curvbench.leaderboard.exports.latex as latex
latex.render = lambda contents: os.kill(os.getpid(), signal.SIGKILL)
curvbench.write_leaderboard("runs", "site")
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert stored("site") == before
    write_leaderboard(runs, "site")
    assert sorted(path.name for path in Path("site").iterdir()) == sorted(FILES)
