"""`Tokenizer.chunk`: what it promises of any text, and where it chooses to break."""

import json
import random
from itertools import pairwise

import numpy as np
import pyarrow.parquet
import pytest
import regex
import tokenizers

import bytemill
from bytemill.runtime.chunks import chunker_of

NAMES = ["gpt2.json", "roberta.json", "qwen.json", "mistral-v1.model"]
NAMES += ["models/all-MiniLM-L6-v2/tokenizer.json", "models/t5-small/tokenizer.json"]
PARTS = [
    *["the", "tokenizer", "Antidisestablishmentarianism", "naïve", "e\u0301", "3.14159", "x" * 120, "<s>"],
    *["</s>", "[SEP]", "<|endoftext|>", "<unk>", "＜/s＞"],
    *["\n# ", "\n\n## A\n", "\n===\n", "\n```\n"],
    *[" "] * 12,
    *[". ", "? ", '." ', ", ", "\n", "\r\n", "\n\n", "\n \n", "\t", "\xa0", "\u2029", "\x1c", "\0", " " * 40],
    *["日本語", "。", "」", "，", "ภาษาไทย", "क्षि", "\u1112\u1161\u11ab", " \u0301", "\u0600 ", "\u200d"],
    *["🇩🇪", "🇫🇷🇯🇵", "👩‍👩‍👧", "👍🏽", "a" + "\u0301" * 30],
]

pytestmark = pytest.mark.filterwarnings("ignore:.* is set up for (truncation|padding)")


@pytest.fixture(scope="module", params=NAMES)
def tokenizer(request, vocabularies):
    return bytemill.load(vocabularies / request.param)


@pytest.fixture(scope="module")
def gpt2(vocabularies):
    return bytemill.load(vocabularies / "gpt2.json")


def chunks(tokenizer, text, max_tokens, overlap=0):
    """The chunks' texts, once all the promises are checked."""
    spans = tokenizer.chunk(text, max_tokens, overlap=overlap)
    assert spans.dtype == np.int64 and spans.shape[1:] == (2,)

    unguarded = tokenizer.unguarded()

    def fits(text):
        ways = [(tokenizer, False), (tokenizer, True), (unguarded, False)]
        return all(
            len(each.encode(text, add_special_tokens=True, allow_special=allow)) <= max_tokens
            for each, allow in ways
        )

    covered = np.zeros(len(text), bool)
    for start, end in spans:
        assert start < end and fits(text[start:end])
        covered[start:end] = True
    assert regex.fullmatch(r"\p{White_Space}*", "".join(text[at] for at in np.flatnonzero(~covered)))
    for (start, end), (next_start, next_end) in pairwise(spans):
        assert start < next_start and end < next_end
        assert next_start >= end or 0 < overlap >= tokenizer.count(text[next_start:end])
    edges = set(spans.ravel().tolist())
    for grapheme in regex.finditer(r"\X", text):
        assert edges.isdisjoint(range(grapheme.start() + 1, grapheme.end())) or not fits(grapheme[0])
    return [text[start:end] for start, end in spans]


