"""A Unigram model of tokenizers gets the parts of words, though rounding depends on the whole word."""

import json
import random

import pytest
import tokenizers

import bytemill
from bytemill.formats import from_json
from bytemill.runtime.compiling import compile_spec
from tests.properties.checks import agree
from tests.properties.search import seeds

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
PARTS = [
    "self", "a", "b", "aaa", "000", "0000000", "1", ".", "...", "-----", "(", ")", "{", "}}", "<unk>",
    "</s>", "_", " ", "  ", "\n", "\u00a0", "\u0301", "é", "中", "▁", "\0", "\u0600",
]  # fmt: skip


def check(file, rng, label):
    ours, theirs = bytemill.Tokenizer(from_json(file)).unguarded(), tokenizers.Tokenizer.from_str(file)
    theirs.encode_special_tokens = True
    assert compile_spec(ours.spec).pipeline.finer_cuts, label

    def expected(text):
        return theirs.encode(text, add_special_tokens=False).ids

    texts = ["".join(rng.choices(PARTS, k=rng.randint(1, 20))) for _ in range(150)]
    agree(ours.encode_list, expected, texts, label)
    agree(lambda text: ours.encode_list(text, limit=5), lambda text: expected(text)[:5], texts, label)
    # Words that are longer than a tile, and a part that is longer than a batch.
    texts += ["".join(rng.choices(PARTS[:14], k=8000)), "a." + "0" * 2001 + "é{" * 400, "".join(texts) * 4]
    assert ours.encode_batch(texts, threads=2).to_lists() == list(map(expected, texts)), label


@pytest.mark.parametrize("name", ["t5-small", "xlm-roberta-base"])
def test_published_models(vocabularies, name):
    check((vocabularies / "models" / name / "tokenizer.json").read_text(), random.Random(0), name)


def test_random_models_whose_paths_tie():
    for seed, rng in seeds(25):
        tokens = ["<unk>", "▁", *"ab0.-", "aa", "00", "000", "..", "--", "▁a", "▁.", "self"]
        tokens += ["".join(rng.choices("ab0.(_▁é", k=rng.randint(1, 3))) for _ in range(5)]
        falls_back = rng.random() < 0.3
        tokens += [f"<0x{byte:02X}>" for byte in range(256 if falls_back else 0)]
        vocabulary = [[token, -rng.randrange(1, 999) / 100] for token in dict.fromkeys(tokens)]
        steps = [{"type": "WhitespaceSplit"}] if rng.random() < 0.5 else []
        steps.append({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True})
        squeeze = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": rng.choice(" ▁")}
        file = {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": rng.choice([None, {"type": "NFKC"}, {"type": "NFD"}, squeeze]),
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "model": {"type": "Unigram", "unk_id": 0, "vocab": vocabulary, "byte_fallback": falls_back},
        }
        check(json.dumps(file), rng, f"seed {seed}")
