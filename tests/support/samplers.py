"""One test of a distribution serves both of a method's samplers."""

import pytest

from bench.kernels.device_graph import host_block

both_samplers = pytest.mark.parametrize("sampler", ["host", "device"])


def trials_for(sampler):
    """A tiny block takes torch ten times as long as the kernels."""
    return 1500 if sampler == "device" else 5000


def layer_of(method, nodes, layer, rng):
    if (graph := method.setup.device_graph) is None:
        return method.sample_layer(nodes, layer, rng)
    generator = graph.generator(rng)
    return host_block(method.sample_layer_on_device(graph, graph.put(nodes), layer, generator))


# Those that a loader can serve.
LOADABLE = [
    "graphsage",
    "labor",
    "fastgcn",
    "ladies",
    "pladies",
    "shadow",
    "cluster-gcn",
    "graphsaint-edge",
    "graphsaint-rw",
    "random-node",
]
