import json
import re
from collections import Counter
from html.parser import HTMLParser

import pytest
import tokenizers

import bytemill
from bytemill.comparison import compare

MARKUP = '<script>alert("x")</script><img src=x onerror=alert(1)>\x1b[2J'


@pytest.fixture(scope="module")
def published(vocabularies):
    return {name: bytemill.load(vocabularies / f"{name}.json") for name in ("gpt2", "mistral")}


@pytest.mark.parametrize("name", ["gpt2", "mistral"])
def test_findings_equal_those_from_the_reference(published, vocabularies, sample_documents, name):
    sources = {"a": sample_documents[:20], "b": sample_documents[20:30]}
    findings = compare(published, {key: iter(texts) for key, texts in sources.items()}).tokenizers[name]

    reference = tokenizers.Tokenizer.from_file(str(vocabularies / f"{name}.json"))
    uses = Counter()
    for source, texts in sources.items():
        ids = [id for each in reference.encode_batch(texts, add_special_tokens=False) for id in each.ids]
        uses.update(ids)
        assert findings.tokens[source] == len(ids)
        assert findings.bytes_per_token[source] == len("".join(texts).encode()) / len(ids)
    special = {id for id, token in reference.get_added_tokens_decoder().items() if token.special}
    assert {token.id for token in findings.never_used} == {*reference.get_vocab().values()} - special - {
        *uses
    }
    assert findings.used == len(uses)
    common = [count for _, count in uses.most_common(findings.common)]
    assert sum(common[:-1]) < 0.9 * uses.total() <= sum(common)
    assert [token.uses for token in findings.longest] == [uses[token.id] for token in findings.longest]


def test_longest_token_of_gpt2(published):
    longest = compare([published["gpt2"]], ["text"]).tokenizers["tokenizer 1"].longest[0]
    assert (longest.id, longest.bytes, longest.text) == (35496, 128, "ÃÂ" * 32)


def test_curve_equals_training_smaller_vocabularies(sample_documents):
    texts = sample_documents[:30]
    size = len("".join(texts).encode())
    curve = compare({"own": bytemill.train(texts, 2000)}, texts).tokenizers["own"].curve
    assert (curve[0].vocab_size, curve[0].bytes_per_token, curve[-1].vocab_size) == (256, 1, 2000)
    for point in curve[1::7]:
        smaller = bytemill.train(texts, point.vocab_size)
        assert point.bytes_per_token == size / len(smaller.encode_batch(texts).ids)


def test_a_long_document_is_parted_where_every_tokenizer_allows(published, sample_text, tmp_path):
    data = sample_text.encode() * 7
    (tmp_path / "long.txt").write_bytes(data)
    found = compare(published, bytemill.Corpus(tmp_path / "long.txt"))
    assert (found.sources["corpus"].documents, found.sources["corpus"].bytes) == (1, len(data))
    for name, tokenizer in published.items():
        assert found.tokenizers[name].tokens == {"corpus": tokenizer.count(data)}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_tokens_and_samples_stay_text():
    tokenizer = bytemill.train([MARKUP] * 2, 320, pattern=r"[\s\S]+")
    found = compare(
        {MARKUP: tokenizer, f"{MARKUP}2": bytemill.prune(tokenizer, ["a"], 300)}, {MARKUP: [MARKUP]}
    )
    assert found.tokenizers[MARKUP].longest[0].text == MARKUP
    page = Page(found.to_html())
    assert not {"script", "img", "link", "a"} & {*page.tags} and page.tags["svg"] == 1
    assert not {"src", "href", "onerror"} & page.attributes
    assert page.text.count(MARKUP.replace("\x1b", "\\x1b")) > 5
    assert "\x1b" not in found.table() + page.text


def test_refusals(published):
    with pytest.raises(bytemill.Error, match="b is empty"):
        compare(published, {"a": ["text"], "b": [""]})
    with pytest.raises(bytemill.Error, match="document 1 is not valid UTF-8"):
        compare(published, [b"fine", b"\xff"])
    with pytest.raises(bytemill.Error, match="at least one"):
        compare([], ["text"])
    with pytest.raises(TypeError, match="Corpus"):
        compare(published, "data/")


def test_command(command, vocabularies, tmp_path):
    (tmp_path / "a.txt").write_text("Hello, world")
    gpt2 = str(vocabularies / "gpt2.json")
    outputs = ["--json", "out.json", "--html", "out.html", "--sample", "a🙂"]
    result = command(
        "compare", gpt2, "--corpus", "a.txt", "--corpus", "-", *outputs, input="Hi", cwd=tmp_path
    )
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith(f"{gpt2} ")]
    assert rows[:3] == [
        ["4.000", "1.500", "3", "0", "0"],
        ["2.000", "1.000", "1", "0", "0"],
        ["3.500", "4", "0.167"],
    ]
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert written["version"] == 2 and written["tokenizers"][gpt2]["tokens"] == {"a.txt": 3, "-": 1}
    runs = [{"text": "a", "ids": [64]}, {"text": "🙂", "ids": [8582, 25081]}]
    assert written["samples"] == [{"text": "a🙂", "runs": {gpt2: runs}}]
    assert "a🙂" in Page((tmp_path / "out.html").read_text(encoding="utf-8")).text


