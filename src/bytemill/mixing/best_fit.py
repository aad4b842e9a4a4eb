"""Which examples share a row."""

from bisect import bisect_left, insort

import numpy as np

from bytemill.corpus.batch import Offsets


def best_fit(sizes: Offsets, length: int) -> Offsets:
    """Each example's row, from 0. The longest go first, each into the fullest row that has room for it.

    In rows of 10, the sizes [3, 7, 6, 4] get the rows [0, 0, 1, 1].
    """
    order = np.argsort(-sizes, kind="stable")
    rooms: list[int] = []  # each amount of room that some row has left, in order
    rows_with: dict[int, list[int]] = {}
    chosen, count = [], 0
    for size in sizes[order].tolist():
        place = bisect_left(rooms, size)
        if place == len(rooms):
            row, room = count, length
            count += 1
        else:
            room = rooms[place]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[place], rows_with[room]
        chosen.append(row)
        if (room := room - size) in rows_with:
            rows_with[room].append(row)
        elif room:
            insort(rooms, room)
            rows_with[room] = [row]
    rows = np.empty(len(sizes), np.int64)
    rows[order] = chosen
    return rows


def pieces(documents: Offsets, length: int) -> Offsets:
    """Rows of (start, size, origin), with each that is too long parted into full rows and a tail."""
    counts = -(-documents[:, 1] // length)
    starts, sizes, origins = np.repeat(documents, counts, axis=0).T
    skipped = (np.arange(len(starts)) - np.repeat(np.cumsum(counts) - counts, counts)) * length
    return np.column_stack([starts + skipped, np.minimum(sizes - skipped, length), origins])
