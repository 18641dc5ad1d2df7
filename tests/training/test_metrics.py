import numpy as np
import pytest
import torch
from sklearn import metrics

from sggnets.tasks import TASK_CLASSES
from sggnets.tasks.losses import cross_entropy, iou_loss
from sggnets.training.config import make_config, read_options, read_recipes
from sggnets.training.optimiser import Muon, learning_rate


def tally(task, parts=None):
    return TASK_CLASSES[task](list("abcde"), parts or {}).create_tally()


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_scene_scores_match_scikit_learn_and_leave_out_absent_classes():
    truth, predicted = torch.randint(-1, 4, (500,)), torch.randint(-1, 5, (500,))
    counts = tally("scene-segmentation")
    counts.add(truth[:100], predicted[:100])
    counts.add(truth[100:], predicted[100:])
    scores, pair = counts.scores(), (truth[truth >= 0], predicted[truth >= 0])
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert scores["mean_class_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert scores["miou"] == pytest.approx(
        metrics.jaccard_score(*pair, labels=range(4), average="macro")
    )
    assert scores["per_class"]["e"] is scores["per_class_iou"]["e"] is None


def test_the_baseline_answers_the_commonest_class():
    counts, truth = tally("scene-segmentation"), torch.tensor([1, 1, 1, 0, 2, -1])
    counts.add(truth, truth.clamp_min(0))
    expected = {"class": "b", "accuracy": 0.6, "mean_class_accuracy": 1 / 3, "miou": 0.2}
    assert {key: counts.baseline()[key] for key in expected} == pytest.approx(expected)


def test_part_scores_by_hand():
    counts = tally("part-segmentation", {"A": [0, 1, 2], "B": [3, 4], "C": [0]})
    counts.add(
        torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 1, 1]), 0
    )  # 1/2, 2/3, and 1 for absent
    counts.add(torch.tensor([2, 2]), torch.tensor([2, 2]), 0)
    counts.add(torch.tensor([3, 4]), torch.tensor([4, 4]), 1)  # 0 and 1/2
    scores = counts.scores()
    assert scores["per_category_iou"] == {"A": pytest.approx(31 / 36), "B": 0.25, "C": None}
    assert scores["class_miou"] == pytest.approx((31 / 36 + 0.25) / 2)
    assert scores["instance_miou"] == pytest.approx((13 / 18 + 1 + 0.25) / 3)


def test_the_loss_smooths_as_the_references_do_and_survives_no_labels():
    logits, weights = torch.randn(1, 3, 5, requires_grad=True), torch.arange(1.0, 6)
    targets = torch.full((2, 5), 0.05).scatter(1, torch.tensor([[1], [4]]), 0.8)
    losses = -(targets * logits[0, :2].log_softmax(1)).sum(1)
    actual = cross_entropy(logits, torch.tensor([[1, 4, -1]]), weights, 0.2)
    torch.testing.assert_close(actual, (2 * losses[0] + 5 * losses[1]) / 7)
    (nothing := cross_entropy(logits, torch.full((1, 3), -1), weights, 0.2)).backward()
    assert (nothing, logits.grad.abs().max()) == (0, 0)


def test_the_iou_loss_of_sure_predictions_is_what_the_score_lacks():
    parts, counts = (
        torch.tensor([[0, 1, 2], [3, 4, -1]]),
        tally("part-segmentation", {"A": [0, 1, 2], "B": [3, 4]}),
    )
    truth = torch.stack([torch.randint(-1, 2, (20_000,)), torch.randint(3, 5, (20_000,))])
    predicted = truth.where((torch.rand(truth.shape) < 0.7) & (truth >= 0), parts[:, :1])
    for category in range(2):
        counts.add(truth[category], predicted[category], category)
    logits = 50.0 * torch.nn.functional.one_hot(predicted, 5)
    logits[0, :, 3:], logits[1, :, :3] = 99, 99  # Another category's parts count for nothing.
    loss = iou_loss(logits, truth, parts)
    assert 1 - loss == pytest.approx(counts.scores()["instance_miou"], abs=1e-3)
    assert iou_loss(logits, torch.full_like(truth, -1), parts) == 0


def test_recipes_are_valid_and_follow_pytorchs_schedules():
    ours = {"short": None, "objects": None, "parts": None, "scenes": "sggnet-local"}
    for name, recipe in read_recipes().items():
        assert make_config(recipe).model == ours.get(name, name.split("-")[0])
    schedulers = torch.optim.lr_scheduler
    for name, create in {
        "dgcnn-classification": lambda optimiser: schedulers.CosineAnnealingLR(
            optimiser, 250, 1e-3
        ),
        "pointnet2-classification": lambda optimiser: schedulers.StepLR(optimiser, 20, 0.7),
    }.items():
        config = make_config(read_options(name))
        optimiser = torch.optim.SGD([torch.zeros(1)], config.learning_rate)
        scheduler = create(optimiser)
        for epoch in range(config.epochs):
            rate = learning_rate(config, 7 * epoch + 3, 7, config.epochs)
            assert rate == pytest.approx(scheduler.get_last_lr()[0])
            optimiser.step()
            scheduler.step()


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_steps_as_pytorchs_does(shape):
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
    optimisers = (
        Muon([ours], 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.1, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    optimisers[0].param_groups[0]["lr"] = 0.1
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    np.testing.assert_allclose(ours.detach(), theirs.detach(), atol=0.01)
