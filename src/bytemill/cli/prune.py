"""bytemill prune"""

from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.output import result
from bytemill.cli.progress import show_progress
from bytemill.cli.train import read_size
from bytemill.formats.sources import local_files
from bytemill.storage.guard import Input, mark_written, output_file, output_folder


def prune(
    tokenizer: tokenizer_options.Argument,
    paths: corpus_options.Paths,
    vocab_size: Annotated[
        str, typer.Option(metavar="N", help="How many ids stay; 32k is 32,000 and 32Ki is 32,768.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to save to.")],
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a tokenizer that bytemill did not write, and keep a copy."),
    ] = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Remove the tokens that a corpus needs least. Every text can still be encoded."""
    from bytemill.formats.saving import files_of, tokenizer_files_in

    size, folder, corpus = read_size(vocab_size), output_folder(output), reading.open(paths)
    inputs: list[Input] = [*paths, *corpus.files, *local_files(tokenizer)]
    for path in tokenizer_files_in(folder):
        output_file(path, inputs, overwrite=overwrite, replace_own=True)
    loaded = bytemill.load(tokenizer, pattern=pattern)
    if loaded.spec.reference != "tokenizers":
        files_of(loaded.spec, ranks=False)  # What could not be saved is refused before the work.
    with show_progress() as progress:
        pruned = bytemill.prune(loaded, corpus, size, threads=threads, progress=progress)
    corpus_options.report_skipped(corpus.skipped)
    pruned.save(folder)
    mark_written(tokenizer_files_in(folder), inputs)
    result(f"{folder}: {pruned.vocab_size:,} tokens")
