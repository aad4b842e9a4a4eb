"""bytemill chunk"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.output import Overwrite, counted, note
from bytemill.cli.progress import show_progress
from bytemill.formats.sources import local_files
from bytemill.storage.guard import Input, output_file, refuse_url


def chunk(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Tokenizer,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="NAME.jsonl or NAME.parquet; - is standard output."
        ),
    ],
    max_tokens: Annotated[
        int | None,
        typer.Option(
            "--max-tokens",
            metavar="N",
            help="The most ids of a chunk, special tokens included. [default: an embedding model's limit]",
        ),
    ] = None,
    overlap: Annotated[
        int, typer.Option("--overlap", metavar="N", help="The most tokens that neighbours share.")
    ] = 0,
    keep: corpus_options.Keep = None,
    overwrite: Overwrite = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Cut each document into chunks that fit a model's limit, and write their source, span and text."""
    from bytemill.chunking.writers import writer_for
    from bytemill.corpus.kept_names import refuse_unknown_fields
    from bytemill.formats.embedding_limit import chunk_size
    from bytemill.runtime.chunks import chunker_of
    from bytemill.support.fields import names_to_keep

    refuse_url(output)
    names = names_to_keep(",".join(keep) if keep else ())
    writer, piped = writer_for(output, names), str(output) == "-"
    loaded = bytemill.load(tokenizer, pattern=pattern)
    chunker = chunker_of(loaded, chunk_size(loaded.source, max_tokens), overlap)
    corpus = reading.open(paths).with_kept(names)
    refuse_unknown_fields(corpus)
    inputs: list[Input] = [*paths, *corpus.files, *local_files(tokenizer)]
    target = None if piped else output_file(output, inputs, overwrite=overwrite)
    with (
        target.writing() if target else nullcontext(sys.stdout.buffer) as file,
        show_progress() as progress,
    ):
        count = writer.write(file, corpus, chunker, threads, progress)
    corpus_options.report_skipped(corpus.skipped)
    note(f"wrote {counted(count, 'chunk')} to {'standard output' if piped else output}")
