"""vLLM's front end with the plug-in (port 8001) against one without (8002), and its detokenizer likewise."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest

import bytemill
from tests.servers.samples import LONG, MODEL, TEXTS

CHAT, COMPLETION = "/v1/chat/completions/render", "/v1/completions/render"
MESSAGES = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(TEXTS[:3])]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Météo", "parameters": SCHEMA}}]
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "北京"}'}}
TOOL_TURNS = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "9°"},
]
REQUESTS = {
    "chat": (CHAT, {"messages": MESSAGES}),
    "chat, streamed": (CHAT, {"messages": MESSAGES, "stream": True, "stop": ["🙂"]}),
    "chat, continued": (
        CHAT, {"messages": MESSAGES[:2], "continue_final_message": True, "add_generation_prompt": False},
    ),
    "chat with offsets": (CHAT, {"messages": MESSAGES, "return_token_offsets": True}),
    "chat, truncated": (CHAT, {"messages": MESSAGES, "truncate_prompt_tokens": 9}),
    "tools": (CHAT, {"messages": MESSAGES + TOOL_TURNS, "tools": TOOLS, "tool_choice": "none"}),
    "completion": (COMPLETION, {"prompt": TEXTS[1]}),
    "completions": (COMPLETION, {"prompt": TEXTS}),
    "completion of ids": (COMPLETION, {"prompt": [9707, 11, 1879], "echo": True}),
    "offsets": (COMPLETION, {"prompt": TEXTS, "return_token_offsets": True}),
    "offsets, truncated": (
        COMPLETION, {"prompt": TEXTS, "return_token_offsets": True, "truncate_prompt_tokens": 7},
    ),
    "truncated on the right": (
        COMPLETION, {"prompt": LONG[:20_000], "truncate_prompt_tokens": 50, "truncation_side": "right"},
    ),
    "tokenize": ("/tokenize", {"prompt": TEXTS[1], "return_token_strs": True}),
    "tokenize a chat": ("/tokenize", {"messages": MESSAGES, "tools": TOOLS}),
    "tokenize nothing": ("/tokenize", {"prompt": ""}),
    "detokenize": ("/detokenize", {"tokens": [9707, 11, 151645, 160, 1879]}),
    "detokenize many": ("/detokenize", {"tokens": list(range(0, 150_000, 97))}),
}  # fmt: skip
MISTAKES = {
    "too long": (COMPLETION, {"prompt": "1" * 300_000}),
    "a lone surrogate": (COMPLETION, {"prompt": "a\ud800"}),
    "an id that is no token": ("/detokenize", {"tokens": [9707, 10**7]}),
}


def without_request_ids(fields):
    return {name: value for name, value in fields.items() if name != "request_id"}


def post(port, path, body):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    return response.status, json.loads(response.read(), object_hook=without_request_ids)


def agreed(path, body):
    expected = post(8002, path, body)
    assert post(8001, path, body) == expected
    return expected


def test_only_the_server_with_the_variable_speaks_of_bytemill():
    logs = {name: Path(os.environ["LOGS"], f"{name}.log").read_text() for name in ("bytemill", "plain")}
    assert logs["bytemill"].count("bytemill is on for") == 1 and "bytemill leaves" not in logs["bytemill"]
    assert "bytemill is on" not in logs["plain"]


@pytest.mark.parametrize("name", REQUESTS)
def test_responses_are_the_same(name):
    status, response = agreed(*REQUESTS[name])
    assert status == 200, response
    assert "offsets" not in name or "[0, " in json.dumps(response)


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_get_the_same_response(name):
    status, _ = agreed(*MISTAKES[name])
    assert status != 200 or name == "an id that is no token"


def test_many_growing_conversations_at_once():
    def converse(user):
        messages = [{"role": "system", "content": LONG[:12_000]}]
        for turn in range(4):
            messages.append({"role": "user", "content": f"{LONG[9000 * user + turn :][:3000]}{TEXTS[turn]}"})
            assert agreed(CHAT, {"messages": messages})[0] == 200

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(converse, range(12)))


def test_streaming_through_the_detokenizer(monkeypatch):
    """`vllm serve` does not start on the CPU, so this runs the classes that it streams with."""
    from vllm import SamplingParams, plugins
    from vllm.tokenizers import get_tokenizer
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    def stream(tokenizer):
        pieces = []
        for text in TEXTS:
            ids = tokenizer.encode(text * 3)
            for skip, spaces, start in [(True, True, 1), (False, True, 4), (False, False, len(ids) // 2)]:
                settings = SamplingParams(skip_special_tokens=skip, spaces_between_special_tokens=spaces)
                request = SimpleNamespace(
                    request_id="", prompt_token_ids=ids[:start], sampling_params=settings
                )
                detokenizer = IncrementalDetokenizer.from_new_request(tokenizer, request)
                for id in ids[start:]:
                    detokenizer.update([id], False)
                    pieces.append(detokenizer.get_next_output_text(False, delta=True))
        return pieces

    expected = stream(get_tokenizer(MODEL))
    monkeypatch.setenv("BYTEMILL_ACCELERATE", "1")
    monkeypatch.setattr(plugins, "plugins_loaded", False)
    plugins.load_general_plugins()
    fast = get_tokenizer(MODEL)
    assert stream(fast) == expected and "中文字" in "".join(expected)
    counts = bytemill.call_counts(fast)
    assert (counts["stream_fast"], counts["stream_original"]) == (len(expected), 0)
