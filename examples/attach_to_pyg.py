"""Add SGG features, and then exact invariance, to a PyTorch Geometric network."""

import torch
from torch import nn
from torch_geometric.nn import MLP, PointNetConv, global_max_pool

import sggnets


class GraphNetwork(nn.Module):
    """Works on PyG's flat `[B * N, C]` tensors, and knows nothing of sggnets."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.conv1 = PointNetConv(MLP([3, 32, 32]), add_self_loops=False)
        self.conv2 = PointNetConv(MLP([32 + 3, 64, 64]), add_self_loops=False)
        self.classifier = nn.Linear(64, num_classes)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        clouds, size, _ = points.shape
        nodes = torch.arange(clouds * size, device=points.device).view(clouds, size, 1)
        sources = torch.cdist(points, points).topk(8, largest=False).indices + nodes[:, :1]
        edges = torch.stack([sources.flatten(), nodes.expand_as(sources).flatten()])
        positions = points.flatten(0, 1)
        x = self.conv2(self.conv1(None, positions, edges).relu(), positions, edges).relu()
        return self.classifier(global_max_pool(x, nodes.flatten() // size))


if __name__ == "__main__":
    points = torch.rand(4, 256, 3)
    network = GraphNetwork(num_classes=10).eval()

    plugged = sggnets.attach(network, after=["conv1", "conv2"], example=points)
    assert torch.equal(plugged(points), network(points))  # Unchanged until it is trained.

    invariant = sggnets.make_invariant(plugged)
    sggnets.testing.assert_rotation_invariant(invariant)
    print("Attached, and invariant.")
