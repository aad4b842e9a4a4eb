"""What goes by a document's text is the same under every tokenizer, or is refused."""

import json
import random
import unicodedata
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
import xxhash
from msgspec.structs import replace

import bytemill
from bytemill import Corpus, Error
from bytemill.mixing import copying
from bytemill.runtime.letters import remainders_of
from bytemill.shards import check_shards, mix_shards, open_shards, texts, write_shards
from bytemill.shards.manifest import read_manifest
from bytemill.spec import Pattern, Replace, Split
from tests.mixing.helpers import small_tokenizer
from tests.shards.helpers import PLAIN_CHAT, contents, write_records

pytestmark = pytest.mark.filterwarnings("ignore:.* (is set up for (truncation|padding)|has no token for)")
ITEM = "the mill turns slowly and the miller sleeps in the sun"
KEEP_LETTERS = ["gpt2.json", "mistral-v1.model", "qwen.json", "smollm2.json"]
LOSE_LETTERS = ["models/all-MiniLM-L6-v2", "models/t5-small"]
EXTRAS = ["", "水车", "{x}", "Ωμέγα ☃", "<|endoftext|> </s>", "x" * 150, "한글"]
TEXTS = [f" The  ﬁrst Café no. {n}:\nStraße {EXTRAS[n % 7]}" + " and so on" * (n % 70) for n in range(200)]
TEXTS += ["", "a", "Ab", "水", "车"]


def remainder(text):
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold())).encode()
    return [int.from_bytes(letters, "big") % (2**64 - 59), len(letters)]


def held_out(texts, seed=5):
    values = (remainder(text)[0].to_bytes(8, "little") for text in texts)
    return [n for n, value in enumerate(values) if xxhash.xxh3_64_intdigest(value, seed) < 2**63]


def validation_of(folder, **options):
    output = folder.with_suffix(".mix")
    mix_shards(folder, output, holdout=0.5, holdout_by="text", seed=5, overwrite=True, **options)
    shards = open_shards(output / "validation")
    return sorted(map(shards.origin, range(len(shards))))


@pytest.fixture(scope="module")
def t5(vocabularies):
    return bytemill.load(vocabularies / "models/t5-small")


@pytest.mark.parametrize("name", [*KEEP_LETTERS, *LOSE_LETTERS])
def test_holdout_by_text_is_the_same_for_every_tokenizer(name, vocabularies, tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_WINDOW", 100)
    tokenizer = bytemill.load(vocabularies / name)
    options = {"eot_token": "a", "eot": "before" if "j" in name else "after", "allow_special": True}
    write_shards(TEXTS, tokenizer, tmp_path / "ids", shard_size=3000, **options)
    assert [record for _, record in validation_of(tmp_path / "ids")] == held_out(TEXTS)
    assert any(tmp_path.glob("ids/*.texts")) == (name in LOSE_LETTERS)


def test_stored_texts_go_with_every_kind_of_input_and_through_filters(t5, tmp_path):
    records = [{"text": text, "n": n} for n, text in enumerate(TEXTS)]
    write_shards(pa.array(TEXTS), t5, tmp_path / "arrow")
    assert [record for _, record in validation_of(tmp_path / "arrow")] == held_out(TEXTS)
    path = write_records(tmp_path / "a.jsonl", records)
    write_shards(Corpus(path), t5, tmp_path / "ids", keep=["n"], unit_size=30_000, shard_size=5000)
    found = validation_of(tmp_path / "ids", where="n % 3 = 0 and n < 200", dedup=True)
    assert [record for _, record in found] == [n for n in held_out(TEXTS) if n % 3 == 0 and n < 200]


@pytest.mark.parametrize("shard_size", [100, 10_000])
def test_a_text_that_is_split_among_units_and_shards(shard_size, t5, tmp_path):
    files = [" ".join(TEXTS[n : n + 1 + n % 9]).replace("<", "") for n in range(14)]
    (tmp_path / "in").mkdir()
    for number, text in enumerate(files):
        (tmp_path / f"in/{number:02}.txt").write_bytes(text.encode())
    write_shards(Corpus(tmp_path / "in"), t5, tmp_path / "ids", unit_size=500, shard_size=shard_size)
    assert sum(shard.continues for shard in read_manifest(tmp_path / "ids").shards) > 5
    assert [int(path[-6:-4]) for path, _ in validation_of(tmp_path / "ids")] == held_out(files)


def test_shards_without_texts_are_repaired_as_they_were_and_refused(t5, tmp_path, monkeypatch):
    corpus = Corpus(write_records(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS]))
    with monkeypatch.context() as patch:  # as in 0.1.0
        patch.setattr(texts, "keeps_letters", lambda _: True)
        write_shards(corpus, t5, tmp_path / "old")
    before = contents(tmp_path / "old")
    next(tmp_path.glob("old/*.bin")).unlink()
    assert write_shards(corpus, t5, tmp_path / "old") == check_shards(tmp_path / "old")
    assert contents(tmp_path / "old") == before

    write_shards(corpus, t5, tmp_path / "new")
    mix_shards(tmp_path / "new", tmp_path / "mix")
    for name in ("old", "mix/train"):
        with pytest.raises(Error, match="its tokenizer can lose letters; mix what encode wrote"):
            validation_of(tmp_path / name)


