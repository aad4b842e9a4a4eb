"""bytemill chunk"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.output import counted, note
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.formats.sources import local_files
from bytemill.storage.files import atomic_write, refuse_to_overwrite, refuse_url


def chunk(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Source,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="NAME.jsonl or NAME.parquet; - is standard output."
        ),
    ],
    max_tokens: Annotated[
        int,
        typer.Option("--max-tokens", metavar="N", help="The most ids of a chunk, special tokens included."),
    ],
    overlap: Annotated[
        int, typer.Option("--overlap", metavar="N", help="The most tokens that neighbours share.")
    ] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
) -> None:
    """Cut each document into chunks that fit a model's limit, and write their source, span and text."""
    from bytemill.chunking.rows import chunk_corpus
    from bytemill.chunking.writers import writer_for
    from bytemill.runtime.chunks import chunker_of

    refuse_url(output)
    write, piped = writer_for(output), str(output) == "-"
    chunker = chunker_of(bytemill.load(tokenizer, pattern=pattern), max_tokens, overlap)
    corpus = reading.open(paths)
    if not piped:
        inputs = ["/dev/stdin" if file.location == "-" else file.location for file in corpus.files]
        refuse_to_overwrite(output, [*inputs, *local_files(tokenizer)])
        if output.is_file() and not overwrite:
            raise Error(f"{output} exists: give --overwrite to replace it")
        output.parent.mkdir(parents=True, exist_ok=True)

    with (
        nullcontext(sys.stdout.buffer) if piped else atomic_write(output) as file,
        show_progress() as progress,
    ):
        count = write(file, chunk_corpus(corpus, chunker, progress))
    corpus_options.report_skipped(corpus.skipped)
    note(f"wrote {counted(count, 'chunk')} to {'standard output' if piped else output}")
