"""A pytest plugin: the tokenizers and the corpus that every test of shards may use."""

import json
import shutil

import pytest

import bytemill
from tests.corpus.helpers import json_lines


@pytest.fixture(scope="session")
def gpt2(vocabularies, tmp_path_factory):
    """As its Hub folder has it: the end-of-text token is its BOS too."""
    folder = tmp_path_factory.mktemp("gpt2")
    shutil.copy(vocabularies / "gpt2.json", folder / "tokenizer.json")
    roles = dict.fromkeys(["bos_token", "eos_token"], "<|endoftext|>")
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    return bytemill.load(folder)


@pytest.fixture(scope="session")
def cl100k(vocabularies):
    """Its ids need more than 16 bits."""
    return bytemill.load(vocabularies / "cl100k_base.tiktoken")


@pytest.fixture(scope="session")
def reference(vocabularies):
    """Texts to GPT-2's ids, by tokenizers."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    tokenizer.encode_special_tokens = True
    return lambda texts: [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


@pytest.fixture(scope="session")
def texts(sample_documents):
    cut = [text[: 40 + 37 * number % 900] for number, text in enumerate(sample_documents[:120])]
    return [*cut[:60], "", "spelled <|endoftext|> in a text", *cut[60:]]


@pytest.fixture
def corpus(texts, tmp_path):
    (tmp_path / "corpus.jsonl").write_bytes(json_lines(texts, ensure_ascii=False))
    return bytemill.Corpus(tmp_path / "corpus.jsonl")
