"""tokenizer.json of version 2.0 and live objects, against tokenizers 1.0.

transformers needs tokenizers 0.23, so `scripts/check tokenizers1` runs this file with 1.0 on the path.
"""

import json
from collections import Counter

import pytest
import tokenizers
from tokenizers import Regex, decoders, models, normalizers, piece_normalizers, pre_tokenizers

import bytemill
from bytemill.formats import from_json, to_json
from bytemill.formats.huggingface.steps import BYTE_LEVEL_PATTERN
from bytemill.patterns import resolve
from bytemill.vocabulary import spell
from tests.formats.small import tokenizer_json, written
from tests.properties.checks import agree, texts_for
from tests.properties.random_models import awkward_alphabet, random_model_json
from tests.properties.random_texts import random_alphabet
from tests.properties.random_tokenizers import random_json
from tests.properties.search import require_share, seeds

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")

# Characters on which Unicode 9, 16, 17 and 18 disagree.
RECENT = "\u32ff\u061d\u166d\u2e43\u0295\u1df6\ua7ce\ua7dd\ua7f1\u1acf\u20c1\U00011de0\U0001246f\U000323b0"
RECENT_TEXTS = [f"a{each}b {each}{each}'s 1{each}2.{each}\u0323{each}中" for each in RECENT]
RECENT_TEXTS += ["\U00011935\U00011930 \U00011938 a\u1df6\u0323"]


def compare(ours, theirs, texts, label=""):
    for allow in (False, True):
        agree(
            lambda text, allow=allow: ours.encode_list(text, allow_special=allow, add_special_tokens=True),
            lambda text, allow=allow: (
                theirs.encode(text, encode_special_tokens=not allow, padding=None, truncation=None).ids
            ),
            texts,
            label,
        )


def compare_text(ours, theirs, texts, label=""):
    encoded = [theirs.encode(text, padding=None, truncation=None).ids for text in texts]
    for skip in (False, True):
        agree(
            lambda ids, skip=skip: ours.decode(ids, skip_special=skip),
            lambda ids, skip=skip: theirs.decode(ids, skip),
            encoded,
            f"{label}, decode",
        )


@pytest.mark.parametrize(
    "name",
    [
        *("gpt2", "roberta", "smollm2", "pythia", "modernbert", "deepseek", "qwen", "llama3", "mistral"),
        *("models/all-MiniLM-L6-v2/tokenizer", "models/t5-small/tokenizer"),
    ],
)
def test_real_files_saved_again(vocabularies, sample_documents, cases, tmp_path, name):
    theirs = tokenizers.Tokenizer.from_file(vocabularies / f"{name}.json")
    theirs.save(tmp_path / "tokenizer.json", pretty=False)
    assert json.loads((tmp_path / "tokenizer.json").read_bytes())["version"] == "2.0"
    ours, compiled = bytemill.load(tmp_path, drop_unknown=True).unguarded(), theirs.compile()
    texts = [*sample_documents[:20], *RECENT_TEXTS, *(case["text"][:500] for case in cases)]
    texts = [text for text in texts if text == text.encode(errors="replace").decode()]
    compare(ours, compiled, texts, name)
    compare_text(ours, compiled, texts, name)


def in_pairs(**steps):
    """A tokenizer in which any two bytes merge, so that the ids show where pieces end."""
    letters = spell(bytes(sorted({*"".join(RECENT_TEXTS).encode()})))
    merges = [(left, right) for left in letters for right in letters]
    vocab = {token: id for id, token in enumerate([*spell(bytes(range(256))), *map("".join, merges)])}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocab, merges, byte_level=True))
    for name, step in steps.items():
        setattr(tokenizer, name, step)
    return tokenizer


# tokenizers 1.0 runs these by code of its own.
OWN_PATTERNS = [BYTE_LEVEL_PATTERN.source, *(resolve(name).source for name in ("llama3", "qwen2", "o200k"))]
WORDS = pre_tokenizers.Split("▁", "merged_with_next")
STEPS = [
    *({"pre_tokenizer": pre_tokenizers.Split(Regex(pattern))} for pattern in OWN_PATTERNS),
    {"pre_tokenizer": pre_tokenizers.Split(Regex(OWN_PATTERNS[1]), "removed", invert=True)},
    *(
        {"pre_tokenizer": pre_tokenizers.Split(Regex(pattern, syntax=syntax))}
        for pattern in (r"\p{L}+", r"^\w|\d{1,2}+|.$")
        for syntax in ("oniguruma", "fancy_regex")
    ),
    *({"pre_tokenizer": pre_tokenizers.Punctuation(each)} for each in ("isolated", "removed", "contiguous")),
    *({"pre_tokenizer": pre_tokenizers.Digits(each)} for each in (False, True)),
    {"pre_tokenizer": pre_tokenizers.CharDelimiterSplit("b")},
    *(
        {"pre_tokenizer": getattr(pre_tokenizers, name)()}
        for name in ("BertPreTokenizer", "FixedLength", "UnicodeScripts", "Whitespace", "WhitespaceSplit")
    ),
    *(
        {"normalizer": getattr(normalizers, name)()}
        for name in (
            "NFC",
            "NFD",
            "NFKC",
            "NFKD",
            "Lowercase",
            "BertNormalizer",
            "Nmt",
            "Strip",
            "StripAccents",
        )
    ),
    # tokenizers 0.23 panics on these two.
    {"normalizer": normalizers.Sequence([normalizers.Replace(Regex("^"), "A"), normalizers.Lowercase()])},
    {"normalizer": normalizers.Sequence([normalizers.Prepend(""), normalizers.NFC()])},
    *(
        {"piece_normalizer": piece_normalizers.PrefixSpace(), "pre_tokenizer": split}
        for split in (None, pre_tokenizers.Split(Regex(OWN_PATTERNS[0])), pre_tokenizers.Digits())
    ),
    *(
        {
            "normalizer": normalizer,
            "piece_normalizer": piece_normalizers.Metaspace("▁", prepend, spaces),
            "pre_tokenizer": split,
        }
        for prepend in ("always", "first", "never")
        for spaces in ("only_space", "any_unicode")
        for split, normalizer in ((None, None), (WORDS, None), (WORDS, normalizers.Strip()))
        if prepend != "first" or (spaces, normalizer) == ("only_space", None)
    ),
]


