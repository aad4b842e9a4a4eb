"""bytemill compare"""

from pathlib import Path
from typing import Annotated

import typer

from bytemill.cli import corpus_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.formats.sources import local_files
from bytemill.storage.files import atomic_write, refuse_to_overwrite
from bytemill.storage.urls import without_passwords
from bytemill.support.platform import expand_wildcards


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
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Compare tokenizers on your text: compression, vocabulary use, longest and unused tokens."""
    from bytemill import comparison

    tokenizers = expand_wildcards(tokenizers)
    if samples and not (json or html):
        raise Error("--sample is shown only by --html or --json; `bytemill show` prints a text's tokens")
    for path in filter(None, (json, html)):
        if not path.parent.is_dir():
            raise Error(f"cannot write {path}: there is no folder {path.parent}")
    if json and html and json.resolve() == html.resolve() and not json.is_char_device():
        raise Error(f"--json and --html both name {json}")
    corpora = {without_passwords(source): reading.open([source]) for source in sources}
    files = [file.location for corpus in corpora.values() for file in corpus.files]
    for path in filter(None, (json, html)):
        refuse_to_overwrite(path, ["/dev/stdin" if file == "-" else file for file in files])
        refuse_to_overwrite(path, (file for source in tokenizers for file in local_files(source)))
    with show_progress() as progress:
        found = comparison.compare(
            tokenizers, corpora, samples=samples or None, threads=threads, progress=progress
        )
    corpus_options.report_skipped(sum(corpus.skipped for corpus in corpora.values()))
    for output, render in ((json, found.to_json), (html, found.to_html)):
        if output:
            with atomic_write(output) as file:
                file.write(render().encode())
            note(f"wrote {output}")
    result(*found.table().split("\n"))
