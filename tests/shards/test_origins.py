"""From a row or a token to its document, and from that to its source, file and record."""

import random
import shutil

import numpy as np
import pytest

from bytemill import Corpus
from bytemill.shards import mix_shards, open_rows, open_shards, pack_shards, write_shards
from tests.corpus.helpers import json_lines, parquet, zstd
from tests.shards.helpers import FORMATS


@pytest.mark.parametrize("seed", range(5))
def test_origins_hold_through_mix_and_pack(seed, gpt2, tmp_path):
    generator, expected = random.Random(seed), {}
    for source in ("web", "code"):
        (tmp_path / source).mkdir()
        for name in ("a.jsonl", "b.jsonl.zst", "c.parquet", "d.jsonl", "e.txt"):
            size = {"d.jsonl": 0, "e.txt": 1}.get(name, generator.randint(1, 60))
            path = tmp_path / source / name
            texts = [f"{source} {name} {n}" + " a" * generator.choice([0, 5, 400]) for n in range(size)]
            texts = [None if size > 1 and generator.random() < 0.1 else text for text in texts]
            expected |= {
                text: (str(path), n, str(tmp_path / f"{source}-ids")) for n, text in enumerate(texts)
            }
            data = json_lines(texts)
            if name == "c.parquet":
                data = parquet({"text": texts}, row_group_size=7)
            path.write_bytes(
                {"b.jsonl.zst": zstd.compress(data), "e.txt": "".join(texts[:1] * (size == 1)).encode()}.get(
                    name, data
                )
            )
        corpus = Corpus(tmp_path / source, on_error="skip")
        write_shards(
            corpus, gpt2, tmp_path / f"{source}-ids", format=FORMATS[seed], shard_size=300, unit_size=4000
        )

    def check(folder):
        shards = open_shards(tmp_path / folder)
        found = {gpt2.decode(ids[:-1]): (*shards.origin(n), shards.source(n)) for n, ids in enumerate(shards)}
        assert found and found.items() <= expected.items()

    check("web-ids")
    mix_shards([tmp_path / "web-ids", tmp_path / "code-ids"], tmp_path / "mix", shard_size=999, holdout=0.2)
    shutil.rmtree(tmp_path / "web-ids")
    mix_shards([tmp_path / "mix/validation", tmp_path / "mix/train"], tmp_path / "again")
    pack_shards(tmp_path / "again/train", tmp_path / "rows", length=512)
    for folder in ("mix/train", "mix/validation", "again/train", "rows"):
        check(folder)

    for rows in (open_rows(tmp_path / "rows"), open_rows(tmp_path / "mix/train", length=100)):
        owners = np.repeat(np.arange(len(rows.shards)), [len(ids) for ids in rows.shards])
        found = np.concatenate([rows.documents(row) for row in range(len(rows))])
        assert (found[found >= 0] == owners[: (found >= 0).sum()]).all()
        assert [rows.shards.document_at(offset) for offset in range(0, len(owners), 7)] == owners[
            ::7
        ].tolist()


def test_a_text_that_is_split_among_units_is_one_record(gpt2, sample_text, tmp_path):
    (tmp_path / "a.txt").write_text(sample_text[:9000], encoding="utf-8")
    (tmp_path / "b.txt").write_text("short")
    write_shards(Corpus(tmp_path), gpt2, tmp_path / "out", unit_size=2000)
    shards = open_shards(tmp_path / "out")
    assert [shards.origin(n) for n in range(len(shards))] == [(str(tmp_path / f"{n}.txt"), 0) for n in "ab"]


def test_many_documents_take_few_bits(gpt2, tmp_path):
    write_shards(map(str, range(70_000)), gpt2, tmp_path / "ids")
    mix_shards([tmp_path / "ids"], tmp_path / "mix")
    mixed = open_shards(tmp_path / "mix/train")
    for number in [*range(0, 70_000, 997), 4095, 4096, 65_535, 65_536, -1]:
        assert mixed.origin(number) == ("<documents>", int(gpt2.decode(mixed[number][:-1])))
    assert (tmp_path / "ids/shard-00000-00000.origins").stat().st_size == 18 * 9
    assert (tmp_path / "mix/train/train-00000.origins").stat().st_size < 70_000 * 17.1 / 8
