"""bytemill resize"""

from pathlib import Path
from typing import Annotated

import typer

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.corpus_options import show_log
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress


def resize(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A folder or a Hub id, with weights in safetensors.")
    ],
    tokenizer: tokenizer_options.Tokenizer,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The new model's folder.")],
    any_tokenizer: Annotated[
        bool,
        typer.Option(
            "--any-tokenizer", help="Go on though AutoTokenizer would misread it beside this model."
        ),
    ] = False,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace a model that bytemill did not write, or that changed."),
    ] = False,
) -> None:
    """Copy a model, with its embeddings fitted to another tokenizer."""
    show_log()
    with show_progress() as progress:
        done = bytemill.resize(
            model, tokenizer, output, any_tokenizer=any_tokenizer, overwrite=overwrite, progress=progress
        )
    note(f"resized {', '.join(done.tensors)}")
    if done.new:
        note("the new rows are means of old ones, and still need training")
    rows = f"{done.kept + done.new:,} rows, {done.kept:,} kept and {done.new:,} new"
    result(f"{output}: {rows}; {done.removed:,} removed")
