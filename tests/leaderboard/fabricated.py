"""Results that no model made, for testing reports."""

import base64
from dataclasses import replace

import numpy as np

from curvbench import Result
from curvbench.datasets.protocols import ONE_STEP_METRICS, PROTOCOLS
from curvbench.evaluation.results.pictures import Scene
from curvbench.evaluation.results.upgrades import class_named, protocol_of
from curvbench.scoring.metrics import reduce

CPU = {"processor": "Slow", "cores": 2, "device": "cpu", "threads": 1}
GPU = {"processor": "Quick", "cores": 16, "device": "Big GPU", "threads": 1}
SECONDS = "inference_seconds_per_sample"
STEP_RATIO = (0.4, 0.1, 0.01)  # each level's error
HOSTILE = [
    "</script><img src=x onerror=\"document.title='run'\"><!--",
    "=SUM(A1);@x",
    "a|b *c* _d_ `e` [f](g) &amp; ~~h~~ \\",
    r"\input{x} 50% $&#^~_{ --- ?` [1]",
    "Müller–Łø λ 模型 😀",
    "two\nlines \x1b[31m \u202e \ud800",
    "{{ 7*7 }} [bold] 'it\"s' $(true)",
]


def run(model, error, division="cpu", **changes):
    """Its budget class and protocol follow from its `division` and its metrics, as in format 1."""
    plain = Result(
        model=model,
        task="torus/heat",
        seed=0,
        budget="cpu",
        status="ok",
        fingerprint="abc",
        settings={},
        protocol=protocol_of(changes.get("task", ""), changes.get("metrics", {})),
        budget_class=division and class_named(division),
        metrics=dict.fromkeys(ONE_STEP_METRICS, error),
    )
    return replace(plain, **changes)


def sampled(model, errors, references=1.0, **changes):
    """With these squared errors on the test samples."""
    terms = np.stack(np.broadcast_arrays(errors, references), axis=1).astype(float)
    scores = {metric: float(reduce(metric, terms)) for metric in ONE_STEP_METRICS}
    samples = dict.fromkeys(ONE_STEP_METRICS, terms.tolist())
    return run(model, None, metrics=scores, samples=samples, **changes)


def complete(model, level, **changes):
    """With samples, costs, every probe, and a picture for `keep_scene`."""
    one_step = {"status": "ok", "paper_l2": 2 * level}
    bands = [{"name": name, "area_share": 0.5, "paper_l2": level} for name in ("flat", "positive")]
    times = {"inference_seconds_per_sample": 0.004, "fem_inference_seconds_per_sample": 0.001}
    probes = {
        "rollout": {"status": "ok", "rel_l2": [level / 400, level / 200], "diverged_at": None},
        "resolution": {"status": "ok", "coarser": one_step, "finer": one_step},
        **dict.fromkeys(("remesh", "rigid", "frequency"), one_step),
        "curvature": {"status": "ok", "bands": bands},
        "cost": {"status": "ok", **times, "break_even_solves": "never"},
    }
    usual = {
        "probes": probes,
        "picture": picture(level),
        "cost": {"parameters": 1000, "training_seconds": 5, "inference_seconds_per_sample": 0.004},
        "hardware": CPU,
        "groups": [0, 0, 1, 1, 2],
    }
    return sampled(model, level * np.array([0.8, 0.9, 1, 1.1, 1.2]) / 100, **usual | changes)


