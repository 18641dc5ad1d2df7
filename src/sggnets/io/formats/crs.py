"""What a coordinate reference system says of units and of the up axis, through pyproj."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from ..cloud import Declared

# GeoTIFF's keys (OGC 19-008r4), and the values of the first.
_MODEL, _GEODETIC_CRS, _GEODETIC_UNIT = 1024, 2048, 2052
_PROJECTED_CRS, _PROJECTION, _PROJECTION_METHOD, _UNIT, _UNIT_SIZE = 3072, 3074, 3075, 3076, 3077
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_USER_DEFINED = 32767
_PROJECTED, _GEOGRAPHIC, _GEOCENTRIC = 1, 2, 3


@dataclass(frozen=True)
class _System:
    """`model` is one of GeoTIFF's three, if it is a system of the earth. Units are in metres."""

    model: int | None = None
    horizontal: float | None = None
    vertical: float | None = None


def declared_by(wkt: str, keys: dict[int, float]) -> Declared:
    """From WKT, and from GeoTIFF's keys where that is silent. Nonsense declares nothing."""
    first, second = _from_wkt(wkt), _from_keys(keys)
    model = first.model or second.model
    horizontal = first.horizontal or second.horizontal
    vertical = first.vertical or second.vertical
    degrees = model == _GEOGRAPHIC
    return Declared(
        metres=(horizontal, vertical or horizontal) if horizontal and not degrees else None,
        degrees=degrees,
        georeferenced=model is not None,
        # A geocentric z points to the pole.
        up="z" if model in (_PROJECTED, _GEOGRAPHIC) else None,
    )


def system_name(wkt: str, keys: dict[int, float]) -> str:
    """Its EPSG codes, however a file spells them; or else all that the file says of it."""
    stated = [int(keys[key]) for key in (_PROJECTED_CRS, _VERTICAL_CRS) if keys.get(key)]
    codes = _epsg_codes(wkt) if wkt else tuple(stated)
    known = codes and all(code not in (None, _USER_DEFINED) for code in codes)
    return str(codes) if known else f"{wkt} {sorted(keys.items())}"


@lru_cache(maxsize=16)  # Finding a code searches PROJ's database.
def _epsg_codes(wkt: str) -> tuple[int | None, ...]:
    with suppress(CRSError):
        crs = CRS.from_wkt(wkt)
        return tuple(part.to_epsg() for part in crs.sub_crs_list or [crs])
    return ()


def _from_wkt(wkt: str) -> _System:
    try:
        return _from_crs(CRS.from_wkt(wkt))
    except CRSError:
        return _System()


def _from_code(code: float | None) -> _System:
    try:
        return _from_crs(CRS.from_epsg(int(code))) if code else _System()
    except CRSError:
        return _System()


def _from_crs(crs: CRS) -> _System:
    parts = [part.source_crs if part.is_bound else part for part in crs.sub_crs_list or [crs]]
    main = parts[0] or crs
    model = None
    if main.is_projected:
        model = _PROJECTED
    elif main.is_geographic:
        model = _GEOGRAPHIC
    elif main.is_geocentric:
        model = _GEOCENTRIC
    horizontal = vertical = None
    for axis in crs.axis_info:
        # GDAL writes a unit named "unknown", of size 1, for a file that states none.
        if axis.unit_name == "unknown" and axis.unit_conversion_factor == 1:
            continue
        if axis.direction in ("up", "down"):
            vertical = axis.unit_conversion_factor
        elif model != _GEOGRAPHIC:
            horizontal = axis.unit_conversion_factor
    return _System(model, _length(horizontal), _length(vertical))


def _from_keys(keys: dict[int, float]) -> _System:
    """A key for a unit overrides that of a code, as in "NAVD88 height, but in feet"."""
    if not keys:
        return _System()
    units = {
        float(unit.code): unit.conv_factor
        for unit in get_units_map("EPSG", "linear", allow_deprecated=True).values()
    }
    stated = units.get(keys.get(_UNIT, 0)) or _length(keys.get(_UNIT_SIZE))
    system, model = _from_code(keys.get(_PROJECTED_CRS)), keys.get(_MODEL)
    if system.model is None:
        geodetic = _from_code(keys.get(_GEODETIC_CRS))
        has_projection = any(keys.get(key) for key in (_PROJECTION, _PROJECTION_METHOD))
        if model == _GEOGRAPHIC:
            system = _System(_GEOGRAPHIC)
        elif model == _GEOCENTRIC:
            system = _System(_GEOCENTRIC, units.get(keys.get(_GEODETIC_UNIT, 0), 1))
        elif model == _PROJECTED or has_projection or stated or keys.get(_PROJECTED_CRS):
            # A projection of the file's own. Its geodetic system is only what that starts from.
            system = _System(_PROJECTED if has_projection or geodetic.model else None)
        else:
            system = geodetic
    vertical = (
        units.get(keys.get(_VERTICAL_UNIT, 0)) or _from_code(keys.get(_VERTICAL_CRS)).vertical
    )
    return _System(system.model, stated or system.horizontal, vertical or system.vertical)


def _length(value: float | None) -> float | None:
    return value if value is not None and 0 < value < float("inf") else None
