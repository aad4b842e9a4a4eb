"""Counting the tokens of chats, without writing them."""

from contextlib import closing

from bytemill.corpus import Corpus
from bytemill.encoding.chats import ChatJob
from bytemill.runtime.engine import thread_count
from bytemill.support.progress import Progress
from bytemill.tokenizer import Tokenizer


def count_chats(
    corpus: Corpus,
    tokenizer: Tokenizer,
    template: str | None,
    allow_special: bool,
    threads: int | None,
    progress: Progress,
) -> dict[str, int]:
    """Count the chats of a corpus, their tokens, those that are trained on, and the skipped records."""
    totals = dict.fromkeys(["documents", "tokens", "trained_tokens", "skipped"], 0)
    processes, done = thread_count(threads), 0
    with closing(ChatJob.of(tokenizer, template, allow_special).reading(corpus, processes)) as reading:
        for batch, (ids, mask, ends) in reading.encode(lambda: processes):
            progress("counting", done := done + batch.progress, corpus.size)
            for name, count in zip(
                totals, (len(ends), len(ids), int(mask.sum()), len(batch.skipped)), strict=True
            ):
                totals[name] += count
    return totals