def raced(model, error, milliseconds, task="blobs/barkley", pace=1, cold=1, **changes):
    """On a core task, with the cost probe.

    The solver's error times its milliseconds is 0.4 on every level, and preparing a shape takes it
    ten times as long. `cold` is that factor for the model, and `pace` slows the whole machine.
    """
    front = [
        {"refinements": n, "error": e, "seconds": pace * 4e-4 / e, "seconds_cold": pace * 4e-3 / e}
        for n, e in enumerate(STEP_RATIO)
    ]
    within, seconds = np.clip(error, STEP_RATIO[-1], STEP_RATIO[0]), pace * milliseconds / 1000
    speedup = float(0.4 / within / milliseconds)
    probe = {
        "status": "ok",
        "error": error,
        SECONDS: seconds,
        "seconds_cold": cold * seconds,
        "front": front,
        "speedup": speedup,
        "speedup_cold": 10 * speedup / cold,
        "beyond_front": {-1: "more accurate", 0: None, 1: "less accurate"}[np.sign(error - within)],
        "break_even_solves": "never",
    }
    probe |= {
        f"{x}_interval": [probe[x] / 1.1, probe[x] * 1.1] for x in ("speedup", "speedup_cold")
    }
    scored = PROTOCOLS["core"].metrics
    terms = [[(k * error) ** 2, 1.0] for k in (0.9, 0.95, 1, 1.05, 1.1)]
    usual = {
        "task": task,
        "fingerprint": task.replace("/", "-"),
        "settings": {"model": model, "train_steps": 2000},
        "metrics": dict.fromkeys(ONE_STEP_METRICS) | dict.fromkeys(scored, error),
        "samples": dict.fromkeys(scored, terms),
        "probes": {"cost": probe},
        "cost": {"parameters": 1000, "training_seconds": 300, SECONDS: 7 * seconds},
        "hardware": CPU,
        "picture": picture(error),
    }
    return run(model, None, **usual | changes)


def solver_levels(task="blobs/barkley"):
    """The levels' own runs."""
    for n, error in enumerate(STEP_RATIO):
        level = {"refinements": n}
        own = {"settings": {"model": "simulator", "model_args": level}, "overrides": level}
        yield raced(
            "simulator", error, 0.4 / error, task, 1, 10, division=None, chosen=level, **own
        )


def trained(model, steps, width, seed=0, dropout=0.0, **changes):
    """Its error is 16,000 (1 + seed) / (steps · width), and a step takes `width` milliseconds."""
    arguments = {"width": width, "dropout": dropout}
    division = ["cpu", *[f"train steps {steps}"] * (steps != 2000)]
    division += ["over 100,000 parameters"] * (width**2 > 100_000)
    usual = {
        "seed": seed,
        "settings": {"model": model, "model_args": arguments, "train_steps": steps},
        "division": ", ".join(division),
        "cost": {"parameters": width**2, "training_seconds": steps * width / 1000, SECONDS: 0.1},
        "hardware": CPU,
    }
    errors = 160 * (1 + seed) / (steps * width) * np.array([0.5, 0.75, 1, 1.25, 1.5])
    return sampled(model, errors, **usual | changes)


# What sets the nth of many runs apart.
LAYOUTS = {
    "rows": lambda n: {"width": 8, "dropout": n / 10_000},
    "seeds": lambda n: {"seed": n},
    "tasks": lambda n: {"model": "ab"[n % 2], "task": f"t{n // 2}", "fingerprint": str(n // 2)},
    "budgets": lambda n: {"steps": 100 + n},
    "scattered": lambda n: {"model": f"m{n}", "task": f"t{n // 2}", "fingerprint": str(n // 2)},
}


def many_runs(layout, count):
    """Each has a score of its own, and is tied with many others."""
    generator = np.random.default_rng(0)
    for n in range(count):
        scored = sampled("", generator.lognormal() * generator.lognormal(0, 0.2, 5) / 100)
        usual = {"model": "a", "steps": 2000, "width": 16}
        scores = {"metrics": scored.metrics, "samples": scored.samples}
        yield replace(trained(**usual | LAYOUTS[layout](n)), **scores)


def picture(peak):
    return {"peak": peak, "levels": base64.b64encode(bytes([127] * 4)).decode()}


def keep_scene(folder, fingerprint="abc"):
    """A unit square, whose truth rises from 3 on the left to 7 on the right."""
    path = Scene.path(folder, fingerprint)
    path.parent.mkdir(parents=True, exist_ok=True)
    vertices = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
    np.savez(path, vertices=vertices, faces=[[0, 1, 2], [0, 2, 3]], truth=3 + 4 * vertices[:, 0])
    return path


def hostile_runs():
    """Each name, wherever a user can put one."""
    for index, name in enumerate(HOSTILE):
        where = {"task": name, "fingerprint": f"f{index % 2}", "note": name}
        settings = {"model": name, "model_args": {name: name}}
        machine = {"processor": name, "device": name}
        yield complete(name, 1 + index, hardware=machine, **where)
        yield run(
            "other", None, status="failed", message=name, settings=settings, data=name, **where
        )


def save(runs, folder):
    for result in runs:
        result.save(folder)
    return folder
