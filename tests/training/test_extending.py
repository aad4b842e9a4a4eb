"""What new tokens may be, and what extending leaves as it was."""

import logging
import random

import pytest
import regex
import tokenizers

import bytemill
from bytemill.training.bpe.scripts import characters_of, holding_one_of
from tests.adapting.helpers import published, quietly


@pytest.fixture(scope="module")
def texts(sample_documents):
    """Place names in 24 languages, and some English and code."""
    return [text for text in sample_documents if "(004)" in text] + sample_documents[:10]


def new_tokens(base, larger):
    return [larger.token_bytes(id) for id in range(base.vocab_size, larger.vocab_size)]


@pytest.mark.parametrize(
    ("name", "scripts"),
    [
        ("gpt2.json", ["Cyrillic"]),
        ("gpt2.json", ["deva", "Thai"]),
        ("gpt2.json", ["Georgian", "U+10C0-u+10ff"]),
        ("p50k_base.tiktoken", ["Han"]),
        ("mistral-v1.model", ["Ethiopic", "Greek"]),
    ],
)
def test_text_without_the_scripts_keeps_every_id(vocabularies, texts, name, scripts):
    base = bytemill.load(vocabularies / name)
    larger = bytemill.train(texts, base.vocab_size + 150, extend=base, scripts=scripts)
    assert larger.vocab_size == base.vocab_size + 150
    classes = (r"[\u10C0-\u10FF]" if "+" in script else rf"\p{{Script={script}}}" for script in scripts)
    theirs = regex.compile("|".join(classes))
    with_scripts = [text for text in texts if theirs.search(text)]
    assert len(larger.encode_batch(with_scripts)) == len(with_scripts)
    assert len(larger.encode_batch(with_scripts).ids) < 0.9 * len(base.encode_batch(with_scripts).ids)

    every = "".join(map(chr, range(0x3400)))
    rows = (every[first : first + 64] for first in range(0, len(every), 64))
    gaps = dict.fromkeys(map(ord, regex.findall(r"\p{Cn}", "".join(filter(theirs.search, rows)))))
    others = [*texts, " ".join(every), "".join(random.Random(0).choices(every, k=9999))]
    others = [theirs.sub("", text).translate(gaps) for text in others]
    assert larger.encode_batch(others).ids.tolist() == base.encode_batch(others).ids.tolist()


@pytest.mark.parametrize(
    ("script", "token", "is_allowed"),
    [
        ("Cyrillic", "п.".encode(), True),
        ("Cyrillic", b" \xd0", True),
        ("Cyrillic", b"\xbf ", False),
        ("Cyrillic", b" \xd4", False),  # Armenian starts so too.
        ("Cyrillic", "é?>".encode(), False),
        ("Devanagari", b"\xe0\xa4", True),
        ("Hebrew", b" \xd7", True),  # Nothing else starts so but unassigned code points.
        ("Bengali", b"\xe0\xa6", True),
        ("Georgian", b"\xe1\x83", False),  # A punctuation mark of no script starts so.
        ("U+10C0-U+10FF", b"\xe1\x83", True),
        ("Devanagari", b"\xe0\xa5", False),  # Bengali has the danda too.
        ("Han", "𠀀".encode()[:3], True),
        ("Han", "😀".encode(), False),
    ],
)
def test_a_part_of_a_character_counts_if_it_shows_the_script(script, token, is_allowed):
    rule, state = holding_one_of(characters_of([script]), True), 1
    for byte in token:
        state = int(rule.next[state * 256 + byte])
    assert rule.allowed[state] == is_allowed


@pytest.mark.parametrize(
    ("script", "text"),
    [("Tamil", "வணக்கம்"), ("Bengali", "নমস্কার"), ("Telugu", "నమస్కారం"), ("Khmer", "សួស្តី"), ("Ethiopic", "ሰላም")],
)
def test_the_gaps_among_a_scripts_letters_do_not_stop_it(vocabularies, script, text):
    base = bytemill.load(vocabularies / "gpt2.json")
    larger = bytemill.train([text], base.vocab_size + 20, extend=base, scripts=[script])
    assert len(larger.encode(text)) <= len(text)
    others = " ".join(regex.findall(rf"[^\p{{Cn}}\p{{Script={script}}}]", "".join(map(chr, range(0x3400)))))
    assert larger.encode_list(others) == base.encode_list(others)


def test_a_script_that_cannot_be_learned_alone_names_the_way_out(vocabularies, tmp_path):
    script, text, more = "Georgian", "გამარჯობა", "U+10C0-U+10FF"
    base, tally = bytemill.load(vocabularies / "gpt2.json"), tmp_path / "t"
    options = {"documents": bytemill.tally([text], tally, extend=base), "extend": base, "vocab_size": 50277}
    with pytest.raises(bytemill.Error, match=f"add {regex.escape(more)} to scripts"):
        bytemill.train(**options, scripts=[script])
    assert len(bytemill.train(**options, scripts=[script, more]).encode(text)) <= 4
    with pytest.raises(bytemill.Error, match="no text in the scripts"):
        bytemill.train(**options, scripts=["Greek"])


