"""A result belongs to the code and weights that it names."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import zarr
from safetensors.numpy import save_file
from torch import nn

import curvbench
from curvbench import CurvbenchError, Predictor, Result, evaluate, sweep
from curvbench.baselines.attention.la2former import LA2Former
from curvbench.core.fingerprints import fingerprint
from curvbench.models.registry import find_model

MODEL = """
import curvbench
{imports}

class Mine(curvbench.Predictor):
    def predict(self, inputs):
        {inner}
        return inputs.current * gain()
"""
HELPER = "SETTINGS = {'gain': 1.0}\ndef gain():\n    return SETTINGS['gain']\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("gains.py").write_text(HELPER)
    Path("mine.py").write_text(MODEL.format(imports="from gains import gain", inner=""))
    importlib.invalidate_caches()
    yield
    for name in "mine", "gains":
        sys.modules.pop(name, None)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def digest(model="mine.py:Mine"):
    return find_model(model).source_digest


def test_editing_an_imported_file_makes_another_model(project, small):
    asked = {"models": ["mine.py:Mine"], "tasks": [str(small().path)]}
    (first,) = sweep("runs", **asked)
    edit("gains.py", "1.0", "1.1")
    again, other_seed = sweep("runs", **asked, seeds=[0, 1])
    assert first.metrics != again.metrics == other_seed.metrics
    (table,) = curvbench.write_leaderboard("runs", "site")
    assert sorted(len(row.runs) for row in table.rows) == [1, 2]
    with pytest.raises(CurvbenchError, match="code that it imports"):
        evaluate("mine.py:Mine", from_run=first, probes="rigid")
    assert not curvbench.Result.load(first.file).probes


def test_an_import_within_a_function_counts_before_and_after_it_has_run(project, small):
    Path("mine.py").write_text(MODEL.format(imports="", inner="from gains import gain"))
    before = digest()
    assert evaluate("mine.py:Mine", data=small()).settings["source"] == before == digest()
    sys.modules.pop("gains")
    edit("gains.py", "1.0", "1.1")
    assert digest() != before


@pytest.mark.parametrize(
    ("helper", "imports", "inner"),
    [
        ("wave", "from wave import gain", ""),  # Python has a module of this name too.
        ("gains", "import importlib", "gain = importlib.import_module('gains').gain"),
        ("gains", "if __name__ == '__main__': pass\nelse: import gains", ""),
    ],
)
def test_a_helper_counts_however_it_is_imported(project, monkeypatch, helper, imports, inner):
    monkeypatch.setitem(sys.modules, helper, None)  # so that it is put back as it was
    del sys.modules[helper]
    Path("gains.py").rename(f"{helper}.py")
    Path("mine.py").write_text(MODEL.format(imports=imports, inner=inner))
    before = digest()
    edit(f"{helper}.py", "1.0", "1.1")
    assert digest() != before


def test_comments_docstrings_and_layout_make_no_other_model(project):
    before = digest()
    edit(
        "mine.py",
        "class Mine(curvbench.Predictor):",
        '# A note\nclass Mine(curvbench.Predictor):\n    "Doc."',
    )
    edit("gains.py", "return SETTINGS['gain']", 'return (\n        SETTINGS["gain"]  # why\n    )')
    assert digest() == before == digest(importlib.import_module("mine").Mine)


@pytest.mark.parametrize("is_seen_first", [False, True])
@pytest.mark.parametrize(
    ("old", "new"), [("* gain()", "/ gain()"), ("POWER = 1", "POWER = 2"), ("[1]", "[2]")]
)
def test_a_file_edited_after_its_import_does_not_lend_its_digest(project, is_seen_first, old, new):
    edit("mine.py", "gain()", "gain() ** POWER * W[0]\nPOWER = 1\nW = [1]")
    loaded = importlib.import_module("mine").Mine
    before = digest(loaded) if is_seen_first else None
    edit("mine.py", old, new)
    assert digest(loaded) != digest()
    assert before in (None, digest(loaded))


def test_two_folders_may_each_have_a_helper_of_one_name(project, small):
    scores = []
    for folder, gain in ("a", "1.0"), ("b", "1.1"):
        Path(folder).mkdir()
        Path(folder, "mine.py").write_text(Path("mine.py").read_text())
        Path(folder, "gains.py").write_text(HELPER.replace("1.0", gain))
        scores.append(evaluate(f"{folder}/mine.py:Mine", data=small()).metrics["paper_l2"])
    assert scores[0] == 100 != scores[1]


def from_cell(text):
    exec(text, cell := {"__name__": "notebook"})
    return digest(cell["Mine"])


def test_classes_from_notebook_cells_and_factories():
    text = "LOG = []\n" + HELPER + MODEL.format(imports="", inner="LOG.append(1)")
    versions = [text, text.replace("1.0", "1.1"), text.replace("* gain", "/ gain")]
    assert len(set(map(from_cell, versions))) == 3
    assert from_cell("# note\n" + text) == from_cell(text)

    def make(factor):
        class Scaled(Predictor):
            def predict(self, inputs):
                return inputs.current * factor["value"]

        return digest(Scaled)

    assert make({"value": 1}) == make({"value": 1}) != make({"value": 2})


def test_a_run_with_an_earlier_releases_digest_is_accepted_by_its_score(project, small):
    path = evaluate("mine.py:Mine", data=small(), out="runs").file
    entries = json.loads(path.read_text())
    entries["settings"]["source"] = fingerprint(Path("mine.py").read_text())
    path.write_text(json.dumps(entries))
    assert evaluate("mine.py:Mine", from_run=path, probes="rigid").probes["rigid"]["status"] == "ok"
    edit("gains.py", "1.0", "1.002")
    with pytest.raises(CurvbenchError, match="is not what it was"):
        evaluate("mine.py:Mine", from_run=path, probes="curvature")


class Features(nn.Module):
    own_seeds = iter(range(1000))  # Each differs from the last, but the test repeats.

    def __init__(self, in_channels, out_channels, sizes=(8, 8), is_seeded=True):
        super().__init__()
        assert isinstance(sizes, tuple)
        generator = None if is_seeded else torch.Generator().manual_seed(next(self.own_seeds))
        self.B = torch.randn(in_channels, sizes[0], generator=generator)  # no buffer
        self.map = nn.Linear(sizes[0], out_channels)

    def forward(self, x, geometry):
        return self.map(x @ self.B)


def test_a_reloaded_model_scores_as_it_did_or_is_refused(small, tmp_path):
    options = {"data": small(), "epochs": 5, "lr": 0.05, "probes": "curvature"}
    first = evaluate(Features, out=tmp_path / "a", **options)
    assert first.settings["model_args"]["sizes"] == [8, 8]
    assert evaluate(Features, from_run=first, probes="curvature").probes == first.probes
    lost = evaluate(Features, out=tmp_path / "b", model_args={"is_seeded": False}, **options)
    for use in (
        lambda: evaluate(Features, from_run=lost, probes="curvature"),
        lambda: curvbench.plot(small(), tmp_path / "a.png", run=lost, model=Features),
        lambda: curvbench.predict(lost, tmp_path / "p", initial="x", model=Features),
    ):
        with pytest.raises(CurvbenchError, match="register_buffer"):
            use()
    assert curvbench.Result.load(lost.file) == lost


def test_another_runs_weights_are_refused(small, tmp_path):
    one, other = (evaluate("resnet", data=small(), epochs=n, out=tmp_path) for n in (1, 5))
    (tmp_path / other.weights).replace(tmp_path / one.weights)
    with pytest.raises(CurvbenchError, match="not the same model"):
        evaluate(from_run=one, probes="rigid")


def test_a_built_in_is_one_run_however_it_is_named(small, tmp_path):
    names = ["la2former", LA2Former, "curvbench.baselines.attention.la2former:LA2Former"]
    planned = sweep(tmp_path, models=names, tasks=small(), dry_run=True)
    assert [(run.model, run.settings["lr"]) for run in planned] == [("la2former", 0.02)]


@pytest.mark.parametrize("size", [5, 8, 20])
def test_a_step_on_many_shapes_has_the_batch_size_that_is_recorded(small, size):
    train = small("shapes", trajectories=60).samples("train")
    steps = train.steps(size, np.random.default_rng(0))
    sizes = sorted(sum(len(batch.index) for batch in step) for step in steps)
    assert sizes == [43 % size] + [size] * (43 // size)


CELL = """
import argparse, functools, time, numpy as np, torch, curvbench
class Config:
    def __init__(self, k):
        self.k = k
{}
class Mine(curvbench.Predictor):
    _share = 1
    def predict(self, inputs):
        return X.k, X
