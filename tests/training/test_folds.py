"""Cross-validation."""

import json

import numpy as np
import pytest
from helpers import QUICK, rotation, write_classes

import sggnets
from sggnets import InputError
from sggnets.cli.main import main
from sggnets.data.splits import deal_folds
from sggnets.training.loop import Trainer


def test_folds_are_stratified_and_keep_groups_whole():
    kinds = np.repeat([0, 1, 2], [30, 11, 2])
    groups = np.r_[np.arange(30) // 3, 10 + np.arange(13)]
    folds = deal_folds(kinds, groups, 5, seed=0)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(np.ptp(np.bincount(folds[kinds == kind], minlength=5)) <= 1 for kind in range(3))
    assert np.ptp(np.bincount(folds)) <= 1
    assert not np.array_equal(folds, deal_folds(kinds, groups, 5, seed=1))


def test_each_cloud_is_held_out_once_and_the_folds_resume(tmp_path, monkeypatch, capsys):
    data, run, fit = write_classes(tmp_path / "data/train", 6).parent, tmp_path / "run", Trainer.fit
    write_classes(data / "test", 2, seed=1)
    np.save(data / "train/rod/copy.npy", np.load(data / "train/rod/0.npy") @ rotation())

    def stopping(self):
        if self.log.folder.name == "fold_2":
            raise KeyboardInterrupt
        fit(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", stopping)
        with pytest.raises(KeyboardInterrupt):
            sggnets.train(data, run, folds=3, **QUICK | {"epochs": 1})
    for call, cause in (
        (lambda: sggnets.evaluate(run, data), "resume it"),
        (lambda: sggnets.train(data, run, folds=3), "`resume=True`"),
        (lambda: sggnets.train(data, run, folds=4, resume=True), "it has 3 folds"),
        (lambda: sggnets.train(data, run, seed=1, resume=True), "seed = 0"),
        (lambda: sggnets.train(data / "test", run, resume=True), "not the data"),
    ):
        with pytest.raises(InputError, match=cause):
            call()

    result = sggnets.train(data, run, resume=True, quiet=True)
    assert json.loads((run / "fold_3/config.json").read_text())["training"]["epochs"] == 1
    # A copy that was trained on would have been left out of the score.
    for column in ("z", "baseline"):
        assert np.sum(result[column]["confusion"], axis=1).tolist() == [6, 7]
        scores = [fold[column]["accuracy"] for fold in result["folds"].values()]
        assert result["mean"][column]["accuracy"] == pytest.approx(np.mean(scores))
        assert result["spread"][column]["accuracy"] == pytest.approx(np.std(scores, ddof=1))
    main(["train", str(data), "--out", str(run), "--resume"])
    assert "standard deviation" in capsys.readouterr().out
    with pytest.raises(InputError, match="name one fold's run"):
        sggnets.evaluate(run, data / "test")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 5}, "too few"),
        ({"folds": 2, "overlap": 1}, "overlap"),
    ],
)
def test_a_refusal_leaves_nothing_behind(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        sggnets.train(write_classes(tmp_path / "data", 2), tmp_path / "run", **options, **QUICK)
    assert not (tmp_path / "run").exists()
