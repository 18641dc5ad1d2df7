"""A LAS or LAZ file with predictions. All else keeps its bytes, but for COPC's index."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from ...names import Array
from ..classes import CLASSIFICATION
from ..cloud import Cloud
from ..formats import las_records as las
from ..formats.las_records import OWN_USER, Record
from ..formats.laz import checked_backend
from ..notes import CONFIDENCE, PREDICTION, with_legend_moved
from .las_classes import classify, name_for_original
from .laz_file import LazFile
from .predictions import Predictions, make_room

CHUNK = 400_000  # Eight of LAZ's chunks, which are compressed in parallel.
_EXTRA_BYTES, _WAVEFORMS, _LASZIP = ("LASF_Spec", 4), ("LASF_Spec", 65535), 22204
_COMPRESSED = 0x80
# What describes an extra dimension: its type, its options and its name, then limits and scales.
_DESCRIPTOR, _NAME = struct.Struct("<2xBB32s156x"), slice(4, 36)
_UNDOCUMENTED, _UINT8, _INT32, _FLOAT32 = 0, 1, 6, 9
_MOST_UNDOCUMENTED = 7  # laspy takes the higher bits of their number for flags.


def note_records(notes: list[str]) -> list[Record]:
    texts = (f"{note}\n".encode(errors="surrogateescape") for note in notes)
    return [Record(OWN_USER.encode(), 1, b"Comment", text) for text in texts]


def copy_las(cloud: Cloud, path: Path, predictions: Predictions) -> None:
    source = Path(cloud.source)
    envelope, compress = las.read_envelope(source), path.suffix.lower() == ".laz"
    with laspy.open(source, read_evlrs=False) as reader, LazFile(path) as file:
        predictions.check_length(reader.header.point_count)
        if reader.header.are_points_compressed:
            reader.laz_backend = checked_backend(source, reader.header)
        kind = reader.header.point_format
        added, original = {PREDICTION: _INT32, CONFIDENCE: _FLOAT32}, None
        notes, growth = predictions.legend, 8
        if predictions.coding.las_classes:
            original = name_for_original(list(kind.extra_dimension_names))
            added[original], growth = _UINT8, growth + 1
            notes += predictions.classification_legend
        records = _records(envelope.records, kind, added, original) + note_records(notes)
        layout = lazrs.LazVlr.new_for_compression(kind.id, kind.num_extra_bytes + growth)
        if compress:
            records.append(Record(b"laszip encoded", _LASZIP, b"", bytes(layout.record_data())))

        header = bytearray(envelope.header)
        file.write(header)
        file.writelines([*(record.to_bytes(extended=False) for record in records), envelope.gap])
        las.RECORD_COUNT.write(header, len(records))
        las.POINTS_START.write(header, file.tell())
        las.POINT_FORMAT.write(header, kind.id | _COMPRESSED if compress else kind.id)
        las.POINT_SIZE.write(header, kind.size + growth)
        if compress:
            compressor = lazrs.ParLasZipCompressor(file, layout)
            for points in _points(reader, predictions):
                compressor.compress_many(points)
            compressor.done()
        else:
            file.writelines(points.data for points in _points(reader, predictions))
        _write_extended(file, header, [each for each in envelope.extended if not each.is_index])
        file.seek(0)
        file.write(header)


def _points(reader: laspy.LasReader, predictions: Predictions) -> Iterator[Array]:
    for start in range(0, len(predictions), CHUNK):
        own, rows = reader.read_points(CHUNK), slice(start, start + CHUNK)
        added = [predictions.packed(rows)]
        if predictions.coding.las_classes:
            added.append(classify(own, predictions, rows)[:, None])
        yield np.hstack([np.frombuffer(own.array, np.uint8).reshape(len(own), -1), *added]).ravel()


def _records(
    records: list[Record], kind: laspy.PointFormat, added: dict[str, int], original: str | None
) -> list[Record]:
    """The input's records, with the new dimensions described and its own predictions renamed."""
    new, kept, is_described = make_room(list(kind.extra_dimension_names)), [], False
    for record in records:
        if (record.user, record.number) == _EXTRA_BYTES and not is_described:
            record = record._replace(data=_descriptors(record.data, kind, new, added))
            is_described = True
        elif record.user == OWN_USER:
            text = with_legend_moved(record.data.decode("latin-1"), new[PREDICTION])
            text = with_legend_moved(text, original, CLASSIFICATION) if original else text
            record = record._replace(data=text.encode("latin-1"))
        if not record.is_index:
            kept.append(record)
    if not is_described:
        user, number = _EXTRA_BYTES
        kept.append(
            Record(user.encode(), number, b"Extra bytes", _descriptors(b"", kind, new, added))
        )
    return kept


def _descriptors(
    own: bytes, kind: laspy.PointFormat, new: dict[str, str], added: dict[str, int]
) -> bytes:
    """Bytes that the input leaves undescribed need a descriptor, to place those after them."""
    dimensions, descriptors = list(kind.extra_dimensions), []
    described = dimensions[: len(own) // _DESCRIPTOR.size]
    for number, dimension in enumerate(described):
        descriptor = bytearray(own[number * _DESCRIPTOR.size :][: _DESCRIPTOR.size])
        if dimension.name in new:
            descriptor[_NAME] = new[dimension.name].encode().ljust(32, b"\0")
        descriptors.append(bytes(descriptor))
    left = kind.num_extra_bytes - sum(dimension.num_bits // 8 for dimension in described)
    for start in range(0, left, _MOST_UNDOCUMENTED):
        name, size = f"ExtraBytes{start or ''}", min(_MOST_UNDOCUMENTED, left - start)
        descriptors.append(_DESCRIPTOR.pack(_UNDOCUMENTED, size, name.encode()))
    descriptors += [_DESCRIPTOR.pack(type, 0, name.encode()) for name, type in added.items()]
    return b"".join(descriptors)


def _write_extended(file: BinaryIO, header: bytearray, records: list[Record]) -> None:
    end = file.seek(0, 2)
    las.EXTENDED_START.write(header, end if records else 0)
    las.EXTENDED_COUNT.write(header, len(records))
    for record in records:
        if (record.user, record.number) == _WAVEFORMS:
            las.WAVEFORMS_START.write(header, file.tell())
        file.write(record.to_bytes(extended=True))
