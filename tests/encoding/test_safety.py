"""No job destroys or doubles what a folder holds: not beside another job, by failing, or by appending."""

import gzip
import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from bytemill import Corpus, Error, load
from bytemill.shards import check_shards, open_shards, write_shards
from bytemill.storage.locks import Lock
from tests.corpus.helpers import json_lines, parquet
from tests.encoding.test_resuming import before_change, in_child, kill
from tests.shards.helpers import PLAIN_CHAT, contents, write_records


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def texts_in(folder="out"):
    shards = open_shards(folder)
    return [shards.tokenizer.decode(ids[:-1]) for ids in shards]


def put(name, texts):
    Path("in", name).write_bytes(json_lines(texts))
    return Corpus(Path("in", name))


@pytest.mark.parametrize(
    "first", [{"append": True}, {"overwrite": True}, {"append": True, "rank": 1}], ids=str
)
@pytest.mark.parametrize(
    "second", [{"append": True}, {"overwrite": True}, {"append": True, "rank": 0}], ids=str
)
def test_a_second_job_is_refused_while_the_first_runs(first, second, gpt2):
    write_shards(put("a.jsonl", ["a"]), gpt2, "out")
    refusals = []

    def run(name, options, **more):
        ranks = {"world_size": 2} if "rank" in options else {}
        write_shards(Corpus(f"in/{name}.jsonl"), gpt2, "out", **options, **ranks, **more)

    def meanwhile(*_):
        with pytest.raises(Error, match="out") as caught:
            run("c", second)
        refusals.append(caught)

    put("b.jsonl", ["b"]), put("c.jsonl", ["c"])
    run("b", first, progress=meanwhile)
    assert refusals and texts_in() == (["b"] if "overwrite" in first else ["a", "b"])
    check_shards("out")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"txet": "a"}\n', "line 1"),
        (json_lines(["fine"] * 50) + b"{broken\n", "line 51"),
        (b"\n", "empty"),
    ],
)
@pytest.mark.parametrize("world_size", [1, 2], ids=["finished", "unfinished"])
def test_old_output_stays_until_there_is_a_new_shard(world_size, data, message, threads, corpus, gpt2):
    write_shards(corpus, gpt2, "out", unit_size=9000, rank=0, world_size=world_size)
    before = contents(Path("out"))
    Path("in/bad.jsonl").write_bytes(data)
    with pytest.raises(Error, match=message):
        write_shards(Corpus("in/bad.jsonl"), gpt2, "out", overwrite=True, threads=threads)
    assert contents(Path("out")) == before


def test_a_replacement_that_is_killed_at_any_point_goes_on(gpt2, texts):
    old, new = put("old.jsonl", texts[:6]), put("new.jsonl", texts[6:10])
    options = {"shard_size": 300, "threads": 1}
    write_shards(old, gpt2, "old", **options)
    write_shards(new, gpt2, "new", **options)
    point = 0
    while in_child(
        lambda point=point: shutil.copytree("old", str(point)),
        before_change(point, kill),
        lambda point=point: write_shards(new, gpt2, str(point), overwrite=True, **options),
    ):
        write_shards(new, gpt2, str(point), overwrite=True, **options)
        assert contents(Path(str(point))) == contents(Path("new"))
        point += 9
    assert point > 50


def test_a_job_that_died_before_its_first_shard_keeps_no_other_out(gpt2):
    def die(*_):
        kill()

    assert in_child(lambda: write_shards(put("a.jsonl", ["a"]), gpt2, "out", eot="none", progress=die))
    write_shards(put("b.jsonl", ["b"]), gpt2, "out")
    assert texts_in() == ["b"] and not Path("out/.unfinished").exists()


FORMS = {
    "a.jsonl.gz": lambda texts: gzip.compress(json_lines(texts)),
    "copy.jsonl": json_lines,
    "a.parquet": lambda texts: parquet({"text": texts}),
}


@pytest.mark.parametrize("keep", [False, True], ids=["replaced", "kept"])
@pytest.mark.parametrize("name", FORMS)
def test_a_file_in_another_form_is_not_appended_again(name, keep, gpt2, texts):
    put("0.jsonl", texts[20:30]), put("a.jsonl", texts[:20]), put("b.jsonl", texts[30:33])
    options = {"append": True, "shard_size": 150, "unit_size": 3000}
    write_shards(Corpus("in"), gpt2, "out", **options)
    Path("in", name).write_bytes(FORMS[name](texts[:20]))
    if not keep:
        Path("in/a.jsonl").unlink()
    put("z.jsonl", [texts[0], "It only begins alike."])
    for _ in range(2):
        write_shards(Corpus([f"in/{name}", "in/b.jsonl", "in/z.jsonl"]), gpt2, "out", **options)
        assert texts_in() == [*texts[20:30], *texts[:20], *texts[30:33], texts[0], "It only begins alike."]


