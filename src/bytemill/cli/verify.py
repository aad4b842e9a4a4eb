"""bytemill verify"""

from typing import TYPE_CHECKING, Annotated

import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.output import counted, result
from bytemill.cli.progress import quantity, show_progress
from bytemill.errors import Error

if TYPE_CHECKING:
    from bytemill.verification.checking import Difference

_MOST_SHOWN = 60


def verify(
    tokenizer: tokenizer_options.Argument,
    paths: corpus_options.Paths,
    limit: Annotated[
        str | None, typer.Option("--limit", metavar="SIZE", help="Stop after this much text, such as 100MB.")
    ] = None,
    allow_special: tokenizer_options.AllowSpecial = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
) -> None:
    """Compare ids and decoded text with the reference library's, and show the first difference."""
    from bytemill.formats import locate
    from bytemill.verification.checking import check_corpus
    from bytemill.verification.references import open_reference

    most_bytes = corpus_options.byte_count("--limit", limit)
    corpus = reading.open(paths)
    loaded = bytemill.load(tokenizer, pattern=pattern)
    reference = open_reference(locate(tokenizer), loaded.spec, allow_special=allow_special)
    with show_progress() as progress:
        verdict = check_corpus(
            loaded,
            reference,
            corpus,
            allow_special=allow_special,
            most_bytes=most_bytes,
            threads=threads,
            progress=progress,
        )
    corpus_options.report_skipped(corpus.skipped)
    if verdict.difference:
        result(*_report(verdict.difference, reference.name))
        raise typer.Exit(1)
    if not verdict.bytes:
        raise Error(f"nothing was compared: the corpus holds no text that {reference.name} can encode")
    totals = f"{counted(verdict.documents, 'document')}, {quantity(verdict.bytes)}, {verdict.tokens:,} tokens"
    failures = f"; it failed on {verdict.unanswered:,} more" if verdict.unanswered else ""
    result(f"no difference from {reference.name} in {totals}{failures}")
    if verdict.guarded:
        result(
            f"except, on purpose, in {verdict.guarded:,} of them: {reference.name} makes a special token of "
            "text that spells one, which bytemill keeps as text without --allow-special"
        )


def _report(difference: "Difference", name: str) -> list[str]:
    def shown(items: str | list[int], start: int) -> str:
        before = "... " if start > 0 else ""
        after = " ..." if len(items) > start + _MOST_SHOWN else ""
        return f"{before}{items[start : start + _MOST_SHOWN]!a}{after}"

    given, ours, theirs = difference.given, difference.ours, difference.theirs
    agreed = next((at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]), None)
    start = max(0, (min(len(ours), len(theirs)) if agreed is None else agreed) - _MOST_SHOWN // 2)
    verb, label = ("encoded", "text") if isinstance(given, str) else ("decoded", "ids")
    rows = {label: shown(given, 0), "bytemill": shown(ours, start), name: shown(theirs, start)}
    lines = [f"  {label:<{len(name)}}  {value}" for label, value in rows.items()]
    return [f"document {difference.document:,} is {verb} differently. Shortened:", *lines]
