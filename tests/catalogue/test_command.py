import json
from pathlib import Path

import numpy as np
import pytest
from catalogue.shapes import INSIDE, PARTS, bolt, scan
from PIL import Image

from sggnets import read_cloud
from sggnets.cli.main import main

pytestmark = pytest.mark.usefixtures("copied")


def test_catalogue_lists_its_parts_and_those_alike(capsys):
    main(["catalogue", "cad", "--out", "shelf", "--units", "mm"])
    first, *table = capsys.readouterr().out.splitlines()
    assert first.startswith("Wrote shelf: 4 parts, 31.")
    assert ["left", "right", "alike:"] in [line.split()[:3] for line in table]


def test_match_answers_in_order_and_a_bad_file_costs_only_itself(capsys):
    shot = scan(PARTS["right"], INSIDE)
    np.save("known.npy", shot.points)
    np.save("stranger.npy", scan(bolt(16), (1, 0, -0.7)).points)
    np.save("metres.npy", shot.points / 1000)
    line = ["match", "stranger.npy", "metres.npy", "known.npy", "--catalogue", "shelf"]
    with pytest.raises(SystemExit, match="1"):
        main([*line, "--json"])
    stranger, metres, known = json.loads(capsys.readouterr().out)
    assert [stranger[key] for key in ("part", "pose", "residual")] == [None] * 3
    assert stranger["runners_up"][0]["part"] == "M8x20"
    assert metres["error"].endswith("give its units with --units")
    assert (known["file"], known["part"]) == ("known.npy", "right")
    np.testing.assert_allclose(np.array(known["pose"])[:, :3], shot.pose[:, :3], atol=0.005)
    with pytest.raises(SystemExit, match="1"):
        main(line)
    _, stranger, known = capsys.readouterr().out.splitlines()
    assert "nearest is M8x20, but the scan lacks" in stranger
    assert known.split()[:2] == ["known.npy", "right"]


def test_out_gets_a_picture_and_each_rows_distance():
    points = scan(PARTS["right"], INSIDE, strays=0).points
    np.save("scan.npy", rows := np.r_[[[np.nan] * 3], points[:1] + 30, points])
    line = ["match", "scan.npy", "--catalogue", "shelf", "--out", "placed"]
    main(line)
    copy = read_cloud("placed/scan.ply")
    np.testing.assert_array_equal(copy.rows, rows)
    empty, stray, *others = copy.fields["distance"]
    assert np.isnan(empty)
    assert stray > 5 > 0.6 > max(others)
    assert copy.fields["prediction"][:3].tolist() == [-1, 1, 0]
    red, _, blue = np.array(Image.open(Path("placed/scan.png")).convert("RGB"), int).T
    assert (blue > red + 50).mean() > 0.02
    with pytest.raises(SystemExit, match="--overwrite"):
        main(line)