@pytest.mark.parametrize(
    "steps", STEPS, ids=lambda steps: " ".join(type(step).__name__ for step in steps.values())
)
def test_each_step_as_loaded_and_as_saved(steps):
    theirs = in_pairs(**steps)
    theirs.add_special_tokens(["<é>"])
    ours, compiled = bytemill.load(theirs), theirs.compile()
    texts = [*RECENT_TEXTS, "", " ", " a\t\n▁b  ▁", "▁1212\n12a\n", "<é>a <é> b <é>", "\n <é>"]
    compare(ours, compiled, texts)
    compare_text(ours, compiled, texts)
    saved = to_json(ours.spec)
    assert json.loads(saved)["version"] == "1.0"
    compare(bytemill.Tokenizer(from_json(saved)), compiled, texts)


@pytest.mark.parametrize("name", ["NFC", "NFKC", "NFKD", "BertNormalizer"])
def test_every_character_is_normalized_alike(name):
    theirs = in_pairs(normalizer=getattr(normalizers, name)())
    codes = [*range(0xD800), *range(0xF900, 0x20000), *range(0x2F800, 0x2FA20)]
    texts = ["".join(f"a{code:c}\u0334" for code in codes[at : at + 500]) for at in range(0, len(codes), 500)]
    ours, compiled = bytemill.load(theirs), theirs.compile()
    agree(ours.encode_list, lambda text: compiled.encode(text).ids, texts, name)


@pytest.mark.parametrize(
    ("make", "letters"), [(random_json, random_alphabet), (random_model_json, awkward_alphabet)]
)
def test_random_tokenizers(make, letters):
    outcomes = Counter()
    for seed, rng in seeds(200):
        file = json.dumps(make(rng, alphabet := letters(rng)))
        try:
            theirs = tokenizers.Tokenizer.from_str(file)
            compiled = theirs.compile()
        except ValueError:  # 1.0 refuses many pipelines that 0.23 ran.
            continue
        try:
            ours = bytemill.load(theirs, drop_unknown=True).unguarded()
            texts = texts_for(rng, alphabet, ours.spec)
            ours.encode_batch(texts)
        except bytemill.Error:
            outcomes["refused"] += 1
            continue
        if any(token.single_word for token in ours.spec.added_tokens):  # See the limit in docs/tokenizers.md.
            texts = [text.replace("\U000323b0", "").replace("\u1df9", "") for text in texts]
        compare(ours, compiled, texts, f"seed {seed}")
        outcomes["compared"] += 1
    require_share(outcomes, "compared", 0.6)


def test_a_first_mark_is_refused_where_the_releases_differ():
    steps = {
        "normalizer": normalizers.Strip(),
        "piece_normalizer": piece_normalizers.Metaspace(prepend="first"),
    }
    with pytest.raises(bytemill.UnsupportedError, match="the start of a text can be removed"):
        bytemill.load(in_pairs(**steps))


def test_a_compiled_tokenizer_and_its_roles(tmp_path):
    model = models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2})
    theirs = tokenizers.Tokenizer(model)
    theirs.decoder = decoders.WordPiece()
    theirs.add_special_tokens(["<end>"])
    compare(bytemill.load(theirs.compile()), theirs.compile(), ["a" * 300, "b", "a<end>"])
    file = json.loads(theirs.to_str()) | {"role_to_token": {"eos_token": "<end>", "pad_token": "absent"}}
    ours = bytemill.load(written(tmp_path, json.dumps(file).encode()))
    assert (ours.eos_id, ours.pad_id, ours.vocab_size) == (3, None, 4)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_verify(in_process, tmp_path, version):
    data = tokenizer_json()
    written(
        tmp_path, tokenizers.Tokenizer.from_str(data.decode()).to_str().encode() if version == "2.0" else data
    )
    written(tmp_path, b'{"eos_token": "<end>"}', "tokenizer_config.json")
    text = written(tmp_path, b"ab <end> abc", "a.txt")
    for options in ([], ["--allow-special"]):
        assert "no difference from tokenizers 1." in in_process("verify", tmp_path, text, *options).out
