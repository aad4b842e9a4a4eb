"""From the options of `encode` to a `Job`: all that decides the bytes of its output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_args

from bytemill.corpus import Corpus
from bytemill.corpus.settings import Settings
from bytemill.digests import tokenizer_digest
from bytemill.encoding.iterables import GIVEN
from bytemill.encoding.plan import as_input
from bytemill.errors import Error, option
from bytemill.jobs import runner
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import PLAIN_VERSION, VERSION, Eot, Job
from bytemill.storage.names import storable

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatJob
    from bytemill.tokenizer import Tokenizer


def describe_job(
    corpus: Corpus | None,
    tokenizer: "Tokenizer",
    chats: "ChatJob | None",
    format: str,
    dtype: str | None,
    eot: Eot | None,
    eot_token: str | None,
    shard_size: int,
    allow_special: bool,
    unit_size: int | None,
) -> Job:
    """Checks the options, and fills in their defaults. `corpus` is None for an iterable or `Tokens`."""
    if chats and (eot not in (None, "none") or eot_token):
        raise Error(
            f"a chat ends as its template says, so {option('eot')} and {option('eot_token')} do not apply"
        )
    if eot is None:
        eot = "none" if chats else "after"
    eot_id = _end_of_text(tokenizer, eot, eot_token)
    settings = _reading_settings(corpus, allow_special, unit_size)
    if corpus and corpus.settings.keep:
        settings["keep"] = list(corpus.settings.keep)
    if eot == "both":
        settings["bos_id"] = _beginning_of_text(tokenizer)
    if chats:
        settings |= chats.settings()
    return Job(
        # A release that knows no fields reads version 2, but does not append text to it.
        VERSION if chats or "keep" in settings else PLAIN_VERSION,
        tokenizer_digest(tokenizer.spec),
        tokenizer.vocab_size,
        format,
        find_format(format).choose_dtype(tokenizer.vocab_size, dtype),
        eot,
        eot_id,
        shard_size,
        settings,
        tuple(map(as_input, corpus.files if corpus else [GIVEN])),
    )


def chat_job(
    tokenizer: "Tokenizer",
    chat: bool,
    template: str | None,
    allow_special: bool,
    allow_loss: Iterable[str],
    each_turn: bool,
) -> "ChatJob | None":
    if not chat:
        given = {"chat_template": template is not None, "allow_loss": allow_loss, "each_turn": each_turn}
        if name := next(filter(given.get, given), None):
            raise Error(f"{option(name)} needs {option('chat', True)}")
        return None
    from bytemill.encoding.chats import ChatJob  # loads Jinja

    return ChatJob.of(tokenizer, template, allow_special, allow_loss, each_turn)


def _reading_settings(corpus: Corpus | None, allow_special: bool, unit_size: int | None) -> dict[str, Any]:
    """Returns how the input is read. An iterable counts as a plain corpus, so either can follow the other."""
    reading = corpus.settings if corpus else Settings()
    return {
        "separator": reading.separator and reading.separator.decode(errors="backslashreplace"),
        "field": storable(reading.field),
        "encoding": reading.encoding,
        "input_format": reading.format,
        "allow_special": bool(allow_special),
        "unit_size": runner.unit_size(corpus.size if corpus else None) if unit_size is None else unit_size,
        **(corpus.reading_version() if corpus else {}),
    }


def _end_of_text(tokenizer: "Tokenizer", eot: str, token: str | None) -> int | None:
    if eot not in get_args(Eot):
        raise Error(f"{option('eot')} must be after, before, both or none, not {eot!r}")
    if eot == "none":
        if token is not None:
            raise Error(f"{option('eot_token')} cannot be combined with {option('eot', 'none')}")
        return None
    if token is not None:
        if (id := tokenizer.token_id(token)) is None:
            raise Error(f"{option('eot_token')}: the tokenizer has no token {token!r}")
        return id
    if tokenizer.eos_id is None:
        special = ", ".join(list(tokenizer.special_tokens)[:8]) or "none"
        raise Error(
            f"cannot tell which is the tokenizer's end-of-text token (its special tokens: {special}); "
            f"name it with {option('eot_token')}, or leave it out with {option('eot', 'none')}"
        )
    return tokenizer.eos_id


def _beginning_of_text(tokenizer: "Tokenizer") -> int:
    if tokenizer.bos_id is None:
        raise Error(
            f"{option('eot', 'both')} puts the tokenizer's BOS before each document, and it names none; "
            "load it from a folder whose tokenizer_config.json has a bos_token"
        )
    return tokenizer.bos_id
