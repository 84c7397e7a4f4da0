"""The sparse kernels against dense matrices and plain indexing."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.testing import assert_close

from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import Graph
from curvbench.layers.sparse import SparseMatrix
from curvbench.manifolds.mesh import Mesh

RECEIVERS, SENDERS, EDGES = 7, 9, 25


@pytest.fixture
def graph():
    """Unsorted edges between two sets of points, some repeated; receiver 3 has none."""
    torch.manual_seed(0)
    receivers = torch.tensor([0, 1, 2, 4, 5, 6])[torch.randint(6, (EDGES,))]
    return Graph(receivers, torch.randint(SENDERS, (EDGES,)), RECEIVERS, SENDERS)


def random(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def assert_same(fast, slow, inputs):
    assert_close(fast, slow)
    grad = torch.randn_like(slow)
    assert_close(torch.autograd.grad(fast, inputs, grad), torch.autograd.grad(slow, inputs, grad))


def dense_sum(graph, messages):
    incidence = graph.receivers == torch.arange(RECEIVERS)[:, None]
    return torch.tensordot(incidence.to(messages.dtype), messages, 1)


def dense_softmax(graph, scores):
    return scores.exp() / dense_sum(graph, scores.exp())[graph.receivers]


@pytest.mark.parametrize("shape", [(), (3,), (2, 5)])
def test_a_constant_matrix_equals_the_dense_one(shape):
    matrix = sparse.random_array((6, 11), density=0.2, rng=0)
    geometry = Geometry(Mesh(np.eye(3), np.array([[0, 1, 2]])), dtype=torch.float64)
    x = random(11, *shape)
    dense = torch.tensordot(torch.tensor(matrix.toarray()), x, 1)
    assert_same(SparseMatrix.from_scipy(matrix, geometry) @ x, dense, [x])


@pytest.mark.parametrize("shape", [(), (3,), (2, 5)])
def test_gathering_summing_and_softmax(graph, shape):
    x, y, messages = random(RECEIVERS, *shape), random(SENDERS, *shape), random(EDGES, *shape)
    assert_same(graph.at_receivers(x), x[graph.receivers], [x])
    assert_same(graph.at_senders(y), y[graph.senders], [y])
    assert_same(graph.sum(messages), dense_sum(graph, messages), [messages])
    assert_same(graph.softmax(messages), dense_softmax(graph, messages), [messages])


def test_softmax_survives_scores_far_from_zero(graph):
    scores = random(EDGES, 2)
    shifts = 1e4 * torch.randn(RECEIVERS, 2, dtype=torch.float64)[graph.receivers]
    assert_close(graph.softmax(scores + shifts), dense_softmax(graph, scores))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(8,), (3, 2), (2, 3, 1), (2, 3, 11)])
def test_attention_equals_its_formula(graph, shape, dtype):
    q, k, v = (random(n, *shape, dtype=dtype) for n in (RECEIVERS, SENDERS, SENDERS))
    scores = (q[graph.receivers] * k[graph.senders]).sum(-1) / shape[-1] ** 0.5
    slow = dense_sum(graph, dense_softmax(graph, scores)[..., None] * v[graph.senders])
    assert_same(graph.attend(q, k, v), slow, [q, k, v])


def test_attention_in_half_precision(graph):
    q, k, v = (random(n, 2, 8) for n in (RECEIVERS, SENDERS, SENDERS))
    rough, exact = graph.attend(q.bfloat16(), k.bfloat16(), v.bfloat16()), graph.attend(q, k, v)
    assert_close(rough.double(), exact, atol=0.05, rtol=0)
    gradients = (torch.autograd.grad(y.sum(), [q, k, v]) for y in (rough, exact))
    assert_close(*gradients, atol=0.1, rtol=0)


def test_second_derivatives(graph):
    inputs = [random(n, 8) for n in (RECEIVERS, SENDERS, SENDERS)]
    assert torch.autograd.gradgradcheck(graph.attend, inputs, fast_mode=True)


def test_inference_first_then_training_at_many_batch_sizes(graph):
    for batch in (1, 2, 3, 4, 5, 1):
        weights, values = random(EDGES, batch), random(SENDERS, batch, 8)
        with torch.inference_mode():
            graph.aggregate(weights, values)
        slow = dense_sum(graph, weights[..., None] * values[graph.senders])
        assert_same(graph.aggregate(weights, values).add_(0), slow, [weights, values])


def test_a_graph_without_edges_gives_zeros():
    none = torch.zeros(0, dtype=torch.int64)
    x = random(4, 2, 8)
    assert_close(Graph(none, none, 4).attend(x, x, x), torch.zeros_like(x))


def test_the_batch_first_is_explained(graph):
    with pytest.raises(CurvbenchError, match="vertex or edge first"):
        graph.at_senders(random(2, SENDERS))
    with pytest.raises(CurvbenchError, match="vertex or edge first"):
        graph.aggregate(random(2, EDGES), random(2, SENDERS, 4))


@pytest.mark.slow
def test_torch_shows_no_warning():
    """In a fresh process, since torch gives each warning once."""
    script = (
        "import torch; from curvbench.layers.graph import Graph;"
        "x = torch.ones(2, 8, requires_grad=True);"
        "Graph.from_neighbours(torch.tensor([[0, 1], [1, 0]])).attend(x, x, x).sum().backward()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert run.stderr == b""


@pytest.mark.slow
def test_no_network_compiles_anything():
    """So none depends on numba's version, nor waits for it."""
    script = """
from numba.core.dispatcher import Dispatcher
Dispatcher.compile = None
from tests.networks import built, outcome
for name in "graph-transformer curv-gat curv-gt curv-gt-local curvformer curvformer2".split():
    outcome(*built(name, resolution=6))
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
