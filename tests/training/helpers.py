import json
import re
from collections import Counter

import bytemill
from bytemill.patterns import resolve
from tests.reference.matcher import regex_matcher


def merges_of(tokenizer):
    tokens = tokenizer.spec.model.tokens()
    return [(tokens[left], tokens[right]) for left, right in tokenizer.spec.model.merges[:, :2].tolist()]


def pieces_of(documents, pattern="gpt4", special_tokens=()):
    """Counted through the regex library, not the automaton."""
    find, counts = regex_matcher(resolve(pattern)), Counter()
    special = "|".join(map(re.escape, sorted(special_tokens, key=len, reverse=True))) or "(?!)"
    for document in documents:
        for data in map(str.encode, re.split(special, document)):
            counts.update(data[start:end] for start, end in find(data).tolist() if start < end)
    return counts


def saved(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def write_corpus(path, documents):
    path.write_text("<|doc|>".join(documents), encoding="utf-8", newline="")
    return path


def saved_model(tokenizer, folder):
    tokenizer.save(folder)
    return json.loads((folder / "tokenizer.json").read_bytes())["model"]


def tokens_in(tokenizer, documents):
    return len(tokenizer.encode_batch(documents).ids)


def assert_loads_alike(tokenizer, folder, documents):
    """Save it, and check the ids of every library that the folder is for. Returns transformers' tokenizer."""
    import sentencepiece
    import tokenizers
    import transformers

    tokenizer.save(folder)
    expected = tokenizer.encode_batch(documents).to_lists()
    assert bytemill.load(folder).encode_batch(documents).to_lists() == expected
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.no_padding()
    backend.no_truncation()
    assert [each.ids for each in backend.encode_batch(documents, add_special_tokens=False)] == expected
    loaded = transformers.AutoTokenizer.from_pretrained(folder)
    assert loaded(documents, add_special_tokens=False)["input_ids"] == expected
    if (folder / "tokenizer.model").exists():
        assert (
            sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode(documents)
            == expected
        )
    return loaded
