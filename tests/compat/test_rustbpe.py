import pytest
import rustbpe

from bytemill.compat import rustbpe as ours
from bytemill.patterns import NAMED


def answers(tokenizer, texts):
    encoded = tokenizer.batch_encode(texts)
    described = tokenizer.get_pattern(), tokenizer.vocab_size, tokenizer.get_mergeable_ranks()
    return described, encoded, tokenizer.encode(texts[0]), list(map(tokenizer.decode, encoded))


def test_it_has_the_whole_interface():
    assert {name for name in dir(rustbpe.Tokenizer) if name[0] != "_"} <= set(dir(ours.Tokenizer))


@pytest.mark.parametrize(
    "options", [{}, {"pattern": NAMED["nanochat"].source, "buffer_size": 7}, {"pattern": "the"}]
)
@pytest.mark.parametrize("documents", [0, 40])
def test_it_answers_as_rustbpe_does(sample_documents, options, documents):
    mine, theirs, texts = ours.Tokenizer(), rustbpe.Tokenizer(), sample_documents[35:45]
    assert answers(mine, texts) == answers(theirs, texts)
    for tokenizer in (mine, theirs):
        tokenizer.train_from_iterator(iter(sample_documents[:documents]), 1000, **options)
    assert answers(mine, texts) == answers(theirs, texts)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda tokenizer: tokenizer.decode([999]), ValueError),
        (lambda tokenizer: tokenizer.decode([-1]), OverflowError),
        (lambda tokenizer: tokenizer.encode(b"a"), TypeError),
        (lambda tokenizer: tokenizer.train_from_iterator([b"a"], 300), TypeError),
        (lambda tokenizer: tokenizer.train_from_iterator(["\ud800"], 300), ValueError),
        (lambda tokenizer: tokenizer.train_from_iterator(["a"], 300, pattern="("), ValueError),
    ],
)
def test_errors_have_rustbpes_types(call, error):
    for module in (ours, rustbpe):
        with pytest.raises(error):
            call(module.Tokenizer())
