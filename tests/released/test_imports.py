"""Every name that the release cf3c712 exported, or showed in its docs, can still be imported."""

import subprocess
import sys

import pytest

NAMES = {
    "bytemill": "Conversation Corpus Error InvalidTextError StreamDecoder Tally Tokenizer TokenizerWarning "
    "Tokens UnsupportedError accelerate compare compat load patch_transformers shards tally train "
    "unpatch_transformers",
    "bytemill.comparison": "Comparison compare",
    "bytemill.shards": "Manifest Shards check_shards mix_shards open_shards write_shards",
    "bytemill.compat": "rustbpe tiktoken",
    "bytemill.compat.rustbpe": "Tokenizer",
    "bytemill.compat.tiktoken": "Encoding core encoding_for_model encoding_name_for_model get_encoding "
    "list_encoding_names load model registry",
    "bytemill.compat.tiktoken.load": "load_tiktoken_bpe",
}


@pytest.mark.parametrize("module", NAMES)
def test_public_names(module):
    """In a new process, where no earlier import can supply a name or hide a circle."""
    code = f"from {module} import {', '.join(NAMES[module].split())}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
