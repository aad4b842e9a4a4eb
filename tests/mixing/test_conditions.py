"""A condition means what it does in SQL, and can do nothing else."""

import sqlite3
from datetime import date, datetime, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bytemill import Corpus, Error
from bytemill.mixing.conditions import Condition
from bytemill.shards import open_shards, write_shards
from tests.mixing.helpers import small_tokenizer

PLAIN = {
    "score": [1, 3, None, 5, -7],
    "ratio": [0.5, None, 2.5, 3.0, 0.1],
    "language": ["en", "de", "en", None, "it's"],
    "ok": [True, False, None, True, False],
    "absent": [None] * 5,
    "url": ["http://x.edu/a_b", "http://é.com/a-b", None, "5% off", "c:\\a\n"],
}
OTHERS = {
    "meta": [{"n": 1, "a": {"b": "x"}}, {"n": 4, "a": None}, None, {"n": 9, "a": {"b": "y"}}, {"n": None}],
    "tags": [["a", "b"], [], None, ["b", None], ["c"]],
    "small": pa.array([0.1, 0.2, 0.3, 0.4, 0.5], pa.float32()),
    "day": [date(2020 + n, 1, 1) for n in range(5)],
    "time": [datetime(2020 + n, 1, 1, tzinfo=timezone.utc) for n in range(5)],
    "mixed": ["1", "n/a", " 4.5", None, "7"],
    "big": pa.array([0, 1, 2, 3, 2**64 - 1], pa.uint64()),
    "tiny": pa.array([100, 1, 2, 3, 4], pa.int8()),
    "seen": ["2020-05-01T23:00:00Z", "2021-06-02", None, "2023-01-01 01:00:00+02:00", "2024-01-03T00:00:00"],
    "deep": [{"x": n} for n in range(5)],
}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    pq.write_table(pa.table({"text": list("abcde"), **PLAIN, **OTHERS}), folder / "a.parquet")
    keep = [*PLAIN, *list(OTHERS)[:-1], "deep.x"]
    write_shards(Corpus(folder / "a.parquet"), small_tokenizer(), folder / "out", keep=keep)
    return open_shards(folder / "out")


def chosen(text, shards):
    return np.flatnonzero(Condition(text, shards).verdicts(0)).tolist()


