"""bytemill count"""

import json
from typing import Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.progress import note, quantity, show_progress


def count(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Source,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print documents, bytes and tokens as JSON.")
    ] = False,
    allow_special: tokenizer_options.AllowSpecial = False,
    pattern: tokenizer_options.Pattern = None,
    separator: corpus_options.Separator = None,
    field: corpus_options.Field = "text",
    on_error: corpus_options.OnError = "raise",
    encoding: corpus_options.Encoding = None,
    input_format: corpus_options.InputFormat = None,
    threads: corpus_options.Threads = None,
) -> None:
    """Count the tokens of a corpus. No end-of-text token is added."""
    from bytemill.comparison.reading import Reading

    corpus = corpus_options.open_corpus(paths, separator, field, on_error, encoding, input_format)
    loaded = bytemill.load(tokenizer, pattern=pattern)
    reading = Reading("the corpus", corpus, [loaded])
    with show_progress() as progress:
        tokens = sum(len(ids) for _, ids in reading.encode(progress, threads, allow_special))
    corpus_options.report_skipped(corpus.skipped)
    if as_json:
        totals = {"documents": reading.documents, "bytes": reading.bytes, "tokens": tokens}
        print(json.dumps(totals | {"skipped": corpus.skipped}))
    else:
        documents = f"{reading.documents:,} document{'s' * (reading.documents != 1)}"
        note(f"{documents}, {quantity(reading.bytes)}, {reading.bytes / max(tokens, 1):.3f} bytes per token")
        print(tokens)
