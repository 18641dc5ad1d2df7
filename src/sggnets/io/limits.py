"""What a file may hold."""

MAX_POINTS = 200_000_000
# Two triangles a vertex, as a closed surface has.
MAX_FACES = 2 * MAX_POINTS


def check_count(count: int, what: str = "points", limit: int | None = None) -> None:
    if count > (limit := limit or MAX_POINTS):
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}")


def check_whole(promised: int, held: int, what: str = "points") -> None:
    if held != promised:
        raise ValueError(f"it announces {promised} {what} and holds {held}")


def check_room(promised: int, bytes_each: int, room: int, what: str = "points") -> None:
    """Call it before making arrays, so that memory follows a file's size and not its claims."""
    if promised * bytes_each > room:
        raise ValueError(f"it announces {promised} {what}, and is too short for them")
