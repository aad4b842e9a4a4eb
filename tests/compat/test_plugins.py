"""The servers' plug-ins, without the servers. scripts/suites/servers runs them in vLLM and SGLang."""

import logging
import os
import pickle
import re
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import transformers

import bytemill
from bytemill.compat import servers

PROJECT = (Path(__file__).parents[2] / "pyproject.toml").read_text()
ENTRY_POINTS = dict(re.findall(r'\[project.entry-points."(.*)"\]\nbytemill = "(.*)"', PROJECT))


@pytest.fixture
def at_exit(monkeypatch, caplog):
    """Turns the plug-ins on for one test, and gives the functions that they would run at exit."""
    functions = []
    monkeypatch.setenv("BYTEMILL_ACCELERATE", "1")
    monkeypatch.setattr(servers, "atexit", type("AtExit", (), {"register": functions.append}))
    caplog.set_level(logging.INFO)
    yield functions
    bytemill.unpatch_transformers()


@pytest.fixture
def model(tmp_path):
    backend = transformers.GPT2Tokenizer(vocab={"a": 0, "b": 1, "ab": 2}, merges=[("a", "b")])
    backend.save_pretrained(tmp_path)
    return str(tmp_path)


def test_without_the_variable_nothing_is_imported():
    assert set(ENTRY_POINTS) == {"vllm.general_plugins", "sglang.srt.plugins"}
    code = f"""
import pkgutil, sys
for name in {list(ENTRY_POINTS.values())}:
    pkgutil.resolve_name(name)()
print(*sys.modules)"""
    environment = {name: value for name, value in os.environ.items() if name != "BYTEMILL_ACCELERATE"}
    modules = set(subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split())
    assert "bytemill.compat.servers" in modules
    assert not modules & {"bytemill._kernels", "numpy", "tokenizers", "transformers"}


def test_one_line_says_that_it_is_on_and_another_gives_the_counts(model, at_exit, caplog):
    EntryPoint("bytemill", ENTRY_POINTS["vllm.general_plugins"], "").load()()
    for _ in range(2):
        assert transformers.AutoTokenizer.from_pretrained(model).encode("abb") == [2, 1]
    assert caplog.record_tuples == [
        ("vllm.bytemill", logging.INFO, f"bytemill is on for {model}, with no prefix cache")
    ]
    at_exit[0]()
    assert "encode_fast=2 encode_original=0" in caplog.messages[1]


def test_one_line_says_why_a_model_is_left_alone(tmp_path, at_exit, caplog, recwarn):
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    servers.vllm()
    transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert caplog.messages == [
        f"bytemill leaves {tmp_path} as it is: ByT5Tokenizer has no tokenizers backend"
    ]
    assert not [warning for warning in recwarn if warning.category is bytemill.TokenizerWarning]


def test_sglangs_workers_start_it_when_they_read_their_settings(model, at_exit):
    (settings, name), _ = servers._wrap_worker_settings(("ports", "arguments", {}), "name")
    assert (pickle.loads(pickle.dumps(settings)), name) == (("ports", "arguments", {}), "name")
    assert bytemill.call_counts(transformers.AutoTokenizer.from_pretrained(model))["encode_original"] == 0


@pytest.mark.parametrize("variable", ["BYTEMILL_ACCELERATE", "BYTEMILL_PREFIX_CACHE"])
def test_a_wrong_value_is_refused_at_the_start(variable, at_exit, monkeypatch):
    monkeypatch.setenv(variable, "maybe")
    with pytest.raises(bytemill.Error, match=f"{variable} takes .*'maybe'"):
        servers.vllm()
