"""What a file may hold."""

MAX_POINTS = 200_000_000


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"it has {count:,} points, and the limit is {MAX_POINTS:,}")


def check_whole(promised: int, held: int) -> None:
    if held != promised:
        raise ValueError(f"it announces {promised} points and holds {held}")
