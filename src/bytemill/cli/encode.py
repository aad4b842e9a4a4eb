"""bytemill encode"""

from typing import Annotated, Any, cast

import typer

import bytemill
from bytemill.cli import chat_options, corpus_options, shard_options, tokenizer_options
from bytemill.cli.output import note, result
from bytemill.cli.progress import show_progress


def encode(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Tokenizer,
    output: shard_options.Output,
    format: Annotated[str, typer.Option(metavar=shard_options.FORMATS, help="The shards' format.")] = "bin",
    keep: corpus_options.Keep = None,
    eot: Annotated[
        str | None,
        typer.Option(
            metavar="after|before|both|none",
            help="Where the end-of-text token goes. both is after, with BOS before. [default: after]",
        ),
    ] = None,
    eot_token: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="The end-of-text token. [default: the tokenizer's]")
    ] = None,
    shard_size: Annotated[str, typer.Option(metavar="TOKENS", help="The most tokens in a shard.")] = "1B",
    dtype: shard_options.Dtype = None,
    tokenizer_name: shard_options.TokenizerName = None,
    overwrite: shard_options.Overwrite = False,
    append: Annotated[
        bool,
        typer.Option("--append", help="Add the files that a finished output lacks, and change no shard."),
    ] = False,
    allow_special: tokenizer_options.AllowSpecial = False,
    drop_unknown: tokenizer_options.DropUnknown = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    chats: chat_options.ChatOptions,
    reading: corpus_options.ReadingOptions,
    threads: corpus_options.Threads = None,
    device: corpus_options.Device = "cpu",
    rank: corpus_options.Rank = None,
    world_size: corpus_options.WorldSize = None,
    ray: corpus_options.Ray = None,
    unit_size: corpus_options.UnitSize = None,
) -> None:
    """Tokenize a corpus, or chats, into training shards. If it is stopped, the same command goes on."""
    from bytemill.shards import write_shards

    most_tokens = shard_options.token_count("--shard-size", shard_size) or 0
    unit_bytes = corpus_options.byte_count("--unit-size", unit_size)
    template = chat_options.read_template(chats.chat_template)
    corpus = reading.open(paths)
    loaded = bytemill.load(tokenizer, pattern=pattern, drop_unknown=drop_unknown)
    with show_progress() as progress:
        manifest = write_shards(
            corpus,
            loaded,
            output,
            format=format,
            keep=",".join(keep) if keep else (),
            chat=chats.chat,
            chat_template=template,
            allow_loss=chats.allow_loss or (),
            each_turn=chats.each_turn,
            eot=cast(Any, eot),
            eot_token=eot_token,
            shard_size=most_tokens,
            dtype=dtype,
            allow_special=allow_special,
            unit_size=unit_bytes,
            tokenizer_name=tokenizer_name,
            overwrite=overwrite,
            append=append,
            threads=threads,
            rank=rank,
            world_size=world_size,
            ray=ray,
            device=device,
            progress=progress,
        )
    if manifest is None:
        note(f"rank {rank} has done its share; the last rank to finish writes the manifest")
        return
    corpus_options.report_skipped(manifest.skipped)
    marks = [
        ("BOS", manifest.bos_id, "before"),
        ("end-of-text", manifest.eot_id, "before" if eot == "before" else "after"),
    ]
    for role, id, place in marks:
        if id is not None:
            token = loaded.token_bytes(id).decode(errors="backslashreplace")
            token = token.lstrip(" ") or token  # WordPiece puts a space before every word
            note(f"the {role} token {token} (id {id}) is {place} each document")
    result(shard_options.summary(output, manifest))
