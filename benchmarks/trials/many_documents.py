"""The commands on shards of very many tiny documents."""

import json
from collections.abc import Iterator

from benchmarks.trials.common import Clock, Measurement, command, documents, leading


def commands(clock: Clock, library: str, vocabulary: str, count: int) -> Iterator[Measurement]:
    """Each document is one word. `mix` goes through all of them, and draws 2 million tokens."""
    words = "".join(f"{number}\n" for number in range(1000)).encode()
    with open("words.txt", "wb") as file:
        file.writelines([words] * (count // 1000))
    clock.await_turn()
    for arguments in (
        ["encode", "words.txt", "--separator", r"\n", "-t", vocabulary, "-o", "ids"],
        ["check", "ids"],
        ["info", "ids"],
        ["mix", "ids", "-o", "mix", "--tokens", str(min(count, 2_000_000)), "--holdout", "0.2%"],
        ["mix", "ids", "-o", "distinct", "--dedup"],
    ):
        measurement = command(*arguments)
        measurement.row = "mix --dedup" if "--dedup" in arguments else arguments[0]
        yield measurement


def tiny(
    clock: Clock, library: str, corpus: str, vocabulary: str, work: str, count: int
) -> Iterator[Measurement]:
    """Each document is a record of five words of the corpus."""
    words = [word for text in leading(documents(corpus), 30 * count) for word in text.split()]
    with open("tiny.jsonl", "w") as file:
        file.writelines(json.dumps({"text": " ".join(words[at : at + 5])}) + "\n" for at in range(count))
    encode = ["encode", "tiny.jsonl", "-t", vocabulary]
    command(*encode, "-o", "ids")
    arguments = {"encode": encode, "mix": ["mix", "ids"], "pack": ["pack", "ids", "--length", "2048"]}
    clock.await_turn()
    yield command(*arguments[work], "-o", "out")
