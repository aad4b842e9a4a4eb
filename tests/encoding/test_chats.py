"""Chats from files to shards with masks."""

import datetime
import gzip
import json
import logging
import pickle
import shutil
from collections import Counter
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bytemill
from bytemill.chats import sandbox
from bytemill.encoding import chats as chat_module
from bytemill.shards import check_shards, mix_shards, open_shards, write_shards
from bytemill.shards import folder as output
from tests.chats.helpers import CALLS, TOOLS, assistant, random_chats, template, user
from tests.released import make
from tests.shards.helpers import PLAIN_CHAT, contents, masked_documents, write_records


@pytest.fixture(scope="module")
def chats(sample_documents):
    return random_chats(sample_documents, 80, longest=100)


@pytest.fixture
def path(chats, tmp_path):
    return write_records(tmp_path / "chats.jsonl", [{"messages": messages} for messages in chats])


def expected(tokenizer, chats, source=PLAIN_CHAT, **options):
    pairs = (tokenizer.encode_chat(messages, template=source, **options) for messages in chats)
    return [(ids.tolist(), mask.tolist()) for ids, mask in pairs]


def encode(path, tokenizer, folder, source=PLAIN_CHAT, on_error="raise", field=None, **options):
    corpus = bytemill.Corpus(path, on_error=on_error, field=field)
    return write_shards(corpus, tokenizer, folder, chat=True, chat_template=source, **options)


@pytest.mark.parametrize("options", [{}, {"shard_size": 150}, {"shard_size": 999}])
def test_shards_hold_each_chat_and_its_mask(gpt2, chats, path, tmp_path, options):
    manifest = encode(path, gpt2, tmp_path / "out", **options)
    assert (manifest.version, manifest.eot, manifest.documents) == (2, "none", len(chats))
    assert masked_documents(tmp_path / "out") == expected(gpt2, chats)
    assert check_shards(tmp_path / "out", gpt2) == manifest


def test_plain_text_keeps_version_1_and_has_a_mask_of_ones(gpt2, corpus, tmp_path):
    assert write_shards(corpus, gpt2, tmp_path / "out", shard_size=100).version == 1
    assert all(mask == [True] * len(ids) for ids, mask in masked_documents(tmp_path / "out"))


def test_a_manifest_may_gain_fields_within_its_version(gpt2, chats, path, tmp_path):
    encode(path, gpt2, tmp_path / "out")
    fields = json.loads((tmp_path / "out/manifest.json").read_text())
    fields["later"] = fields["shards"][0]["later"] = fields["settings"]["later"] = 1
    (tmp_path / "out/manifest.json").write_text(json.dumps(fields))
    assert masked_documents(tmp_path / "out") == expected(gpt2, chats)