"""


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("X = argparse.Namespace(k=1)", "k=1", "k=2"),
        ("X = Config(1)", "Config(1)", "Config(2)"),
        ("X = torch.sin", "sin", "tanh"),
        ("X = np.sin", "sin", "cos"),
        ("X = torch.nn.LeakyReLU(0.1)", "0.1", "0.9"),
        ("class D(dict): __getattr__ = dict.__getitem__\nX = D(k=1)", "k=1", "k=2"),
        ("X = {1, 2}", "2}", "3}"),
        ("X = np.ones(3)", "ones", "zeros"),
        ("@functools.lru_cache\ndef X(): return 4", "return 4", "return 5"),
        ("X = 0", "_share = 1", "_share = 2"),
        ("X = {'model': {'blocks': [{'width': 8}]}}; X['self'] = X", "8", "9"),
        ("import enum\nX = enum.Enum('Pool', 'MEAN MAX').MEAN", ").MEAN", ").MAX"),
        ("C = argparse.Namespace(w=8)\ndef X(): return dict(**vars(C))", "8", "9"),
        ("C = argparse.Namespace(w=8)\ndef X(): return getattr(C, 'w', 1)", "8", "9"),
        ("class C: __slots__ = ('k',)\nX = C(); X.k = 8", "8", "9"),
        ("class C(Config):\n def f(self): return self.k\nX = C(8).f", "8", "9"),
        ("class X:\n @functools.cached_property\n def k(self): return 8", "8", "9"),
        ("def X(): return torch.nn.Conv1d(1, 1, 3, stride=2)", "stride", "dilation"),
        ("W = 8\ndef X():\n class C: w = W", "8", "9"),
        ("X = 'lab/small'", "small", "large"),
        ("X = torch.float32", "32", "64"),
        ("X = torch.distributions.Normal(0, 8)", "8", "9"),
        ("X = torch.nn.Parameter(torch.ones(3))", "ones", "zeros"),
        ("X = range(8)", "8", "9"),
    ],
)
def test_values_that_a_model_reads_count(line, old, new):
    text = CELL.format(line)
    one, same, other = map(from_cell, (text, text, text.replace(old, new)))
    assert one == same != other


@pytest.mark.parametrize("line", ["X = torch.device('cuda:0')", "X = 'cuda:0'", "X = '/data/0'"])
def test_devices_and_folders_do_not_count(line):
    assert from_cell(CELL.format(line)) == from_cell(CELL.format(line.replace("0", "1")))


def in_a_file(line):
    Path("mine.py").write_text(CELL.format(f"import os, sys\n{line}"))
    return digest()


@pytest.mark.parametrize(
    "line",
    [
        "def X(): return os.environ['WIDTH']",
        "X = np.ones(int(os.environ['WIDTH']))",
        "ARGS = argparse.Namespace(w=int(os.getenv('WIDTH')))\nX = torch.randn(ARGS.w)",
        "X = {'w': os.getenv('WIDTH'), 'on': 'cuda' if torch.cuda.is_available() else 'cpu'}",
        "X = os.getenv('WIDTH')\ndef timed():\n    X = time.time()",
        "W = os.getenv('WIDTH')\nX = {'width': W, 'started': time.time()}",
        "X = dict(width=os.getenv('WIDTH'), has_gpu=torch.cuda.is_available())",
    ],
)
def test_what_a_file_takes_from_outside_counts(project, monkeypatch, line):
    digests = []
    for width in "889":
        monkeypatch.setenv("WIDTH", width)
        digests.append(in_a_file(line))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    "line",
    [
        "X: int = time.time_ns()",
        "import datetime; X = [datetime.datetime.today(), np.random.default_rng(), object()]",
        "X = torch.randn(3)",
        "X = 1\n'A string as a comment, {}.'",
    ],
)
def test_what_a_file_takes_from_the_clock_or_at_random_does_not_count(project, line):
    digests = set()
    for number in "01":
        digests.add(in_a_file(line.replace("{}", number)))
    assert len(digests) == 1


@pytest.mark.slow
def test_a_scripts_seed_and_driver_do_not_count(project):
    script = CELL.format("T0 = time.time()") + (
        "import sys; X = argparse.Namespace(k=sys.argv[1], seed=sys.argv[2])\n"
        "if __name__ == '__main__':\n"
        "    from curvbench.models.registry import find_model\n"
        "    print(find_model(Mine).source_digest)\n"
    )
    digests = []
    for text, arguments in (script, "a 0"), (script + "    x = 1", "a 1"), (script, "b 0"):
        Path("script.py").write_text(text.replace(" torch,", ""))
        digests.append(subprocess.check_output([sys.executable, "script.py", *arguments.split()]))
    assert digests[0] == digests[1] != digests[2]


RESTLESS = """
import torch
from torch_geometric.nn import MessagePassing
STATE, COUNT = {"calls": 0}, 0

