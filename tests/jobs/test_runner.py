"""Units on local threads end as they would on one."""

import time
from types import SimpleNamespace

import pytest

from bytemill.jobs.runner import Placement, run_units


def test_the_error_is_that_of_the_earliest_unit_and_later_units_stop():
    def task(unit, worker):
        begun.append(unit.index)
        for _ in range([50, 0, 5000][unit.index]):
            time.sleep(0.001)
            worker.advance(1)
        ended.append(unit.index)
        raise ValueError(f"unit {unit.index}")

    begun, ended = [], []
    units = [SimpleNamespace(index=index, size=1) for index in range(5)]
    with pytest.raises(ValueError, match="unit 0"):
        list(run_units(task, units, Placement(), threads=3))
    assert (sorted(begun), sorted(ended)) == ([0, 1, 2], [0, 1])
