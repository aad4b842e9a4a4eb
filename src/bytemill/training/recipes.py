"""The options that choose a recipe, which decide how text is split and what a vocabulary starts from."""

import warnings
from collections.abc import Iterable

from msgspec import structs

from bytemill import formats, vocabulary
from bytemill.errors import Error, TokenizerWarning, UnsupportedError, option
from bytemill.patterns import NAMED, resolve, translate
from bytemill.spec import Pattern
from bytemill.tokenizer.loading import load
from bytemill.training.bpe.extending import FromTokenizer
from bytemill.training.bpe.origins import FromBytes
from bytemill.training.bpe.superwords import SENTENCES
from bytemill.training.like.origin import Like
from bytemill.training.tallies.file import Tally
from bytemill.training.tallies.sources import Source


def origin_of(
    sources: list[Source],
    *,
    pattern: str | Pattern | None,
    special_tokens: Iterable[str],
    extend: object,
    like: object,
    model: str,
    superwords: bool,
    ties: str = "ids",
    parity: bool = False,
    scripts: Iterable[str] | None = None,
    chat_template: str | None = None,
) -> FromBytes | FromTokenizer | Like:
    """Check the options. The first tally supplies the pattern and the special tokens, if none are given."""
    if model not in ("bpe", "sentencepiece", "unigram", "wordpiece"):
        raise Error(f"{option('model')} must be bpe, sentencepiece, unigram or wordpiece, not {model!r}")
    if ties not in ("ids", "huggingface", "bytes"):
        raise Error(f"{option('ties')} must be ids, huggingface or bytes, not {ties!r}")
    tallies = [source for source in sources if isinstance(source, Tally)]
    tokens = names_of(special_tokens) or (tallies[0].special_tokens if tallies else ())
    vocabulary.special_tokens_at((token, 0) for token in tokens)

    pipelines = _given(
        {
            option("extend"): extend is not None,
            option("like"): like is not None,
            option("model", model): model != "bpe",
        }
    )
    of_bytes = _given({option("pattern"): pattern is not None, option("superwords"): superwords})
    if pipelines and (others := pipelines[1:] + of_bytes):
        raise Error(f"{others[0]} cannot be given with {pipelines[0]}, which decides how text is split")
    if superwords and parity:
        raise Error(f"{option('superwords')} cannot be given with {option('parity')}")
    if scripts is not None and extend is None:
        raise Error(
            f"{option('scripts')} limits the tokens that {option('extend')} adds, and needs that option"
        )
    if extend is not None:
        if ties == "huggingface":
            raise Error(f"{option('ties', ties)} numbers the bytes anew, which {option('extend')} cannot do")
        return FromTokenizer(load(extend).spec, tokens, ties, scripts)
    if pipelines:
        if ties == "bytes" or (ties == "huggingface" and like is None):
            raise Error(f"{option('ties', ties)} cannot be given with {pipelines[0]}, which has its own rule")
        origin = _like(like, model, tokens, chat_template)
        if parity and origin.is_unigram:
            raise Error(f"{option('parity')} shares out merges, and a Unigram model has none")
        return origin

    if pattern is None:
        pattern = Pattern(tallies[0].pattern, "tiktoken") if tallies and tallies[0].pattern else "gpt4"
    if isinstance(pattern, str):
        pattern = resolve(pattern)
    if pattern not in NAMED.values():
        translate(pattern, "tokenizers")  # What could not be saved is refused before the work.
    return FromBytes(pattern, tokens, ties, SENTENCES if superwords else None, for_parity=parity)


def names_of(special_tokens: Iterable[str]) -> tuple[str, ...]:
    if isinstance(special_tokens, str | bytes):
        raise TypeError("special_tokens takes a list of strings, not one string")
    return tuple(special_tokens)


def _given(options: dict[str, bool]) -> list[str]:
    return [name for name, is_given in options.items() if is_given]


def _like(like: object, model: str, special_tokens: tuple[str, ...], chat_template: str | None) -> Like:
    if like is not None:
        # The old vocabulary is not compiled, since it is not used.
        source = formats.locate(like)
        cautions: list[str] = []
        spec = formats.read(source, warn=cautions.append)
        for message in cautions:
            warnings.warn(f"{source.name} {message}", TokenizerWarning, stacklevel=4)
        if chat_template is not None:  # It decides which added tokens stay.
            spec = structs.replace(spec, roles=structs.replace(spec.roles, chat_template=chat_template))
        origin = Like(spec, special_tokens)
        from bytemill.formats.saving import files_of

        try:
            files_of(origin.blank(), ranks=False)
        except UnsupportedError as error:
            raise UnsupportedError(
                f"a tokenizer like {source.name} could not be saved: {error}. Give the model's tokenizer.json"
            ) from None
        return origin
    from bytemill.training.like.pipelines import BY_MODEL  # Plain BPE is spared the readers of formats.

    spec = BY_MODEL[model]()
    own = (token.content for token in spec.added_tokens)
    return Like(spec, tuple(dict.fromkeys([*own, *special_tokens])))
