"""`device` as users give it: the same results and errors, and what is missing or refused."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pytest
import tokenizers
from tokenizers import models, pre_tokenizers

import bytemill
from bytemill.runtime.gpu import cuda, workspaces
from bytemill.runtime.gpu.workspaces import MOST_WORKSPACES, Sizes, Workspace
from bytemill.shards import write_shards
from tests.corpus.helpers import json_lines, zstd
from tests.runtime.gpu.support import ON_CARD, load
from tests.shards.helpers import contents

played = pytest.mark.skipif(ON_CARD, reason="it looks into the stand-in")


@pytest.fixture
def rounds(monkeypatch):
    """The size of each round that runs, after the check at first use."""
    sizes, run = [], Workspace.run

    def noting(workspace, tables, size, *rest):
        sizes.append(size)
        return run(workspace, tables, size, *rest)

    monkeypatch.setattr(Workspace, "run", noting)
    return sizes


@pytest.fixture
def texts(sample_documents):
    return [text[:3000] for text in sample_documents[:30]] + ["", "a<|endoftext|>b"]


@pytest.fixture
def corpus(tmp_path, texts):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.jsonl").write_bytes(json_lines(texts))
    (folder / "b.jsonl.zst").write_bytes(zstd.compress(json_lines(texts[::-1])))
    return folder


def fresh(vocabularies):
    return bytemill.load(vocabularies / "gpt2.json")


def byte_level(pre_tokenizer=None, merges=(), **options):
    tokens = [*pre_tokenizers.ByteLevel.alphabet(), *map("".join, merges), "<s>"]
    vocabulary = {token: id for id, token in enumerate(dict.fromkeys(tokens))}
    made = tokenizers.Tokenizer(models.BPE(vocabulary, list(merges), **options))
    made.pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.add_special_tokens(["<s>"])
    return made


def before_byte_level(step, **options):
    options = {"add_prefix_space": False, "use_regex": False} | options
    return pre_tokenizers.Sequence([step, pre_tokenizers.ByteLevel(**options)])


@pytest.mark.parametrize("name", ["gpt2.json", "qwen.json"])
def test_encode_batch_gives_the_same_arrays(name, vocabularies, texts, corpus, rounds):
    tokenizer = load(vocabularies / name)
    tokenizer.encode_batch([], device="cuda", threads=2)
    for make in (list, iter, pyarrow.array, lambda _: bytemill.Corpus(corpus)):
        for options in ({}, {"allow_special": True, "add_special_tokens": True}):
            rounds.clear()
            ours = tokenizer.encode_batch(make(texts), device="cuda:0", threads=2, **options)
            right = tokenizer.encode_batch(make(texts), **options)
            assert ours.ids.dtype == right.ids.dtype and sum(rounds) > 30_000
            assert np.array_equal(ours.ids, right.ids) and np.array_equal(ours.offsets, right.offsets)


def test_a_special_token_that_is_a_whole_piece_is_made_only_where_it_is_allowed():
    made = byte_level(before_byte_level(pre_tokenizers.Digits()), ignore_merges=True)
    made.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer = bytemill.load(made)
    found = [tokenizer.encode_batch(["<S>"], allow_special=allow, device="cuda") for allow in (False, True)]
    assert [len(tokens.ids) for tokens in found] == [3, 1]
    assert [tokens.ids.tolist() for tokens in found] == [
        tokenizer.encode_list("<S>", allow_special=allow) for allow in (False, True)
    ]


def test_shards_have_the_same_bytes(gpt2, corpus, texts, tmp_path, rounds):
    for name, make in (("files", lambda: bytemill.Corpus(corpus)), ("given", lambda: texts)):
        options = {"format": "megatron", "shard_size": 9000, "threads": 2}
        write_shards(make(), gpt2, tmp_path / name / "cpu", **options)
        gpt2.encode_batch([], device="cuda", threads=2)
        rounds.clear()
        write_shards(make(), gpt2, tmp_path / name / "cuda", device="cuda", **options)
        assert (
            contents(tmp_path / name / "cuda") == contents(tmp_path / name / "cpu") and sum(rounds) > 30_000
        )


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_job_goes_on_on_the_other_device(devices, gpt2, corpus, tmp_path):
    def write(name, **options):
        options |= {"shard_size": 5000, "unit_size": 40_000, "threads": 1}
        return write_shards(bytemill.Corpus(corpus), gpt2, tmp_path / name, **options)

    def stop_soon(stage, done, total, *unit):
        if done > total // 2:
            raise KeyboardInterrupt

    write("whole")
    with pytest.raises(KeyboardInterrupt):
        write("resumed", device=devices[0], progress=stop_soon)
    assert list((tmp_path / "resumed").glob("*.bin"))
    write("resumed", device=devices[1])
    for rank, device in enumerate(devices):
        write("ranks", device=device, rank=rank, world_size=2)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole") == contents(tmp_path / "ranks")


def test_the_commands(in_process, vocabularies, corpus, tmp_path, rounds):
    given = [corpus, "-t", vocabularies / "gpt2.json", "--threads=2"]
    counted = in_process("count", *given, "--json").out
    assert not rounds
    assert in_process("count", *given, "--json", "--device", "cuda").out == counted
    assert sum(rounds) > json.loads(counted)["bytes"]
    in_process("encode", *given, "-o", "cpu")
    in_process("encode", *given, "-o", "cuda", "--device=cuda")
    assert contents(tmp_path / "cpu") == contents(tmp_path / "cuda")

    (corpus / "c.jsonl").write_bytes(b'{"text": "good"}\n{"text": "b\xffd"}\n')
    (bad := tmp_path / "bad.txt").write_bytes(b"one\ntwo \xff\n")
    for path, place in ((corpus, "c.jsonl"), (bad, "bad.txt")):
        errors = [
            in_process("count", path, *given[1:], "--device", on, fails=True).err for on in ("cpu", "cuda")
        ]
        assert errors[0] == errors[1] and place in errors[0]


def test_what_a_gpu_does_not_do_is_refused_by_name(gpt2, in_process, vocabularies, corpus, tmp_path):
    for device in ("gpu", "cuda:", "cuda:-1", "", None, 0):
        with pytest.raises(bytemill.Error, match="device must be cpu, cuda or cuda:N"):
            gpt2.encode_batch(["a"], device=device)
    for option, value in (("limit", 0), ("spans", "char")):
        with pytest.raises(bytemill.Error, match=f"{option} works only on the processor"):
            gpt2.encode_batch(["a"], device="cuda", **{option: value})
    with pytest.raises(bytemill.Error, match="encoded already, so device"):
        write_shards(gpt2.encode_batch(["a"]), gpt2, tmp_path / "out", device="cuda")
    given = [corpus, "-t", vocabularies / "gpt2.json"]
    for command in (["count"], ["encode", "-o", "out"]):
        said = in_process(*command, *given, "--device=cuda", "--chat", fails=True).err
        assert "--chat works only on the processor: leave out --device" in said
    said = in_process("encode", "-o", "out", *given, "--device=cuda:1", "--ray=auto", fails=True).err
    assert "Ray chooses the cards" in said and not (tmp_path / "out").exists()


def test_other_tokenizers_are_refused_by_name():
    split, regex = pre_tokenizers.Split, tokenizers.Regex
    after = pre_tokenizers.Sequence([pre_tokenizers.ByteLevel(False), pre_tokenizers.Digits()])
    kinds = {
        "a WordPiece model": tokenizers.Tokenizer(models.WordPiece({"[UNK]": 0})),
        "a Unigram model": tokenizers.Tokenizer(models.Unigram([("a", 0.0)], 0)),
        "BPE over characters": tokenizers.Tokenizer(models.BPE({"a": 0}, [])),
        "end_of_word_suffix": byte_level(end_of_word_suffix="</w>"),
        "add_prefix_space": byte_level(before_byte_level(pre_tokenizers.Digits(), add_prefix_space=True)),
        "a split after ByteLevel": byte_level(after),
        "needs backtracking": byte_level(before_byte_level(split(regex(r"(?<=ab)c+"), "isolated"))),
        "a special token that its merges can make": byte_level(merges=[("<", "s"), ("<s", ">")]),
    }
    for reason, made in kinds.items():
        with pytest.raises(bytemill.UnsupportedError, match=f"GPU does not take .*{reason}"):
            load(made).encode_batch(["a"], device="cuda")


def test_the_processor_imports_none_of_it(vocabularies, corpus, tmp_path):
    script = f"""
