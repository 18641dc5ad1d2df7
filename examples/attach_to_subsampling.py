"""Add SGG features to a channels-first network that subsamples, and fine-tune it."""

import torch
from torch import nn

import sggnets


class Stage(nn.Module):
    """Keeps every fourth point, and pools its neighbours. It does not return its coordinates."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(in_channels, out_channels, 1)

    def forward(self, xyz: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        near = torch.cdist(xyz[:, :, ::4].mT, xyz.mT).topk(8, largest=False).indices
        x = self.conv(x).relu()
        grouped = x.gather(2, near.flatten(1)[:, None].expand(-1, x.shape[1], -1))
        return grouped.unflatten(2, near.shape[1:]).amax(3)


class Pyramid(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.stage1, self.stage2 = Stage(3, 64), Stage(64, 128)
        self.classifier = nn.Linear(128, num_classes)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        xyz = points.mT
        return self.classifier(self.stage2(xyz[:, :, ::4], self.stage1(xyz, xyz)).amax(2))


if __name__ == "__main__":
    points, labels = torch.rand(8, 256, 3), torch.arange(8) % 2
    network = Pyramid(num_classes=2)

    plugged = sggnets.attach(network, after=["stage1", "stage2"], example=points)
    assert torch.equal(plugged(points), network(points))

    optimiser = torch.optim.Adam(plugged.parameters())
    for _ in range(30):
        loss = nn.functional.cross_entropy(plugged(points), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert torch.equal(plugged(points).argmax(1), labels)
    print(f"Fine-tuned to a loss of {loss.item():.3f}.")
