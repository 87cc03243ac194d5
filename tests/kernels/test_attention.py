import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

import bench
from bench.loading.device import Device
from bench.models.attention import GatLayer
from support.graphs import dense_block, graph_of
from support.strategies import edge_lists, subsets


def dense_attention(layer, h, weights):
    """`weights` has a row for each target, and the targets are the first columns."""
    values = (h @ layer.weight).view(len(h), *layer.left.shape)
    left, right = (values * layer.left).sum(2)[: len(weights)], (values * layer.right).sum(2)
    scores = torch.nn.functional.leaky_relu(left[:, None] + right, 0.2)
    shares = (scores + (weights + torch.eye(*weights.shape)).log()[..., None]).softmax(dim=1)
    out = torch.einsum("tsk,skj->tkj", shares, values)
    return (out.mean(dim=1) if layer.average else out.flatten(1)) + layer.bias


# float64 takes the route that a GPU takes.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(case=edge_lists(), data=st.data(), average=st.booleans(), scale=st.sampled_from([1, 200]))
def test_corrected_attention_and_its_gradients(dtype, case, data, average, scale):
    graph = graph_of(*case, "gin")
    block = bench.sample_neighbours(graph, data.draw(subsets(graph)), 3, default_rng(0))
    weights = torch.tensor(dense_block(block, graph.num_nodes)[:, block.sources], dtype=dtype)
    torch.manual_seed(0)
    layer = GatLayer(5, 6, 2, average).to(dtype)
    layer.right.data *= scale  # scores whose exponentials overflow
    h = torch.tensor(graph.features[block.sources], dtype=dtype, requires_grad=True)
    upstream = torch.randn(len(block.targets), 6, dtype=dtype)

    outputs = layer(h, Device("cpu").move(block)), dense_attention(layer, h, weights)
    gradients = (torch.autograd.grad(out, [h, *layer.parameters()], upstream) for out in outputs)
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(*gradients, atol=1e-4 * scale, rtol=1e-3)
