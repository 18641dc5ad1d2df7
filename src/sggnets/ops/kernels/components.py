"""Kernel of `connected_components`."""

from .launch import Array, kernel


@kernel
def union_find(neighbours: Array, out: Array, start: int, stop: int) -> None:
    """A point's parent never has a higher index, so one pass in order ends at the roots."""
    for cloud in range(start, stop):
        parents = out[cloud]
        for point in range(len(parents)):
            parents[point] = point
        for point in range(len(parents)):
            for slot in range(neighbours.shape[2]):
                low, high = point, neighbours[cloud, point, slot]
                # Rem's algorithm: climb from the side with the higher parent, and splice it over.
                while parents[low] != parents[high]:
                    if parents[low] > parents[high]:
                        low, high = high, low
                    above, parents[high] = parents[high], parents[low]
                    high = above
        for point in range(len(parents)):
            parents[point] = parents[parents[point]]
