"""Which tokenizers are accelerated, and every way of loading one."""

import json
import shutil

import pytest
import tokenizers
import transformers
from tokenizers import decoders
from transformers import AutoTokenizer

import bytemill
from tests.compat.with_transformers.helpers import agree_on_the_fast_path

pytestmark = pytest.mark.filterwarnings("ignore:.*is ignored when")


def test_another_model_is_left_with_one_warning():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, [], dropout=0.5))
    for tokenizer, reason in [
        (transformers.PreTrainedTokenizerFast(tokenizer_object=backend), "dropout"),
        (transformers.ByT5Tokenizer(), "no tokenizers backend"),
    ]:
        expected = tokenizer.encode("ab")
        with pytest.warns(bytemill.TokenizerWarning, match=reason) as caught:
            assert bytemill.accelerate(tokenizer).encode("ab") == expected
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(TypeError, match="bytemill.load"):
        bytemill.accelerate("gpt2")


def _inside_a_processor(folder):
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"processor_class": "BarkProcessor"}))
    return transformers.AutoProcessor.from_pretrained(folder).tokenizer


WAYS_OF_LOADING = {
    "auto": lambda folder: AutoTokenizer.from_pretrained(folder),
    "fast": lambda folder: transformers.PreTrainedTokenizerFast.from_pretrained(folder),
    "backend": lambda folder: getattr(
        transformers, "TokenizersBackend", transformers.PreTrainedTokenizerFast
    ).from_pretrained(folder),
    "a model's class": lambda folder: transformers.LlamaTokenizerFast.from_pretrained(folder),
    "constructor": lambda folder: transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<unk>"
    ),
    "processor": _inside_a_processor,
}


@pytest.mark.parametrize("way", WAYS_OF_LOADING)
def test_patching_and_undoing_it(small, way, tmp_path, monkeypatch):
    folder, own_stream = shutil.copytree(small, tmp_path / "model"), decoders.DecodeStream
    try:
        bytemill.patch_transformers()
        bytemill.patch_transformers()
        assert decoders.DecodeStream is not own_stream
        fast = WAYS_OF_LOADING[way](folder)
    finally:
        bytemill.unpatch_transformers()
    original = WAYS_OF_LOADING[way](folder)
    assert decoders.DecodeStream is own_stream and not hasattr(original.backend_tokenizer, "_bytemill")
    agree_on_the_fast_path([original, fast], monkeypatch)
