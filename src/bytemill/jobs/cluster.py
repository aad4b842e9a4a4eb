"""Work units as Ray tasks. Ray does the scheduling, and runs a task again if its worker dies."""

import logging
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import Any

from bytemill.errors import Error, option
from bytemill.jobs.task import Result, Task, Unit, Worker
from bytemill.runtime.devices import card_number

_RETRIES = 5
_MOST_SUBMITTED = 10_000
# The task that this worker process ran last, kept so that its tokenizer is built, and warmed, only once.
_last_task: dict[str, Any] = {}


def run_on_ray(
    task: Task[Unit, Result],
    units: Sequence[Unit],
    address: str,
    threads: int,
    device: str,
    advance: Callable[[int], None],
) -> Generator[tuple[Unit, Result], None, None]:
    try:
        import ray
    except ImportError:
        raise Error(
            f"{option('ray')} needs Ray: install bytemill with its extra, such as pip install '.[ray]'"
        ) from None
    if address in ("", "local"):
        raise Error(f"{option('ray')} needs the address of a running cluster, such as HOST:6379 or auto")
    connected = ray.is_initialized()
    if not connected:
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise Error(f"cannot connect to the Ray cluster at {address}: {error}") from error
    running: dict[Any, Sequence[Unit]] = {}
    try:
        cards = 0 if card_number(device) is None else _share_of_a_card(threads)
        if cards and not ray.cluster_resources().get("GPU"):  # Ray would wait for one for ever.
            raise Error(f"{option('device', 'cuda')} needs a card, and no node of the Ray cluster has one")
        # Ray fetches the object behind a bare reference for every call. It leaves one in a list alone, so
        # a worker that still has the task does not unpickle it again.
        shared = [ray.put(task)]
        remote = ray.remote(num_cpus=threads, num_gpus=cards, max_retries=_RETRIES)(_run_task)
        # Ray starts a new process for each task that has a card, so such a task takes many units. Four tasks
        # for each process that the cards can serve at once still even out their speeds.
        count = min(len(units), 4 * int(ray.cluster_resources()["GPU"] / cards)) if cards else len(units)
        waiting = (units[first::count] for first in range(count))
        while True:
            for group in islice(waiting, _MOST_SUBMITTED - len(running)):
                running[remote.remote(shared, group, threads, device)] = group
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            results, mistake = ray.get(finished)
            for unit, result in zip(running.pop(finished), results, strict=False):
                advance(unit.size)
                yield unit, result
            if mistake is not None:
                raise mistake
    except ray.exceptions.RayError as error:
        raise Error(f"a task failed on Ray: {error}") from error
    finally:
        for reference in running:
            ray.cancel(reference)
        if not connected:
            ray.shutdown()


def _share_of_a_card(threads: int) -> float:
    """A card serves sixteen threads. Each process also takes memory on it, so at most four share one."""
    return min(max(threads, 4), 16) / 16


def _run_task(
    shared: list[Any], units: Sequence[object], threads: int, device: str
) -> tuple[list[Any], Exception | None]:
    """A user's mistake comes back as a value, since Ray would wrap a traceback around its message."""
    import ray

    key = shared[0].hex()
    if key not in _last_task:
        _last_task.clear()
        _last_task[key] = ray.get(shared[0])
    results = []
    try:
        for unit in units:
            results.append(_last_task[key](unit, Worker(threads, lambda count: None, device=device)))
    except (Error, OSError) as error:
        return results, error
    return results, None