def count():
    global COUNT
    COUNT += 1

class Layer(MessagePassing):
    def forward(self, x, edges):
        return self.propagate(edges, x=x)

class Mine(torch.nn.Module):
    built = 0
    def __init__(self, in_channels, out_channels):
        super().__init__()
        Mine.built += 1
        Mine.last = in_channels
        self.map, self.layer = torch.nn.Linear(in_channels, out_channels), Layer()

    def forward(self, x, geometry):
        count()
        STATE["calls"] += 1
        return self.layer(self.map(x), geometry.edges) + 0 * COUNT
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_a_run_itself_changes_makes_no_other_model(project, small):
    Path("mine.py").write_text(RESTLESS)
    runs = sweep("runs", models="mine:Mine", tasks=small(), seeds=[0, 1, 2], epochs=1)
    assert {(run.status, run.settings["source"]) for run in runs} == {("ok", digest())}
    assert evaluate("mine:Mine", from_run=runs[0], probes="rigid").probes["rigid"]["status"] == "ok"


def test_a_solver_that_samples_from_its_own_generator_is_not_refused(small, tmp_path):
    class Noisy(Predictor):
        def fit(self, problem, train):
            self.rng = np.random.default_rng(0)

        def predict(self, inputs):
            return inputs.current + 0.05 * self.rng.normal()

    (run,) = sweep(tmp_path, models=Noisy, tasks=small())
    assert "rigid" in evaluate(Noisy, from_run=run, probes="rigid").probes
    assert curvbench.plot(run=run, model=Noisy, out=tmp_path / "a.png").exists()


