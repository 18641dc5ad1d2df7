from itertools import product

import pytest
import torch
from helpers import clouds, scramble_norms

from sggnets.nn.blocks import SideAttention


@pytest.fixture
def block():
    return scramble_norms(SideAttention(10, drop_path=0.1)).double().eval()


def test_side_attention_is_its_equation(block):
    x, points = torch.randn(1, 7, 10).double(), clouds(1, 7)
    p, answers = points[0], torch.zeros(7, 4, 30).double()
    s = (3 * p / p.square().mean(0).sqrt()).tanh()
    q, k, v, r = block.project(x).view(7, 4, 75).split([24, 24, 24, 3], dim=2)
    for i, head in product(range(7), range(4)):
        shares = (k[:, head] @ q[i, head] / 24**0.5 + (s * s[i]) @ r[i, head]).softmax(0)
        answers[i, head] = shares @ torch.cat([v[:, head], 2 * (p - p[i]) * s[i], s * s[i]], 1)
    mixed = x + block.mix(answers.view(1, 7, -1))
    torch.testing.assert_close(
        block(x, points, points[..., 0].isfinite()), mixed + block.narrow(block.widen(mixed))
    )


@pytest.mark.parametrize("signs", list(product((1, -1), repeat=3))[1:])
def test_side_attention_ignores_the_direction_of_an_axis(block, signs):
    x, points = torch.randn(2, 20, 10).double(), clouds(2, 20)
    counted = torch.arange(20) < torch.tensor([[20], [15]])
    flipped = block(x, points * torch.tensor(signs), counted)
    torch.testing.assert_close(flipped, block(x, points, counted))
