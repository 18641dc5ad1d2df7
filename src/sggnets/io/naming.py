"""Names for a table's columns: from the user, else from its header, else from its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..names import Array
from .cloud import Cloud, plain
from .columns import (
    ADVICE,
    NotACloud,
    coordinate_columns,
    declared_by,
    find_coordinates,
    has_coordinates,
    is_label_name,
    no_coordinates,
)
from .guessing import check_first_is_x, guess_fields, is_whole

_AXES = ["x", "y", "z"]
_NUMBERED = re.compile(r"(?:col|column|field|var|dim|axis|unnamed|[cfvx])?\d+")


@dataclass(frozen=True)
class Request:
    """What the caller of `read_cloud` says of the columns: `columns` and `usual_columns`."""

    given: Sequence[str] = ()
    usual: Sequence[str] = ()


@dataclass(frozen=True)
class Naming:
    """A name for each column, which may be empty, and the places of x, y and z.

    Attributes:
        guessed_from: If nothing said where the coordinates are: the samples of the columns
            of numbers, by their place. The values must then bear the guess out.
    """

    names: Sequence[str]
    axes: Sequence[int]
    guessed_from: dict[int, Array] | None = None

    def cloud(self, rows: Array, others: dict[int, Array]) -> Cloud:
        """The cloud with these coordinates, and these other columns by their place."""
        names = list(self.names)
        if self.guessed_from and len(rows):
            numeric = [index for index, column in others.items() if column.dtype.kind in "iuf"]
            if list(self.guessed_from)[3:4] == numeric[:1]:
                check_first_is_x([*rows.T, *(others[index] for index in numeric)])
            else:  # The fourth column turned out to hold words too.
                check_first_is_x(list(self.guessed_from.values()))
            free = [index for index in numeric if _is_placeholder(names[index])]
            guesses = guess_fields([others[index] for index in free])
            for index, name in zip(free, guesses, strict=False):
                names[index] = name
        fields: dict[str, Array] = {}
        became = dict(zip(self.axes, _AXES, strict=True))
        for index, column in others.items():
            name = names[index]
            if not name and column.dtype.kind == "U" and (column == "").all():
                continue  # Only a separator at the end of each line.
            usable = plain(name) and name not in fields and name not in _AXES
            became[index] = name if usable else f"column{index + 1}"
            fields[became[index]] = column
        return Cloud(
            rows,
            fields,
            declared=declared_by([names[axis] for axis in self.axes]),
            column_names=[became.get(index, "") for index in range(len(names))],
        )


def name_columns(
    sample: Sequence[Array], header: Sequence[str], request: Request, standard: Sequence[str] = ()
) -> Naming:
    """Decide what each column is.

    Args:
        sample: Each column, or its first values.
        header: The file's own names, if it has any.
        standard: The names that its format gives to so many columns, if it gives any.
    """
    if request.given:
        asked = (_find(entry.rpartition("=")[2], header) for entry in request.given)
        unrelated = all(place is None for place in asked) and not names_in_order(request.given)
        if unrelated and _names_other_things(header, sample):
            raise NotACloud(no_coordinates(header))
        picked = _by_name(request.given, header)
        return picked or _in_order(request.given, header, len(sample))
    if request.usual and (naming := _as_usual(sample, header, request.usual, standard)):
        return naming
    if has_coordinates(header or standard):
        return Naming(header or standard, find_coordinates(header or standard))
    if _names_other_things(header, sample):
        raise NotACloud(no_coordinates(header))
    numeric = _numeric(sample)
    if len(numeric) < 3:
        raise ValueError(f"expected at least 3 columns of numbers, found {len(numeric)}")
    samples = {index: sample[index] for index in numeric}
    return Naming(header or [""] * len(sample), numeric[:3], samples)


def shorter_forms(usual: Sequence[str]) -> list[list[str]]:
    """The usual columns without their label, and without their last, if x, y and z remain."""
    without_label = [name for name in usual if not is_label_name(name)]
    forms = [without_label, list(usual[:-1])]
    return [form for form in forms if len(form) < len(usual) and has_coordinates(form)]


def names_in_order(names: Sequence[str]) -> bool:
    """Whether these names can stand for the columns of a file without a header."""
    axes = coordinate_columns(names)
    if axes is None or any("=" in name for name in names):
        return False
    return plain(names[axes[0]]) != "e"  # E,N,H is taken from a header.


def _numeric(sample: Sequence[Array]) -> list[int]:
    return [index for index, column in enumerate(sample) if column.dtype.kind in "iuf"]


def _is_placeholder(name: str) -> bool:
    return len(plain(name)) <= 1 or _NUMBERED.fullmatch(plain(name)) is not None


def _names_other_things(header: Sequence[str], sample: Sequence[Array]) -> bool:
    """Whether a header has no coordinates, and does not just count as a,b,c and col1,col2 do."""
    if not header or has_coordinates(header):
        return False
    first = [name for index in _numeric(sample) if (name := plain(header[index]))][:3]
    counts = first == ["a", "b", "c"] or all(map(_NUMBERED.fullmatch, first))
    return len(first) < 3 or not counts


def _find(name: str, header: Sequence[str]) -> int | None:
    """The one column with this name, spelt as nearly like it as any is."""
    for spelling in (str, str.casefold, plain):
        wanted = spelling(name)
        places = [index for index, each in enumerate(header) if wanted and spelling(each) == wanted]
        if places:
            return places[0] if len(places) == 1 else None
    return None


def _by_name(given: Sequence[str], header: Sequence[str]) -> Naming | None:
    """Columns picked from the header; None if the names are meant for the columns in order."""
    if any("=" in name and name not in header for name in given):
        return _by_role(given, header)
    places = [place for name in given if (place := _find(name, header)) is not None]
    if len(set(places)) < max(len(given), 3):
        return None
    own = coordinate_columns(given)
    if own is None:
        return Naming(header, places[:3])
    in_place = places == list(range(len(given)))
    if in_place or own == sorted(own):  # As in id,x,y,z, each name means what it says.
        return Naming(header, [places[index] for index in own])
    if [plain(given[index]) for index in own] == _AXES and max(places) < len(given):
        return None  # x,z,y over the header x,y,z renames its columns.
    return Naming(header, [places[index] for index in sorted(own)])


def _by_role(given: Sequence[str], header: Sequence[str]) -> Naming:
    """From x=E,y=N,z=H,label=code. Names without a role are x, y and z, in that order."""
    roles: dict[str, int] = {}
    unassigned = iter(_AXES)
    for entry in given:
        role, _, name = (part.strip() for part in entry.rpartition("="))
        if (place := _find(name, header)) is None:
            has = f"its header has no single column {name}" if header else "it has no header"
            raise ValueError(f"`columns` has {entry}, but {has}")
        role = role or next(unassigned, header[place])
        role = role.lower() if role.lower() in _AXES else role
        if role in roles or place in roles.values():
            raise ValueError(f"`columns` has two meanings for {entry}")
        roles[role] = place
    own = dict(zip(_AXES, coordinate_columns(header) or [], strict=False))
    places = own | roles
    if len({places[axis] for axis in _AXES if axis in places}) < 3:
        raise ValueError("`columns` must give x, y and z a column each, as in x=E,y=N,z=H")
    axes = [places[axis] for axis in _AXES]
    renamed = {place: role for role, place in roles.items() if role not in _AXES}
    # A column that has the name already gives it up.
    taken = set(map(plain, renamed.values()))
    names = [
        renamed.get(index, f"original_{name}" if plain(name) in taken else name)
        for index, name in enumerate(header)
    ]
    return Naming(names, axes)


def _in_order(given: Sequence[str], header: Sequence[str], width: int) -> Naming:
    if not names_in_order(given):
        absent = [name for name in given if _find(name, header) is None]
        lacks = f", and its header has no {absent[0]}" if header and absent else ""
        raise ValueError(f"`columns` names no x, y and z{lacks}")
    if len(given) > width:
        raise ValueError(f"`columns` names {len(given)} columns, and it has {width}")
    taken = set(map(plain, given))
    rest = ["" if plain(name) in taken else name for name in header[len(given) :]]
    names, axes = [*given, *(rest or [""] * (width - len(given)))], find_coordinates(given)
    own = set(coordinate_columns(header) or ())
    if own & set(axes) and own != set(axes):
        raise ValueError("`columns` and its header put x, y and z in different places")
    for axis in axes:  # A plain x does not take away the unit or the degrees of the header.
        if header and plain(names[axis]) == names[axis].lower() and names[axis].lower() in _AXES:
            names[axis] = header[axis]
    return Naming(names, axes)


def _as_usual(
    sample: Sequence[Array], header: Sequence[str], usual: Sequence[str], standard: Sequence[str]
) -> Naming | None:
    """Apply the columns that a run was trained with; None if the file is read as it is."""
    roles = [entry.rpartition("=") for entry in usual]
    # A file to predict on need not have the label, or any other field.
    present = [
        entry
        for entry, (_, _, name) in zip(usual, roles, strict=True)
        if _find(name, header) is not None
    ]
    needed = [entry for entry, (role, _, _) in zip(usual, roles, strict=True) if role in _AXES]
    if not needed:
        bare = [entry for entry in usual if "=" not in entry]
        needed = [bare[index] for index in coordinate_columns(bare) or range(len(bare))[:3]]
    if present and set(needed) <= set(present) and (picked := _by_name(present, header)):
        return picked
    if has_coordinates(header):
        return None
    width = len(sample)
    if not len(sample[-1]) and len(usual) < width:
        width -= 1  # Only a separator at the end of each line.
    if names_in_order(usual):
        filled = width if len(sample[width - 1]) else width - 1
        shorter = [form for form in shorter_forms(usual) if len(form) in (width, filled)]
        wider = len(usual) < width and not standard
        forms = [list(usual)] if len(usual) == width or wider else shorter
        namings = [_in_order(form, header, len(sample)) for form in forms]
        if naming := _likeliest(namings, sample):
            return naming
    if len(_numeric(sample)) == 3 or standard or _names_other_things(header, sample):
        return None
    raise ValueError(f"its {width} columns do not fit the run's {','.join(usual)}; {ADVICE}")


def _likeliest(namings: Sequence[Naming], sample: Sequence[Array]) -> Naming | None:
    """The first whose coordinates are not shifted onto a column of words, labels or colours."""
    numeric = _numeric(sample)
    namings = [naming for naming in namings if set(naming.axes) <= set(numeric)]

    def alike(places: Sequence[int]) -> bool:
        return len({is_whole(sample[index]) for index in places}) == 1

    if even := [naming for naming in namings if alike(naming.axes)]:
        return even[0]
    first_are_points = not any(is_whole(sample[index]) for index in numeric[:3])
    return namings[0] if namings and not first_are_points else None
