import csv
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from curvbench import write_leaderboard
from curvbench.core.text import printable
from curvbench.leaderboard.exports.latex import escape
from curvbench.leaderboard.papers import paper_tables
from curvbench.leaderboard.probing import Probed
from curvbench.leaderboard.ranking import rank
from curvbench.leaderboard.report import FILES
from tests.leaderboard.fabricated import HOSTILE, complete, hostile_runs, run, sampled, save

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = save(hostile_runs(), tmp_path_factory.mktemp("hostile"))
    write_leaderboard(folder, folder)
    return folder


def records(folder):
    with (folder / "leaderboard.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def compile_latex(path):
    flags = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "-draftmode"]
    done = subprocess.run(["pdflatex", *flags, path.name], cwd=path.parent, capture_output=True)
    assert done.returncode == 0, done.stdout[-1500:]
    assert b"Float too large" not in done.stdout


def test_every_form_has_the_same_figures_states_and_note(tmp_path, cli):
    errors = np.array([0.01, 0.02, 0.06])
    runs = [sampled("net", k * errors, seed=k, note="Coarser data.") for k in (1, 2)]
    runs += [run("wild", None, status="diverged"), run("fem", None, status="not-applicable")]
    out = cli("leaderboard", save(runs, tmp_path / "runs"), "--out", ".").out
    net, fem, wild, *absent = records(tmp_path)
    figures = [float(net[f"paper_l2{part}"]) for part in ("", "_std", "_low", "_high")]
    assert figures[:2] == pytest.approx([4.5, 3 / np.sqrt(2)])
    assert figures[2] < 4.5 < figures[3]
    assert (net["seeds"], net["note"]) == ("2", "Coarser data.")
    assert [x["status"] for x in (fem, wild, *absent)] == [
        *("not applicable", "diverged", "not run", "not run", "not run")
    ]
    for text in (out, *(Path(name).read_text("utf-8") for name in FILES if "csv" not in name)):
        text = re.sub("</?small>", "", text.replace(r"$\pm$", "±"))
        assert re.search(r"4\.50? ± 2\.1", text)
        assert f"{figures[2]}, {figures[3]:,.0f}" in text
        assert all(x in text for x in ("not applicable", "diverged", "not run", "Coarser data."))


def test_names_stay_text_in_markdown(hostile):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse((hostile / "leaderboard.md").read_text("utf-8"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    assert sum(token.type == "html_block" for token in tokens) == 1  # the signature
    cells = {"".join(child.content for child in children) for children in inline}
    assert cells >= set(map(printable, HOSTILE))


def test_names_stay_text_in_a_spreadsheet(hostile):
    rows = records(hostile)
    assert {row["model"].removeprefix("'") for row in rows} >= set(map(printable, HOSTILE))
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[-=+@]", cell)]


def test_names_stay_text_in_the_terminal(hostile, cli):
    out = cli("leaderboard", hostile).out
    assert "\x1b" not in out
    assert "{{ 7*7 }} [bold]" in out


@needs_latex
def test_latex_compiles_with_any_name_alone_and_within_a_paper(hostile, tmp_path):
    letters = "".join(map(chr, [*range(0x400), *get_builtin_uni2latex_dict()]))
    names = [letters[start : start + 12] for start in range(0, len(letters), 12)] + ["W" * 9000]
    runs = [run(name, 1.0, task="wrinkle/heat", note="W" * 9000) for name in names]
    runs += [run("a", 1.0, task=f"many/{n}", fingerprint=str(n)) for n in range(20)]
    write_leaderboard(save([*runs, *hostile_runs()], tmp_path), tmp_path)
    compile_latex(tmp_path / "leaderboard.tex")
    (hostile / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
        r"\input{leaderboard}\typeout{The paper goes on.}\end{document}"
    )
    compile_latex(hostile / "paper.tex")
    assert "The paper goes on." in (hostile / "paper.log").read_text()


def test_latex_spells_what_it_can_and_keeps_the_rest_apart():
    assert escape("é_λ模") == r"\'e\_\ensuremath{\lambda}{[U+6A21]}"


@needs_latex
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_latex_prints_what_would_be_markup_as_it_stands(tmp_path):
    name = '[1]*a--b---c<d>|"e"#%&{f}\\input'
    write_leaderboard(save([run("a", 1.0), run(name, 2.0)], tmp_path), tmp_path, metric="rel_l2")
    flags = ["-interaction=nonstopmode", "-no-shell-escape"]
    subprocess.check_output(["pdflatex", *flags, "leaderboard.tex"], cwd=tmp_path)
    printed = subprocess.check_output(["pdftotext", "leaderboard.pdf", "-"], cwd=tmp_path)
    assert name in printed.decode().replace(" ", "")


def test_probes_are_averaged_over_seeds_and_one_divergence_shows():
    first, second = complete("a", 2), complete("a", 4, seed=1)
    second.probes["rollout"] = {"status": "diverged", "rel_l2": [0.015], "diverged_at": 2}
    second.probes["remesh"] = {"status": "failed", "message": "No memory."}
    del second.probes["rigid"]
    (table,) = rank([first, second, complete("a", 90, seed=2, probes={})])
    probed = Probed(table.rows[0])
    assert probed.unchanged.value == pytest.approx(3)
    assert probed.curve.errors == pytest.approx([0.01])
    assert probed.rollout.text == "diverged at step 2"
    assert [probed.one_step(name).text for name in ("finer", "rigid", "remesh")] == [
        *("6 (2 seeds)", "4 (1 seed)", "failed (1 of 2 seeds)")
    ]


def test_the_papers_figures_are_quoted_beside_their_tasks_and_never_ranked(tmp_path):
    for paper in paper_tables():
        assert {len(row) for row in paper.rows} == {1 + len(paper.tasks) * len(paper.norms)}
    (table,) = write_leaderboard(
        save([run("a", 1.0, task="flat/navier-stokes@12ab")], tmp_path), tmp_path
    )
    text = (tmp_path / "leaderboard.md").read_text("utf-8")
    assert "| LA2Former | 0.0054 |" in text.partition("They come from other data")[2]
    assert "Curv-GT" not in text
    assert [row.label for row in table.rows] == ["a"]