def test_edited_data_are_other_data(own_copy, tmp_path):
    first = evaluate("linear", data=own_copy, out=tmp_path)
    zarr.open_array(own_copy / "u", mode="r+")[3] *= 2
    with pytest.warns(curvbench.CurvbenchWarning, match="was edited"):
        second = evaluate("linear", data=own_copy, out=tmp_path)
    assert first.fingerprint != second.fingerprint
    assert (first.settings["scaling"], len(list(tmp_path.glob("*.json")))) == (2, 2)


READS = """
import functools, json, pathlib, numpy as np, curvbench
from safetensors.numpy import load_file
def read():
    return {read}
{top}
class Mine(curvbench.Predictor):
    def predict(self, inputs):
        return inputs.current * {use}
"""
JSON = "json.loads(pathlib.Path('settings' + '.json').read_text())"


def write_settings(gain):
    Path("settings.json").write_text(str(gain))
    save_file({"gain": np.array([gain])}, "settings.safetensors")


@pytest.mark.parametrize(
    ("model", "read", "top", "use"),
    [
        ("mine.py:Mine", JSON, "GAIN = read()", "GAIN"),
        ("mine.py:Mine", JSON, "", "read()"),
        ("mine:Mine", JSON, "", "read()"),
        ("mine.py:Mine", "load_file('settings.safetensors')['gain']", "", "read()"),
    ],
    ids=["at import", "in a run", "as a module", "by a native reader"],
)
def test_a_file_that_is_edited_between_seeds_gives_two_rows(project, small, model, read, top, use):
    Path("mine.py").write_text(READS.format(read=read, top=top, use=use))
    asked = {"models": [model], "tasks": [small()]}
    write_settings(1.0)
    first, _ = sweep("runs", seeds=[0, 1], **asked)
    assert {run.status for run in sweep("runs", seeds=[0, 1], dry_run=True, **asked)} == {"ok"}
    write_settings(1.1)
    (again,) = sweep("runs", **asked)
    assert again.score > first.score == Result.load(first.file).score
    evaluate(model, data=small(), seed=2, out="runs")
    (table,) = curvbench.write_leaderboard("runs", "site")
    assert [[run.seed for run in row.runs] for row in table.rows] == [[0, 1], [0, 2]]
    assert table.rows[0].label != table.rows[1].label
    with pytest.raises(CurvbenchError, match="is not what it was"):
        evaluate(model, from_run=first, probes="rigid")


