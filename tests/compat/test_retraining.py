"""train_new_from_iterator on an accelerated tokenizer gives what the original gives."""

import pytest
import transformers

import bytemill
from bytemill.compat.transformers import call_counts


@pytest.fixture(scope="module")
def documents(sample_documents):
    return [text[:600] for text in sample_documents[::6]] + [
        f"{n}<s>{n % 7} <|endoftext|>" for n in range(300)
    ]


@pytest.mark.parametrize(
    ("name", "size", "options", "answered_by"),
    [
        ("gpt2", 1500, {"new_special_tokens": ["<é中>", "a", "the"]}, "fast"),
        ("roberta", 1500, {"special_tokens_map": {"<s>": "<start>"}, "min_frequency": 9}, "fast"),
        ("mistral", 2500, {}, "fast"),
        ("mistral", 10, {}, "fast"),
        ("gpt2", 500, {"max_token_length": 3}, "original"),
        ("gpt2", 500, {"limit_alphabet": 300}, "original"),
    ],
)
def test_the_result_is_the_originals(name, size, options, answered_by, vocabularies, documents):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(vocabularies / f"{name}.json"))
    expected = tokenizer.train_new_from_iterator(documents, size, show_progress=False, **options)
    batches = iter([documents[:5], *documents[5:]])
    found = bytemill.accelerate(tokenizer).train_new_from_iterator(
        batches, size, show_progress=False, **options
    )
    assert found.backend_tokenizer.to_str() == expected.backend_tokenizer.to_str()
    assert found(documents[:20]) == expected(documents[:20])
    assert call_counts(tokenizer)[f"train_{answered_by}"] == 1


def test_no_text_and_wrong_items_end_as_in_the_original(vocabularies):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(vocabularies / "gpt2.json"))
    expected = tokenizer.train_new_from_iterator([""], 300).get_vocab()
    assert bytemill.accelerate(tokenizer).train_new_from_iterator(iter([""]), 300).get_vocab() == expected
    with pytest.raises(TypeError):
        tokenizer.train_new_from_iterator([["a", None]], 300)
