"""The code blocks of the README and the tutorial run as they are written, in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpus.helpers import json_lines

ROOT = Path(__file__).parents[2]


def program(blocks):
    """One Python program, in which each shell block is a call of bash."""
    lines = []
    for language, code in blocks:
        assert language in ("python", "sh"), f"a block in {language!r} cannot be run"
        shell = f"__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        lines.append(code if language == "python" else shell)
    return "\n".join(lines)


def blocks_of(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"))


def run(blocks, folder, **variables):
    (folder / "examples.py").write_text(program(blocks), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "HF_HUB_OFFLINE": "1", **variables}
    result = subprocess.run(
        [sys.executable, "examples.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def hub_cache(vocabularies, tmp_path):
    """GPT-2's tokenizer as the Hub's client would have cached it."""
    model, commit = tmp_path / "hub/models--openai-community--gpt2", "0" * 40
    for name, data in {
        "refs/main": commit.encode(),
        f".no_exist/{commit}/added_tokens.json": b"",
        f".no_exist/{commit}/special_tokens_map.json": b"",
        f"snapshots/{commit}/tokenizer.json": (vocabularies / "gpt2.json").read_bytes(),
        f"snapshots/{commit}/tokenizer_config.json": b"{}",
        f"snapshots/{commit}/config.json": b'{"model_type": "gpt2"}',
    }.items():
        (model / name).parent.mkdir(parents=True, exist_ok=True)
        (model / name).write_bytes(data)
    return model.parent


def tutorial_without_torch():
    return [
        block for block in blocks_of("docs/tutorial.md") if not re.search(r"(?m)^train\(|torch\.", block[1])
    ]


def test_the_tutorial(tmp_path):
    output = run(tutorial_without_torch(), tmp_path)
    assert "rows of 128" in output and "⟦" in output
    assert "my-tokenizer: 8,192 tokens" in output
    assert len(list(tmp_path.glob("run/train/*.bin"))) == 1


@pytest.mark.slow
def test_both_models_of_the_tutorial_learn(tmp_path):
    pytest.importorskip("torch")
    losses = re.findall(r"(?m)^loss (.*) -> (.*)$", run(blocks_of("docs/tutorial.md"), tmp_path))
    assert len(losses) == 2 and all(float(last) < 0.8 * float(first) for first, last in losses), losses


@pytest.mark.slow
def test_the_recipes_of_the_training_loop(tmp_path):
    """On the tutorial's chats, with a model that is saved as a published one would be."""
    pytest.importorskip("torch")
    given = """
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, TrainingArguments
import functools, trl
__import__("os").rename("chat-rows", "rows")
sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
LlamaForCausalLM(LlamaConfig(vocab_size=tokenizer.vocab_size, **sizes)).save_pretrained("my-tokenizer")
model = AutoModelForCausalLM.from_pretrained("my-tokenizer")
quick = dict(max_steps=1, use_cpu=True, save_strategy="no")
args, done, rank, world_size = TrainingArguments("out", **quick), 2, 1, 32
trl.SFTConfig.__init__ = functools.partialmethod(trl.SFTConfig.__init__, **quick)
"""
    check = "assert loss.isfinite() and step + 1 - done == len(list(loader))"
    output = run(
        [
            *tutorial_without_torch(),
            ("python", given),
            *blocks_of("docs/training-loop.md"),
            ("python", check),
        ],
        tmp_path,
    )
    assert output.count("train_loss") == 2


def test_the_readme(tmp_path, sample_documents, hub_cache):
    # The first block installs the project and runs these very tests.
    (_, installing), *blocks = blocks_of("README.md")
    assert all(os.access(ROOT / line.split()[0], os.X_OK) for line in installing.splitlines())
    (tmp_path / "data").mkdir()
    (tmp_path / "data/text.jsonl").write_bytes(json_lines(sample_documents))
    run(blocks, tmp_path, HF_HUB_CACHE=str(hub_cache))
    assert (tmp_path / "my-tokenizer/tokenizer.json").exists() and list(tmp_path.glob("shards/*.idx"))


def test_a_block_that_fails_is_noticed(tmp_path):
    for block in ("python", "AutoTokenizer"), ("sh", "false | cat\ntrue"):
        with pytest.raises(AssertionError, match="Traceback"):
            run([block], tmp_path)