def test_every_kind_of_file_gives_the_same_chats(gpt2, tmp_path):
    """In Parquet, every message has the keys of all, and every call the arguments of all."""
    source, other = (
        template("qwen2_5"),
        [{**CALLS[0], "function": {"name": "sift", "arguments": {"mesh": 3}}}],
    )
    chats = [[user("é?"), assistant("", tool_calls=calls)] for calls in (CALLS, other)]
    records = [{"messages": messages, "tools": TOOLS, "score": float("nan")} for messages in chats]
    write_records(tmp_path / "a.jsonl", records)
    lines = (tmp_path / "a.jsonl").read_bytes()
    (tmp_path / "saved.jsonl").write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n \r\n").rstrip())
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines))
    (tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    table = pa.Table.from_pylist(records)
    pq.write_table(table, tmp_path / "a.parquet")
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as file:
        file.write(table)
    as_strings = [{"messages": list(map(json.dumps, each)), "tools": json.dumps(TOOLS)} for each in chats]
    pq.write_table(pa.Table.from_pylist(as_strings), tmp_path / "strings.parquet")
    for file in sorted(tmp_path.iterdir()):
        encode(file, gpt2, tmp_path / f"{file.name}.out", source)
        assert masked_documents(tmp_path / f"{file.name}.out") == expected(
            gpt2, chats, source, tools=TOOLS
        ), file


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_field_names_the_messages(gpt2, chats, tmp_path, name):
    records = [{"prompt": "Which?", "pair": {"chosen": messages}} for messages in chats]
    write_records(tmp_path / "in.jsonl", records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    encode(tmp_path / name, gpt2, tmp_path / "out", field="pair.chosen")
    assert masked_documents(tmp_path / "out") == expected(gpt2, chats)
    with pytest.raises(bytemill.Error, match="no field 'pair.best'"):
        encode(tmp_path / name, gpt2, tmp_path / "other", field="pair.best")


def test_processes_and_ranks_give_the_same_bytes(gpt2, path, tmp_path, monkeypatch):
    path.write_bytes(path.read_bytes() + b'{"messages": []}\n' + path.read_bytes())
    options = {"on_error": "skip", "unit_size": 30_000, "shard_size": 3000}
    assert encode(path, gpt2, tmp_path / "one", threads=1, **options).skipped == 1
    for rank in (1, 0):
        encode(path, gpt2, tmp_path / "ranks", rank=rank, world_size=2, **options)
    monkeypatch.setattr(chat_module, "_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(chat_module, "_BATCH_SIZE", 5000)
    encode(path, gpt2, tmp_path / "processes", threads=2, **options)
    assert contents(tmp_path / "one") == contents(tmp_path / "ranks") == contents(tmp_path / "processes")
    with pytest.raises(bytemill.Error, match="chats.jsonl, line 81: the chat has no messages"):
        encode(path, gpt2, tmp_path / "strict", threads=2)


def test_an_append_starts_its_renderers_once(gpt2, chats, path, tmp_path, monkeypatch):
    encode(path, gpt2, tmp_path / "out")
    more, readings = write_records(tmp_path / "more.jsonl", [{"messages": chats[0][-2:]}]), []
    start = chat_module.ChatReading
    monkeypatch.setattr(chat_module, "ChatReading", lambda *given: readings.append(1) or start(*given))
    assert encode(more, gpt2, tmp_path / "out", append=True).documents == len(chats) + 1
    assert len(readings) == 1


def test_the_work_can_be_sent_to_another_machine(gpt2, chats, path):
    reading = chat_module.ChatJob.of(gpt2, PLAIN_CHAT, False).reading(bytemill.Corpus(path), 1)
    ids, mask, _ = pickle.loads(pickle.dumps(reading)).encode_one(7, Counter())
    assert [(ids.tolist(), mask.tolist())] == expected(gpt2, chats[7:8])


BAD = {
    b"{broken": "not valid JSON",
    b"[1]": "not a JSON object",
    b'{"text": "Rye."}': "a chat needs 'messages'.* has 'text'",
    b'{"prompt": "\xff", "completion": "a"}': "not valid UTF-8",
    b'{"prompt": "\\ud800", "completion": "a"}': "lone surrogate",
    b'{"messages": [{"role": "user", "content": "?"}]}': "no message of the assistant",
    b'{"prompt": "refuse", "completion": "a"}': "refuses this chat: no",
    b'{"prompt": "loop", "completion": "a"}': "did not end",
}
TOUCHY = (
    "{% if messages[0].content == 'refuse' %}{{ raise_exception('no') }}"
    "{% elif messages[0].content == 'loop' %}"
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}{% endif %}"
) + PLAIN_CHAT


def test_a_bad_record_is_named_or_skipped(gpt2, chats, path, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sandbox, "MOST_SECONDS", 0.02)
    good = path.read_bytes().splitlines()
    for line, cause in BAD.items():
        path.write_bytes(b"\n".join([good[0], b"", line, good[1]]))
        with pytest.raises(bytemill.Error, match=f"chats.jsonl, line 3: .*{cause}"):
            encode(path, gpt2, tmp_path / "out", TOUCHY)
    path.write_bytes(b"\n".join([good[0], *BAD, good[1]]))
    with caplog.at_level(logging.WARNING):
        manifest = encode(path, gpt2, tmp_path / "out", TOUCHY, "skip")
    assert manifest.skipped == len(manifest.skipped_records) == len(caplog.records) == len(BAD)
    assert masked_documents(tmp_path / "out") == expected(gpt2, chats[:2])


def test_a_chat_with_a_byte_that_has_no_token_is_a_bad_record(vocabularies, tmp_path):
    smollm2, good = bytemill.load(vocabularies / "smollm2.json"), [user("Rye?"), assistant("Yes.")]
    chats = [good, [*good, user("\x04"), assistant("No.")], [], good[1:] * 2]
    path = write_records(tmp_path / "in.jsonl", [{"messages": each} for each in chats])
    with pytest.raises(bytemill.Error, match="in.jsonl, line 2: .*no token for the byte 0x04"):
        encode(path, smollm2, tmp_path / "out")
    assert encode(path, smollm2, tmp_path / "out", on_error="skip", each_turn=True).skipped == 2
    shards = open_shards(tmp_path / "out")
    assert [shards.origin(n)[1] for n in range(len(shards))] == [0, 3, 3]


THOUGHTFUL = [
    user("Rye?"),
    assistant("Yes.", reasoning="Hardy."),
    user("Oats?"),
    assistant("No.", reasoning="Wet."),
]


def test_a_loss_is_refused_or_else_counted_in_the_manifest(gpt2, chats, tmp_path):
    path = write_records(
        tmp_path / "in.jsonl", [{"messages": each} for each in (chats[0], THOUGHTFUL, THOUGHTFUL)]
    )
    with pytest.raises(bytemill.Error, match="in.jsonl, line 2: the chat template leaves out the reasoning"):
        encode(path, gpt2, tmp_path / "out")
    assert encode(path, gpt2, tmp_path / "skipped", on_error="skip").skipped == 2
    manifest = encode(path, gpt2, tmp_path / "allowed", allow_loss=["reasoning"])
    assert (manifest.counts, manifest.settings["allow_loss"]) == ({"lost_reasoning": 4}, ["reasoning"])
    with pytest.warns(UserWarning, match="drops the reasoning of 2 earlier turns; each_turn=True") as caught:
        assert encode(path, gpt2, tmp_path / "qwen", template("qwen3")).counts == {
            "lost_earlier_reasoning": 2
        }
    assert caught[0].filename == __file__


def test_each_turn_gives_several_documents_that_resume_and_know_their_record(
    gpt2, chats, tmp_path, monkeypatch
):
    monkeypatch.setattr(chat_module, "_BATCH_SIZE", 3000)
    records = [{"messages": each} for each in [*chats[:3], [], THOUGHTFUL, *chats[3:]]]
    path = write_records(tmp_path / "in.jsonl", records)
    options = {
        "on_error": "skip",
        "each_turn": True,
        "allow_loss": "reasoning",
        "shard_size": 1500,
        "threads": 1,
    }
    assert encode(path, gpt2, tmp_path / "whole", **options).counts == {"lost_reasoning": 2}
    examples = [
        (number, (ids.tolist(), mask.tolist()))
        for number, record in enumerate(records)
        if record["messages"]
        for ids, mask in gpt2.encode_chat(record, template=PLAIN_CHAT, each_turn=True, allow_loss="reasoning")
    ]
    assert masked_documents(tmp_path / "whole") == [example for _, example in examples]
    shards = open_shards(tmp_path / "whole")
    assert [shards.origin(n)[1] for n in range(len(shards))] == [number for number, _ in examples]

    def stop_midway(*_, calls=count()):  # noqa: B008
        if next(calls) == 6:
            raise Stop

    with pytest.raises(Stop):
        encode(path, gpt2, tmp_path / "out", progress=stop_midway, **options)
    encode(path, gpt2, tmp_path / "out", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_chats_of_other_rules_open_but_are_not_added_to(path, tmp_path):
    release = Path(make.__file__).parent / "e980d4c"
    before = contents(shutil.copytree(release / "chats", tmp_path / "chats"))
    with pytest.raises(bytemill.Error, match="chat_rules"):
        encode(path, bytemill.load(release / "tokenizer"), tmp_path / "chats", make.TEMPLATE, append=True)
    assert contents(tmp_path / "chats") == before and len(open_shards(tmp_path / "chats")) == len(
        make.chats()
    )


def test_chats_of_mixed_shapes_are_read_as_datasets_saves_them(gpt2, tmp_path):
    from datasets import Dataset

    other = [{**CALLS[0], "function": {"name": "sift", "arguments": {"mesh": None}}}]
    chats = [
        [user("Two\nlines"), assistant('"Rye."', tool_calls=CALLS)],
        [user([{"type": "text", "text": "Oats?"}]), assistant("Oats.", tool_calls=other)],
    ]
    path = write_records(tmp_path / "in.jsonl", [{"messages": messages} for messages in chats])
    dataset = Dataset.from_json(str(path), cache_dir=tmp_path / "cache")
    assert "arrow.json" in str(dataset.data.schema)
    dataset.to_parquet(tmp_path / "in.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for name in ("in.parquet", "saved"):
        encode(tmp_path / name, gpt2, tmp_path / f"{name}.out", template("qwen2_5"))
        assert masked_documents(tmp_path / f"{name}.out") == expected(gpt2, chats, template("qwen2_5"))
        assert gpt2.encode_batch(bytemill.Corpus(tmp_path / name)).to_lists() == (
            gpt2.encode_batch(bytemill.Corpus(path)).to_lists()
        )


def test_a_bad_row_of_parquet_is_named(gpt2, chats, tmp_path):
    pq.write_table(pa.table({"messages": [chats[0], None, chats[1]]}), tmp_path / "in.parquet")
    with pytest.raises(bytemill.Error, match="in.parquet, row 2: a chat needs"):
        encode(tmp_path / "in.parquet", gpt2, tmp_path / "out")


class Stop(Exception):
    pass


def test_a_job_goes_on_with_the_date_on_which_it_began(gpt2, path, tmp_path, monkeypatch):
    lines = path.read_bytes().splitlines(True)
    path.write_bytes(b"".join([*lines[:3], b"{}\n", *lines[3:]]))
    monkeypatch.setattr(chat_module, "_BATCH_SIZE", 3000)
    options = {"source": "{{ strftime_now('%d %b %Y %H:%M:%S.%f') }}" + PLAIN_CHAT, "on_error": "skip"}
    options |= {"shard_size": 700, "threads": 1}
    manifest = encode(path, gpt2, tmp_path / "whole", **options)
    printed = {gpt2.decode(ids)[:11] for ids in open_shards(tmp_path / "whole")}
    assert printed == {f"{datetime.date.fromisoformat(manifest.settings['date']):%d %b %Y}"}

    def stop_midway(*_, calls=count()):  # noqa: B008
        if next(calls) == 6:
            raise Stop

    with pytest.raises(Stop):
        encode(path, gpt2, tmp_path / "out", progress=stop_midway, **options)
    assert 1 < len(list((tmp_path / "out").glob("*.mask"))) < len(manifest.shards)

    class Later(datetime.date):
        today = classmethod(lambda cls: cls(2099, 1, 1))

    monkeypatch.setattr(output, "date", Later)
    monkeypatch.setattr(chat_module, "date", Later)
    encode(path, gpt2, tmp_path / "out", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")

    damaged = tmp_path / "out/shard-00000-00002.mask"
    damaged.write_bytes(bytes(damaged.stat().st_size))
    with pytest.raises(bytemill.Error, match="00002.mask does not match its checksum"):
        check_shards(tmp_path / "out")
    encode(path, gpt2, tmp_path / "out", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_another_template_is_another_job(gpt2, path, tmp_path):
    encode(path, gpt2, tmp_path / "out")
    with pytest.raises(bytemill.Error, match="differs in chat_template"):
        encode(path, gpt2, tmp_path / "out", "!" + PLAIN_CHAT)
    encode(path, gpt2, tmp_path / "out", "!" + PLAIN_CHAT, overwrite=True)
    assert gpt2.decode(open_shards(tmp_path / "out")[0])[0] == "!"


def test_refusals(gpt2, path, corpus, tmp_path):
    (tmp_path / "a.txt").write_text("Rye.")
    pq.write_table(pa.table({"text": ["Rye."]}), tmp_path / "text.parquet")
    pq.write_table(pa.table({"prompt": ["a"], "completion": ["b"]}), tmp_path / "chats.parquet")
    out = tmp_path / "out"
    for call, cause in [
        (lambda: encode(path, gpt2, out, None, "skip"), "no chat template"),
        (lambda: encode(path, gpt2, out, "{% if %}"), "not valid Jinja"),
        (lambda: encode(path, gpt2, out, "chat.jinja", "skip"), "neither Jinja text nor the name"),
        (lambda: encode(path, gpt2, out, eot="after"), "eot and eot_token do not apply"),
        (lambda: encode(tmp_path / "a.txt", gpt2, out), "a.txt: chats are read from JSON"),
        (lambda: encode(tmp_path / "text.parquet", gpt2, out), "text.parquet: a chat needs"),
        (lambda: write_shards(corpus, gpt2, out, chat_template=PLAIN_CHAT), "chat_template needs chat=True"),
        (lambda: write_shards(corpus, gpt2, out, each_turn=True), "each_turn needs chat=True"),
        (lambda: write_shards(bytemill.Corpus(path), gpt2, out), "line 1: .*chat=True"),
        (lambda: write_shards(bytemill.Corpus(tmp_path / "chats.parquet"), gpt2, out), "chat=True"),
    ]:
        with pytest.raises(bytemill.Error, match=cause):
            call()


def test_a_mix_keeps_masks_and_gives_text_a_mask_of_ones(gpt2, path, corpus, tmp_path):
    encode(path, gpt2, tmp_path / "chats", shard_size=500)
    write_shards(corpus, gpt2, tmp_path / "text")
    manifests = mix_shards([tmp_path / "chats", tmp_path / "text"], tmp_path / "mix", shard_size=777)
    assert (manifests["train"].version, manifests["train"].contents, manifests["train"].eot) == (
        2,
        "mixed",
        "after",
    )
    sources = masked_documents(tmp_path / "chats") + masked_documents(tmp_path / "text")
    assert sorted(masked_documents(tmp_path / "mix/train")) == sorted(sources)
    check_shards(tmp_path / "mix/train")


@pytest.mark.parametrize("seed", range(3))
def test_a_mix_cuts_no_chat_and_loses_none(gpt2, path, tmp_path, seed):
    encode(path, gpt2, tmp_path / "chats")
    whole = sorted(masked_documents(tmp_path / "chats"))
    longest = max(len(ids) for ids, _ in whole)
    manifests = mix_shards([tmp_path / "chats"], tmp_path / "all", validation_tokens=1000, seed=seed)
    assert 1000 - longest < manifests["validation"].tokens <= 1000
    assert (
        sorted(masked_documents(tmp_path / "all/train") + masked_documents(tmp_path / "all/validation"))
        == whole
    )

    train = mix_shards([tmp_path / "chats"], tmp_path / "some", tokens=2000, shards=7, seed=seed)["train"]
    sizes = [shard.tokens for shard in train.shards]
    assert 2000 - longest < train.tokens <= 2000 and len(sizes) == 7 and max(sizes) - min(sizes) <= 1
    assert all(chat in whole for chat in masked_documents(tmp_path / "some/train"))
    with pytest.raises(bytemill.Error, match="of 3 tokens, is too small for its first chat"):
        mix_shards([tmp_path / "chats"], tmp_path / "none", tokens=3, seed=seed)


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_a_corpus_reads_what_is_said_in_a_chat_as_its_text(tmp_path, name):
    records = [{"messages": [user("Which?"), assistant("Rye.")]}, {"messages": [user("é")]}]
    write_records(tmp_path / "in.jsonl", records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    assert list(bytemill.Corpus(tmp_path / name)) == ["Which?\nRye.", "é"]
    assert bytemill.train(bytemill.Corpus(tmp_path / name), 257).vocab_size == 257
    with pytest.raises(bytemill.Error, match="no field 'text'"):
        list(bytemill.Corpus(tmp_path / name, field="text"))
