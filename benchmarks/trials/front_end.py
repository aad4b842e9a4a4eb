"""Whole requests to a front end of vLLM over HTTP. `scripts/suites/servers --benchmark` starts the servers.

/v1/chat/completions/render does all that vLLM does before the model runs.
"""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import islice

import numpy as np

from benchmarks.trials.chat import REQUESTS, WARMING, messages
from benchmarks.trials.common import Clock, Measurement, lists_digest
from benchmarks.trials.serving import stretches

CLIENTS, AT_ONCE = 4, 16  # for the last row, so many clients share so many chats of 32k tokens


def requests(clock: Clock, library: str, corpus: str, port: int) -> Iterator[Measurement]:
    lengths = [length for length, count in REQUESTS.values() for _ in range(count)]
    lengths = WARMING + lengths + [REQUESTS["32k tokens"][0]] * AT_ONCE
    # The servers outlive a round, so each round takes further text.
    texts = stretches(corpus, lengths * (clock.round + 1))[-len(lengths) :]
    bodies = iter([json.dumps({"messages": messages(text), "max_tokens": 16}).encode() for text in texts])
    post = partial(_post, port)
    clock.await_turn()
    for body in islice(bodies, len(WARMING)):
        post(body)
    for row, (_, count) in REQUESTS.items():
        replies = list(map(post, islice(bodies, count)))
        median, p99 = np.percentile([seconds for seconds, _ in replies], [50, 99])
        yield Measurement(median, _digest(replies), p99=p99, row=row)
    with ThreadPoolExecutor(CLIENTS) as pool, clock.running():
        replies = list(pool.map(post, bodies))
    yield Measurement(clock.seconds / AT_ONCE, _digest(replies), row=f"32k tokens, {CLIENTS} clients")


def _post(port: int, body: bytes) -> tuple[float, bytes]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.connect()
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions/render", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    seconds = time.perf_counter() - start
    connection.close()
    if response.status != 200:
        raise SystemExit(f"the server answered {response.status}: {reply[:300]!r}")
    return seconds, reply


def _digest(replies: list[tuple[float, bytes]]) -> str:
    return lists_digest([json.loads(reply)["token_ids"] for _, reply in replies])
