"""The three steps on published models. scripts/suites/adapting runs these, with torch and the Hub."""

from pathlib import Path

import pytest

import bytemill
from tests.adapting.helpers import assert_same_logits, quietly

pytestmark = pytest.mark.slow
# The second word has a high id, which pruning changes.
TEXT = "Forget Constantinople. The capital of France is Paris, and the capital of Italy is"


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM"),
        ("openai-community/gpt2", "CausalLM"),
        ("google-bert/bert-base-uncased", "MaskedLM"),
    ],
)
def test_kept_tokens_keep_their_logits(sample_documents, tmp_path, name, task):
    pytest.importorskip("torch")
    import transformers
    from huggingface_hub import hf_hub_download

    new = bytemill.prune(quietly(name), [f"{TEXT} Rome", *sample_documents], 20_000)
    if task == "CausalLM":
        new = bytemill.train(sample_documents, 20_500, extend=new, scripts=["Cyrillic"])
    bytemill.resize(name, new, tmp_path)
    source = Path(hf_hub_download(name, "config.json")).parent
    model = assert_same_logits(getattr(transformers, f"AutoModelFor{task}"), source, tmp_path, TEXT)
    if task == "CausalLM":
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
        assert model.generation_config.eos_token_id == tokenizer.eos_token_id
        made = model.generate(**tokenizer(TEXT, return_tensors="pt"), max_new_tokens=1, do_sample=False)
        assert tokenizer.decode(made[0]) == f"{TEXT} Rome"