@pytest.mark.parametrize(
    "text",
    [
        *[
            "score >= 3",
            "not score >= 3",
            "score != 3 or ratio > 2",
            "score > 0 AND NOT ok",
            "ok",
            "true",
            "null",
        ],
        *["score in (1, 5)", "score not in (1, null)", "language not in ('en', 'fr')", "language = 'it''s'"],
        *["score between 1 and 3", "score not between 1 and 3", "score is null", "language is not null"],
        *["ok is true", "ok is not false", "language like 'e%'", "language not like '_e'", "SCORE < ratio"],
        *[
            "score * 2 + 1 > 6",
            "-score > 0",
            "score / 2.0 = 1.5",
            "score % 2 = -1",
            "abs(score) > 4",
            "ratio < 1e0",
        ],
        *["coalesce(score, 9) > 4", "coalesce(absent, score) = 1", "absent > 1 or ok", "absent is null"],
        *["length(language) = 2", "upper(language) = 'EN'", "round(ratio) = 3", "cast(score as text) = '3'"],
        *[
            "case when language = 'en' then score < 3 when ok then true else score > 0 end",
            '"score" = 3 -- why',
        ],
        "not (absent like 'a' and score = 1)",
        *["1.0 / (score - 3) is null", "score % (score - 3) is null", "ok = 1", "nullif(score, 3) > 1"],
        *["substr(language, 2) = 'n'", "substring(language, 0, 2) = 'e'", "language || score = 'en1'"],
        *["replace(language, 'e', '') = 'd'", "replace(language, '', 'x') = 'de'", "nullif(ok, absent)"],
        *["url like '%a!_b' escape '!'", "url not like '%!%%' escape '!'", "url like 'c:\\%' escape '!'"],
        "case language when 'en' then 1 when 'de' then 2 else 0 end > 0",
    ],
)
def test_sqlite_agrees(text, shards):
    database = sqlite3.connect(":memory:")
    database.execute(f"create table records ({', '.join(PLAIN)})")
    database.executemany("insert into records values (?, ?, ?, ?, ?, ?)", zip(*PLAIN.values(), strict=True))
    expected = [row for (row,) in database.execute(f"select rowid - 1 from records where {text}")]
    database.close()
    assert chosen(text, shards) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "meta.n >= 3 and language = 'de'": [1],
        "meta.a.b = 'y' or meta['n'] = 1": [0, 3],
        'deep.x = 1 or "deep.x" = 2': [1, 2],
        "'b' in tags": [0, 3],
        "not list_contains(tags, 'b')": [1, 4],
        "len(tags) = 0": [1],
        "small <= 0.1": [0],
        "score / 2 = 1.5": [1],
        "day >= '2023-01-01' and time < '2024-01-01'": [3],
        "day < date '2021-01-01' or year(time) = 2022": [0, 2],
        "try_cast(mixed as double) > 4": [2, 4],
        "big > 2": [3, 4],
        "tiny + tiny > 150": [0],
        "year(seen) = 2020 or extract(month from seen) = 6 or day(seen) = 3": [0, 1, 4],
        "seen >= date '2023-01-01'": [3, 4],
        "cast(seen as timestamp) >= '2023-01-01'": [4],
        "seen < time": [3],
        "time >= timestamp '2023-01-01 00:00:00' or time < date '2021-01-01'": [0, 3, 4],
        "time = '2021-01-01T02:00:00+02:00' and time = day": [1],
        "try_cast(mixed as date) is null and try_cast(mixed as timestamp) is null": [0, 1, 2, 3, 4],
        "try_cast(mixed as boolean)": [0],
        "split_part(url, '/', 3) = 'x.edu' or split_part(url, '/', 2) = '' and ok": [0, 3],
        "left(url, 8) = 'http://é' or right(url, 3) = 'off'": [1, 3],
        "url like '%a\\_b' or url ilike 'C:\\a%'": [0, 4],
        "greatest(score, ratio, absent) >= 2.5 and least(score, 4) < 4": [1],
        "ln(score) is null or sqrt(score) > 2 or log10(power(score, 2)) = 0": [0, 2, 3, 4],
        "ratio % 2 = 0.5 and score % 2.5 = 1": [0],
        "language ilike 'E%'": [0, 2],
        "regexp_matches(language, '^[di]') and contains(language, 'e')": [1],
        "starts_with(language, 'd') or ends_with(trim(language), 's')": [1, 4],
        "score is distinct from 3": [0, 2, 3, 4],
        " or ".join(f"score = {n}" for n in range(4, 2000)): [3],
    }.items(),
    ids=lambda value: str(value)[:40],
)
def test_nested_fields_lists_and_dates(text, expected, shards):
    assert chosen(text, shards) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scroe > 1", "'scroe' was not kept, and those that were are: score, ratio"),
        ('language = "en"', "single quotes"),
        ("meta.m = 1", "'meta.m' was not kept"),
        ("score >", "not valid SQL"),
        ("'open", "where"),
        ("", "one condition"),
        ("score", "true or false"),
        ("substr(url, score) = 'a'", "whole number"),
        ("url like 'a' escape ''", "one character"),
        ("mixed > 3", "try_cast"),
        ("cast(mixed as int) > 3", "Failed to parse"),
        ("lower(score) = 'a'", "where"),
        ("regexp_matches(language, '(')", "where"),
        ("random() < 0.5", "cannot be used"),
        ("day < current_date", "cannot be used"),
        ("ltrim(language) = 'a'", "cannot be used"),
        ("score in (select 1)", "cannot be used"),
        ("length(read_text('a.txt')) > 0", "cannot be used"),
        ("true; select 1", "one condition"),
        ("(" * 2000 + "true" + ")" * 2000, "where"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_an_error(text, message, shards):
    with pytest.raises(Error, match=message):
        chosen(text, shards)


def test_a_source_without_fields_is_told_how_to_go_without_the_condition(tmp_path):
    write_shards(["a"], small_tokenizer(), tmp_path)
    with pytest.raises(Error, match=r"'score' was not kept.*NAME: CONDITION"):
        Condition("score > 1", open_shards(tmp_path))