def test_named_sources(in_process, vocabularies, tmp_path):
    (tmp_path / "lang=ru").mkdir()
    for name in ("a.txt", "b=c.txt", "lang=ru/d.txt"):
        (tmp_path / name).write_text(name)
    sources = [
        part for path in ("en=a.txt", "en=b=c.txt", "lang=ru", "b=c.txt") for part in ("--corpus", path)
    ]
    in_process("compare", vocabularies / "gpt2.json", *sources, "--json", "out.json")
    found = json.loads((tmp_path / "out.json").read_bytes())["sources"]
    assert {name: each["documents"] for name, each in found.items()} == {"en": 2, "lang=ru": 1, "b=c.txt": 1}
    assert (
        "overwrite the input"
        in in_process("compare", "gpt2", *sources[:2], "--json", "a.txt", fails=True).err
    )


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
def test_lost_text_is_shown_and_is_no_win(published, vocabularies):
    names = {"t5": "models/t5-small", "spiece": "models/t5-small/spiece.model", "smollm2": "smollm2.json"}
    names["bert"] = "models/all-MiniLM-L6-v2"
    sources = {
        "chinese": ["你好，世界。今天天气很好"],
        "english": ["Hello, World!\nA naïve café.", "", "ﬁne"],
        "indented": ["if a:\n    b"],
        "controls": ["ab\x04\x06"],
    }
    found = compare({name: vocabularies / path for name, path in names.items()} | published, sources)
    lost = {name: list(each.lost_share.values()) for name, each in found.tokenizers.items()}
    assert lost["gpt2"] == lost["mistral"] == [0, 0, 0, 0] and lost["smollm2"] == [0, 0, 0, 2 / 4]
    assert lost["bert"][1:] == [0, 4 / 11, 2 / 4]
    for name in ("t5", "spiece"):  # Of the Chinese, only the comma is known. So is no ï.
        assert lost[name][:3] == [33 / 36, 2 / 34, 4 / 11]

    assert found.tokenizers["t5"].bytes_per_token["chinese"] == 9
    for shown in (found.table(), Page(found.to_html()).text):
        assert "9.000" not in shown and "loses text" in shown and "91.7%" in shown


def test_words_fallback_and_inequality(published):
    every_space = "a".join(filter(str.isspace, map(chr, range(0x4000))))
    sources = {"spaces": [every_space, "", "a", "b ", "、¡\u200b"], "rare": ["a ꙮ"], "same": ["a ꙮ"]}
    found = compare(published, sources)
    assert found.sources["spaces"].words == sum(len(text.split()) for text in sources["spaces"])
    mistral, gpt2 = found.tokenizers["mistral"], found.tokenizers["gpt2"]
    assert (mistral.tokens_per_word["rare"], mistral.byte_fallback_share["rare"]) == (5 / 2, 3 / 5)
    assert gpt2.byte_fallback_share["rare"] == 3 / 5
    one, other = (1 / gpt2.bytes_per_token[name] for name in ("spaces", "rare"))
    assert gpt2.gini == pytest.approx(2 * abs(one - other) / (3 * (one + 2 * other)))


def test_unreachable_tokens():
    vocab = {token: id for id, token in enumerate(["a", "b", "c", "ab", "bc", "abc", "cc"])}
    merges = [("a", "b"), ("b", "c"), ("a", "bc")]  # "ab" comes first, so "a" never meets "bc".
    scored = [("?", 0.0), ("a", -1.0), ("b", -1.0), ("ab", -3.0), ("ba", -1.5)]
    models = {
        "bpe": tokenizers.models.BPE(vocab, merges),
        "whole": tokenizers.models.BPE(vocab, merges, ignore_merges=True),
        "unigram": tokenizers.models.Unigram(scored, 0),
    }
    found = compare({name: tokenizers.Tokenizer(model) for name, model in models.items()}, ["ab"])
    listed = {name: [token.id for token in each.unreachable] for name, each in found.tokenizers.items()}
    assert listed == {"bpe": [5, 6], "whole": [], "unigram": [3]}


def test_what_changed_between_related_tokenizers(published, sample_documents, tmp_path):
    old, english = published["gpt2"], [text[:200] for text in sample_documents[:40]]
    small = bytemill.prune(old, english[:30], 2000)
    new = bytemill.train(["да да да"], 2003, extend=small, scripts=["Cyrillic"])
    # These are spread over batches. They change in several of those, only in the last, and in none.
    long = ["да, the. " * 900_000, "the.the " * 600_000 + "да", "the.the " * 600_000]
    (tmp_path / "long.txt").write_text("\0".join(long), encoding="utf-8")
    sources = {"short": ["", *english, "да"], "long": bytemill.Corpus(tmp_path / "long.txt", separator="\0")}
    found = compare({"old": old, "other": published["mistral"], "new": new}, sources)
    assert found.sources["long"].words == sum(len(text.split()) for text in long)

    def tokens(tokenizer, text):
        return list(map(tokenizer.token_bytes, tokenizer.encode_list(text)))

    (change,) = found.changes
    changed = sum(tokens(old, text) != tokens(new, text) for text in sources["short"])
    assert (change.old, change.new, change.changed_documents) == ("old", "new", {"short": changed, "long": 2})
    before, after = (set(map(each.token_bytes, range(each.vocab_size))) for each in (old, new))
    assert {new.token_bytes(token.id) for token in change.added} == after - before
    assert {old.token_bytes(token.id) for token in change.removed} == before - after
    assert 1 < changed < 30 and f"{changed} of 42 in short" in found.table()


def test_the_page_names_each_of_ten_tokenizers_in_its_own_colour(sample_documents):
    ten = bytemill.train(sample_documents[:3], list(range(300, 400, 10)))
    html = compare({f"name-{each.vocab_size}": each for each in ten}, ["some text"]).to_html()
    keys = set(re.findall(r'class="key" style="background:(.*?)"></span>(name-\d+)', html))
    assert len(keys) == len(dict(keys)) == 10
    assert all(f">{name}</text>" in html for _, name in keys)
