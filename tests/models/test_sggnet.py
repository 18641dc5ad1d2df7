import pytest
import torch
from helpers import clouds, scramble_norms

from sggnets import create_model, ops
from sggnets.nn.up_guesses import Guesses
from sggnets.ops import shape_features
from sggnets.ops.repeats import distinct_knn


@pytest.mark.parametrize("task", ["classification", "part-segmentation"])
@pytest.mark.parametrize("size", [32, 70, 300])
def test_repeated_points_change_nothing(task, size):
    model = scramble_norms(create_model("sggnet", 5, task=task, width=32)).double().eval()
    points = clouds(2, size)
    rows = torch.cat([torch.arange(size), torch.randint(size // 3, (600 - size,))])
    rows = rows[torch.randperm(600)]
    plain, filled = model(points), model(points[:, rows])
    assert not torch.allclose(plain[0], plain[1])
    torch.testing.assert_close(
        filled, plain[:, rows] if plain.ndim == 3 else plain, rtol=0, atol=1e-4
    )


def test_repeats_are_no_neighbours():
    points = clouds(2, 30)
    found = distinct_knn(points, torch.tensor([20, 3]), 5)
    assert torch.equal(found[:1], ops.knn(points[:1, :20], 5, points[:1]))
    assert found[1].max() == 2


@pytest.mark.parametrize(
    ("guess", "turn"),
    [(1, [[0, 1, 0], [1, 0, 0], [0, 0, -1]]), (2, [[0, 1, 0], [0, 0, 1], [1, 0, 0]])],
)
def test_a_guess_is_the_shape_described_on_other_axes(guess, turn, monkeypatch):
    def describe():
        shape = shape_features.describe_shape(points, 60, None, False)
        neighbours = shape.neighbours(9, 60, 20)[..., 1:]
        return shape.features, shape_features.describe_edges(shape, neighbours, 0.5)

    points, face_axes = clouds(2, 80), shape_features.face_axes
    features, edges = describe()
    turn = torch.tensor(turn).double()
    monkeypatch.setattr(shape_features, "face_axes", lambda *a, **k: face_axes(*a, **k) @ turn)
    guessed = (
        Guesses(26, shape_features.POINT_TRIPLES, shape_features.HANDED)(features).chunk(3)[guess],
        Guesses(25, shape_features.EDGE_TRIPLES)(edges).chunk(3)[guess],
    )
    torch.testing.assert_close(guessed, describe())