import sys, bytemill, bytemill.cli, bytemill.shards
tokenizer, corpus = bytemill.load({str(vocabularies / "gpt2.json")!r}), bytemill.Corpus({str(corpus)!r})
tokenizer.encode_batch(corpus, device="cpu")
bytemill.shards.write_shards(corpus, tokenizer, {str(tmp_path / "out")!r})
assert not [name for name in sys.modules if name.startswith(("cupy", "bytemill.runtime.gpu"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_card_that_is_not_there(gpt2):
    with pytest.raises(bytemill.Error, match="device='cuda:99' needs a card of that number"):
        gpt2.encode_batch(["a"], device="cuda:99")


@played
def test_the_error_says_what_is_missing(cupy, gpt2, monkeypatch, tmp_path):
    def failing(error):
        def fail(*arguments):
            raise error

        return fail

    monkeypatch.setattr(workspaces, "_opened", {})
    runtime, error = cupy.cuda.runtime, cupy.CUDARuntimeError
    for owner, name, stand_in, said in (
        (runtime, "driverGetVersion", lambda: 0, "needs NVIDIA's driver"),
        (runtime, "getDeviceCount", failing(error(35)), "needs a newer NVIDIA driver"),
        (runtime, "getDeviceCount", failing(error(100)), "needs a card"),
        (runtime, "getDeviceCount", failing(error(3)), "spawn"),
        (cupy.cuda.nvrtc, "getVersion", failing(RuntimeError()), r"needs NVRTC.*\[cuda\]"),
        (cupy.cuda, "Memory", failing(error(2)), "out of memory"),
    ):
        with monkeypatch.context() as patch, pytest.raises(bytemill.Error, match=said):
            patch.setattr(owner, name, stand_in)
            write_shards(["a"], gpt2, tmp_path / "out", device="cuda")
        assert not (tmp_path / "out").exists()
    monkeypatch.setattr(workspaces, "_opened", {})
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(bytemill.Error, match=r"needs CuPy: .*pip install '\.\[cuda\]'"):
        gpt2.encode_batch(["a"], device="cuda")


def test_a_difference_at_first_use_is_an_error(vocabularies, monkeypatch):
    run = Workspace.run

    def spoiling(*arguments):
        results = run(*arguments)
        results[-2] ^= 1
        return results

    monkeypatch.setattr(Workspace, "run", spoiling)
    tokenizer = fresh(vocabularies)
    for _ in range(2):
        with pytest.raises(bytemill.Error, match="other ids than the processor"):
            tokenizer.encode_batch(["a"], device="cuda")


@played
def test_another_card_is_used_and_the_callers_is_kept(cupy, gpt2, monkeypatch):
    monkeypatch.setattr(workspaces, "_opened", {})
    cupy.cuda.runtime.setDevice(0)
    assert gpt2.encode_batch(["Hello world"], device="cuda:1", threads=1).ids.tolist() == [15496, 995]
    assert set(cupy.launches) == {1} and cupy.cuda.runtime.getDevice() == 0


@played
def test_the_cards_memory_is_bounded(cupy, gpt2, monkeypatch):
    before = cupy.allocated()
    one = workspaces.Gpu(cuda.Card(0), Sizes())
    one.make_room_for(1)
    assert MOST_WORKSPACES * (cupy.allocated() - before) < 3.2e9

    small = workspaces.Gpu(cuda.Card(0), Sizes(most_bytes=1 << 14, slots=64))
    monkeypatch.setattr(workspaces, "_opened", {0: small})
    tokenizer = bytemill.Tokenizer(gpt2.spec)
    tokenizer.encode_batch([], device="cuda", threads=100)
    monkeypatch.setattr(cupy.cuda, "Memory", None)
    monkeypatch.setattr(cupy.cuda, "PinnedMemory", None)
    assert len(tokenizer.encode_batch(["a b " * 50_000], device="cuda", threads=200).ids) == 100_001
    assert small.workspace_count == MOST_WORKSPACES


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_is_told_to_spawn_and_can_use_the_processor(gpt2, monkeypatch):
    def child():
        with pytest.raises(bytemill.Error, match="spawn"):
            gpt2.encode_batch(["a"], device="cuda")
        assert gpt2.encode_batch(["a"]).ids.tolist() == [64]

    gpt2.encode_batch(["a"], device="cuda", threads=1)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_byte_without_a_token_is_the_same_error(vocabularies):
    smollm2, texts = bytemill.load(vocabularies / "smollm2.json"), ["fine", "a\x04b"]
    assert smollm2.encode_batch(texts[:1], device="cuda").to_lists() == [smollm2.encode_list("fine")]
    with pytest.raises(bytemill.InvalidTextError, match=r"document 1, byte 1: .* 0x04"):
        smollm2.encode_batch(texts, device="cuda")


def test_a_lock_that_ctrl_c_left_held_stops_no_thread():
    gpu = workspaces.open_gpu(0)
    gpu._growing.acquire()
    gpu.make_room_for(1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(
            lambda: gpu._growing.acquire(blocking=False) and not gpu._growing.release()
        ).result()
