"""LAS classes, scenes in pieces, adjacent files, and the sharing of the work."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import laspy
import numpy as np
import pyproj
import pytest
import torch

import sggnets
from sggnets import InputError
from sggnets.cli.main import main
from sggnets.data.cache import cache_folder
from sggnets.inference import pieces, scans
from sggnets.inference.files import predict_files
from sggnets.inference.inputs import Inputs
from sggnets.inference.jobs import plan_jobs
from sggnets.inference.predictor import Predictor
from sggnets.io.cloud import Cloud
from sggnets.io.formats import las as las_format
from sggnets.pictures.views import view_file
from sggnets.pipeline import features
from sggnets.pipeline.pipeline import Conventions
from sggnets.training import inspection, questions

ORIGIN = np.array([500_000.0, 5_000_000.0, 0.0])
QUICK = {"epochs": 1, "points": 512, "batch_size": 4, "validation": 0, "quiet": True}


def town(length, width=12.0, density=6, seed=0):
    """Points and ASPRS codes: ground, with roofs, and bushes and trees over it."""
    random = np.random.default_rng(seed)
    points = random.uniform(0, (length, width, 0.05), (int(density * length * width), 3))
    along = points[:, 0] % 12
    plant = (along > 7) & (random.random(len(points)) < 0.6)
    points[:, 2] += np.where(along < 4, 4.0, plant * random.uniform(0.3, 5, len(points)))
    codes = np.select([along < 4, plant & (points[:, 2] < 2), plant], [6, 3, 5], 2)
    return points + ORIGIN, codes


def write_las(path, points, codes, point_format=7, crs=25832, **fields):
    las = laspy.create(point_format=point_format, file_version="1.4")
    las.header.offsets = [500_000, 3_000_000, 0]
    las.header.scales = [0.001, 0.002, 0.001]
    if crs:
        las.header.add_crs(pyproj.CRS(crs))
    las.x, las.y, las.z = points.T
    las.classification = codes
    # They follow from the place, so that a point has the same ones in any file.
    noise = np.asarray(las.X).astype(np.int64) * 7919 % 1000
    usual = {"intensity": 20 * noise, "return_number": 1 + 0 * noise}
    usual |= {"number_of_returns": 1 + noise % 3} | dict.fromkeys(
        ("red", "green", "blue"), 60 * noise
    )
    for name, values in (usual | fields).items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    points, codes = town(48)
    codes[::20] = 0
    write_las(folder / "data/a.las", points, codes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SGGNETS_CACHE", str(folder / "cache"))
        options = {"features": ["colour", "intensity", "returns"], "resolution": 0.15, "tile": 12}
        options |= {"merge_labels": "5+3=vegetation", "epochs": 2}
        sggnets.train(folder / "data", folder / "run", **QUICK | options)
    return folder / "run"


def opened(run, piece_points=pieces.PIECE_POINTS):
    predictor = sggnets.load(run)
    predictor.piece_points = piece_points
    return predictor


def labelled(predictor, paths, out, **options):
    records = list(predict_files(predictor, paths, out=out, **options))
    return records, [laspy.read(record["output"]) for record in records if "output" in record]


@pytest.mark.parametrize("limit", [300, 5000])
def test_each_point_is_labelled_once_with_all_that_is_near_it(limit):
    random = np.random.default_rng(0)
    spot, far = random.normal(3, 0.01, (2000, 2)), [[1e7, -1e7], [-1e300, 0]]
    places = pieces.as_places(np.r_[random.uniform(0, 20, (8000, 2)), spot, far], 1.0)
    rows, times = np.arange(len(places)), np.zeros(len(places))
    for piece in pieces.plan_pieces(pieces.Grid.of(places), [], limit):
        seen = piece.sees(places, rows)
        own = seen & piece.labels(places)
        times += own
        assert seen.sum() < 1.1 * limit
        if piece.shares == 1:
            for place in places[own][:: 1 + own.sum() // 5]:
                assert seen[np.linalg.norm(places - place, axis=1) < 1].all()
    assert (times == 1).all()


def test_a_grid_of_too_many_cells_is_made_coarser(monkeypatch):
    monkeypatch.setattr(pieces, "_MOST_CELLS", 100)
    places = np.random.default_rng(0).uniform(-1e4, 1e4, (5000, 2))
    grid = pieces.Grid.joined([pieces.Grid.of(part) for part in np.split(places, [10, 900])])
    cells, counts = np.unique(np.floor(places / grid.width), axis=0, return_counts=True)
    assert len(cells) <= 100
    assert np.array_equal(grid.cells, cells)
    assert np.array_equal(grid.counts, counts)


def test_labels_in_pieces_are_those_of_the_whole(run, tmp_path, monkeypatch):
    monkeypatch.setattr(las_format, "_CHUNK", 7000)
    points, codes = town(300, 24, density=3, seed=1)
    points[5], codes[6:9] = 0, 7
    # One end is so dark that it would be refused, or read as 8 bits, by itself.
    dark = points[:, 0] > ORIGIN[0] + 180
    fields = dict.fromkeys(("red", "green", "blue", "intensity"), np.where(dark, 90, 12_000))
    path = write_las(tmp_path / "test/a.laz", points, codes, **fields)
    (whole,), (expected,) = labelled(opened(run), [path], tmp_path / "whole")
    assert not list(cache_folder().iterdir())
    assert len(np.unique(expected.prediction)) > 2

    small, sizes = opened(run, 9000), []
    small.model.register_forward_hook(lambda _, given, __: sizes.append(given[0].shape[1]))
    (record,), (copy,) = labelled(small, [path], tmp_path / "pieces", picture="png")
    assert np.mean(copy.classification != expected.classification) <= 0.001
    assert np.array_equal(copy.xyz, expected.xyz)
    assert (record["points"], record["strays"]) == (whole["points"], 4)
    assert record["confidence"] == pytest.approx(whole["confidence"], abs=1e-3)
    assert sum(record["counts"].values()) == len(points) - 4
    assert np.mean(small.predict(path).codes != expected.prediction) <= 0.001
    assert len(sizes) >= 8
    assert max(sizes) <= 9000
    assert not list(cache_folder().iterdir())

    scores = sggnets.evaluate(run, tmp_path / "test", rotations=["none"])
    monkeypatch.setattr(questions, "prepared_pieces", partial(pieces.prepared_pieces, limit=9000))
    in_pieces = sggnets.evaluate(run, tmp_path / "test", rotations=["none"])
    assert in_pieces["none"]["accuracy"] == pytest.approx(scores["none"]["accuracy"], abs=0.001)
    truth = np.select([codes == 3, codes == 7], [5, -9], codes)
    right = (truth == expected.prediction).sum() / (len(points) - 3)
    assert scores["none"]["accuracy"] == pytest.approx(right, abs=1e-4)


def test_checks_of_the_whole_still_apply_in_pieces(run, tmp_path):
    points, codes = town(60)
    dark = dict.fromkeys(("red", "green", "blue"), np.full(len(codes), 90))
    paths = [
        write_las(tmp_path / "dark.las", points, codes, crs=None, **dark),
        write_las(tmp_path / "cm.las", (points - ORIGIN) * 100 + ORIGIN, codes, crs=None),
        write_las(tmp_path / "cut.las", points, codes, crs=None),
    ]
    paths[2].write_bytes(paths[2].read_bytes()[:-3600])
    errors = [record["error"] for record in predict_files(opened(run, 3000), paths)]
    for error, cause in zip(errors, ["`colour_range`", "`units`", "announces"], strict=True):
        assert cause in error


def write_tiles(folder, points, codes, width):
    tiles = (points[:, 0] - ORIGIN[0]) // width
    rows = [np.flatnonzero(tiles == tile) for tile in np.unique(tiles)]
    paths = [write_las(folder / f"{n}.laz", points[r], codes[r]) for n, r in enumerate(rows)]
    return paths, np.concatenate(rows)


def test_adjacent_files_get_the_labels_of_one_and_are_read_once(run, tmp_path, monkeypatch):
    points, codes = town(200, 24, density=3, seed=2)
    expected = opened(run).predict(write_las(tmp_path / "all.las", points, codes))
    paths, rows = write_tiles(tmp_path / "tiles", points, codes, 25)
    read = []
    monkeypatch.setattr(scans, "read_chunks", lambda p: read.append(p) or las_format.read_chunks(p))
    monkeypatch.setattr("sggnets.inference.jobs._PIECES_PER_JOB", 0.1)
    order = [3, 0, 7, 1, 6, 2, 5, 4]
    given = [*(paths[n] for n in order), tmp_path / "absent.laz"]
    records, copies = labelled(opened(run, 50_000), given, tmp_path / "out")
    assert [record["file"] for record in records] == list(map(str, given))
    found = np.concatenate([copies[n].points.array for n in np.argsort(order)])
    assert np.mean(found["prediction"] != expected.codes[rows]) <= 0.001
    # Confidence shows a seam even where the classes are too plain for a label to change.
    alone = np.concatenate([opened(run).predict(path).confidence for path in paths])
    together = found["prediction_confidence"]
    errors = [np.abs(each - expected.confidence[rows]).mean() for each in (together, alone)]
    assert errors[0] < errors[1] / 5
    assert sorted(read) == paths


def test_only_adjoining_files_of_one_system_are_joined(run, tmp_path):
    points, codes = town(20, 20, density=1)
    places = {"a": 0, "b": 20, "far": 900, "c": 2000, "repeat": 2002, "beside": 2022}
    paths = [
        write_las(tmp_path / f"{n}.las", np.add(points, (x, 0, 0)), codes)
        for n, x in places.items()
    ]
    for name, x, crs in ("other", -20, 25833), ("local", 40, None), ("local2", 60, None):
        paths.append(write_las(tmp_path / f"{name}.las", np.add(points, (x, 0, 0)), codes, crs=crs))
    # This one names the system by GeoTIFF's keys.
    paths.append(write_las(tmp_path / "old.las", np.add(points, (0, 20, 0)), codes, point_format=3))
    jobs = plan_jobs(Inputs(paths).files, opened(run).config.pipeline, Conventions(), 10**6)
    joined = [[each.path.stem for each in job.members] for job in jobs if job.streamed]
    assert joined == [["a", "b", "old"]]
    assert len(jobs) == len(paths) - 2


class Mate:
    """One of two threads that stand for processes."""

    size = 2

    def __init__(self, rank, board, barrier):
        self.rank, self.board, self.barrier = rank, board, barrier

    def gather(self, value):
        self.board[self.rank] = value
        self.barrier.wait(60)
        values = list(self.board)
        self.barrier.wait(60)
        return values


def test_threads_and_teams_give_the_records_of_one_by_one(run, tmp_path):
    for number in range(4):
        write_las(tmp_path / f"in/{number}.las", *town(24, seed=number), crs=None)
    write_tiles(tmp_path / "in/tiles", *town(36), 12)
    (tmp_path / "in/1-bad.las").write_text("no")
    (tmp_path / "in/prices.csv").write_text("item,price\nnut,1\n")
    predictor, threads = opened(run), torch.get_num_threads()

    def records(team=None):
        found = predict_files(predictor, [tmp_path / "in"], team=team)
        return [each | {"confidence": round(each.get("confidence", 0), 4)} for each in found]

    try:
        torch.set_num_threads(1)
        expected = records()
        board, barrier = [None, None], threading.Barrier(2)
        with ThreadPoolExecutor(2) as pool:
            assert (
                list(pool.map(records, [Mate(n, board, barrier) for n in (0, 1)])) == [expected] * 2
            )
        torch.set_num_threads(2)
        assert records() == expected
    finally:
        torch.set_num_threads(threads)
    assert [("error" in record) for record in expected].count(False) == 7 == len(expected) - 1


@pytest.mark.parametrize("point_format", [3, 7])
def test_classes_go_into_the_classification_field(run, tmp_path, point_format):
    points, codes = town(24)
    rows = np.arange(len(codes))
    points[0, 2], codes[1:3] = 900, [7, 18]
    flags = {"withheld": rows == 3, "synthetic": rows % 2, "key_point": rows % 3 == 0}
    path = write_las(tmp_path / "a.laz", points, codes, point_format, **flags)
    predictor = opened(run)
    result = predictor.predict(path)
    assert predictor.class_names == ["2", "6", "vegetation"]
    assert np.array_equal(result.codes, np.array([2, 6, 5, -1])[result.labels])

    (record,), (copy,) = labelled(predictor, [path], tmp_path / "out")
    assert np.array_equal(copy.classification, [7, 7, 18, 1, *result.codes[4:]])
    assert np.array_equal(copy.original_classification, codes)
    assert np.array_equal(copy.prediction, result.codes)
    source = laspy.read(path)
    for name in set(source.point_format.dimension_names) - {"classification"}:
        assert np.array_equal(copy[name], source[name])
    names = view_file(tmp_path / "out/a.laz").class_names
    assert names == ["2 ground", "6 building", "vegetation"]

    high = Predictor(replace(predictor.config, class_names=["64", "65", "66"]), predictor.model)
    (record,), (again,) = labelled(high, [record["output"]], tmp_path / "again")
    assert np.array_equal(again.original_classification, codes)
    assert np.array_equal(again.original_classification_1, copy.classification)
    assert np.array_equal(again.withheld, flags["withheld"])
    assert ("not_in_classification" in record) == (point_format == 3)
    assert (
        np.array(again.classification)[4:] == (1 if point_format == 3 else again.prediction[4:])
    ).all()

    pipeline = replace(predictor.config.pipeline, las_classes=None)
    other = Predictor(replace(predictor.config, pipeline=pipeline), predictor.model)
    _, (plain,) = labelled(other, [path], tmp_path / "plain")
    assert np.array_equal(plain.classification, codes)
    assert len(list(plain.point_format.extra_dimensions)) == 2


def test_a_table_written_as_las_gets_the_classes(run, tmp_path):
    cloud = sggnets.read_cloud(write_las(tmp_path / "a.las", *town(24)))
    names = ["red", "green", "blue", "intensity", "return_number", "number_of_returns"]
    table = np.column_stack([cloud.rows, *(cloud.fields[n] for n in [*names, "classification"])])
    header = ",".join(["x,y,z", *names, "classification"])
    np.savetxt(tmp_path / "a.csv", table, "%.3f", ",", header=header, comments="")
    _, (copy,) = labelled(opened(run), [tmp_path / "a.csv"], tmp_path / "out", format="las")
    assert np.array_equal(copy.classification, copy.prediction)
    assert np.array_equal(copy.original_classification, cloud.fields["classification"])


def test_the_table_has_asprs_names_and_json_has_the_codes(run, tmp_path, capsys):
    arguments = ["predict", str(write_las(tmp_path / "a.las", *town(24))), "--model", str(run)]
    main([*arguments, "--json"])
    counts = json.loads(capsys.readouterr().out)[0]["counts"]
    main(arguments)
    assert f"2 ground: {counts['2']}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("renumbered", "options", "kind", "classes"),
    [
        ({3: 0}, {}, "asprs", "2 5 6"),
        ({3: 0, 5: 1, 6: 1}, {}, "asprs", "1 2"),
        ({2: 0, 3: 1, 5: 2, 6: 3}, {}, "own", "0 1 2 3"),
        ({2: 0, 3: 1, 5: 1, 6: 2}, {}, "own", "0 1 2"),
        ({2: 0, 3: 0, 5: 0, 6: 1}, {}, "own", "0 1"),
        ({3: 0}, {"las_classes": "own"}, "own", "0 2 5 6"),
        ({3: 0}, {"merge_labels": ["0,5=5"]}, "asprs", "2 5 6"),
        ({}, {"merge_labels": ["3,5=4", "6=roof"], "ignore_labels": "roof"}, "asprs", "2 4"),
    ],
)
def test_zero_is_unlabelled_unless_the_codes_are_the_datas_own(
    tmp_path, renumbered, options, kind, classes
):
    points, codes = town(48)
    write_las(tmp_path / "a.las", points, [renumbered.get(code, code) for code in codes])
    summary = sggnets.inspect(tmp_path, validation=0, **options)
    assert (summary["las_classes"], list(summary["classes"])) == (kind, classes.split())
    text = "\n".join(inspection.describe(summary))
    assert ("2 ground" in text) == (kind == "asprs")
    assert "`las_classes=" in text
    if options.get("merge_labels") == ["0,5=5"]:
        assert summary["classes"]["5"]["train"] == np.isin(codes, [3, 5]).sum()


@pytest.mark.parametrize("merges", [["3,4"], ["=5"], ["3,,4=5"], ["3=4", "3=5"], ["3=4", "4=5"]])
def test_unclear_merges_are_refused(tmp_path, merges):
    with pytest.raises(InputError, match="`merge_labels`"):
        sggnets.inspect(tmp_path, merge_labels=merges)


def test_returns_are_bounded_and_can_be_told_back():
    numbers, counts = np.array([[1, 1, 2, 15, 0, 3], [1, 2, 2, 15, 0, 1]])
    rows = np.arange(6)
    cloud = Cloud(np.zeros((6, 3)), {"ReturnNumber": numbers, "NumberOfReturns": counts})
    values = features.returns(cloud, rows)
    assert np.allclose(values.T, [[1, 0.5, 1, 1, 1, 1], [1, 0.5, 0.5, 1 / 15, 1, 1 / 3]])
    assert np.array_equal(features.raw_returns(values)[:4].T, [numbers[:4], counts[:4]])
    with pytest.raises(InputError, match="it has no returns"):
        features.returns(Cloud(cloud.rows), rows)
    with pytest.raises(InputError, match="are all 0"):
        features.returns(cloud, rows[4:5])