@pytest.mark.parametrize(
    ("model", "read", "top"),
    [
        ("mine:Mine", JSON, "read = functools.cache(read)"),
        ("mine.py:Mine", "print('a line', file=open('log.txt', 'a')) or 1", ""),
        (
            "mine.py:Mine",
            "np.load('c.npy') if pathlib.Path('c.npy').exists() else np.save('c', 1) or 1",
            "",
        ),
    ],
    ids=["read once", "a log", "a cache"],
)
def test_what_a_model_remembers_or_writes_parts_no_seeds(project, small, model, read, top):
    Path("mine.py").write_text(READS.format(read=read, top=top, use="read()"))
    write_settings(1.0)
    first, second = (evaluate(model, data=small(), seed=seed) for seed in (0, 1))
    assert (first.settings, second.division) == (second.settings, None)


def test_a_checkpoint_from_before_an_edit_of_the_settings_is_not_resumed(project, small):
    def network(in_channels, out_channels):
        width = json.loads(Path("settings.json").read_text())
        return nn.Sequential(nn.Linear(in_channels, 4), nn.ELU(width), nn.Linear(4, out_channels))

    def stop(now):
        if now.number == 2:
            raise KeyboardInterrupt

    write_settings(1.0)
    with pytest.raises(KeyboardInterrupt):
        evaluate(network, data=small(), epochs=3, out="runs", callbacks=stop)
    write_settings(5.0)
    run = evaluate(network, data=small(), epochs=3, out="runs")
    assert run.metrics == evaluate(network, data=small(), epochs=3).metrics


def test_the_digest_of_a_source_is_the_same_on_every_python(project):
    """`ast.unparse` and `ast.dump` of this text differ between 3.11, 3.12 and 3.13."""
    inner = "f'{inputs!r:>{9}} {\"é\"}'; x = [y for y in (lambda: 1,)]; f'{x:.3f}'.upper()"
    Path("mine.py").write_text(MODEL.format(imports="", inner=inner), "utf-8")
    assert digest() == "f6b1e53810eed701-eaca204a"


@pytest.mark.slow
def test_a_file_with_cached_loops_can_be_imported_after_it_was_a_model(project, small):
    loop = "import numba\n@numba.njit(cache=True)\ndef gain():\n    return len([1.0])"
    Path("loops.py").write_text(MODEL.format(imports=loop, inner=""))
    assert evaluate("loops.py:Mine", data=small()).score == 100
    subprocess.run([sys.executable, "-c", "import loops; loops.gain()"], check=True)
