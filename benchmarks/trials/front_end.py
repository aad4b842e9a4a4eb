"""Time whole requests to vLLM's front end over HTTP: plain, with fastokens and with bytemill.

`scripts/suites/servers --benchmark` starts the three servers, and runs this. Each chat is new, and goes to
all three in a random order. /v1/chat/completions/render does all that vLLM does before the model runs.
"""

import argparse
import json
import random
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import inputs
from benchmarks.report import duration, figure, grid
from benchmarks.trials.chat import REQUESTS, WARMING, messages
from benchmarks.trials.serving import stretches

PORTS = {"bytemill": 8001, "plain": 8002, "fastokens": 8003}
COUNTS = {"2k tokens": 100, "8k tokens": 60, "32k tokens": 30, "128k tokens": 10}
# For requests a second: each round sends so many chats of 32k tokens, from so many clients at once.
ROUNDS, ROUND_SIZE, CLIENTS = 3, 16, 4


class Reply(NamedTuple):
    seconds: float
    body: bytes


def post(server: str, request: bytes) -> Reply:
    connection = HTTPConnection("127.0.0.1", PORTS[server])
    connection.connect()
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions/render", request, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = Reply(0, response.read())._replace(seconds=time.perf_counter() - start)
    connection.close()
    if response.status != 200:
        raise SystemExit(f"error: the server with {server} answered {response.status}: {reply.body[:300]!r}")
    return reply


def check_ids(replies: dict[str, list[Reply]]) -> None:
    def digests(server: str) -> list[int]:
        rows = (msgspec.json.decode(reply.body)["token_ids"] for reply in replies[server])
        return [zlib.crc32(np.array(ids, np.uint32).data) for ids in rows]

    if wrong := [server for server in replies if digests(server) != digests("plain")]:
        raise SystemExit(f"error: the ids of {' and '.join(wrong)} differ from the plain server's")


def latency_row(label: str, requests: Sequence[bytes], rng: random.Random) -> list[str]:
    replies: dict[str, list[Reply]] = {server: [] for server in PORTS}
    for request in requests:
        for server in rng.sample(list(PORTS), len(PORTS)):
            replies[server].append(post(server, request))
    check_ids(replies)
    seconds = {server: np.array([reply.seconds for reply in replies[server]]) for server in PORTS}
    cells = [" / ".join(map(duration, np.percentile(seconds[server], [50, 99]))) for server in PORTS]
    saved = [np.median(seconds[server] - seconds["bytemill"]) * 1e3 for server in ("plain", "fastokens")]
    return [label, *cells, *(f"{milliseconds:.1f} ms" for milliseconds in saved)]


def throughput_row(rounds: Sequence[Sequence[bytes]], rng: random.Random) -> list[str]:
    rates: dict[str, list[float]] = {server: [] for server in PORTS}
    with ThreadPoolExecutor(CLIENTS) as pool:
        for requests in rounds:
            replies = {}
            for server in rng.sample(list(PORTS), len(PORTS)):
                start = time.perf_counter()
                replies[server] = list(pool.map(partial(post, server), requests))
                rates[server].append(len(requests) / (time.perf_counter() - start))
            check_ids(replies)
    return ["32k tokens, requests a second", *(figure(median(rates[server])) for server in PORTS), "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.front_end", description=__doc__)
    parser.add_argument("--corpus", default="english", help="a corpus's name, or a text file of your own")
    corpus = inputs.corpus_file(parser.parse_args().corpus)
    lengths = [REQUESTS[row][0] for row, count in COUNTS.items() for _ in range(count)]
    lengths += [REQUESTS["32k tokens"][0]] * ROUNDS * ROUND_SIZE
    texts = stretches(str(corpus), WARMING + lengths)
    requests = iter([json.dumps({"messages": messages(text), "max_tokens": 16}).encode() for text in texts])
    rng = random.Random(0)

    def take(count: int) -> list[bytes]:
        return [next(requests) for _ in range(count)]

    latency_row("", take(len(WARMING)), rng)
    rows = [latency_row(row, take(count), rng) for row, count in COUNTS.items()]
    rows.append(throughput_row([take(ROUND_SIZE) for _ in range(ROUNDS)], rng))
    print("\n".join(grid(["median / p99", *PORTS, "saved against plain", "against fastokens"], rows)))


if __name__ == "__main__":
    main()
