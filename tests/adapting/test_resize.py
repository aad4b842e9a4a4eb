"""`resize` without torch, on models of a few random tensors."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import bytemill
from bytemill.adapting.rows import RowMap
from bytemill.adapting.safetensors import TensorFile, as_stored
from tests.adapting.helpers import quietly, read_tensors, write_tensors

OLD, ROWS = 600, 640
RUSSIAN = ["Привет, мир! Сегодня хорошая погода, и мир приветлив."] * 3
END, TURN = "<|end|>", "<|turn|>"


@pytest.fixture(scope="module")
def old(sample_documents):
    return bytemill.train(
        [text for text in sample_documents[:20] if text.isascii()], OLD, special_tokens=[END, TURN]
    )


@pytest.fixture(scope="module")
def new(old):
    small = bytemill.prune(old, ["the value of a class is an object"], 400)
    return bytemill.train(RUSSIAN, 431, extend=small, scripts=["Cyrillic"], special_tokens=["<think>"])


def random(*shape, dtype=np.float32):
    values = np.random.default_rng(len(shape) + shape[0]).normal(size=shape).astype(np.float32)
    return (values.view(np.uint32) >> 16).astype(dtype) if dtype == np.uint16 else values.astype(dtype)


@pytest.fixture
def model(old, tmp_path):
    """Writes the folder `tmp_path / "model"`, with further tensors and settings."""

    def write(more=None, dtype=np.float32, **settings):
        old.save(folder := tmp_path / "model")
        tensors = {"model.embed_tokens.weight": random(ROWS, 6, dtype=dtype), "model.norm.weight": random(6)}
        write_tensors(folder / "model.safetensors", tensors | (more or {}))
        config = {"model_type": "llama", "vocab_size": ROWS, "hidden_size": 6, "eos_token_id": OLD - 2}
        (folder / "config.json").write_text(json.dumps(config | settings))
        return folder

    return write


def read_json(path):
    return json.loads(path.read_bytes())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def floats(values):
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values


@pytest.mark.parametrize(
    ("dtype", "precision"), [(np.float32, 2**-23), (np.float16, 2**-10), (np.uint16, 2**-8)]
)
def test_kept_rows_are_the_same_bits_and_new_ones_are_means(model, old, new, tmp_path, dtype, precision):
    heads = {"lm_head.weight": random(ROWS, 5, dtype=dtype), "lm_head.bias": random(ROWS, dtype=dtype)}
    source = model(heads | {"final_logits_bias": random(1, ROWS, dtype=dtype)}, dtype)
    before = contents(source)
    done = bytemill.resize(source, new, tmp_path / "out")
    assert contents(source) == before
    assert (done.kept, done.new, done.removed) == (400, 31, 200)

    was, now = read_tensors(source), read_tensors(tmp_path / "out")
    assert now["model.norm.weight"].tobytes() == was["model.norm.weight"].tobytes()
    by_text = {old.token_bytes(id): id for id in range(OLD)}
    old_ids = [by_text.get(new.token_bytes(id)) for id in range(431)]
    saved = read_json(tmp_path / "out/token_map.json")
    assert (saved["version"], saved["old_ids"]) == (1, old_ids)
    for name in (*heads, "model.embed_tokens.weight", "final_logits_bias"):
        rows_before, rows = (
            each[name].T if name == "final_logits_bias" else each[name] for each in (was, now)
        )
        assert len(rows) == 431 and rows.dtype == dtype
        for id, old_id in enumerate(old_ids):
            if old_id is not None:
                assert rows[id].tobytes() == rows_before[old_id].tobytes()
                continue
            text = new.token_bytes(id)
            ids = old.encode_list(text) if text.isascii() else list(text)  # No old merge has these bytes.
            assert saved["means"][str(id)] == ids
            mean = floats(rows_before[ids]).astype(np.float64).mean(axis=0)
            np.testing.assert_allclose(floats(np.atleast_1d(rows[id])), mean, precision, 1e-7)
    assert read_json(tmp_path / "out/config.json")["vocab_size"] == 431
    assert quietly(tmp_path / "out").encode_list(RUSSIAN[0]) == new.encode_list(RUSSIAN[0])


def test_bfloat16_rounds_to_the_nearest_and_then_to_even():
    values = 1 + np.array([0.4, 0.5, 0.6, 1.5]) * 2**-7
    assert (as_stored(values, "BF16") - 0x3F80).tolist() == [0, 0, 1, 2]


def test_a_new_token_is_spelled_as_in_the_middle_of_a_text(vocabularies):
    names = "gpt2.json", "mistral-v1.model", "models/all-MiniLM-L6-v2", "models/t5-small"
    gpt2, mistral, bert, t5 = (quietly(vocabularies / name) for name in names)
    new = bytemill.train(["Zorblat Zorblat the the 中"] * 2, 268, pattern="gpt2")

    olds = gpt2, mistral, bert, t5
    maps = {old: (RowMap(old, new, old.vocab_size), old.spec.model.tokens()) for old in olds}

    def spelling(old, text):
        (rows, tokens), id = maps[old], new.token_id(text)
        ids = rows.means[id] if rows.kept[id] is None else [rows.kept[id]]
        return [tokens[id] for id in ids]

    for old, the in ((gpt2, " the"), (mistral, "▁the"), (bert, "the"), (t5, "▁the")):
        assert spelling(old, " the") == [the.encode()]
    for old, start in ((gpt2, " "), (mistral, "▁"), (t5, "▁")):
        assert b"".join(spelling(old, "Zorblat")) == b"Zorblat"
        assert b"".join(spelling(old, " Zorblat")) == f"{start}Zorblat".encode()
    assert all(token.startswith(b"##") for token in spelling(bert, "Zorblat"))
    assert not spelling(bert, " Zorblat")[0].startswith(b"##")
    assert (spelling(mistral, "A"), spelling(mistral, b"\xe4")) == ([b"A"], [b"<0xE4>"])
    assert spelling(mistral, b" \xe4") == ["▁".encode(), b"<0xE4>"]


def test_shards_and_other_files(model, new, tmp_path, in_process):
    source = model({"lm_head.weight": random(ROWS, 6)})
    tensors = read_tensors(source)
    (source / "model.safetensors").unlink()
    shards = {name: f"model-{number}.safetensors" for number, name in enumerate(tensors)}
    for name, shard in shards.items():
        write_tensors(source / shard, {name: tensors[name]})
    totals = {"total_size": 4 * 6 * (2 * ROWS + 1), "total_parameters": 6 * (2 * ROWS + 1)}
    (source / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": totals, "weight_map": shards})
    )
    stale, others = (
        ["pytorch_model.bin", "onnx/model.onnx", "vocab.json"],
        ["LICENSE", "2_Dense/model.safetensors"],
    )
    for name in stale + others:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(name)
    new.save("new")

    printed = in_process("resize", "model", "-t", "new", "-o", "out")
    assert printed.out == "out: 431 rows, 400 kept and 31 new; 200 removed\n"
    assert "onnx, pytorch_model.bin" in printed.err and "still need training" in printed.err
    totals = {"total_size": 4 * 6 * (2 * 431 + 1), "total_parameters": 6 * (2 * 431 + 1)}
    assert read_json(tmp_path / "out/model.safetensors.index.json") == {
        "metadata": totals,
        "weight_map": shards,
    }
    assert sum(each.nbytes for each in read_tensors(tmp_path / "out").values()) == totals["total_size"]
    assert [name for name in stale + others if (tmp_path / "out" / name).exists()] == others


def test_every_token_id_in_the_settings(model, old, new, tmp_path):
    end, turn = new.special_tokens[END], new.special_tokens[TURN]
    gone = next(id for id in range(OLD) if new.token_id(old.token_bytes(id)) is None)
    sounds = {"vocab_size": 1024, "pad_token_id": OLD - 1}
    inner = {"vocab_size": ROWS, "eos_token_id": [OLD - 2, OLD - 1], "num_experts_per_token": OLD - 1}
    source = model(
        text_config=inner,
        audio_config=sounds,
        image_token_index=OLD - 1,
        pad_token_id=ROWS - 1,
        bos_token_id=-1,
    )
    generation = {
        "eos_token_id": [OLD - 1],
        "max_new_tokens": OLD - 1,
        "suppress_tokens": [gone, OLD - 1],
        "bad_words_ids": [[65, gone], [65, OLD - 2]],
        "forced_decoder_ids": [[1, None], [2, OLD - 1]],
        "sequence_bias": [[[OLD - 1], 2.0], [[gone], -1.0]],
        "lang_to_id": {TURN: OLD - 1},
    }
    (source / "generation_config.json").write_text(json.dumps(generation))
    bytemill.resize(source, new, tmp_path / "out")
    assert read_json(tmp_path / "out/config.json") == {
        "model_type": "llama",
        "vocab_size": 432,  # The row of the padding id is no token's, and is carried over.
        "hidden_size": 6,
        "eos_token_id": end,
        "text_config": {"vocab_size": 432, "eos_token_id": [end, turn], "num_experts_per_token": OLD - 1},
        "audio_config": sounds,
        "image_token_index": turn,
        "pad_token_id": 431,
        "bos_token_id": -1,
    }
    assert read_json(tmp_path / "out/generation_config.json") == {
        "eos_token_id": [turn],
        "max_new_tokens": OLD - 1,
        "suppress_tokens": [turn],
        "bad_words_ids": [[65, end]],
        "forced_decoder_ids": [[1, None], [2, turn]],
        "sequence_bias": [[[turn], 2.0]],
        "lang_to_id": {TURN: turn},
    }
    rows = [read_tensors(folder)["model.embed_tokens.weight"] for folder in (source, tmp_path / "out")]
    assert (rows[0][-1] == rows[1][-1]).all()


def test_an_id_goes_to_the_token_with_its_role_or_is_refused(model, tmp_path):
    other = bytemill.train(RUSSIAN, 260, special_tokens=["</s>"])
    bytemill.resize(model(), other, tmp_path / "out")
    assert read_json(tmp_path / "out/config.json")["eos_token_id"] == 259
    with pytest.raises(
        bytemill.Error, match=r"image_token_id in config.json has the token '<\|turn\|>' \(599\)"
    ):
        bytemill.resize(model(image_token_id=OLD - 1), other, tmp_path / "out")


@pytest.mark.parametrize(
    ("tensors", "settings", "message"),
    [
        ({}, {"quantization_config": {"bits": 4}}, "quantized .config.json has a quantization_config"),
        ({"layers.0.mlp.qweight": random(2, dtype=np.int8)}, {}, "quantized .* layers.0.mlp.qweight"),
        ({"lm_head.weight": random(ROWS, 6, dtype=np.int8)}, {}, "lm_head.weight is of the type I8"),
        ({"medusa.0.weight": random(ROWS, 6)}, {}, r"medusa.0.weight, of shape \[640, 6\], cannot be placed"),
        ({"layers.0.mlp.by_token": random(4, OLD)}, {}, "layers.0.mlp.by_token, .* cannot be placed"),
        ({"lm_head.weight": random(6, ROWS)}, {}, "lm_head.weight, .* cannot be placed"),
        ({}, {"vocab_size": 632}, "model.embed_tokens.weight, .* a vocabulary of 632"),
        ({}, {"model_type": "roberta", "pad_token_id": OLD - 1}, "counts positions from its pad_token_id"),
    ],
)
def test_refusals_by_name(model, new, tmp_path, tensors, settings, message):
    with pytest.raises(bytemill.UnsupportedError, match=message):
        bytemill.resize(model(tensors, **settings), new, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("id", ["598", 598.0])
def test_an_id_that_is_no_whole_number_is_not_passed_over(model, new, tmp_path, id):
    with pytest.raises(bytemill.Error, match="config.json has token ids that cannot be read .*598"):
        bytemill.resize(model(eos_token_id=id), new, tmp_path / "out")


def test_a_layer_that_happens_to_have_the_size_of_the_vocabulary(model, new, tmp_path):
    name = "model.layers.0.mlp.up_proj.weight"
    bytemill.resize(model({name: random(ROWS, 6)}, intermediate_size=ROWS), new, tmp_path / "out")
    assert (read_tensors(tmp_path / "out")[name] == random(ROWS, 6)).all()


def test_weights_that_cannot_be_read(model, new, tmp_path):
    weights = (source := model()) / "model.safetensors"
    whole = weights.read_bytes()
    for data, message in [
        (whole[:-1], "is damaged: it has"),
        (whole[:20], "its header cannot be read"),
        (b"", "its header cannot be read"),
        (whole.replace(b"[640, 6]", b"[640, 7]"), "the place of model.embed_tokens.weight"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ]:
        weights.write_bytes(data)
        with pytest.raises(bytemill.Error, match=message):
            bytemill.resize(source, new, tmp_path / "out")
    weights.rename(source / "pytorch_model.bin")
    with pytest.raises(bytemill.UnsupportedError, match=r"only pickled weights \(pytorch_model.bin\)"):
        bytemill.resize(source, new, tmp_path / "out")
    (source / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../other.safetensors"}}')
    with pytest.raises(bytemill.Error, match="no safetensors file beside it"):
        bytemill.resize(source, new, tmp_path / "out")


def test_nothing_is_replaced_unasked_or_left_half_written(model, old, new, tmp_path, monkeypatch):
    source, out = model(), tmp_path / "out"
    for inside in (source, source / "resized"):
        with pytest.raises(bytemill.Error, match="the model's own folder"):
            bytemill.resize(source, new, inside, overwrite=True)
    new.save(tmp_path / "new")
    with pytest.raises(bytemill.Error, match="would overwrite the input"):
        bytemill.resize(source, tmp_path / "new", tmp_path / "new", overwrite=True)

    bytemill.resize(source, old, out)
    bytemill.resize(source, new, out)  # Its own output, unchanged.
    write_tensors(out / "model.safetensors", {"trained": random(3)})
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(bytemill.Error, match="model.safetensors exists: give overwrite=True"):
        bytemill.resize(source, new, out)
    with monkeypatch.context() as patch:
        patch.setattr(TensorFile, "copy", lambda *_: 1 / 0)
        for folder in (out, tmp_path / "fresh"):
            with pytest.raises(ZeroDivisionError):
                bytemill.resize(source, new, folder, overwrite=True)
    assert contents(out) == before and not (tmp_path / "fresh").exists()
    (out / "pytorch_model.bin").write_text("stale")
    bytemill.resize(source, new, out, overwrite=True)
    assert contents(out).keys() == before.keys() and "trained" not in read_tensors(out)


def test_a_tokenizer_that_the_type_s_forced_class_would_misread_is_refused(model, new, tmp_path):
    source, out = model(model_type="qwen2"), tmp_path / "out"
    other = bytemill.train(RUSSIAN, 280, pattern="gpt2", special_tokens=[END])
    with pytest.raises(bytemill.Error, match="every qwen2 model a Qwen2Tokenizer.*any_tokenizer=True"):
        bytemill.resize(source, other, out)
    assert not out.exists()
    assert bytemill.resize(source, other, out, any_tokenizer=True).kept >= 257
    assert bytemill.resize(source, new, out).kept == 400  # It has the model's own pipeline.


def test_the_class_adds_no_token_that_has_no_row(model, tmp_path):
    from transformers import AutoTokenizer

    settings = read_json(path := (source := model(model_type="gpt2")) / "tokenizer_config.json")
    settings["added_tokens_decoder"][str(OLD)] = {"content": "<listed>", "special": True}
    path.write_text(json.dumps(settings | {"tokenizer_class": "GPT2Tokenizer"}))  # with <|endoftext|>
    small = bytemill.prune(quietly(source), ["the value"], 300)
    bytemill.resize(source, small, out := tmp_path / "out")
    loaded = AutoTokenizer.from_pretrained(out)
    assert len(loaded) == len(read_tensors(out)["model.embed_tokens.weight"]) == 300
    assert read_json(out / "token_map.json")["old_ids"][loaded.convert_tokens_to_ids("<listed>")] == OLD


def test_a_tokenizer_trained_like_the_model_keeps_its_ids_in_transformers(model, tmp_path):
    from transformers import AutoTokenizer

    settings = read_json(path := (source := model(model_type="gpt2")) / "tokenizer_config.json")
    path.write_text(json.dumps(settings | {"tokenizer_class": "GPT2Tokenizer"}))
    fresh = bytemill.train([text := "a.\n\nb.\n"], 262, like=quietly(source))
    bytemill.resize(source, fresh, out := tmp_path / "out")
    assert AutoTokenizer.from_pretrained(out).encode(text) == fresh.encode_list(text)


def test_a_model_whose_tokenizer_has_a_class_that_bytemill_does_not_build(model, new, tmp_path):
    ((source := model()) / "tokenizer_config.json").write_text('{"tokenizer_class": "AlbertTokenizer"}')
    with pytest.raises(bytemill.UnsupportedError):
        bytemill.load(source)
    assert bytemill.resize(source, new, tmp_path / "out").kept == 400


def test_one_tensor_is_held_at_a_time(model, new, tmp_path):
    large = np.zeros((ROWS, 8000), np.float32)
    source = model(
        {"lm_head.weight": large, "model.embed_tokens.weight": large, "other.weight": large.ravel()}
    )
    tracemalloc.start()
    bytemill.resize(source, new, tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * large.nbytes


def test_it_imports_no_library_of_models(model, tmp_path):
    code = "import sys, bytemill; bytemill.resize('model', 'model', 'out'); print(*sys.modules)"
    model()
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"torch", "transformers", "safetensors"} & {*modules}
