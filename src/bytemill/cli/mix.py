"""bytemill mix"""

import os
from typing import Annotated

import typer

from bytemill.cli import corpus_options, shard_options
from bytemill.cli.output import counted, note, result
from bytemill.cli.progress import show_progress
from bytemill.errors import Error
from bytemill.storage.urls import without_passwords
from bytemill.support.platform import expand_wildcards


def mix(
    sources: Annotated[list[str], typer.Argument(metavar="DIR...", help="Folders that encode wrote.")],
    output: shard_options.Output,
    weights: Annotated[
        str | None,
        typer.Option(metavar="W,W,...", help="Each source's share of the tokens. [default: by its size]"),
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
) -> None:
    """Shuffle encoded corpora into DIR/train and DIR/validation, without tokenizing again."""
    from bytemill.mixing.splits import as_fraction
    from bytemill.shards import mix_shards

    sources = expand_wildcards(sources)
    try:
        shares = None if weights is None else [float(weight) for weight in weights.split(",")]
    except ValueError:
        raise Error(f"--weights takes numbers between commas, such as 0.7,0.3, not {weights!r}") from None
    corpus_options.show_log()
    with show_progress() as progress:
        manifests = mix_shards(
            sources,
            output,
            weights=shares,
            tokens=shard_options.token_count("--tokens", tokens),
            validation_tokens=shard_options.token_count("--validation-tokens", validation_tokens) or 0,
            holdout=None if holdout is None else as_fraction(holdout),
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
        for number, (source, count) in enumerate(zip(sources, manifest.input_tokens, strict=True)):
            line = f"  {count / manifest.tokens:6.1%}  {count:,} tokens of {without_passwords(source)}"
            left_out = sum(each.tokens for each in manifest.left_out or () if each.input == number)
            result(f"{line}; {counted(left_out, 'token')} left out" if left_out else line)
