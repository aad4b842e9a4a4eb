"""Counting the tokens of chats, without writing them."""

from collections import Counter
from contextlib import closing

from bytemill.corpus import Corpus, Driver
from bytemill.encoding.chats import ChatJob
from bytemill.runtime.engine import thread_count
from bytemill.support.progress import Progress


def count_chats(corpus: Corpus, job: ChatJob, threads: int | None, progress: Progress) -> dict[str, int]:
    """Counts a corpus's examples, their tokens, those that are trained on, skipped records and any losses."""
    totals = Counter(documents=0, tokens=0, trained_tokens=0, skipped=0)
    processes, read = thread_count(threads), 0
    with closing(job.reading(corpus, processes)) as reading, Driver(processes) as driver:
        for done in reading.encode(driver, totals):
            ids, mask, ends = done.result.encoded
            progress("counting", read := read + done.progress, corpus.size)
            totals.update(documents=len(ends), tokens=len(ids), trained_tokens=int(mask.sum()))
            totals.update(skipped=len(done.skipped))
    return dict(totals)
