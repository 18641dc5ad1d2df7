"""A PCD file with two more fields. Text stays text; padding and compression go."""

from pathlib import Path

import numpy as np

from ..cloud import Cloud
from ..formats.pcd import Field, parse_pcd
from ..notes import CONFIDENCE, PREDICTION, with_legend_moved
from .csv import write_rows
from .ply import as_bytes
from .predictions import Predictions, chunks, make_room


def copy_pcd(cloud: Cloud, path: Path, predictions: Predictions) -> None:
    pcd = parse_pcd(Path(cloud.source))
    new, is_text = make_room({field.name for field in pcd.fields}), pcd.encoding == "ascii"
    fields = [Field(new.get(each.name, each.name), each.dtype, each.count) for each in pcd.fields]
    fields += [Field(PREDICTION, np.dtype("<i4"), 1), Field(CONFIDENCE, np.dtype("<f4"), 1)]
    layout = [
        "FIELDS " + " ".join(each.name for each in fields),
        "SIZE " + " ".join(str(each.dtype.itemsize) for each in fields),
        "TYPE " + " ".join(each.dtype.kind.upper() for each in fields),
        "COUNT " + " ".join(str(each.count) for each in fields),
    ]
    replaced: dict[str, list[str]] = {"SIZE": [], "TYPE": [], "COUNT": [], "": []}
    replaced["DATA"] = ["DATA ascii" if is_text else "DATA binary"]
    replaced["FIELDS"] = [f"# {note}" for note in predictions.legend] + layout
    header = []
    for line in pcd.lines:
        keyword = "".join(line.split()[:1]).upper()
        header += replaced.get(keyword, [with_legend_moved(line, new[PREDICTION])])
    columns = list(pcd.columns.values())
    predictions.check_length(len(columns[0]))
    with path.open("wb") as file:
        file.write("\n".join([*header, ""]).encode(errors="surrogateescape"))
        for rows in chunks(len(predictions)):
            parts = [column[rows] for column in columns] + list(predictions.columns(rows).values())
            if is_text:
                write_rows(file, parts, " ")
            else:
                file.write(np.hstack([as_bytes(part, part.dtype) for part in parts]).tobytes())
