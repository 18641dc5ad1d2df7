"""A catalogue, ready to name and place the part in a scan."""

from functools import lru_cache
from os import PathLike
from pathlib import Path

from ..errors import InputError, reading
from .folder import Index, read_arrays, read_index
from .part import Part
from .shortlist import Shortlister

class Catalogue:
    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index
        self.sizes = {each.name: each.size for each in index.parts}
        self.shortlister = Shortlister.from_arrays(read_arrays(folder, index.network))
        self.part = lru_cache(256)(lambda number: Part(read_arrays(folder, index.parts[number].key), index.parts[number].size))
