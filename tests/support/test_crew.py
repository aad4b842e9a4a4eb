"""Any number of threads gives the results, and the first error, that one gives."""

import random
import signal
import threading
import time

import pytest

from bytemill.support import crew
from bytemill.support.crew import Crew


def dawdle(item):
    time.sleep(random.random() * random.choice([0, 0, 0.002]))
    if item[1] == "bad work":
        raise ValueError(item)
    return item


def lane(number, items, closed):
    try:
        for item in items:
            dawdle((0, 0))
            if item == "bad item":
                raise ValueError((number, item))
            yield number, item
    finally:
        closed.append(number)


def outcome(results):
    found = []
    try:
        for result in results:
            found.append(result)
    except ValueError as error:
        found.append(error.args)
    return found


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "bytemill-worker"]


@pytest.mark.parametrize("seed", range(30))
def test_results_and_errors_come_in_order(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(crew, "MOST_WAITING", rng.choice([1, 3, 1000]))
    kinds = [*range(40), *["bad item", "bad work"][: seed % 3]]
    plan = [rng.choices(kinds, k=rng.choice([0, 1, 3, 25])) for _ in range(rng.randrange(9))]
    expected = outcome(dawdle(item) for each in enumerate(plan) for item in lane(*each, []))
    threads = rng.choice([1, 2, 3, 9])
    lanes = [lane(number, items, []) for number, items in enumerate(plan)]
    with Crew(lambda: threads) as team:
        first = team.map_lanes(dawdle, iter(lanes), lambda result: 1)
        assert outcome(team.map(dawdle, first) if seed % 2 else first) == expected
        assert len(workers()) <= threads
    assert not workers()
    assert not [each for each in lanes if each.gi_frame and each.gi_frame.f_locals.get("item") is not None]


@pytest.mark.parametrize("lanes", [1, 4])
def test_all_threads_work_at_once_on_one_lane_or_many(lanes):
    together = threading.Barrier(4, timeout=20)
    with Crew(lambda: 4) as team:
        plan = (lane(number, range(8 // lanes), []) for number in range(lanes))
        assert len(list(team.map_lanes(lambda item: together.wait(), plan, lambda result: 0))) == 8


def test_later_lanes_stop_when_their_results_pile_up(monkeypatch):
    monkeypatch.setattr(crew, "MOST_WAITING", 10)
    done = []

    def slow_lane():
        time.sleep(0.2)
        yield len(done)

    with Crew(lambda: 3) as team:
        plan = iter([slow_lane(), *(lane(number, range(100), []) for number in range(3))])
        first, *others = team.map_lanes(lambda item: done.append(0) or item, plan, lambda result: 1)
    assert first <= 3 * 10 + 3 and len(others) == 300


def test_only_the_caller_draws_the_items_of_a_map():
    with Crew(lambda: 3) as team:
        assert set(team.map(int, (threading.get_ident() for _ in range(20)))) == {threading.get_ident()}


def test_the_number_of_threads_may_rise():
    threads, names = [1], []
    with Crew(lambda: threads[0]) as team:
        plan = iter([lane(0, range(9), [])])
        for name in team.map_lanes(lambda item: threading.current_thread().name, plan, len):
            names.append(name)
            threads[0] = 1 if len(names) < 3 else 2
    assert names == [threading.current_thread().name] * 3 + ["bytemill-worker"] * 6


def test_the_caller_works_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Crew(lambda: 4) as team:
        results = team.map_lanes(len, iter([lane(0, "abc", [])]), int)
        assert list(team.map(str, results)) == ["2"] * 3


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot interrupt a wait for a lock")
def test_ctrl_c_leaves_alone_the_lock_that_a_helper_holds(monkeypatch):
    monkeypatch.setattr(crew, "_PATIENCE", 20)
    monkeypatch.setattr(crew, "WAKING", 0.05)

    def work(item):
        time.sleep(0.02)
        with running._lock:
            time.sleep(0.15)  # The caller's wait has timed out, and it wants the lock.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
            still_held.append(running._lock._is_owned())

    still_held = []
    with pytest.raises(KeyboardInterrupt), Crew(lambda: 2) as running:
        list(running.map(work, [1]))
    assert still_held == [True]
    assert not workers()


def test_ctrl_c_that_leaves_the_caller_with_the_lock_ends_all_threads(monkeypatch):
    monkeypatch.setattr(crew, "_PATIENCE", 20)
    with pytest.raises(KeyboardInterrupt), Crew(lambda: 2) as running:
        list(running.map(int, range(9)))
        assert workers()
        running._lock.acquire()
        raise KeyboardInterrupt
    assert not workers()
