"""JSON Lines give what Python's parser gives, and no line is lost in silence."""

import gzip
import json
import random

import pytest

from bytemill import Corpus, Error
from tests.corpus.helpers import documents_of, json_lines

BAD_LINES = [
    (b'{"text": null}', "the field 'text' is null"),
    (b'{"text": 5}', "the field 'text' is a number"),
    (b'{"text": "cut sho', "not valid JSON"),
    (b'{"id": 1, "body": "x"}', "no field 'text'; fields present: 'id', 'body'"),
    (b'{"text": "a"}{"text": "b"}', "not valid JSON"),
    (b'{"text": "a"}\r{"text": "b"}', "the lines end with CR alone"),
    (b"```json", "not valid JSON: Expecting value at column 1, near '```json'"),
    (b'["text"]', "the line is an array"),
    (b'{"text": "\xff"}', "not valid UTF-8"),
    (b'{"text": "\\ud800"}', "the text has a lone surrogate"),
    (b'{"text": "a", "b": ' + b"[" * 100_000, "the JSON is nested too deeply"),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("line", "cause"), BAD_LINES, ids=range(len(BAD_LINES)))
def test_one_bad_line_is_named_or_alone_is_skipped(line, cause, pack, tmp_path, caplog):
    texts = [f"line {number}" for number in range(5000)]
    (tmp_path / "a.jsonl").write_bytes(
        pack(json_lines(texts[:2500]) + line + b"\n" + json_lines(texts[2500:]))
    )
    with pytest.raises(Error, match=rf"a\.jsonl, line 2501: {cause}"):
        list(Corpus(tmp_path))
    corpus = Corpus(tmp_path, on_error="skip")
    batches = [batch for unit in corpus.units(30_000) for batch in corpus.batches(size=9000, unit=unit)]
    assert documents_of(batches) == [text.encode() for text in texts]
    [message] = caplog.messages
    assert corpus.skipped == 1 and f"a.jsonl, line 2501: {cause}" in message


@pytest.mark.parametrize("name", ["a.jsonl", "nameless"])
def test_marks_blank_lines_and_crlf_are_fine(name, tmp_path):
    data = b'\xef\xbb\xbf\r\n{"text": "a"}\r\n\r\n \t\n\xef\xbb\xbf{"text": ""}\n  {"text" : "b"} '
    (tmp_path / name).write_bytes(data)
    assert list(Corpus(tmp_path)) == ["a", "", "b"]


def test_nested_fields(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": {"c": 1, "b": "x"}}\n{"a.b": "y"}\n{"a": {"c": "z"}}')
    assert list(Corpus(tmp_path, field="a.b", on_error="skip")) == ["x", "y"]
    with pytest.raises(Error, match=r"line 3: no field 'a\.b'; fields present: 'a\.c'"):
        list(Corpus(tmp_path, field="a.b"))


@pytest.mark.parametrize(
    "text",
    [
        '["a", "b"]',
        '{\n  "text": "a"\n}\n',
        '{"data": [\n{"text": "a"},\n{"text": "b"}\n]}\n',
        '{\n"data": [\n{"text": "a"},\n{"text": "b"}\n]\n}\n',
    ],
)
def test_one_json_value_is_told_from_json_lines(text, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(Error, match="one JSON value, not JSON Lines"):
        list(Corpus(tmp_path, on_error="skip"))


def random_value(generator, depth=0):
    kind = generator.randrange(4 if depth > 2 else 7)
    if kind < 3:
        atoms = ["a", "plain words " * 3, '"', "\\", "/", "\n", "\t", "\0", "\x7f", "é", "語", "🙂", "\u2028"]
        return "".join(generator.choices(atoms, k=generator.choice([0, 1, 5, 40])))
    if kind == 3:
        return generator.choice([None, True, False, 0, -12, 1.5e300, 10**30])
    values = [random_value(generator, depth + 1) for _ in range(generator.randrange(4))]
    return (
        values if kind == 4 else {generator.choice(["text", "a", "é", "a.text"]): value for value in values}
    )


def by_python(line, field):
    try:
        value = json.loads(line.decode(errors="surrogateescape"))
        for key in [field] if field in value else field.split("."):
            value = value[key]
        return [value.encode()]
    except (ValueError, KeyError, TypeError, AttributeError):
        return []


@pytest.mark.parametrize("field", ["text", "a.text"])
def test_random_and_damaged_lines_against_pythons_parser(field, tmp_path, caplog):
    caplog.set_level("ERROR", "bytemill")
    generator, lines = random.Random(field), [b"{}"]
    for _ in range(12_000):
        record = {key: random_value(generator) for key in generator.sample(["text", "a", "id"], 2)}
        if generator.random() < 0.5:
            record["a"] = {"text": random_value(generator, 3)}
        line = json.dumps(record, ensure_ascii=generator.random() < 0.5).encode()
        for _ in range(generator.choice([0, 0, 1, 2])):
            at = generator.randrange(len(line))
            extra = generator.choice(
                [b"", b',"text":"again"', *(bytes([b]) for b in b'"\\{}[],:u0d-+e. \t\r\xc3')]
            )
            line = line[:at] + extra + line[at + generator.randrange(2) :]
        lines.append(line)
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    corpus = Corpus(tmp_path, field=field, on_error="skip")
    expected = [text for line in lines for text in by_python(line, field)]
    assert documents_of(corpus.batches(size=3000)) == expected
    assert len(expected) > 2000 and corpus.skipped == len(lines) - len(expected)