@pytest.mark.parametrize("name", ["mistral-v1.model", "mistral.json"])
def test_the_rules_of_sentencepiece_for_digits_scripts_and_line_ends(vocabularies, name):
    base = bytemill.load(vocabularies / name)
    larger = bytemill.train(
        ["Привет, мир 2024.\nмирOffice\tё1 Привет.\n"] * 9, base.vocab_size + 99, extend=base
    )
    tokens = [token.decode() for token in new_tokens(base, larger)]
    assert " Привет" in tokens and all(
        regex.fullmatch(r" ?\p{Cyrillic}+| ?\p{Latin}+", each) for each in tokens
    )
    assert larger.encode_list("In 2024.\nHi\t") == base.encode_list("In 2024.\nHi\t")


def test_a_model_that_joins_digits_may_learn_more_of_them():
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=False)
    theirs.train_from_iterator(["2024", "a.b"], tokenizers.trainers.BpeTrainer(show_progress=False))
    base = bytemill.load(theirs)
    larger = bytemill.train(["4202 b.a a2"], base.vocab_size + 20, extend=base)
    tokens = {token.decode().strip("▁") for token in larger.spec.model.tokens()}
    assert {"4202", "b.a"} <= tokens and "a2" not in tokens


def test_the_report(caplog):
    base = bytemill.train(["x"], 256)
    with caplog.at_level(logging.INFO, "bytemill"):
        bytemill.train(["да", "да", "да", "?>", "?>", "ab"], 262, extend=base, special_tokens=["<n>"])
        bytemill.train(["да", "?>"], 259, extend=base, scripts=["Cyrillic"])
    assert caplog.messages == [
        "new tokens, of 262 in all: 2 Cyrillic, 1 with only parts of letters, "
        "1 of no script, 1 Latin, 1 special",
        "the ids of ASCII text can change, by 2 of the new tokens: '?>', 'ab'. "
        "With scripts, text in other scripts keeps its ids",
        "new tokens, of 259 in all: 2 Cyrillic, 1 with only parts of letters",
        "no new token can change the ids of ASCII text",
    ]


def test_the_same_old_ids_for_whoever_loads_both_folders_alike(vocabularies, tmp_path):
    from transformers import AutoTokenizer

    old, text = published(vocabularies, "smollm2", tmp_path), "a\n\n1<|im_end|>"
    base = quietly(old)
    bytemill.train(["Привет, мир"], base.vocab_size + 4, extend=base, scripts=["Cyrillic"]).save(
        tmp_path / "a"
    )
    bytemill.train(extend=quietly(tmp_path / "a"), special_tokens=["<think>"]).save(tmp_path / "b")
    for folder in (old, tmp_path / "a", tmp_path / "b"):
        auto = AutoTokenizer.from_pretrained(folder)
        assert auto(text).input_ids == [81, 198, 198, 33, 2]
        assert tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids == [
            81,
            1116,
            33,
            2,
        ]
        assert quietly(folder).encode_list(text, allow_special=True) == [81, 1116, 33, 2]
    assert auto("<think>Привет").input_ids == quietly(folder).encode_list("<think>Привет", allow_special=True)


@pytest.mark.parametrize("name", ["gpt2.json", "models/all-MiniLM-L6-v2", "models/t5-small"])
def test_named_tokens_take_no_corpus(vocabularies, in_process, name):
    base = quietly(vocabularies / name)
    in_process(
        "train", "--extend", vocabularies / name, "--special", "<think>", "--special", "</think>", "-o", "new"
    )
    theirs = tokenizers.Tokenizer.from_file("new/tokenizer.json")
    assert [theirs.token_to_id(token) for token in ("<think>", "</think>")] == [
        base.vocab_size,
        base.vocab_size + 1,
    ]
    assert quietly("new").spec.model == base.spec.model


def test_a_size_that_counts_on(in_process, tmp_path):
    bytemill.train(["x"], 256).save("old")
    (tmp_path / "a.txt").write_text("Привет, γεια, hello", encoding="utf-8")
    options = "--vocab-size", "+12", "--scripts", "Cyrillic, Greek", "-o", "new"
    printed = in_process("train", "a.txt", "--extend", "old", *options)
    assert printed.out == "new: 268 tokens\n" and "Greek" in printed.err and "Latin" not in printed.err
    assert "counts on from" in in_process("train", "a.txt", *options, fails=True).err
    assert (
        "--scripts cannot be given without a corpus"
        in in_process("train", "--extend", "old", *options, fails=True).err
    )


def test_refusals():
    base = bytemill.train(["x"], 256)
    for arguments, options, message in [
        ((["a"], 300), {"scripts": ["Latin"]}, "scripts limits the tokens that extend adds"),
        ((["a"], 300), {"extend": base, "scripts": ["Cyrilic"]}, "such as Cyrillic, not 'Cyrilic'"),
        ((["a"], 300), {"extend": base, "scripts": []}, "at least one script"),
        ((["a"],), {"extend": base}, "needs a corpus and vocab_size"),
        (
            ([], 300),
            {"extend": base, "special_tokens": ["<n>"]},
            "without a corpus the tokenizer gets 257 ids",
        ),
        ((), {"extend": base}, "extend needs a corpus, or special_tokens"),
    ]:
        with pytest.raises(bytemill.Error, match=message):
            bytemill.train(*arguments, **options)
    with pytest.raises(TypeError, match="not one string"):
        bytemill.train(["a"], 300, extend=base, scripts="Latin")
