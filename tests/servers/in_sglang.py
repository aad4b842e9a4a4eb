"""SGLang's own classes with the plug-in against the same without. Its server does not start on the CPU."""

import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from sglang.srt.managers import multi_tokenizer_mixin
from sglang.srt.managers.detokenizer_manager import DetokenizerManager
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.plugins import load_plugins
from sglang.srt.utils.hf_transformers.tokenizer import get_tokenizer

import bytemill
from tests.servers.samples import LONG, MODEL, TEXTS


@pytest.fixture(scope="module")
def both():
    original = get_tokenizer(MODEL)
    os.environ["BYTEMILL_ACCELERATE"] = "1"
    load_plugins()
    assert not hasattr(original._tokenizer, "_bytemill")
    return original, get_tokenizer(MODEL)


def agreed(both, call, *counted):
    """The result, which must be the same, and have raised just these of the counts."""
    before = bytemill.call_counts(both[1])
    expected = call(both[0])
    assert call(both[1]) == expected
    assert {name for name, count in bytemill.call_counts(both[1]).items() if count > before[name]} == {
        *counted
    }
    return expected


def made_without_sockets(kind, **attributes):
    manager = object.__new__(kind)
    vars(manager).update(attributes)
    return manager


def test_the_tokenizer_manager(both):
    def tokenize(tokenizer):
        manager = made_without_sockets(
            TokenizerManager,
            tokenizer=tokenizer,
            async_dynamic_batch_tokenizer=None,
            model_config=SimpleNamespace(is_embedding_gemma=False),
        )
        inputs = [TEXTS[1], TEXTS, TEXTS * 4, LONG[:30_000], LONG[:31_000]]
        found = [asyncio.run(manager._tokenize_texts(texts)) for texts in inputs]
        return found, asyncio.run(manager._tokenize_texts([TEXTS[:2], TEXTS[2:]] * 4, is_cross_encoder=True))

    agreed(both, tokenize, "encode_fast")


def test_a_chat_with_tools(both):
    messages = [{"role": "user", "content": TEXTS[1]}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]
    agreed(both, lambda t: t.apply_chat_template(messages, tools=tools, return_dict=False), "encode_fast")


@pytest.mark.parametrize("row_by_row", [False, True])
def test_streaming_through_the_detokenizer_manager(both, row_by_row):
    rows = [both[0].encode(text * 30)[:60] for text in TEXTS]

    def stream(tokenizer):
        manager = made_without_sockets(
            DetokenizerManager,
            tokenizer=tokenizer,
            vocab_size=len(tokenizer),
            decode_status={},
            disable_tokenizer_batch_decode=row_by_row,
        )
        steps = []
        for at in range(5, 60):
            output = SimpleNamespace(
                rids=["a", "b", "c", "d"],
                decoded_texts=[""] * 4,
                decode_ids=[ids[0 if at == 5 else at : at + 1] for ids in rows],
                read_offsets=[5] * 4,
                finished_reasons=[{"type": "length"} if at == 59 else None] * 4,
                no_stop_trim=[False] * 4,
                skip_special_tokens=[True, False, True, False],
                spaces_between_special_tokens=[True] * 4,
            )
            steps.append(manager._decode_batch_token_id_output(output))
        return steps

    assert "中文字" in "".join(step[1] for step in agreed(both, stream, "decode_fast"))


def test_a_tokenizer_worker_which_loads_no_plugins(both):
    """A new process takes a worker's first two steps, with the settings that the main process wrote."""
    memory = multi_tokenizer_mixin.write_data_for_multi_tokenizer("ports", "arguments", {})
    code = f"""
import bytemill
from sglang.srt.managers.multi_tokenizer_mixin import read_from_shared_memory
from sglang.srt.utils.hf_transformers.tokenizer import get_tokenizer
assert read_from_shared_memory({memory.name!r}) == ("ports", "arguments", {{}})
tokenizer = get_tokenizer({MODEL!r})
assert tokenizer.encode("Hello") and bytemill.call_counts(tokenizer)["encode_fast"]"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=600)
