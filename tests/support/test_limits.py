"""The cores and the memory that a scheduler grants."""

import pytest

from bytemill.support import cores, memory
from bytemill.support.cores import usable_cores


def test_the_cores_that_slurm_grants(monkeypatch):
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    monkeypatch.setattr(cores, "slurm_grant", cores.slurm_grant.__wrapped__)  # It is read only once.
    all = usable_cores()
    for value, expected in {"1": 1, "100000": all, "0": all, "": all, "many": all}.items():
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", value)
        assert usable_cores() == expected


@pytest.mark.parametrize(("high", "room"), [("max", 8000), ("5000", 4000), ("20000", 8000), ("500", 0)])
def test_the_lower_of_a_groups_two_limits_on_memory(tmp_path, high, room):
    for name, text in {
        "proc/self/cgroup": "0::/job/step",
        "sys/fs/cgroup/job/step/memory.max": "9000",
        "sys/fs/cgroup/job/step/memory.stat": "anon 1000",
        "sys/fs/cgroup/job/memory.high": high,
        "sys/fs/cgroup/job/memory.stat": "anon 1000",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.available(tmp_path) == room
