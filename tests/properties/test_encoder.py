"""The engine against the plain reference and the three libraries, on random tokenizers and texts."""

import json
from collections import Counter

import pytest

import bytemill
from bytemill.formats import from_json, from_ranks
from bytemill.formats.sentencepiece.reader import read_sentencepiece
from bytemill.spec import Pattern
from tests.properties.checks import agree, check_cuts, lists, texts_for
from tests.properties.random_texts import random_alphabet
from tests.properties.random_tokenizers import (
    random_contents,
    random_json,
    random_ranks,
    random_regex,
    random_sentencepiece,
)
from tests.properties.search import require_share, seeds
from tests.reference.encoder import Encoder


class NoAnswerError(Exception):
    """The library panics, or answers at random."""


def answered(function):
    def call(*arguments):
        try:
            return function(*arguments)
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            raise NoAnswerError from None

    return call


def json_case(rng, alphabet):
    """A Spec, and its library's encode(text, allow_special) and decode(ids, skip_special)."""
    import tokenizers

    file = json.dumps(random_json(rng, alphabet))
    spec, theirs = from_json(file), answered(tokenizers.Tokenizer.from_str)(file)
    normal = [Encoder(spec).normal_content(token) for token in spec.added_tokens if token.normalized]
    if len(set(normal)) < len(normal):  # Which of them tokenizers finds changes from one load to the next.
        raise NoAnswerError

    def encode(text, allow):
        theirs.encode_special_tokens = not allow
        return theirs.encode(text, add_special_tokens=False).ids

    return spec, encode, theirs.decode


def ranks_case(rng, alphabet):
    import tiktoken

    ranks, regex = random_ranks(rng, alphabet), random_regex(rng)
    contents = random_contents(rng, alphabet)
    # Of two that start at the same place, tiktoken takes whichever its hash table lists first.
    contents = [one for one in contents if sum(other.startswith(one) for other in contents) == 1]
    special = {content: id for id, content in enumerate(contents, max(ranks.values()) + 1)}
    spec = from_ranks(ranks, Pattern(regex, "tiktoken"), special)
    theirs = tiktoken.Encoding("random", pat_str=regex, mergeable_ranks=ranks, special_tokens=special)

    def encode(text, allow):
        return theirs.encode(text, allowed_special="all") if allow else theirs.encode_ordinary(text)

    return (
        spec,
        encode,
        lambda ids, skip: theirs.decode([id for id in ids if not skip or id not in special.values()]),
    )


def sentencepiece_case(rng, alphabet):
    import sentencepiece

    file = random_sentencepiece(rng, alphabet)
    spec, theirs = read_sentencepiece(file), sentencepiece.SentencePieceProcessor(model_proto=file)

    def encode(text, allow):
        return Encoder(spec).encode(text, True) if allow else theirs.encode(text)

    return spec, encode, lambda ids, skip: theirs.decode(ids)


def compare(tokenizer, encode, decode, texts, label):
    plain, unguarded = Encoder(tokenizer.spec), tokenizer.unguarded()
    for allow in (False, True) if tokenizer.special_tokens else (False,):

        def ours(text, allow=allow):
            return unguarded.encode_list(text, allow_special=allow)

        agree(ours, lambda text, allow=allow: plain.encode(text, allow), texts, f"{label}, plain, {allow}")
        agree(ours, lambda text, allow=allow: answered(encode)(text, allow), texts, f"{label}, {allow}")
    encoded = [tokenizer.encode_list(text, allow_special=True) for text in texts]
    for skip in (True,) if tokenizer.spec.reference == "sentencepiece" else (False, True):
        agree(
            lambda ids, skip=skip: tokenizer.decode(ids, skip_special=skip),
            lambda ids, skip=skip: answered(decode)(ids, skip),
            encoded,
            f"{label}, decode, {skip}",
        )


def check_other_calls(tokenizer, texts, rng, label):
    expected = [tokenizer.encode_list(text, allow_special=True) for text in texts]
    assert lists(tokenizer.encode_batch(texts, allow_special=True)) == expected, label
    for text, ids in zip(texts, expected, strict=True):
        limit = rng.randint(0, len(ids) + 1)
        assert tokenizer.encode_list(text, allow_special=True, limit=limit) == ids[:limit], label
        assert tokenizer.count(text, allow_special=True) == len(ids), label
        assert tokenizer.encode_with_offsets(text, allow_special=True)[0].tolist() == ids, label


def try_seed(case, rng, label):
    """What became of the seed, and how many cuts were tried. Only compiling may refuse a tokenizer."""
    alphabet = random_alphabet(rng)
    try:
        spec, encode, decode = case(rng, alphabet)
        tokenizer = bytemill.Tokenizer(spec, drops=True)
        tokenizer.encode("")  # The first call compiles the tables.
    except bytemill.UnsupportedError:
        return "refused", 0
    except NoAnswerError:
        return "unanswered", 0
    texts = texts_for(rng, alphabet, spec)
    texts.append("".join(texts))
    check_other_calls(tokenizer, texts, rng, label)
    cuts = check_cuts(tokenizer, texts[-1] + "".join(texts_for(rng, alphabet, spec)), label)
    try:
        compare(tokenizer, encode, decode, texts, label)
    except NoAnswerError:
        return "unanswered", cuts
    return "compared", cuts


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
@pytest.mark.parametrize(
    ("case", "count", "compared", "with_cuts"),
    [(json_case, 120, 0.93, 0.4), (ranks_case, 40, 0.8, 0.8), (sentencepiece_case, 40, 0.9, 0.5)],
)
def test_random_tokenizers(case, count, compared, with_cuts):
    results = [try_seed(case, rng, f"seed {seed}") for seed, rng in seeds(count)]
    require_share(Counter(outcome for outcome, _ in results), "compared", compared)
    require_share(Counter("cut" if cuts else "whole" for _, cuts in results), "cut", with_cuts)
