"""Seeds for the property tests, a floor under how much they compare, and shrinking of what they find.

BYTEMILL_TEST_SCALE=50 tries fifty times as many seeds, and BYTEMILL_TEST_SEED is the first one.
"""

import os
import random

FIRST = int(os.environ.get("BYTEMILL_TEST_SEED", "0"))
SCALE = float(os.environ.get("BYTEMILL_TEST_SCALE", "1"))


def seeds(count):
    for seed in range(FIRST, FIRST + max(1, int(count * SCALE))):
        yield seed, random.Random(seed)


def require_share(outcomes, outcome, share):
    """Fail unless `outcome` is at least that share of a Counter, so that no test passes by comparing little.

    Each share is set a little below what the default seeds give. Other seeds need only reach half of it.
    """
    if (FIRST, SCALE) != (0, 1):
        share /= 2
    assert outcomes[outcome] >= share * outcomes.total() > 0, f"under {share:.0%} {outcome}: {outcomes}"


def shrink(items, fails, tries=400):
    """Drop ever shorter stretches of a string or a list, for as long as what is left still fails."""
    step = max(1, len(items) // 2)
    while step:
        start, length = 0, len(items)
        while start < len(items) and (tries := tries - 1) > 0:
            rest = items[:start] + items[start + step :]
            if fails(rest):
                items = rest
            else:
                start += step if step > 8 else 1
        if len(items) == length:
            step = step // 2 if step > 8 else step - 1
    return items
