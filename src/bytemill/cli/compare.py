"""bytemill compare"""

import glob
import os
import re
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
        list[str],
        typer.Option(
            "--corpus",
            metavar="[NAME=]PATH",
            help="A file, folder, glob or URL. Repeat it for each source. Paths of one name are one source.",
        ),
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
    """Compare tokenizers on your text: compression, lost text, fairness and vocabulary use."""
    from bytemill import comparison

    tokenizers = expand_wildcards(tokenizers)
    if samples and not (json or html):
        raise Error("--sample is shown only by --html or --json; `bytemill show` prints a text's tokens")
    if json and html and json.resolve() == html.resolve() and not json.is_char_device():
        raise Error(f"--json and --html both name {json}")
    paths = _by_name(sources)
    corpora = dict(zip(paths, reading.open_each(list(paths.values())), strict=True))
    inputs: list[Input] = [path for group in paths.values() for path in group]
    inputs += (file for corpus in corpora.values() for file in corpus.files)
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


def _by_name(sources: list[str]) -> dict[str, list[str]]:
    """Returns the paths of each source. A path that exists, such as lang=ru/, is not read as NAME=PATH."""
    paths: dict[str, list[str]] = {}
    for source in dict.fromkeys(sources):
        named = re.fullmatch(r"([^=/\\:*?]+)=(.+)", source, re.DOTALL)
        if named and not (os.path.lexists(source) or next(glob.iglob(source, recursive=True), None)):
            paths.setdefault(named[1], []).append(named[2])
        else:
            paths.setdefault(public_name(source), []).append(source)
    return paths