def test_random_texts(tokenizer):
    for seed in range(300):
        rng = random.Random(seed)
        text = "".join(rng.choices(rng.sample(PARTS, rng.randint(1, len(PARTS))), k=rng.randint(0, 80)))
        max_tokens = rng.choice([8, 9, 12, 20, 50])
        chunks(tokenizer, text, max_tokens, rng.choice([0, 0, 1, max_tokens // 2, max_tokens - 3]))


@pytest.mark.parametrize("overlap", [0, 32])
def test_real_text_fills_its_chunks(tokenizer, sample_text, overlap):
    found = chunks(tokenizer, sample_text[:100_000], 128, overlap)
    assert np.mean([tokenizer.count(text) for text in found]) > 90


@pytest.mark.parametrize("name", ["t5-small", "xlm-roberta-base", "all-mpnet-base-v2"])
def test_a_chunk_fits_whether_a_spelled_token_is_special_or_text(vocabularies, name):
    path = vocabularies / "models" / name / "tokenizer.json"
    tokenizer, original = bytemill.load(path), tokenizers.Tokenizer.from_file(str(path))
    original.no_truncation()
    original.no_padding()
    texts = ["plain words " * 200, "was <s>12</s> 10, or<pad>so<UNK>. " * 100, "a＜/s＞b ＜s＞c" * 100]
    for text, spans in zip(texts, tokenizer.chunk_batch(texts, 128), strict=True):
        found = [text[start:end] for start, end in spans]
        assert found == chunks(tokenizer, text, 128)
        for original.encode_special_tokens in (False, True):
            assert max(map(len, original.encode_batch(found))) <= 128


def test_a_text_that_fits_is_one_chunk(tokenizer):
    text = "One.\n\nTwo, three and four."
    size = len(tokenizer.encode(text, add_special_tokens=True))
    assert chunks(tokenizer, f"\n  {text} \n", size) == [text]
    assert chunks(tokenizer, "", 8) == chunks(tokenizer, " \r\n\u3000", 8) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_best_break_near_the_limit_wins(gpt2, newline):
    def first(text):
        text = ("a b c d e f g h i j k " + text + " x" * 30).replace("\n", newline)
        return chunks(gpt2, text, 22)[0].removeprefix("a b c d e f g h i j k ").replace(newline, "\n")

    assert first("l\n\nm\nn. o") == first("l\n \nm\nn. o") == "l"
    assert first("l m\nn. o") == "l m"
    assert first('l. m n." o') == 'l. m n."'
    assert first("l 3.5 m") == "l 3.5 m" + " x" * 6


def test_a_break_far_from_the_limit_is_passed_over(gpt2):
    assert chunks(gpt2, "Title\n\n" + "a b c. " * 9, 16)[0] == "Title\n\n" + "a b c. a b c. a b c."


@pytest.mark.parametrize("heading", ["## Oats", "# Grains\n\n## Oats", "Oats\n===="])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_heading_starts_a_chunk_and_never_ends_one(tokenizer, heading, newline):
    text = f"Rye is a grain that grows in the north.\n\n{heading}\n\nOats are a grain that horses eat. " * 3
    text, heading = (each.replace("\n", newline) for each in (text, heading))
    least = len(tokenizer.encode(heading, add_special_tokens=True)) + 8
    for max_tokens in range(least, least + 25):
        for found in chunks(tokenizer, text, max_tokens, max_tokens % 3):
            assert not found.endswith(("#", "Grains", "# Oats", "=", "\nOats")) or found.endswith(
                heading + newline * 2 + "Oats"
            )


def test_a_near_heading_wins_over_a_later_paragraph(gpt2):
    text = "a b c d e f g h i j k l\n{}# m\nn\n\no" + " x" * 30
    assert chunks(gpt2, text.format(""), 24, 4)[1].startswith("# m")
    assert chunks(gpt2, text.format("```\n"), 24)[0].endswith("n")  # That is a comment in code.


def test_an_embedding_model_s_own_limit_is_the_default_and_the_most(vocabularies, in_process, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "tokenizer.json").write_bytes((vocabularies / NAMES[4]).read_bytes())
    text = "Rye is a grain that grows in the north.\n\n## Oats\n\nOats are a grain that horses eat."
    with pytest.raises(bytemill.Error, match="give max_tokens"):
        bytemill.load(folder).chunk(text)
    (folder / "sentence_bert_config.json").write_text('\ufeff{"max_seq_length": 20}', encoding="utf-8")
    assert [text[start:end] for start, end in bytemill.load(folder).chunk(text)] == text.split("\n\n", 1)
    assert len(bytemill.load(folder / "tokenizer.json").chunk(text, 99)) == 1
    (tmp_path / "a.md").write_text(text)
    assert len(in_process("chunk", "a.md", "-t", "model", "-o", "-").out.splitlines()) == 2
    assert (
        "at 20 tokens"
        in in_process("chunk", "a.md", "-t", "model", "-o", "-", "--max-tokens", 21, fails=True).err
    )


def test_a_word_that_fits_stays_whole(gpt2):
    word = "Antidisestablishmentarianism"
    assert chunks(gpt2, f"a {word} b", gpt2.count(word)) == ["a", word, "b"]


def test_text_without_spaces_breaks_at_its_punctuation(gpt2):
    assert all(text.endswith("。」") for text in chunks(gpt2, "「今日は、いい天気だ。」" * 20, 64))
    assert all(text.endswith("、") for text in chunks(gpt2, "今日はいい天気だ、" * 20, 64))


def test_neighbours_share_whole_words(gpt2):
    assert chunks(gpt2, "a b c d e f g h i j", 4, 1) == ["a b c d", "d e f g", "g h i j"]
    first, second, *_ = gpt2.chunk("今日はいい天気だ" * 40, 100, overlap=20)
    assert second[0] < first[1]


@pytest.mark.parametrize("unit", ["a", "ab ", " ", "\n", ".", "\u0301", "🇩🇪", "👩‍", "あ", '."'])
@pytest.mark.parametrize("overlap", [0, 16])
def test_long_runs_are_encoded_only_a_few_times(tokenizer, unit, overlap):
    text, chunker = f"a{unit * 3000}b", chunker_of(tokenizer, 64, overlap)
    chunks(tokenizer, text, 64, overlap)
    chunker.of_texts([text], str)
    assert 0 < chunker.counted_bytes < 16 * len(text.encode())


def test_large_chunks_of_random_texts(tokenizer):
    """Of these, only the ends are encoded again."""
    for seed in range(30):
        rng = random.Random(seed)
        parts = [*rng.sample(PARTS, rng.randint(1, len(PARTS))), " the", " of", "word"]
        chunks(tokenizer, "".join(rng.choices(parts, k=800)), rng.choice([200, 400]), rng.choice([0, 150]))


def test_a_large_chunk_is_as_full_as_it_can_be(tokenizer):
    """Each word is one token wherever it stands, so a count that is one too high or too low shows."""
    text = " ".join(random.Random(0).choices(["the", "of", "and", "in", "to"], k=3000))
    found = chunks(tokenizer, text, 300)
    assert {len(tokenizer.encode(each, add_special_tokens=True)) for each in found[:-1]} == {300}


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_gives_what_each_text_does(tokenizer, sample_documents, threads):
    texts = ["", *sample_documents[:40], " \n", "".join(PARTS) * 20]
    found = tokenizer.chunk_batch(iter(texts), 100, overlap=10, threads=threads)
    assert [spans.tolist() for spans in found] == [
        tokenizer.chunk(t, 100, overlap=10).tolist() for t in texts
    ]
    assert tokenizer.chunk_batch([], 100) == []


def test_a_limit_past_any_text(gpt2):
    assert chunks(gpt2, " a b ", 10**30, 10**29) == ["a b"]


def test_mended_surrogates_count_as_python_counts_them():
    texts = ["plain", "a \ud83d\ude00 b \ud800 c d e f g h\n"]
    tokenizer = bytemill.load("cl100k_base")
    plain, spans = tokenizer.chunk_batch(texts, 3)
    assert plain.tolist() == [[0, 5]]
    assert " ".join(texts[1][start:end] for start, end in spans) == texts[1].strip()


def test_mistakes(vocabularies):
    roberta = bytemill.load(vocabularies / "roberta.json")
    with pytest.raises(bytemill.Error, match="max_tokens must be at least 3, since the tokenizer adds 2"):
        roberta.chunk("a", 2)
    for overlap in (-1, 8):
        with pytest.raises(bytemill.Error, match="overlap must be from 0 to 7"):
            roberta.chunk("a", 10, overlap=overlap)
    with pytest.raises(bytemill.Error, match=r"character 2 \(U\+10FFFF\) alone has 4"):
        roberta.chunk("a \U0010ffff", 4)
    with pytest.raises(bytemill.InvalidTextError):
        roberta.chunk("a\ud800", 10)
    with pytest.raises(TypeError, match="must be str, not bytes"):
        roberta.chunk(b"a", 10)
    with pytest.raises(bytemill.Error, match=r"document 1: max_tokens .* character 3 \(U\+10FFFF\)"):
        roberta.chunk_batch(["a", " é \U0010ffff", "\U0010ffff"], 4)
    with pytest.raises(bytemill.InvalidTextError, match="document 1 "):
        roberta.chunk_batch(["a", "a\ud800"], 10)
    with pytest.raises(TypeError, match="document 1: the text to chunk must be str, not NoneType"):
        roberta.chunk_batch(["a", None], 10)
    with pytest.raises(TypeError, match="for one, use chunk"):
        roberta.chunk_batch("a b", 10)


def test_the_command(command, vocabularies, gpt2, sample_documents, tmp_path):
    documents = [*sample_documents[:3], "", sample_documents[3]]
    lines = [json.dumps({"text": text}) for text in documents]
    (tmp_path / "in.jsonl").write_text("\n".join([lines[0], "{broken", *lines[1:]]))
    expected = [
        {"source": "in.jsonl", "record": record, "span": [start, end], "text": text[start:end]}
        for record, text in zip([0, 2, 3, 4, 5], documents, strict=True)
        for start, end in gpt2.chunk(text, 64, overlap=8).tolist()
    ]

    def run(*more, **options):
        usual = ["chunk", "in.jsonl", "-t", vocabularies / "gpt2.json", "--max-tokens", 64, "--overlap", 8]
        return command(*usual, *more, cwd=tmp_path, **options)

    assert "in.jsonl, line 2" in run("-o", "out.jsonl", fails=True).stderr
    assert not list(tmp_path.glob("*out*"))
    run("-o", "out.jsonl", "--on-error", "skip")
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines())) == expected
    run("-o", "out.parquet", "--on-error", "skip")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == expected
    assert "give --overwrite" in run("-o", "out.jsonl", fails=True).stderr
    assert "would overwrite the input" in run("-o", "in.jsonl", "--overwrite", fails=True).stderr


def test_the_command_names_the_record_at_fault(command, vocabularies, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n{"text": "a \\udbff\\udfff"}\n')
    (tmp_path / "in.txt").write_bytes(b"a \xff b")
    usual = ["-t", vocabularies / "gpt2.json", "--max-tokens", 2, "-o", "-"]
    failed = command("chunk", "in.jsonl", *usual, cwd=tmp_path, fails=True)
    assert "in.jsonl, record 1: --max-tokens leaves room for 2" in failed.stderr
    failed = command("chunk", "in.txt", *usual, cwd=tmp_path, fails=True)
    assert "in.txt" in failed.stderr and "UTF-8" in failed.stderr
