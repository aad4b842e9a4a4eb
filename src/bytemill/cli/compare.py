"""bytemill compare"""

from pathlib import Path
from typing import Annotated

import typer

from bytemill.cli import corpus_options
from bytemill.cli.output import Overwrite, note, result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.formats.sources import local_files
from bytemill.storage.guard import Input, output_file
from bytemill.storage.urls import public_name
from bytemill.support.platform import expand_wildcards
from bytemill.tokenizer.display import json_for_terminal


def compare(
    tokenizers: Annotated[
        list[str], typer.Argument(metavar="TOKENIZER...", help="Files, folders, Hub ids or tiktoken names.")
    ],
    sources: Annotated[
        list[str], typer.Option("--corpus", help="A file, folder, glob or URL. Repeat it for each source.")
    ],
    json: Annotated[
        Path | None, typer.Option("--json", dir_okay=False, help="Write all findings here.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option("--html", dir_okay=False, help="Write a page with charts here.")
    ] = None,
    samples: Annotated[
        list[str] | None,
        typer.Option("--sample", help="A text to show tokenized; repeatable. [default: each source's start]"),
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Compare tokenizers on your text: compression, vocabulary use, longest and unused tokens."""
    from bytemill import comparison

    tokenizers = expand_wildcards(tokenizers)
    if samples and not (json or html):
        raise Error("--sample is shown only by --html or --json; `bytemill show` prints a text's tokens")
    if json and html and json.resolve() == html.resolve() and not json.is_char_device():
        raise Error(f"--json and --html both name {json}")
    corpora = dict(
        zip(map(public_name, sources), reading.open_each([[each] for each in sources]), strict=True)
    )
    inputs: list[Input] = [*sources, *(file for corpus in corpora.values() for file in corpus.files)]
    inputs += (file for source in tokenizers for file in local_files(source))
    targets = {
        render: output_file(path, inputs, overwrite=overwrite, kind="report")
        for render, path in ((comparison.Comparison.to_json, json), (comparison.Comparison.to_html, html))
        if path
    }
    with show_progress() as progress:
        found = comparison.compare(
            tokenizers, corpora, samples=samples or None, threads=threads, progress=progress
        )
    corpus_options.report_skipped(sum(corpus.skipped for corpus in corpora.values()))
    for render, target in targets.items():
        with target.writing() as file:
            data = render(found).encode()  # The page has no controls in it.
            file.write(json_for_terminal(data) if file.isatty() else data)
        note(f"wrote {target.place}")
    result(*found.table().split("\n"))