def test_a_file_with_a_new_time_is_judged_by_its_contents(gpt2, texts):
    put("a.jsonl", ["one cat"]), put("b.jsonl", texts[:5])
    write_shards(Corpus("in"), gpt2, "out")
    os.utime("in/a.jsonl", (1, 1)), put("c.jsonl", texts[5:8])
    write_shards(Corpus("in"), gpt2, "out", append=True)
    assert texts_in() == ["one cat", *texts[:8]]
    put("a.jsonl", ["one dog"])
    with pytest.raises(Error, match=r"a\.jsonl has changed"):
        write_shards(Corpus("in"), gpt2, "out", append=True)


def test_long_texts_that_differ_only_at_their_ends_are_told_apart(gpt2, sample_text):
    text = sample_text[:60_000].replace("<|", "")
    for name, end in {"a.txt": " one", "b.txt": " two", "c.txt": " one", "d.txt": " one more"}.items():
        Path("in", name).write_bytes((text + end).encode())
        write_shards(Corpus("in"), gpt2, "out", append=True, shard_size=5000, unit_size=20_000)
    assert texts_in() == [text + " one", text + " two", text + " one more"]


def test_a_file_that_grew_under_another_name_is_refused(gpt2, texts):
    write_shards(put("log.jsonl", texts[:5]), gpt2, "out")
    with pytest.raises(Error, match=r"log-1\.jsonl begins with all the documents of .*log\.jsonl"):
        write_shards(put("log-1.jsonl", texts[:9]), gpt2, "out", append=True)


def test_chats_are_known_by_their_masks_too(gpt2):
    def append(name, weight):
        turns = [("user", "Rye?"), ("assistant", "Yes."), ("user", "Oats?"), ("assistant", "No.")]
        messages = [{"role": role, "content": content} for role, content in turns]
        messages[1]["weight"] = weight
        corpus = Corpus(write_records(Path("in", name), [{"messages": messages}]))
        return write_shards(corpus, gpt2, "out", chat=True, chat_template=PLAIN_CHAT, append=True).documents

    assert [append("a.jsonl", 1), append("b.jsonl", 1), append("c.jsonl", 0)] == [1, 1, 2]


def test_a_repair_never_writes_other_bytes_than_the_manifest_lists(gpt2):
    corpus = put("a.jsonl", ["one", "two"])
    write_shards(corpus, gpt2, "out")
    manifest = json.loads(Path("out/manifest.json").read_bytes())
    manifest["shards"][0]["files"]["shard-00000-00000.bin"]["xxh128"] = "0" * 32
    Path("out/manifest.json").write_text(json.dumps(manifest))
    before = contents(Path("out"))
    with pytest.raises(Error, match="cannot be repaired"):
        write_shards(corpus, gpt2, "out")
    assert contents(Path("out")) == before


@pytest.mark.parametrize("format", ["megatron", "llmc", "datatrove", "olmo"])
def test_chats_are_not_written_for_a_reader_that_ignores_masks(format, gpt2):
    corpus = Corpus(write_records(Path("in/a.jsonl"), [{"prompt": "Rye?", "completion": "Yes."}]))
    with pytest.raises(Error, match="ignores masks.*format='bin'"):
        write_shards(corpus, gpt2, "out", chat=True, chat_template=PLAIN_CHAT, format=format)
    assert not Path("out").exists()


def test_the_kept_tokenizer_has_the_template_that_was_trained(gpt2):
    from transformers import AutoTokenizer

    shutil.copytree(gpt2.source.name, "model")
    Path("model/chat_template.jinja").write_text("{% for m in messages %}<{{ m.content }}>{% endfor %}")
    chat = [{"role": "user", "content": "Rye?"}, {"role": "assistant", "content": "Yes."}]
    corpus = Corpus(write_records(Path("in/a.jsonl"), [{"messages": chat}]))
    write_shards(corpus, load("model"), "out", chat=True, chat_template=PLAIN_CHAT)
    served = AutoTokenizer.from_pretrained("out/kept-tokenizer").apply_chat_template(chat, return_dict=False)
    assert (
        served == open_shards("out")[0].tolist() == open_shards("out").tokenizer.encode_chat(chat)[0].tolist()
    )


def test_a_finished_folder_that_cannot_be_written_is_found_complete(gpt2, monkeypatch):
    corpus = put("a.jsonl", ["one"])
    manifest = write_shards(corpus, gpt2, "out", format="datatrove")
    monkeypatch.setattr("bytemill.shards.folder.locked", lambda place, *_: nullcontext(Lock(place, None)))
    assert write_shards(corpus, gpt2, "out", format="datatrove") == manifest
    with pytest.raises(Error, match="cannot be written to"):
        write_shards(corpus, gpt2, "out", format="datatrove", tokenizer_name="another/name")
    assert check_shards("out") == manifest
