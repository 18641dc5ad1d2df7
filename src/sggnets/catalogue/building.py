"""Building a catalogue from a folder of meshes, or bringing it up to date with that folder."""

from functools import partial
from os import PathLike
from pathlib import Path

import torch
from rich.progress import Progress

from ..errors import InputError, reading
from ..inference.devices import Device
from ..io.progress import note, progress_bar
from ..names import METRES, Unit, check_choice
from ..runs.lock import is_empty, locked
from . import folder as store
from .folder import Entry, Index
from .likeness import find_alike
from .matching import Catalogue, load_catalogue
from .meshes import Extent, choose_units, list_meshes, read_part
from .network import network_device, training_steps
from .part import part_arrays, part_reader
from .shortlist import Shortlister
from .surface import Surface
from .views import VIEWS, Views


def build_catalogue(
    parts: str | PathLike[str],
    out: str | PathLike[str],
    *,
    units: Unit | None = None,
    device: Device = None,
    progress: bool = True,
) -> Catalogue:
    """Learn to recognise each part in a folder from simulated scans, and save the catalogue.

    Called again, it follows the folder: it goes on with a build that was stopped, learns the
    meshes that are new or changed, and forgets those that are gone.

    Args:
        parts: A flat folder with one mesh or STEP file for each part, which is named after it.
        out: The catalogue's folder.
        units: Those of the meshes, and of the catalogue. STEP files are converted to them. By
            default they are the earlier catalogue's, or metres if all parts are STEP files.
        device: Where the network runs. It is small, so by default that is the CPU.
        progress: Show bars in a terminal, and notes.
    """
    out, (paths, others) = Path(out), list_meshes(Path(parts))
    if units is not None:
        check_choice("units", units, METRES)
    device = network_device(device)
    if progress and (others := [path for path in others if path.resolve() != out.resolve()]):
        note(f"Skipped what is no mesh: {len(others):,} in all, such as {others[0]}.")
    if out.exists() and not (store.is_catalogue(out) or is_empty(out)):
        raise InputError(f"{out}: it is neither empty nor a catalogue; choose another `out`")
    with locked(out), progress_bar(progress) as bars:
        earlier = store.read_index(out) if (out / store.INDEX).exists() else None
        units, entries = _simulate(paths, out, units or (earlier.units if earlier else None), bars)
        if earlier is None or (earlier.parts, earlier.units) != (entries, units):
            known = set(earlier.parts) & set(entries) if earlier else set()
            new = [number for number, entry in enumerate(entries) if entry not in known]
            shortlister = _learn(out, entries, earlier, len(new), device, bars)
            index = Index(units=units, network=shortlister.write(out), parts=entries)
            names, unchanged = [entry.name for entry in entries], {entry.name for entry in known}
            alike = (
                [each for each in earlier.alike if unchanged >= set(each.parts)] if earlier else []
            )
            numbers = bars.track(new, description="Comparing")
            alike += find_alike(names, part_reader(out, index), shortlister, numbers)
            store.write_index(out, index.model_copy(update={"alike": alike}))
        return load_catalogue(out, device)


def _simulate(
    paths: list[Path], out: Path, units: Unit | None, bars: Progress
) -> tuple[Unit | None, list[Entry]]:
    """Store each part that is not stored yet. All are read first, so a bad one shows at once."""
    keys, extents = {}, {}
    for path in bars.track(paths, description="Reading"):
        key = keys[path] = _key(path)
        if store.has_arrays(out, key):
            extents[path] = Extent.from_array(store.read_arrays(out, key)["extent"])
        else:
            extents[path] = read_part(path)[1]
    units = choose_units(extents, units)
    for path in bars.track(paths, description="Simulating scans"):
        if not store.has_arrays(out, keys[path]):
            arrays = part_arrays(Surface.of(read_part(path)[0]))
            store.write_arrays(out, arrays | {"extent": extents[path].to_array()}, keys[path])
    return units, [_entry(path, keys[path], extents[path], units) for path in paths]


def _key(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: expected a file")
    with reading(path):
        return store.key_of(path.read_bytes())


def _entry(path: Path, key: str, extent: Extent, units: Unit | None) -> Entry:
    factor = extent.factor(units)
    centre = (factor * extent.centre).tolist()
    return Entry(name=path.stem, key=key, size=factor * extent.size, centre=centre)


def _learn(
    out: Path,
    entries: list[Entry],
    earlier: Index | None,
    new: int,
    device: torch.device,
    bars: Progress,
) -> Shortlister:
    """If most parts are known, the earlier network goes on, for as long as the new ones need."""
    network = None
    if earlier and 2 * new <= len(entries):
        network = Shortlister.read(out, earlier).network
    steps = training_steps(VIEWS * (new if network else len(entries))) if new else 0
    views = [Views.from_arrays(store.read_arrays(out, entry.key)) for entry in entries]
    sizes = [entry.size for entry in entries]
    advance = partial(bars.advance, bars.add_task("Learning", total=steps))
    return Shortlister.learn(views, sizes, steps, network, device, advance)
