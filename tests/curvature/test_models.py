import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from curvbench.baselines.attention.gnot import GNOT
from curvbench.baselines.attention.graph_transformer import GraphTransformer
from curvbench.baselines.graph.gat import GAT
from curvbench.curvature.ablations import CurvatureConcatGAT, SharedLinearGAT
from curvbench.curvature.curv_gat import CurvGAT
from curvbench.curvature.curv_gnot import CurvGNOT
from curvbench.curvature.curv_gt import CurvGT
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces import SURFACES

MESH = SURFACES["wrinkle"].mesh(7)
GEOMETRY = Geometry(MESH, dtype=torch.float64)
X = torch.tensor(np.random.default_rng(0).normal(size=(3, MESH.vertex_count, 2)))
TWINS = {CurvGAT: GAT, SharedLinearGAT: GAT, CurvGT: GraphTransformer, CurvGNOT: GNOT}
MODELS = [*TWINS, CurvatureConcatGAT, GraphTransformer, GNOT]


def build(cls, seed=0, **size):
    torch.manual_seed(seed)
    if "fixed-mesh" in cls.needs:
        size["geometry"] = GEOMETRY
    return cls(in_channels=2, out_channels=1, **size).double()


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize("paper", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_parameter_gets_a_gradient_and_survives_saving(cls, paper):
    size = cls.paper_size if paper else {}
    model, fresh = build(cls, **size), build(cls, seed=1, **size)
    y = model(X, GEOMETRY)
    y.square().sum().backward()
    assert [name for name, p in model.named_parameters() if not p.grad.abs().max() > 1e-12] == []
    assert not fresh(X, GEOMETRY).allclose(y)
    fresh.load_state_dict(load(save(model.state_dict())))
    assert fresh(X, GEOMETRY).equal(y)


@pytest.mark.parametrize("cls", MODELS)
def test_output_depends_on_neither_the_frames_nor_the_rest_of_the_batch(cls):
    angles = np.random.default_rng(1).uniform(0, 7, MESH.vertex_count)
    turned = Geometry(MESH, frame_angles=angles, dtype=torch.float64)
    model = build(cls)
    torch.testing.assert_close(model(X[1:2], turned), model(X, GEOMETRY)[1:2])


@pytest.mark.parametrize(("cls", "twin"), TWINS.items())
def test_twins_differ_only_in_their_attention(cls, twin):
    def attention(model):
        if isinstance(model, GNOT):
            return [block.attend for block in model.blocks]
        return model.attend

    models = build(cls), build(twin, seed=1)
    backbones = []
    for model in models:
        replaced = [p for layer in attention(model) for p in layer.parameters()]
        for parameter in replaced:
            torch.nn.init.zeros_(parameter)
        ids = set(map(id, replaced))
        backbones.append({name: p for name, p in model.named_parameters() if id(p) not in ids})
    assert backbones[0].keys() == backbones[1].keys()
    models[0].load_state_dict(backbones[1], strict=False)
    torch.testing.assert_close(models[0](X, GEOMETRY), models[1](X, GEOMETRY))


def test_concatenated_curvature_is_the_only_way_that_bending_enters():
    flattened = Geometry(Mesh(MESH.vertices * [1, 1, 0], MESH.faces), dtype=torch.float64)
    for cls, notices in ((GAT, False), (CurvatureConcatGAT, True)):
        model = build(cls)
        model.lift.weight.data[:, -3:] = 0  # positions
        assert model(X, flattened).allclose(model(X, GEOMETRY)) != notices
