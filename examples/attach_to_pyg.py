"""Add SGG features, and then exact invariance, to a PyTorch Geometric network."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, PointNetConv, global_max_pool

import sggnets


def neighbour_graph(pos: torch.Tensor, batch: torch.Tensor, k: int = 8) -> torch.Tensor:
    """Edges to each point from its nearest in the same cloud."""
    distances = torch.cdist(pos, pos).masked_fill(batch[:, None] != batch, torch.inf)
    sources = distances.topk(k, largest=False).indices.flatten()
    targets = torch.arange(len(pos), device=pos.device).repeat_interleave(k)
    return torch.stack([sources, targets])[:, batch[sources] == batch[targets]]


class GraphNetwork(nn.Module):
    """Takes clouds of any sizes, thins them after one layer, and knows nothing of sggnets."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.conv1 = PointNetConv(MLP([3, 32, 32]), add_self_loops=False)
        self.conv2 = PointNetConv(MLP([32 + 3, 64, 64]), add_self_loops=False)
        self.classifier = nn.Linear(64, num_classes)

    def forward(self, data: Data) -> torch.Tensor:
        pos, batch = data.pos, data.batch
        x = self.conv1(None, pos, neighbour_graph(pos, batch)).relu()
        x, pos, batch = x[::2], pos[::2], batch[::2]
        x = self.conv2(x, pos, neighbour_graph(pos, batch)).relu()
        return self.classifier(global_max_pool(x, batch))


if __name__ == "__main__":
    data = Batch.from_data_list([Data(pos=torch.rand(size, 3)) for size in (90, 128, 75)])
    network = GraphNetwork(num_classes=10).eval()

    plugged = sggnets.attach(network, after=["conv1", "conv2"], example=data)
    assert torch.equal(plugged(data), network(data))  # Unchanged until it is trained.

    invariant = sggnets.make_invariant(plugged)
    sggnets.testing.assert_rotation_invariant(invariant, data)
    print("Attached, and invariant.")
