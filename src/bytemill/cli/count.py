"""bytemill count"""

from contextlib import closing
from typing import Annotated

import typer

import bytemill
from bytemill.cli import chat_options, corpus_options, tokenizer_options
from bytemill.cli.output import note, result, result_json
from bytemill.cli.progress import quantity, show_progress
from bytemill.errors import Error
from bytemill.support.progress import Progress
from bytemill.tokenizer.display import columns


def count(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Source,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print documents, bytes and tokens as JSON.")
    ] = False,
    chat: chat_options.Chat = False,
    chat_template: chat_options.Template = None,
    allow_special: tokenizer_options.AllowSpecial = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Count the tokens of a corpus. No end-of-text token is added.

    Of a chat it counts what is said, or with --chat all that the template makes of it. Several sources also
    get figures of their own.
    """
    template = chat_options.read_template(chat_template, chat)
    corpus = reading.open(paths)
    loaded = bytemill.load(tokenizer, pattern=pattern)
    sources = []
    with show_progress() as progress:
        for path, own in corpus.by_source():
            if chat:
                sources.append((path, _count_chats(own, loaded, template, allow_special, threads, progress)))
            else:
                sources.append((path, _count_texts(path, own, loaded, allow_special, threads, progress)))
    totals = {name: sum(counts[name] for _, counts in sources) for name in sources[0][1]}
    if not chat and not totals["bytes"]:
        raise Error("the corpus is empty: it holds no text")
    corpus_options.report_skipped(totals["skipped"])
    if as_json:
        each = {"sources": [{"path": path, **counts} for path, counts in sources]} if len(sources) > 1 else {}
        result_json({**totals, **each})
        return
    if len(sources) > 1:
        table = [["source", *(name.replace("_", " ") for name in totals), "share"]]
        for path, counts in sources:
            share = counts["tokens"] / max(totals["tokens"], 1)
            table.append([path, *(f"{count:,}" for count in counts.values()), f"{share:.1%}"])
        for line in columns(table).split("\n"):
            note(line)
    documents, tokens = totals["documents"], totals["tokens"]
    if chat:
        note(f"{documents:,} chat{'s' * (documents != 1)}, {totals['trained_tokens']:,} tokens to train on")
    else:
        size = f"{quantity(totals['bytes'])}, {totals['bytes'] / max(tokens, 1):.3f} bytes per token"
        note(f"{documents:,} document{'s' * (documents != 1)}, {size}")
    result(str(tokens))


def _count_texts(
    name: str,
    corpus: "bytemill.Corpus",
    tokenizer: "bytemill.Tokenizer",
    allow_special: bool,
    threads: int | None,
    progress: Progress,
) -> dict[str, int]:
    from bytemill.comparison.reading import Reading

    reading, tokens = Reading(name, corpus, [tokenizer]), 0
    for _, ids in reading.encode(progress, threads, allow_special, may_be_empty=True):
        tokens += len(ids)
    return {
        "documents": reading.documents,
        "bytes": reading.bytes,
        "tokens": tokens,
        "skipped": corpus.skipped,
    }


def _count_chats(
    corpus: "bytemill.Corpus",
    tokenizer: "bytemill.Tokenizer",
    template: str | None,
    allow_special: bool,
    threads: int | None,
    progress: Progress,
) -> dict[str, int]:
    from bytemill.encoding.chats import ChatJob
    from bytemill.runtime.engine import thread_count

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
