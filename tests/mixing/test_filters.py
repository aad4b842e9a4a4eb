"""Each filter of a mix removes just what a plain reading of its rule does."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import bytemill
from bytemill import Corpus, Error, _kernels
from bytemill.mixing import copying, duplicates, listing, matches
from bytemill.runtime.letters import folding, letters_of
from bytemill.shards import check_shards, mix_shards, open_shards, pack_shards, write_shards
from tests.mixing.helpers import random_documents, small_tokenizer, store
from tests.shards.helpers import documents

pytestmark = pytest.mark.filterwarnings("ignore:.* is set up for (truncation|padding)")
RELEASED = Path(__file__).parents[1] / "released"
NAMES = ["gpt2.json", "mistral-v1.model", "models/all-MiniLM-L6-v2", "models/t5-small/tokenizer.json"]
QUESTION = "Which of the following planets has the largest number of known moons in our solar system today?"


def removed(manifest):
    return {(each.input, each.reason): each.documents for each in manifest.left_out or ()}


def records_of(folder):
    shards = open_shards(folder)
    return sorted(shards.origin(number)[1] for number in range(len(shards)))


def report(folder):
    return [
        json.loads(line)
        for line in (folder / "train/train-00000.contaminated.jsonl").read_bytes().splitlines()
    ]


def dropped(tmp_path, texts, items, tokenizer=None):
    write_shards(
        [*texts, "spare"], tokenizer or small_tokenizer(), tmp_path / "in", eot="none", shard_size=5000
    )
    mix_shards([tmp_path / "in"], tmp_path / "out", decontaminate=items)
    found = sorted(set(range(len(texts))) - set(records_of(tmp_path / "out/train")))
    assert [line["document"] for line in report(tmp_path / "out")] == found
    return found


@pytest.mark.parametrize("hash_bits", [64, 3])
def test_dedup_keeps_the_first_of_equal_ids_whatever_their_hashes(hash_bits, tmp_path, monkeypatch):
    real = listing.hash_documents
    monkeypatch.setattr(listing, "hash_documents", lambda *given: real(*given) >> np.uint64(64 - hash_bits))
    monkeypatch.setattr(duplicates, "_UNIT", 37)
    monkeypatch.setattr(copying, "_WINDOW", 50)
    pool, rng = [*random_documents(60, 9), [1] * 200, [1] * 199 + [2], []], random.Random(0)
    parts = [rng.choices(pool, k=150), rng.choices([*pool, [7, 7], [8]], k=100), pool[:1] * 80]
    folders = [
        store(part, tmp_path / str(n), shard_size=90, dtype="uint32" if n else None)
        for n, part in enumerate(parts)
    ]
    manifest = mix_shards(folders, tmp_path / "mix", dedup=True)["train"]
    firsts = {}
    for folder, part in zip(folders, parts, strict=True):
        for record, ids in enumerate(part):
            firsts.setdefault(tuple(ids), (str(folder), record))
    mixed = open_shards(tmp_path / "mix/train")
    assert sorted((mixed.source(n), mixed.origin(n)[1]) for n in range(len(mixed))) == sorted(firsts.values())
    assert sum(removed(manifest).values()) == 330 - len(firsts) and removed(manifest)[2, "dedup"] == 80
    total = sum(open_shards(folder).manifest.tokens for folder in folders)
    assert manifest.tokens + sum(each.tokens for each in manifest.left_out) == total


@pytest.mark.parametrize("name", NAMES)
def test_thirteen_words_match_whatever_their_case_punctuation_and_spacing(name, vocabularies, tmp_path):
    words, short = QUESTION.split(), "It's a well-known café, they said"  # 8 words
    cases = {
        "Quiz: " + " ".join(words[2:15]) + " and more": True,
        "Quiz: " + " ".join(words[2:14]) + " and more": False,
        "(" + ",\n  ".join(words[:13]).upper() + ")": True,
        " ".join(words[:13]) + "s": False,
        "x" + " ".join(words[:13]): False,
        " ".join([*words[:8], "big", *words[8:]]): False,
        "So ITS A WELLKNOWN CAFE\u0301 they said.": True,
        "It's a well-known café, they": False,
        "one two three four five six seven": False,
        "It cost 10,000,000.": False,
        " ".join(words[:7]): False,  # The next document goes on with the item.
        " " + " ".join(words[7:]): False,
    }
    items = [QUESTION, short, "one two three four five six seven", "1, 0, 0, 0, 0, 0, 0, 0"]
    found = dropped(tmp_path, list(cases), items, bytemill.load(vocabularies / name))
    assert found == [number for number, is_match in enumerate(cases.values()) if is_match]
    assert [(line["item"], line["words"]) for line in report(tmp_path / "out")][-1] == (
        1,
        "it s a well known cafe they said",
    )


@pytest.mark.parametrize("name", [NAMES[0], NAMES[1], NAMES[3]])
def test_a_document_that_has_lost_its_spaces_matches(name, vocabularies, tmp_path):
    words, short, sums = QUESTION.split(), "the cat sat on the mat all day", "10 20 30 40 50 60 70 80"
    cases = {
        "".join(words): True,
        "Quiz" + "".join(words[1:14]).upper() + "andmore": True,
        "Quiz" + "".join(words[1:13]) + "andmore": False,
        "Quiz" + "".join(word + "," * (n % 3 == 1) for n, word in enumerate(words[1:14])) + "andmore": True,
        "".join(word + " " * (n % 5 == 4) for n, word in enumerate(words[1:])): True,
        "zz " * 9000 + "Quiz" + "".join(words[1:14]) + "z" * 40_000: True,
        "z" * 40_000 + "".join(words[1:14]) + "z": True,
        "see/" + "-".join(words[:13]) + "/": True,
        "see/" + "-".join(words[:13]) + "s/": False,  # It still shows where its words end.
        "so" + short.replace(" ", "") + "long": True,
        "0x" + sums.replace(" ", ""): False,
    }
    found = dropped(tmp_path, list(cases), [QUESTION, short, sums], bytemill.load(vocabularies / name))
    assert found == [number for number, is_match in enumerate(cases.values()) if is_match]


def test_random_texts_without_spaces_match_just_if_they_have_a_passages_letters(tmp_path):
    rng = random.Random(2)
    words = ["".join(rng.choices("abж", k=rng.randint(2, 9))) for _ in range(30)]
    items = [rng.choices(words, k=rng.randint(8, 20)) for _ in range(40)]
    passages = {"".join(item[at : at + 13]) for item in items for at in range(max(1, len(item) - 12))}
    texts = []
    for item in rng.choices(items, k=300):
        start = rng.choice([0, 0, 2])
        own = item[start : start + rng.randint(11, 15)]
        texts.append("".join([*rng.choices(words, k=2), *own, *rng.choices(words, k=2)]))
    expected = [number for number, text in enumerate(texts) if any(each in text for each in passages)]
    assert 50 < len(expected) < 250 and dropped(tmp_path, texts, list(map(" ".join, items))) == expected


def test_lost_spaces_are_found_wherever_the_search_pauses():
    """Once it holds 16 KiB of letters, the next window makes it search them and forget most."""
    item = np.frombuffer(b"the cat sat on the mat all day", np.uint8)
    passages = _kernels.Passages(folding(), item, np.array([len(item)]))
    finder = _kernels.PassageFinder(letters_of([bytes([byte]) for byte in range(256)]), passages)
    text = b"z " * 16_440 + b"qthecatsatonthematalldayq" + b" z" * 90
    ids = np.frombuffer(text, np.uint8).astype(np.uint32)
    for pause in range(len(ids) - 220, len(ids)):
        assert not finder.add(ids[:pause], np.empty(0, np.int64))
        assert finder.add(ids[pause:], np.array([len(ids) - pause])) == [(0, 0, item.tobytes().decode())]


def test_scripts_without_spaces_count_by_their_characters(tmp_path):
    han, kana = (
        "太阳系中哪一颗行星拥有数量最多的已知卫星呢",
        "きょうはとてもいいてんきなのでこうえんへさんぽにいきましょう",
    )
    thai = "ดาวเคราะห์ดวงใดในระบบสุริยะของเรามีจำนวนดวงจันทร์บริวารที่รู้จักมากที่สุด"
    cases = [
        f"问{han[2:8]}，{han[8:15]}吗",
        f"问{han[2:14]}吗",
        kana[:26],
        kana[:25],
        f"ถาม{thai}",
        thai[:30],
    ]
    assert dropped(tmp_path, cases, [han, kana, thai]) == [0, 2, 4]


def test_random_texts_match_as_their_sets_of_words_say(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_WINDOW", 777)
    monkeypatch.setattr(matches, "_SMALLEST_UNIT", 9000)
    rng = random.Random(1)
    # No word is a run of others, and the passages are from 8 to over 128 bytes long.
    groups = [
        list("abcdefg"),
        ["hi", "hj", "kl", "ém"],
        ["n" + "o" * size + "p" for size in range(1, 25)],
        ["ж1", "ж2"],
    ]
    items = [rng.choices(rng.choice(groups) + rng.choice(groups), k=rng.randint(5, 30)) for _ in range(150)]
    passages = {
        tuple(item[at : at + 13]) for item in items if len(item) > 7 for at in range(max(1, len(item) - 12))
    }
    corpus = []
    for number in range(300):
        item, start = rng.choice(items), rng.choice([0, 0, 3])
        filler = ["zzzzzzzz"] * (rng.randint(2000, 2600) if number % 10 == 0 else rng.randint(0, 3))
        corpus.append([*filler, *item[start : start + rng.randint(9, 15)], *filler[: rng.randint(0, 900)]])
    expected = [
        number
        for number, words in enumerate(corpus)
        if any(
            tuple(words[at : at + size]) in passages
            for at, word in enumerate(words)
            if word[0] != "z"
            for size in range(8, 14)
        )
    ]
    written = [rng.choice([" ", ", ", "\n"]).join(words) for words in corpus]
    assert (
        50 < len(expected) < 250
        and dropped(tmp_path, written, [" ".join(item).upper() for item in items]) == expected
    )


def test_the_command_reports_each_step_and_the_manifest_has_the_recipe(in_process, tmp_path):
    rows = [{"text": f"page {n % 30}", "score": n % 5} for n in range(40)] + [
        {"text": f"Q: {QUESTION}", "score": 4}
    ]
    (tmp_path / "web.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test.jsonl").write_text('{"problem": "too short"}\n')
    (tmp_path / "tests/validation.csv").write_text(f"id,question\n1,no\n2,{QUESTION}\n")
    write_shards(Corpus(tmp_path / "web.jsonl"), small_tokenizer(), tmp_path / "t/web", keep=["score"])
    write_shards([f"code {n}" for n in range(99)], small_tokenizer(), tmp_path / "t/code")
    mix = [
        "mix",
        "t/web",
        "t/code",
        "--dedup",
        "--decontaminate",
        "tests",
        "--field",
        "question,problem",
        "-o",
        "run",
    ]
    assert "'score' was not kept" in in_process(*mix, "--where", "score >= 3", fails=True).err
    assert "none for t/code" in in_process(*mix, "--weights", "web=1", fails=True).err
    out = in_process(*mix, "--where", "web: score >= 3", "--weights", "code=0.2,web=0.8").out
    steps = re.findall(r"(\w+): (\d+) documents?, \d+ tokens", out)
    assert steps[1:4] == [("where", "24"), ("dedup", "4"), ("decontaminate", "1")] and steps[4][0] == "unused"
    [line] = report(tmp_path / "run")
    assert (Path(line["file"]).name, line["record"], Path(line["benchmark"]).name, line["item"]) == (
        "web.jsonl",
        40,
        "validation.csv",
        1,
    )
    facts = json.loads(in_process("info", "run", "--json").out)["train"]
    assert [facts["settings"][name] for name in ("weights", "where", "dedup")] == [
        [0.8, 0.2],
        ["score >= 3", None],
        True,
    ]
    assert facts["settings"]["decontaminate"]["too_short"] == 2 and facts["unused"][0]["source"].endswith(
        "code"
    )
    assert "reason dedup, documents 4" in in_process("info", "run").out
    check_shards(tmp_path / "run/train")

    named = [
        "mix",
        "low=t/web",
        "high=t/web",
        "--where",
        "low: score < 2",
        "--where",
        "high: score > 3",
        "-o",
        "run",
    ]
    assert "tokens of high" in in_process(*named, "--where", "score <> 0", "--overwrite").out
    assert set(open_shards(tmp_path / "run/train").fields["score"].to_pylist()) == {1, 4}
    assert not list(tmp_path.rglob("*.contaminated.jsonl"))
    assert "--decontaminate" in in_process(*named, "--field", "question", fails=True).err


def test_a_document_that_fails_the_condition_does_not_displace_its_copy(tmp_path):
    (tmp_path / "a.csv").write_text("text,score\nsame,1\nsame,5\nsame,6\n")
    write_shards(Corpus(tmp_path / "a.csv"), small_tokenizer(), tmp_path / "in", keep=["score"])
    mix_shards(tmp_path / "in", tmp_path / "out", where="score > 3", dedup=True)
    assert records_of(tmp_path / "out/train") == [1]


@pytest.mark.parametrize("validation", [{"holdout": 0.3}, {"validation_tokens": 100}])
def test_validation_is_filtered_too(validation, tmp_path):
    write_shards(
        [f"text {n % 50}" for n in range(200)] + [f"{n} {QUESTION}" for n in range(50)],
        small_tokenizer(),
        tmp_path / "in",
    )
    mix_shards(tmp_path / "in", tmp_path / "out", dedup=True, decontaminate=[QUESTION], **validation)
    train, held = (records_of(tmp_path / "out" / split) for split in ("train", "validation"))
    assert held and sorted(train + held) == list(range(50))


@pytest.mark.parametrize("release", ["cf3c712", "e980d4c"])
def test_older_shards_are_deduplicated_and_decontaminated(release, tmp_path):
    old = shutil.copytree(RELEASED / release / "finished", tmp_path / "old")
    tokenizer = bytemill.load(RELEASED / release / "tokenizer")
    stored = [tuple(ids) for ids in open_shards(old)]
    item = max((tokenizer.decode(ids, skip_special=True) for ids in stored), key=len)
    given = {} if open_shards(old).manifest.tokenizer else {"tokenizer": tokenizer}
    if given:
        with pytest.raises(Error, match="keeps no tokenizer"):
            mix_shards(old, tmp_path / "out", decontaminate=[item])
    mix_shards(old, tmp_path / "out", dedup=True, decontaminate=[item], **given)
    gone = {stored[line["document"]] for line in report(tmp_path / "out")}
    assert gone and sorted(map(tuple, documents(tmp_path / "out/train"))) == sorted(set(stored) - gone)


def test_what_cannot_be_done_is_refused(tmp_path):
    write_shards([QUESTION, QUESTION + "!"], small_tokenizer(), source := tmp_path / "in")
    pack_shards(source, tmp_path / "pack", length=8)
    for given, options, message in [
        (source, {"decontaminate": ["too short"]}, "none of its 1 items has 8 words"),
        (source, {"decontaminate": [QUESTION]}, "leaves nothing"),
        (source, {"holdout_by": "text"}, "needs holdout"),
        (source, {"holdout_by": "words", "holdout": 0.1}, "ids or text"),
        (source, {"weights": {"web": 1}}, "no source is called 'web'"),
        (source, {"where": "score > 1"}, "'score' was not kept"),
        (source, {"where": "1 > 2"}, "leaves nothing"),
        (source, {"tokenizer": small_tokenizer()}, "is for decontaminate"),
        ([source, source], {"where": "true"}, "are the same"),
        (tmp_path / "pack", {"dedup": True}, "each part by itself"),
    ]:
        with pytest.raises(Error, match=message):
            mix_shards(given, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
