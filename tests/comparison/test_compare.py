import json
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
    found = compare({MARKUP: tokenizer}, {MARKUP: [MARKUP]})
    assert found.tokenizers[MARKUP].longest[0].text == MARKUP
    page = Page(found.to_html())
    assert not {"script", "img", "link", "a"} & {*page.tags} and page.tags["svg"] == 3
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
    assert [line.split()[-1] for line in result.stdout.splitlines()[1:5]] == ["4.000", "2.000", "3.500", "4"]
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert written["version"] == 1 and written["tokenizers"][gpt2]["tokens"] == {"a.txt": 3, "-": 1}
    runs = [{"text": "a", "ids": [64]}, {"text": "🙂", "ids": [8582, 25081]}]
    assert written["samples"] == [{"text": "a🙂", "runs": {gpt2: runs}}]
    assert "a🙂" in Page((tmp_path / "out.html").read_text(encoding="utf-8")).text
