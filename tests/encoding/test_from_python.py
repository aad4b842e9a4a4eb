"""Iterables and Tokens as documents, slices, and the tokenizer that a folder keeps."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import tokenizers

import bytemill
from bytemill import Error
from bytemill.shards import check_shards, mix_shards, open_shards, pack_shards, write_shards
from tests.shards.helpers import contents, documents


@pytest.mark.parametrize("eot", ["after", "before", "both", "none"])
def test_any_documents_give_the_shards_of_a_corpus(eot, corpus, gpt2, texts, tmp_path):
    def shards(name):
        return {file: data for file, data in contents(tmp_path / name).items() if file.startswith("shard-")}

    options = {"eot": eot, "shard_size": 5000}
    write_shards(documents=corpus, tokenizer=gpt2, output=tmp_path / "files", **options)
    for number, given in enumerate(
        [texts, map(str.encode, texts), pa.array(texts), gpt2.encode_batch(texts)]
    ):
        write_shards(given, gpt2, tmp_path / str(number), **options)
        assert shards(str(number)) == shards("files")


def test_bad_documents(gpt2, cl100k, tmp_path):
    for given, options, kind, message in [
        ("a.jsonl", {}, TypeError, "not str"),
        (["a"] * 99 + [None], {}, TypeError, "document 99 is NoneType"),
        (["a", ["b"]], {}, TypeError, "document 1 is list"),
        ([b"a", b"b\xff"], {}, bytemill.InvalidTextError, "document 1 .* byte 1"),
        ([], {}, Error, "empty"),
        (["a"], {"rank": 0, "world_size": 2}, Error, "rank needs files"),
        (cl100k.encode_batch(["a", " Conveyor"]), {}, Error, "document 1 has the id"),
    ]:
        with pytest.raises(kind, match=message):
            write_shards(given, gpt2, tmp_path, **options)
        assert not contents(tmp_path)


def test_slices(gpt2, texts, tmp_path):
    write_shards(texts, gpt2, tmp_path, shard_size=3000)
    shards, whole = open_shards(tmp_path), documents(tmp_path)
    for span in (np.s_[3:40], np.s_[::-7], np.s_[-5:], np.s_[9:2]):
        part = pickle.loads(pickle.dumps(shards[span]))
        assert [ids.tolist() for ids in part] == whole[span]
        assert [part.origin(n)[1] for n in range(len(part))] == list(range(len(whole)))[span]
    assert shards[10:][::2][1].tolist() == whole[12]


@pytest.mark.parametrize("name", ["r50k_base", "mistral-v1.model"])
def test_the_tokenizer_is_kept_through_mix_and_pack(name, vocabularies, texts, tmp_path):
    tokenizer = bytemill.load(vocabularies / name if "." in name else name)
    write_shards(texts, tokenizer, tmp_path / "ids", format="datatrove")
    mix_shards([tmp_path / "ids"], tmp_path / "mix")
    pack_shards(tmp_path / "mix/train", tmp_path / "rows", length=512)
    kept = open_shards(tmp_path / "rows").tokenizer
    assert kept.encode_batch(texts).to_lists() == tokenizer.encode_batch(texts).to_lists()
    check_shards(tmp_path / "rows", bytemill.load(tmp_path / "rows/kept-tokenizer"))
    # nanotron is told where to find it.
    folder = (tmp_path / "mix/train/train-00000.ds.metadata").read_text().partition("|")[0]
    loaded = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    assert loaded.encode("A mill", add_special_tokens=False).ids == tokenizer.encode_list("A mill")


def test_a_kept_tokenizer_is_checked_and_repaired(corpus, gpt2, tmp_path):
    path = tmp_path / "out/kept-tokenizer/tokenizer.json"
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(Error, match="already holds kept-tokenizer/tokenizer.json"):
        write_shards(corpus, gpt2, tmp_path / "out", overwrite=True)
    path.unlink()
    write_shards(corpus, gpt2, tmp_path / "out")
    path.write_text("{}")
    with pytest.raises(Error, match=r"tokenizer\.json has 2 bytes"):
        check_shards(tmp_path / "out")
    assert write_shards(corpus, gpt2, tmp_path / "out") == check_shards(tmp_path / "out")


def test_shards_of_wordpiece_give_their_tokenizer_without_its_warnings(vocabularies, tmp_path, recwarn):
    minilm = bytemill.load(vocabularies / "models/all-MiniLM-L6-v2")
    write_shards(["Crème"], minilm, tmp_path, eot_token="[SEP]")
    assert recwarn.pop(bytemill.TokenizerWarning)
    recwarn.clear()
    shards = open_shards(tmp_path)
    assert (shards[0].tolist(), shards.tokenizer.decode(shards[0])) == ([13675, 21382, 102], "creme [SEP]")
    assert not [warning for warning in recwarn if warning.category is bytemill.TokenizerWarning]


def test_a_table_is_not_taken_for_the_names_of_its_columns(gpt2, tmp_path):
    import pandas

    columns = {"text": ["a", "b"]}
    for table in (columns, pandas.DataFrame(columns)):
        with pytest.raises(TypeError, match="gives only its keys; pass one of its columns"):
            write_shards(table, gpt2, tmp_path)
    assert write_shards(pandas.DataFrame(columns)["text"], gpt2, tmp_path).documents == 2
