"""Files are added after the last document, and no shard changes."""

import json
import shutil
from functools import partial
from itertools import count

import pytest

from bytemill import Corpus, Error
from bytemill.shards import check_shards, mix_shards, open_shards, write_shards
from tests.corpus.helpers import json_lines
from tests.encoding.test_resuming import before_change, in_child, kill
from tests.shards.helpers import EOT, contents, documents
from tests.shards.test_version_1 import STORED


@pytest.fixture
def add(tmp_path):
    (tmp_path / "in").mkdir()
    return lambda name, texts: (tmp_path / f"in/{name}.jsonl").write_bytes(json_lines(texts))


@pytest.fixture
def encode(gpt2, tmp_path):
    settings = {"shard_size": 600, "unit_size": 2500, "threads": 1, "append": True}
    return lambda name="out", **more: write_shards(
        Corpus(tmp_path / "in"), gpt2, tmp_path / name, **settings | more
    )


def test_new_files_come_last_and_can_be_repaired(add, encode, texts, reference, tmp_path):
    out = tmp_path / "out"
    add("m", texts[:10])
    encode()
    before = {path: path.stat().st_ino for path in out.glob("shard-*")}
    add("a", texts[10:20])
    with pytest.raises(Error, match=r"a\.jsonl is new, and append=True would add it"):
        encode(append=False)
    assert encode(rank=1, world_size=2) is None
    assert encode(rank=0, world_size=2).documents == 20
    add("z", texts[20:25])
    assert encode() == check_shards(out)
    assert documents(out) == [[*ids, EOT] for ids in reference(texts[:25])]
    assert all(path.stat().st_ino == inode for path, inode in before.items())
    assert open_shards(out).origin(13) == (str(tmp_path / "in/a.jsonl"), 3)
    whole = contents(out)
    for append in (True, False):
        for path in sorted(out.glob("*.bin"))[::2]:
            path.unlink()
        encode(append=append)
        assert contents(out) == whole


def test_a_kill_at_any_point(add, encode, texts, tmp_path):
    add("a", texts[:4])
    encode("old")
    add("b", texts[4:12])
    shutil.copytree(tmp_path / "old", tmp_path / "whole")
    encode("whole")
    for point in count(0, 7):
        out = shutil.copytree(tmp_path / "old", tmp_path / str(point))
        if not in_child(before_change(point, kill), partial(encode, out.name)):
            break
        assert check_shards(out).documents in (4, 12)
        encode(out.name)
        assert contents(out) == contents(tmp_path / "whole")
    assert point > 30


def test_a_stopped_append_gives_way_to_one_with_more_files(add, encode, texts, reference, tmp_path):
    add("a", texts[:4])
    encode()
    add("c", texts[8:20])
    encode(rank=0, world_size=2)
    add("b", texts[4:8])
    encode()
    check_shards(tmp_path / "out")
    assert documents(tmp_path / "out") == [[*ids, EOT] for ids in reference(texts[:20])]


def test_refusals_name_what_differs(add, encode, gpt2, tmp_path):
    add("a", ["one"])
    add("b", ["two"])
    encode()
    before = contents(tmp_path / "out")
    with pytest.raises(Error, match="another format"):
        encode(format="olmo")
    with pytest.raises(Error, match="cannot be combined"):
        encode(overwrite=True)
    (tmp_path / "in/a.jsonl").rename(tmp_path / "in/c.jsonl")
    assert encode().documents == 2
    add("b", ["changed"])
    with pytest.raises(Error, match=r"b\.jsonl has changed"):
        encode()
    assert contents(tmp_path / "out") == before
    mix_shards([tmp_path / "out"], tmp_path / "mix")
    with pytest.raises(Error, match="is a mix"):
        encode("mix/train")


@pytest.mark.parametrize("alias", ["{}/link", "{}/hard.jsonl", "{}/soft.jsonl", "file://{}/in/a.jsonl"])
def test_a_file_is_not_added_again_by_another_path(alias, add, encode, gpt2, tmp_path, caplog):
    def append(*more):
        paths = [alias.format(tmp_path), *more]
        return write_shards(Corpus(paths), gpt2, tmp_path / "out", shard_size=600, append=True)

    add("a", ["one"])
    encode()
    before = contents(tmp_path / "out")
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "soft.jsonl").symlink_to("in/a.jsonl")
    (tmp_path / "hard.jsonl").hardlink_to(tmp_path / "in/a.jsonl")
    append()
    assert contents(tmp_path / "out") == before
    assert caplog.text.count("not added again") == 1
    assert append(shutil.copy2(tmp_path / "in/a.jsonl", tmp_path / "copy.jsonl")).documents == 1
    add("a", ["one", "more"])
    with pytest.raises(Error, match=r"which is .*a\.jsonl, has changed"):
        append()


def test_nor_once_its_old_path_leads_elsewhere(add, gpt2, tmp_path):
    add("a", ["one"])
    add("b", ["another"])
    (link := tmp_path / "latest.jsonl").symlink_to("in/a.jsonl")
    write_shards(Corpus(link), gpt2, tmp_path / "out")
    link.unlink()
    link.symlink_to("in/b.jsonl")
    assert write_shards(Corpus(tmp_path / "in/a.jsonl"), gpt2, tmp_path / "out", append=True).documents == 1


def test_shards_without_origins_grow_and_say_what_they_lack(gpt2, tmp_path):
    out = shutil.copytree(STORED / "bin", tmp_path / "out")
    with pytest.raises(Error, match="stores no origins"):
        open_shards(out).origin(0)
    with pytest.raises(Error, match="keeps no tokenizer"):
        open_shards(out).tokenizer  # noqa: B018
    write_shards(["new"], gpt2, out, shard_size=8, append=True)
    mix_shards([out], tmp_path / "mix")
    mixed = open_shards(tmp_path / "mix/train")
    assert len(mixed) == 5
    for number, ids in enumerate(mixed):
        assert mixed.source(number) == str(out)
        if gpt2.decode(ids[:-1]) == "new":
            assert mixed.origin(number) == ("<documents>", 0)
        else:
            with pytest.raises(Error, match="stored no origin"):
                mixed.origin(number)


def test_shards_without_origins_are_repaired_as_they_were(add, encode, texts, tmp_path):
    out = tmp_path / "out"
    add("a", texts[:10])
    encode()
    manifest = json.loads((out / "manifest.json").read_bytes())
    del manifest["origins"], manifest["tokenizer"]
    shutil.rmtree(out / "kept-tokenizer")
    for shard in manifest["shards"]:
        del shard["files"][name := shard["name"] + ".origins"]
        (out / name).unlink()
    (out / "manifest.json").write_text(json.dumps(manifest))
    before = contents(out)
    (out / "shard-00000-00000.bin").unlink()
    encode(append=False)
    assert contents(out) == before
