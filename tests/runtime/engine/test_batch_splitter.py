"""New segments are split in one pass, which must hand back each text in which a search goes back."""

import json
from itertools import product

import pytest
import tokenizers

import bytemill
from tests.formats.small import BYTE_LEVEL

TEXTS = ["".join(letters) for size in range(1, 6) for letters in product("ab 1é中", repeat=size)]
# Each step is a pattern, a behaviour, and whether it is inverted.
STEPS = {
    "goes back": [(r"abab|a|b+|\s+(?!\S)|\s+|.", "Isolated", False)],
    "gaps": [(r"ab1|é+", "Isolated", False)],
    "dropped gaps": [(r"ab1|[aé]+|中", "Removed", True)],
    "comes back to its start": [(r"(?:ab)*1| ", "Isolated", False)],
    "a chain": [
        (r"1{1,2}", "Isolated", False),
        (r"中+", "Isolated", False),
        (r" ?[abé]+", "Isolated", False),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_every_short_text(name, tmp_path):
    # Merges learnt without any split cross every boundary, so a wrong piece changes the ids.
    reference = tokenizers.Tokenizer(tokenizers.models.BPE())
    reference.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=500, initial_alphabet=alphabet, show_progress=False)
    reference.train_from_iterator(TEXTS, trainer)
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}
        for pattern, behavior, invert in STEPS[name]
    ]
    steps = [*splits, BYTE_LEVEL | {"use_regex": False, "add_prefix_space": False}]
    data = json.loads(reference.to_str()) | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(data | {"decoder": BYTE_LEVEL}))

    tokenizer = bytemill.load(path)
    assert tokenizer.engine.has_cuts
    expected = [each.ids for each in tokenizers.Tokenizer.from_file(str(path)).encode_batch_fast(TEXTS)]
    assert tokenizer.encode_batch(TEXTS).to_lists() == expected
