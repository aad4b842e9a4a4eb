import numpy as np
import pytest

from bytemill.runtime.batches import white_space


@pytest.mark.parametrize("shift", range(3))
def test_white_space_is_that_of_split(shift):
    text = "".join(map(chr, range(0x3100))) + "\u3000" * 300 + "x" * shift
    expected = [not each.split() for each in text for _ in each.encode()]
    assert white_space(np.frombuffer(text.encode(), np.uint8)).tolist() == expected
