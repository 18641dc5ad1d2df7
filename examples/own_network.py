"""A network of your own, with the plugin and exact invariance, through the command.

In this folder:

    sgg train DATA --out runs/mine --model own_network:build
    sgg evaluate runs/mine DATA --network own_network:build
    sgg predict scan.ply --model runs/mine --network own_network:build
    sgg export runs/mine mine.onnx --network own_network:build
"""

import torch
from torch import nn

import sggnets


class PointNet(nn.Module):
    """Takes `[B, N, 3]`. It knows nothing of sggnets."""

    def __init__(self, num_classes):
        super().__init__()
        self.stage1 = nn.Sequential(nn.Linear(3, 32), nn.ReLU())
        self.stage2 = nn.Sequential(nn.Linear(32, 64), nn.ReLU())
        self.head = nn.Linear(64, num_classes)

    def forward(self, points):
        return self.head(self.stage2(self.stage1(points)).amax(dim=1))


def build(num_classes):
    plugged = sggnets.attach(PointNet(num_classes), after="stage1", example=torch.rand(2, 128, 3))
    return sggnets.make_invariant(plugged)
