"""`TorchDataset` on one-step, flat, core and imported data."""

import importlib
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torch_geometric.loader import DataLoader as GraphLoader
from torch_geometric.nn import SimpleConv

from curvbench import CurvbenchError, Dataset, Result, TorchDataset, as_graph, evaluate
from tests.cases import slow_except
from tests.datasets.parts import INPUTS, TARGETS, part

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = "one-step", "shapes", "flat", "core", "imported"


@pytest.fixture(scope="module", params=slow_except(["one-step", "flat", "core"], KINDS))
def data(request, small, tmp_path_factory):
    path = tmp_path_factory.mktemp("loop") / "d"
    match request.param:
        case "one-step":
            return small("wrinkle", "heterogeneous-wave", steps=2)
        case "shapes":
            return small("shapes", resolution=None, trajectories=10)
        case "flat":
            return Dataset(FIXTURES / "v1/flat-navier-stokes.zarr")
        case "core":
            return Dataset(FIXTURES / "v2/core.zarr")
    return Dataset.from_samples(path, map(part, range(20)), INPUTS, TARGETS)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Meshes of two sizes."""
    path = tmp_path_factory.mktemp("mixed") / "d"
    return Dataset.from_samples(path, map(part, range(12)), INPUTS, TARGETS)


def defined(metrics):
    return {name: value for name, value in metrics.items() if value is not None}


def test_a_loop_that_copies_the_recipe_reaches_the_harnesss_score(data, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example, test = importlib.import_module("own_loop"), TorchDataset(data, "test")
    options = {"epochs": 3, "lr": 0.005, "seed": 1}
    harness = defined(evaluate(example.MyModel, data=data, **options).metrics)
    model = example.train(data, **options)
    assert defined(test.score(model)) == pytest.approx(harness, rel=1e-4)
    assert defined(evaluate(model, data=data).metrics) == pytest.approx(harness, rel=1e-4)
    other = test.score(example.train(data, **options | {"lr": 0.004}))
    assert other[test.metric] != pytest.approx(harness[test.metric], rel=1e-3)


def stored_targets(data, sample):
    """(vertex, channel), read without the harness."""
    windows = len(data.times) - data.header.window
    read = data.trajectory(int(np.flatnonzero(data.split == 0)[sample // windows]))
    read = read.isel(time=data.header.window + sample % windows, missing_dims="ignore")
    return np.column_stack([read[name].values for name in data.header.targets])


def test_every_kind_of_batch_converts_back_and_has_the_same_loss(data):
    train = TorchDataset(data)
    step = next(train.steps(5, np.random.default_rng(0)))
    chosen = torch.cat([batch["sample"] for batch in step]).tolist()
    truths = [stored_targets(data, sample) for sample in chosen]
    items = [train[sample] for sample in chosen]
    padded = next(iter(DataLoader(items, 5, collate_fn=train.collate)))
    graphs = next(iter(GraphLoader([train.graphs()[sample] for sample in chosen], 5)))
    converted = [
        torch.cat([train.physical(x["y"], x).flatten(0, 1) for x in step]),
        torch.cat([train.physical(x["y"], x) for x in items]),
        train.physical(padded["y"], padded)[padded["mask"]],
        train.physical(graphs.y, graphs),
    ]
    truth = np.concatenate(truths)
    for values in converted:
        assert (abs(values.numpy() - truth) <= 1e-6 * np.ptp(truth, axis=0)).all()

    def loss(batch):
        return float(train.loss(batch["y"] * 0.5 + 1, batch))

    expected = np.mean([loss(item) for item in items])
    stepped = sum(batch["share"] * loss(batch) for batch in step)
    assert [stepped, loss(padded), loss(graphs)] == pytest.approx([expected] * 3, rel=1e-5)


def test_physical_units_keep_prescribed_values_and_pass_gradients(small):
    data, train = small(), TorchDataset(small())
    item, fixed = train[3], data.read("dirichlet")
    output = torch.zeros_like(item["y"], requires_grad=True)
    (frame := train.physical(output, item)).sum().backward()
    before, after = data.read("u")[3]
    np.testing.assert_allclose(frame.detach()[:, 0], np.where(fixed, after, before))
    assert (output.grad[:, 0].numpy() > 0).tolist() == (~fixed).tolist()


def test_an_epoch_has_each_sample_once_in_an_order_that_torchs_seed_decides(mixed):
    train = TorchDataset(mixed)

    def order(seed):
        torch.manual_seed(seed)
        return [int(i) for step in train.steps(4) for batch in step for i in batch["sample"]]

    assert sorted(order(0)) == list(range(len(train)))
    assert order(0) == order(0) != order(1)
    assert pickle.loads(pickle.dumps(train.graphs()))[1].num_nodes == len(train[1]["x"])


def test_a_graphs_messages_stay_within_each_sample_and_run_from_sender_to_receiver(mixed):
    geometry = TorchDataset(mixed).geometry()
    x = torch.randn(3, geometry.vertex_count, 2, generator=torch.Generator().manual_seed(0))
    graph, adjacent = (
        as_graph(x, geometry),
        torch.zeros(geometry.vertex_count, geometry.vertex_count),
    )
    for corner in range(3):  # On a closed surface, this meets each edge both ways.
        adjacent[geometry.faces[:, corner], geometry.faces[:, corner - 1]] = 1
    torch.testing.assert_close(SimpleConv()(graph.x, graph.edge_index).view_as(x), adjacent @ x)
    sender, receiver = graph.pos[graph.edge_index]
    unit = (sender - receiver).norm(dim=1).mean()
    torch.testing.assert_close(graph.edge_attr[:, :3] * unit, sender - receiver)
    assert graph.edge_attr[:, 3].mean() == pytest.approx(1)
    assert graph.face.max() == 3 * geometry.vertex_count - 1


def test_a_transform_changes_only_its_own_graph(small):
    train = TorchDataset(small())
    before = train.graphs()[0].pos.clone()
    assert not train.graphs(lambda graph: graph.pos.zero_())[0].any()
    assert torch.equal(train.graphs()[1].pos, before)


def test_a_network_of_x_alone_is_scored_as_evaluate_scores_it(small):
    network, path = nn.Linear(3, 1), str(small().path)
    scored = TorchDataset(path, "test").score(network)
    assert scored == pytest.approx(evaluate(network, task=path).metrics, rel=1e-5)


def test_a_bare_torch_geometric_model_is_told_how_to_be_wrapped(small):
    with pytest.raises(CurvbenchError, match=r"takes an edge_index.*as_graph"):
        evaluate(SimpleConv(), data=small())


class Narrow(nn.Dropout):
    def forward(self, x, geometry):
        return x[..., :1]


def test_an_output_that_would_broadcast_is_refused(mixed):
    train, network = TorchDataset(mixed), Narrow()
    item = train[0]
    for misuse in (train.loss, train.physical):
        with pytest.raises(
            CurvbenchError, match=r"has shape \(\d+, 1\), but its target has \(\d+, 4"
        ):
            misuse(item["y"][:, :1], item)
    with pytest.raises(CurvbenchError, match="but its target has"):
        train.score(network)
    assert network.training
    with pytest.raises(CurvbenchError, match="x has shape"):
        as_graph(item["x"].T, train.geometry(item["shape"]))


def test_a_batch_is_a_plain_dictionary_that_may_be_copied_or_kept(mixed):
    train = TorchDataset(mixed)

    def outcome(batch):
        return train.loss(batch["y"] / 2, batch), train.physical(batch["y"], batch)

    met = [(batch, outcome(batch)) for _ in range(3) for step in train.steps(3) for batch in step]
    for batch, at_once in met:
        assert type(batch) is dict
        torch.testing.assert_close(outcome(type(batch)(batch)), at_once)


@pytest.mark.slow
def test_the_lightning_example_takes_the_steps_of_a_plain_loop(mixed, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", str(mixed.path), "--epochs", "3"])
    example = runpy.run_path(str(EXAMPLES / "with_lightning.py"), run_name="__main__")
    torch.manual_seed(0)
    train = TorchDataset(mixed)
    network = example["MyModel"](train.in_channels, train.out_channels)
    optimizer = torch.optim.Adam(network.parameters())
    for epoch in range(3):
        optimizer.param_groups[0]["lr"] = 0.005 * np.cos(np.pi * epoch / 6) ** 2
        for step in train.steps(8, np.random.default_rng([0, epoch])):
            optimizer.zero_grad()
            for batch in step:
                output = network(batch["x"], batch["geometry"])
                (batch["share"] * train.loss(output, batch)).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
    (run,) = map(Result.load, Path("runs").glob("*.json"))
    expected = defined(TorchDataset(mixed, "test").score(network))
    assert defined(run.metrics) == pytest.approx(expected, rel=1e-4)