def test_chats_are_not_held_out_by_text(gpt2, tmp_path):
    chat = {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}
    corpus = Corpus(write_records(tmp_path / "a.jsonl", [chat]))
    write_shards(corpus, gpt2, tmp_path / "ids", chat=True, chat_template=PLAIN_CHAT, threads=1)
    with pytest.raises(Error, match="under another template"):
        validation_of(tmp_path / "ids")


def test_a_step_that_may_lose_letters_is_noticed(cl100k):
    spec = small_tokenizer().spec
    assert texts.keeps_letters(small_tokenizer()) and texts.keeps_letters(cl100k)
    for changes in [
        {"normalizers": (Replace(Pattern(r"\d", "tokenizers"), ""),)},
        {"normalizers": (Replace(Pattern(" ", "literal"), "x"),)},
        {"splitters": (Split(Pattern(r"[a-z]+", "tiktoken"), "removed", True),)},
        {"splitters": (Split(Pattern(r"\d", "tokenizers"), "removed"),)},
        {"model": replace(spec.model, token_data=spec.model.token_data.replace(b"\xe6", b"!"))},
        {"model": replace(spec.model, end_of_word_suffix=b"</w>")},
    ]:
        assert not texts.keeps_letters(SimpleNamespace(spec=replace(spec, **changes), source=None)), changes


def test_remainders_are_those_of_plain_arithmetic_and_add_up():
    generator = random.Random(0)
    sizes = [*range(40), *range(4085, 4105), 20_000]
    samples = [
        "".join(generator.choices("aZ9 ,\né水ß𝐀"[:kinds], k=size)) for size in sizes for kinds in (6, 10)
    ]
    rows = remainders_of(samples)
    assert rows.tolist() == list(map(remainder, samples))
    for n in range(len(samples) - 1):
        assert texts.joined(rows[n], rows[n + 1]).tolist() == remainder(samples[n] + samples[n + 1])


def test_the_letters_of_every_character_never_change_and_ignore_case_and_normal_forms():
    every = [chr(code) for code in range(0x32000) if not 0xD800 <= code < 0xE000]
    assert xxhash.xxh3_64_hexdigest((rows := remainders_of(every)).tobytes()) == "d96f883a235f6834"
    for form in (tokenizers.normalizers.NFC(), tokenizers.normalizers.NFKD()):
        assert np.array_equal(remainders_of(form.normalize_str("\0".join(every[1:])).split("\0")), rows[1:])
    cased = [each for each in every[:0x1F80] if each.upper() != each.lower() and each != "\u0345"]
    for change in (str.upper, str.lower):
        assert np.array_equal(remainders_of(cased), remainders_of(list(map(change, cased))))


def test_an_item_with_unknown_letters_is_refused(t5, tmp_path):
    write_shards([f"{ITEM} {{}}", f"水车 {ITEM}", "rye"], t5, tmp_path / "tokens")
    with pytest.raises(Error, match="could miss item 1 of the texts.*'水车'"):
        mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[ITEM, f"水车 {ITEM}"])
    # T5 has no token for a brace either, but punctuation takes no part in a match.
    mixed = mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[f"{ITEM} {{}}"])
    assert mixed["train"].documents == 1


def test_an_item_whose_letters_a_normalizer_removes_is_refused(tmp_path):
    small_tokenizer().save(tmp_path)
    file = json.loads((tmp_path / "tokenizer.json").read_bytes())
    file["normalizer"] = {"type": "Replace", "pattern": {"Regex": r"\d"}, "content": ""}
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    write_shards([ITEM, "rye"], bytemill.load(tmp_path), tmp_path / "tokens", eot="none")
    with pytest.raises(Error, match="loses letters of 'no.12'"):
        mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[f"{ITEM} no.12"])


def test_an_item_is_refused_only_for_letters_that_bpe_has_no_token_for(tmp_path):
    letters = {letter: id for id, letter in enumerate(sorted(set(ITEM)))}
    tokenizer = bytemill.load(tokenizers.Tokenizer(tokenizers.models.BPE(letters, [])))
    write_shards([ITEM, "the mill"], tokenizer, tmp_path / "tokens", eot="none")
    with pytest.raises(Error, match="loses letters of 'zoo'"):
        mix_shards([tmp_path / "tokens"], tmp_path / "refused", decontaminate=[f"{ITEM} zoo"])
    mix_shards([tmp_path / "tokens"], tmp_path / "mix", decontaminate=[f"{ITEM}!"])
    assert len(open_shards(tmp_path / "mix/train")) == 1
