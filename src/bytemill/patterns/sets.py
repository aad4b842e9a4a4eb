"""Sets of characters as sorted ranges of code points, which neither overlap nor touch."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import chain

from bytemill import unicode
from bytemill.unicode import Ranges

LAST = 0x10FFFF


def of(codes: Iterable[int]) -> Ranges:
    return union((code, code) for code in codes)


def codes(ranges: Ranges) -> list[int]:
    return [code for first, last in ranges for code in range(first, last + 1)]


def union(*sets: Iterable[tuple[int, int]]) -> Ranges:
    joined: list[tuple[int, int]] = []
    reached = -2
    for span in sorted(chain(*sets)):
        if span[0] > reached + 1:
            joined.append(span)
            reached = span[1]
        elif span[1] > reached:
            reached = span[1]
            joined[-1] = (joined[-1][0], reached)
    return tuple(joined)


def complement(ranges: Ranges) -> Ranges:
    starts = [0, *(last + 1 for _, last in ranges)]
    ends = [*(first - 1 for first, _ in ranges), LAST]
    return tuple([span for span in zip(starts, ends, strict=True) if span[0] <= span[1]])


def intersection(one: Ranges, other: Ranges) -> Ranges:
    return difference(one, complement(other))


def difference(one: Ranges, other: Ranges) -> Ranges:
    return complement(union(complement(one), other))


def symmetric_difference(one: Ranges, other: Ranges) -> Ranges:
    return union(difference(one, other), difference(other, one))


def contains(ranges: Ranges, code: int) -> bool:
    index = bisect_right(ranges, (code, LAST))
    return index > 0 and code <= ranges[index - 1][1]


def with_other_cases(ranges: Ranges) -> Ranges:
    groups = unicode.case_groups()
    if sum(last - first + 1 for first, last in ranges) < len(groups):
        members = [code for code in codes(ranges) if code in groups]
    else:
        members = [code for code in groups if contains(ranges, code)]
    return union(ranges, ((other, other) for code in members for other in groups[code]))
