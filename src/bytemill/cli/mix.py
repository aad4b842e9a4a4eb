"""bytemill mix"""

import gc
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import bytemill
from bytemill.cli import corpus_options, shard_options
from bytemill.cli.output import counted, note, result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error, option
from bytemill.storage.urls import without_passwords
from bytemill.support.platform import expand_wildcards

if TYPE_CHECKING:
    from bytemill.mixing.naming import Names
    from bytemill.shards import Manifest

_NAMED_SOURCE = re.compile(r"([\w.-]+)=(.+)", re.DOTALL)
# SQL has a colon only in a text, and in "::".
_NAMED_CONDITION = re.compile(r"""\s*([^\s:'"()]+)\s*:(?!:)\s*(.*)""", re.DOTALL)


def mix(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]DIR...", help="Folders that encode wrote. Each goes by NAME, or by its own."
        ),
    ],
    output: shard_options.Output,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="W,W,...",
            help="Each source's share of the tokens, in order or as NAME=W. [default: by its size]",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION",
            help="Keep the documents whose fields meet this condition of SQL. NAME: CONDITION is for one "
            "source. It may be given several times.",
        ),
    ] = None,
    dedup: Annotated[
        bool, typer.Option("--dedup", help="Keep only the first of documents with equal ids.")
    ] = False,
    decontaminate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CORPUS",
            help="Drop the documents that share 13 words in a row with this corpus, which is read by "
            "--field, --split and the like. It may be given several times.",
        ),
    ] = None,
    tokens: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Tokens to train on; sources repeat if need be. [default: all, without repeats]"
        ),
    ] = None,
    validation_tokens: Annotated[
        str, typer.Option(metavar="N", help="Tokens to hold out, in whole documents. Training sees no copy.")
    ] = "0",
    holdout: Annotated[
        str | None,
        typer.Option(
            metavar="FRACTION",
            help="Instead, hold out this share of the documents, such as 0.5%: the same ones in every mix.",
        ),
    ] = None,
    holdout_by: Annotated[
        str,
        typer.Option(metavar="ids|text", help="By text, --holdout takes the same ones with any tokenizer."),
    ] = "ids",
    tokenizer: Annotated[
        str | None,
        typer.Option(
            "--tokenizer", "-t", metavar="TOKENIZER", help="For the texts of shards that keep none."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Decides the shuffle.")] = 0,
    format: Annotated[
        str | None,
        typer.Option(
            metavar=shard_options.FORMATS,
            help="The shards' format. [default: the first source's; bin for chats]",
        ),
    ] = None,
    shard_size: Annotated[
        str | None,
        typer.Option(metavar="TOKENS", help="The tokens in every shard but the last. [default: 100M]"),
    ] = None,
    shards: Annotated[
        int | None, typer.Option(metavar="N", help="Instead, this many training shards of equal size.")
    ] = None,
    dtype: shard_options.Dtype = None,
    tokenizer_name: shard_options.TokenizerName = None,
    mix_templates: Annotated[
        bool, typer.Option("--mix-templates", help="Allow chats that were rendered with different templates.")
    ] = False,
    overwrite: shard_options.Overwrite = False,
    threads: corpus_options.Threads = None,
    rank: corpus_options.Rank = None,
    world_size: corpus_options.WorldSize = None,
    ray: corpus_options.Ray = None,
    *,
    reading: corpus_options.ReadingOptions,
) -> None:
    """Shuffle encoded corpora into DIR/train and DIR/validation, without tokenizing again."""
    from bytemill.mixing.naming import Names
    from bytemill.shards import mix_shards
    from bytemill.shards.describing import report_of

    if where:
        _import_conditions()
    named = _sources(expand_wildcards(sources))
    names = Names(named)
    given = [
        name for name, value in vars(reading).items() if value and (name, value) != ("on_error", "raise")
    ]
    if given and not decontaminate:
        raise Error(f"{option(given[0])} says how to read the corpus of --decontaminate, and there is none")
    # Benchmarks are often of several splits, and none may leak.
    benchmarks = replace(reading, split=reading.split or "all").open(decontaminate) if decontaminate else None
    corpus_options.show_log()
    with show_progress() as progress:
        manifests = mix_shards(
            named,
            output,
            weights=None if weights is None else _weights(weights),
            where=_conditions(where or [], names),
            dedup=dedup,
            decontaminate=benchmarks,
            holdout_by=cast(Any, holdout_by),
            tokenizer=None if tokenizer is None else bytemill.load(tokenizer),
            tokens=shard_options.token_count("--tokens", tokens),
            validation_tokens=shard_options.token_count("--validation-tokens", validation_tokens) or 0,
            holdout=holdout,
            seed=seed,
            format=format,
            shard_size=shard_options.token_count("--shard-size", shard_size),
            shards=shards,
            dtype=dtype,
            tokenizer_name=tokenizer_name,
            mix_templates=mix_templates,
            overwrite=overwrite,
            threads=threads,
            rank=rank,
            world_size=world_size,
            ray=ray,
            progress=progress,
        )
    if manifests is None:
        note(f"rank {rank} has done its share; the last rank to finish writes the manifests")
        return
    for split, manifest in sorted(manifests.items()):
        result(shard_options.summary(os.path.join(output, split), manifest))
        result(*_lines_of_sources(manifest, names.names))
        if report := report_of(manifest):
            result(f"  the matches are listed in {without_passwords(os.path.join(output, split, report))}")


def _import_conditions() -> None:
    """Imports sqlglot and pyarrow, without the tenth of a second that searching them for cycles takes."""
    gc.disable()
    try:
        import bytemill.mixing.conditions  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _sources(arguments: list[str]) -> list[str] | dict[str, str]:
    """Finds the sources' names, if any has one. A folder such as lang=en is a path if it exists."""
    matches = [None if os.path.exists(each) else _NAMED_SOURCE.fullmatch(each) for each in arguments]
    if not any(matches):
        return arguments
    pairs = zip(arguments, matches, strict=True)
    return _by_name(
        [(m[1], os.path.expanduser(m[2])) if m else (each, each) for each, m in pairs], "the sources"
    )


def _weights(text: str) -> list[float] | dict[str, float]:
    parts = [part.rpartition("=") for part in text.split(",")]
    try:
        pairs = [(name.strip(), float(number)) for name, _, number in parts]
    except ValueError:
        pairs = []
    if pairs and all(name for name, _ in pairs):
        return _by_name(pairs, "--weights")
    if not pairs or any(sign for _, sign, _ in parts):
        raise Error(f"--weights takes numbers between commas, such as 0.7,0.3 or a=0.7,b=0.3, not {text!r}")
    return [weight for _, weight in pairs]


def _by_name(pairs: list[tuple[str, Any]], what: str) -> dict[str, Any]:
    [(name, count)] = Counter(name for name, _ in pairs).most_common(1)
    if count > 1:
        raise Error(f"{without_passwords(name)} comes twice in {what}")
    return dict(pairs)


def _conditions(arguments: list[str], names: "Names") -> list[str | None]:
    """Returns each source's condition. It has to meet those for all sources, and its own."""
    found: list[list[str]] = [[] for _ in names.names]
    for argument in arguments:
        if match := _NAMED_CONDITION.fullmatch(argument):
            found[names.find(match[1], "where")].append(match[2])
        else:
            found = [[*own, argument] for own in found]
    return [f"({') and ('.join(own)})" if len(own) > 1 else next(iter(own), None) for own in found]


def _lines_of_sources(manifest: "Manifest", names: list[str]) -> Iterator[str]:
    from bytemill.shards.manifest import FILTERS

    for number, (name, count) in enumerate(zip(names, manifest.input_tokens, strict=True)):
        yield f"  {count / manifest.tokens:6.1%}  {count:,} tokens of {name}"
        for each in (*(manifest.left_out or ()), *(manifest.unused or ())):
            if each.input == number:
                reason = f"removed by --{each.reason}" if each.reason in FILTERS else each.reason
                sizes = counted(each.documents, "document"), counted(each.tokens, "token")
                yield f"{'':10}{reason}: {', '.join(sizes)}"
