"""bytemill show"""

import os
import sys
from collections import Counter
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

import bytemill
from bytemill.cli import chat_options, tokenizer_options
from bytemill.cli.output import Styled, counted, note, result
from bytemill.errors import Error
from bytemill.tokenizer.display import marked_tokens, token_runs, trained_runs

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatJob

_Masked = tuple[list[int], list[bool]]


def show(
    tokenizer: tokenizer_options.TokenizerOrKept = None,
    text: Annotated[
        str | None,
        typer.Argument(
            help="The text; with --chat a file of chats; with --document or --row a folder of shards. "
            "Without it, standard input is read."
        ),
    ] = None,
    ids: Annotated[bool, typer.Option("--ids", help="List each token on a line, with its id.")] = False,
    color: Annotated[
        bool | None,
        typer.Option(
            "--color/--no-color", help="Mark tokens by colour, or by bars. [default: colour on a terminal]"
        ),
    ] = None,
    field: Annotated[
        str | None,
        typer.Option("--field", help="With --chat, the field of the messages or the answer, or a mapping."),
    ] = None,
    document: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Show this stored document, or with --chat this chat, from 0."),
    ] = None,
    row: Annotated[int | None, typer.Option(min=0, metavar="N", help="Show this row of the loader.")] = None,
    length: Annotated[
        int | None, typer.Option(metavar="N", help="The length of a --row, in shards that are not packed.")
    ] = None,
    allow_special: tokenizer_options.AllowSpecial = False,
    drop_unknown: tokenizer_options.DropUnknown = False,
    pattern: tokenizer_options.Pattern = None,
    any_tokenizer: tokenizer_options.AnyTokenizer = False,
    *,
    chats: chat_options.ChatOptions,
) -> None:
    """Show the tokens of a text, a chat, or a stored document or row, and then their ids.

    Where there is a mask, the trained tokens are in colour, or between ⟦ and ⟧.
    """
    chat = chats.chat
    if row is not None and (chat or document is not None):
        raise Error("--row cannot be combined with --chat or --document")
    if length is not None and row is None:
        raise Error("--length needs --row")
    if field is not None and not chat:
        raise Error("--field needs --chat")
    if any_tokenizer and (tokenizer is None or chat or (document is None and row is None)):
        raise Error("--any-tokenizer needs --tokenizer and a folder of shards")
    if tokenizer is None and pattern is not None:
        raise Error("--pattern needs --tokenizer")
    if drop_unknown and not chat and (document is not None or row is not None):
        raise Error("--drop-unknown is for a text or a chat, and not for shards")
    loaded = (
        None if tokenizer is None else bytemill.load(tokenizer, pattern=pattern, drop_unknown=drop_unknown)
    )
    mask = None
    if not chat and (document is not None or row is not None):
        if text is None or allow_special:
            raise Error("--document and --row need a folder of shards, and take no --allow-special")
        loaded, (tokens, mask) = _stored(loaded, text, document, row, length, any_tokenizer)
    elif loaded is None:
        raise Error("name a tokenizer with --tokenizer: only shards keep their own")
    elif chat:
        corpus = bytemill.Corpus(text or "-", field=field)
        tokens, mask = _chat(chats.job(loaded, allow_special), corpus, document or 0)
    else:
        data = sys.stdin.buffer.read() if text is None else os.fsencode(text)
        tokens = loaded.encode_list(data, allow_special=allow_special)

    runs = list(token_runs(loaded, tokens))
    trained = None if mask is None else trained_runs(runs, mask)
    if ids:
        for number, (spelling, run) in enumerate(runs):
            mark = "\ttrained" if trained and trained[number] else ""
            result(Styled(f"{' '.join(map(str, run))}\t{spelling!r}{mark}"))
    else:
        if color is None:
            color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        result(*map(Styled, marked_tokens([spelling for spelling, _ in runs], color, trained)))
        result(" ".join(map(str, tokens)))
    size = counted(len(data), "byte") if mask is None else f"{sum(mask):,} trained"
    note(f"{counted(len(tokens), 'token')}, {size}")


def _chat(job: "ChatJob", corpus: "bytemill.Corpus", number: int) -> _Masked:
    """Returns one record's chat, or else its examples one after another."""
    counts = Counter[str]()
    with closing(job.reading(corpus, 1)) as reading:
        ids, mask, _ = reading.encode_one(number, counts)
    job.report(counts)
    return ids.tolist(), mask.tolist()


def _stored(
    given: "bytemill.Tokenizer | None",
    folder: str,
    document: int | None,
    row: int | None,
    length: int | None,
    any_tokenizer: bool,
) -> tuple["bytemill.Tokenizer", _Masked]:
    from bytemill.decoding.stored import tokenizer_for
    from bytemill.shards import open_rows, open_shards
    from bytemill.shards.manifest import IGNORED

    shards = open_shards(folder)
    tokenizer = tokenizer_for(shards, given, any_tokenizer)
    if document is not None:
        if document >= len(shards):
            raise Error(
                f"{shards.folder} has {len(shards):,} documents, so the last is --document {len(shards) - 1}"
            )
        return tokenizer, (shards[document].tolist(), shards.mask(document).tolist())
    assert row is not None
    if row >= len(rows := open_rows(folder, length=length)):
        raise Error(f"{shards.folder} has {len(rows):,} rows, so the last is --row {len(rows) - 1}")
    return tokenizer, (rows[row]["input_ids"].tolist(), (rows[row]["labels"] != IGNORED).tolist())
