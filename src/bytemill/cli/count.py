"""bytemill count"""

from typing import Annotated

import typer

import bytemill
from bytemill.cli import chat_options, corpus_options, tokenizer_options
from bytemill.cli.output import counted, note, result, result_json
from bytemill.cli.progress import quantity, show_progress
from bytemill.errors import Error
from bytemill.tokenizer.display import columns


def count(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Tokenizer,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print documents, bytes and tokens as JSON.")
    ] = False,
    allow_special: tokenizer_options.AllowSpecial = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    chats: chat_options.ChatOptions,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
    device: corpus_options.Device = "cpu",
) -> None:
    """Count the tokens of a corpus. No end-of-text token is added.

    Of a chat it counts what is said, or with --chat all that the template makes of it. Several sources also
    get figures of their own.
    """
    from bytemill.comparison.reading import count_texts
    from bytemill.runtime.devices import refuse_on_gpu

    refuse_on_gpu(device, chat=chats.chat or None)
    [corpus] = reading.open_each([paths], apart=True)
    loaded = bytemill.load(tokenizer, pattern=pattern, drop_unknown=True)  # A count loses no text.
    job = chats.job(loaded, allow_special) if chats.chat else None
    sources = []
    with show_progress() as progress:
        for path, own in corpus.by_source():
            if job:
                from bytemill.encoding.chat_counts import count_chats

                sources.append((path, count_chats(own, job, threads, progress)))
            else:
                sources.append(
                    (path, count_texts(path, own, loaded, allow_special, threads, progress, device))
                )
    names = dict.fromkeys(name for _, counts in sources for name in counts)  # Not all have each kind of loss.
    sources = [(path, {name: counts.get(name, 0) for name in names}) for path, counts in sources]
    totals = {name: sum(counts[name] for _, counts in sources) for name in names}
    if not job and not totals["bytes"]:
        raise Error("the corpus is empty: it holds no text")
    corpus_options.report_skipped(totals["skipped"])
    if job:
        job.report(totals)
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
    if job:
        noun = "example" if chats.each_turn else "chat"
        note(f"{counted(documents, noun)}, {totals['trained_tokens']:,} tokens to train on")
    else:
        size = f"{quantity(totals['bytes'])}, {totals['bytes'] / max(tokens, 1):.3f} bytes per token"
        note(f"{counted(documents, 'document')}, {size}")
    result(str(tokens))
