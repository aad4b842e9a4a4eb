"""Resized models of each layout give the old logits in transformers. scripts/suites/training has torch."""

import pytest

import bytemill
from tests.adapting.helpers import assert_same_logits

pytestmark = pytest.mark.slow
TEXT = "the value of an expression is an object"
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
BART = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}


@pytest.mark.parametrize(
    ("kind", "task", "settings"),
    [
        ("llama", "CausalLM", SIZES | {"tie_word_embeddings": False}),
        ("llama", "CausalLM", SIZES | {"tie_word_embeddings": True, "intermediate_size": 640}),
        ("gpt2", "CausalLM", SIZES),
        ("gpt_neox", "CausalLM", SIZES),
        ("phi", "CausalLM", SIZES),
        ("bert", "MaskedLM", SIZES),
        ("modernbert", "MaskedLM", SIZES | {"cls_token_id": 599, "sep_token_id": 599}),
        ("bart", "Seq2SeqLM", BART | {"decoder_start_token_id": 599, "forced_eos_token_id": 599}),
        ("t5", "Seq2SeqLM", {"d_model": 16, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 599}),
    ],
)
def test_kept_tokens_keep_their_logits(sample_documents, tmp_path, kind, task, settings):
    torch = pytest.importorskip("torch")
    import transformers

    old = bytemill.train([*sample_documents[:9], *[TEXT] * 50], 600, special_tokens=["<|endoftext|>"])
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 599)
    config = transformers.AutoConfig.for_model(kind, vocab_size=640, **ids, **settings)
    auto_class = getattr(transformers, f"AutoModelFor{task}")
    torch.manual_seed(0)
    model = auto_class.from_config(config, dtype=torch.bfloat16)
    for values in model.state_dict().values():  # A bias of zeros would hide a row in the wrong place.
        values.normal_(std=0.3)
    model.save_pretrained(source := tmp_path / "old", max_shard_size="22KB")
    old.save(source)

    new = bytemill.train(["Привет, мир"], 310, extend=bytemill.prune(old, [TEXT], 300), scripts=["Cyrillic"])
    bytemill.resize(source, new, tmp_path / "new")
    resized = assert_same_logits(auto_class, source, tmp_path / "new", TEXT)
    assert resized.config.eos_token_id == new.eos_id == 299
