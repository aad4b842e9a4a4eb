"""The tokenizer's part of a chat request, called as vLLM calls it."""

import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import chat_model
from benchmarks.chat_model import END, START
from benchmarks.trials.common import Clock, Measurement, checksum
from benchmarks.trials.serving import stretches, time_each

# A row's characters a request, at about four a token, and how many requests it takes.
REQUESTS = {
    "2k tokens": (8_000, 60),
    "8k tokens": (32_000, 30),
    "32k tokens": (128_000, 12),
    "128k tokens": (512_000, 6),
}
WARMING = [32_000] * 40
MESSAGE = 2_000
TURNS = 12
STEPS = 10_000


def patched_tokenizer(library: str, vocabulary: str) -> Any:
    if library != "transformers":
        import_module(library).patch_transformers()
    chat_model.write(Path("model"), Path(vocabulary))
    return import_module("transformers").AutoTokenizer.from_pretrained("model", truncation_side="left")


def encoder(tokenizer: Any) -> Callable[[str], Any]:
    options = {"truncation": True, "max_length": chat_model.CONTEXT, "add_special_tokens": False}
    return lambda prompt: tokenizer(prompt, **options)["input_ids"]


def messages(text: str) -> list[dict[str, str]]:
    starts = enumerate(range(0, len(text), MESSAGE))
    return [
        {"role": ("user", "assistant")[turn % 2], "content": text[at : at + MESSAGE]} for turn, at in starts
    ]


def rendered(text: str) -> str:
    turns = (f"{START}{message['role']}\n{message['content']}{END}\n" for message in messages(text))
    return f"{''.join(turns)}{START}assistant\n"


def request(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """Chats never seen, after warming on other text."""
    encode = encoder(patched_tokenizer(library, vocabulary))
    lengths = [length for length, count in REQUESTS.values() for _ in range(count)]
    prompts = iter(list(map(rendered, stretches(corpus, WARMING + lengths))))
    for _ in WARMING:
        encode(next(prompts))
    clock.await_turn()
    for row, (_, count) in REQUESTS.items():
        measurement = time_each(encode, [next(prompts) for _ in range(count)])
        measurement.row = row
        yield measurement


def next_turn(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """A chat of 128k tokens is sent again and again, each time with two more messages."""
    encode = encoder(patched_tokenizer(library, vocabulary))
    history = REQUESTS["128k tokens"][0]
    (text,) = stretches(corpus, [history + 2 * MESSAGE * TURNS])
    for _ in range(2):  # The first call also sets the tokenizer up.
        encode(rendered(text[:history]))
    clock.await_turn()
    yield time_each(encode, (rendered(text[: history + 2 * MESSAGE * turn]) for turn in range(1, TURNS + 1)))


def streaming(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """`DecodeStream`: from a prompt of 32k tokens to the first text, and then each further step."""
    tokenizer = patched_tokenizer(library, vocabulary)
    stream_class, backend = import_module("tokenizers.decoders").DecodeStream, tokenizer._tokenizer
    prompt, answer = map(encoder(tokenizer), map(rendered, stretches(corpus, [128_000, 8 * STEPS])))
    stream_class(ids=[], skip_special_tokens=True).step(backend, answer[0])
    clock.await_turn()
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        stream = stream_class(ids=prompt, skip_special_tokens=True)
        first = stream.step(backend, answer[1])
        seconds.append(time.perf_counter() - start)
    yield Measurement(median(seconds), checksum(first.encode()), row="first step")
    ids = answer[2:][:STEPS]
    with clock.running():
        texts = [stream.step(backend, id) for id in ids]
    yield Measurement(clock.seconds, checksum("".join(filter(None, texts)).encode()), row="10,000 steps")
