"""`torch.compile` takes whole networks as one graph, in which the searches stay operators."""

import copy

import pytest
import torch
from helpers import clouds, scramble_norms

from sggnets import create_model, list_models, ops
from sggnets.names import TASKS

# Each has its plain form's code.
NAMES = [name for name in list_models() if name.startswith("sgg-")] + ["sggnet"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("task", "training"), [(TASKS[0], False), (TASKS[1], True)])
def test_one_graph_gives_the_eager_result(name, task, training):
    model = create_model(name, 5, task=task, invariant=not training)
    model = scramble_norms(model).double().train(training)
    graphs, points, eager = [], clouds(2, 48), copy.deepcopy(model)

    def keep(graph, _):
        graphs.append(graph)
        return graph

    def results(network):
        torch.manual_seed(1)
        with torch.set_grad_enabled(training):
            return network(points, with_penalty=True)

    torch.compiler.reset()
    actual = results(torch.compile(model, backend=keep, fullgraph=True))
    torch.testing.assert_close(actual, results(eager), rtol=1e-6, atol=1e-7)
    torch.testing.assert_close(model.state_dict(), eager.state_dict(), rtol=1e-6, atol=1e-7)
    assert torch.ops.sggnets.knn.default in {node.target for node in graphs[0].graph.nodes}


def test_the_operators_keep_pytorchs_rules():
    points = clouds(2, 40, torch.float32)
    calls = {
        "knn": (points, 5, points[:, :9], True),
        "ball_query": (points, 0.3, 5, points[:, :9]),
        "farthest_points": (points, 7, torch.tensor([0, 3])),
        "edge_descriptor": (points, ops.knn(points, 5), points + 1, torch.full((2,), 1e-7)),
        "anchor_frames": (points.double(), None),
    }
    for name, arguments in calls.items():
        results = torch.library.opcheck(getattr(torch.ops.sggnets, name).default, arguments)
        assert set(results.values()) == {"SUCCESS"}
