"""Plain and accelerated tokenizers in pairs. scripts/test runs this folder under transformers 4 and 5."""

import json
import re
import shutil

import pytest

from tests.compat.with_transformers.helpers import load_both

TEMPLATE = (
    "{% for m in messages %}{{ eos_token + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ eos_token }}assistant\n{% endif %}"
)
MODELS = {
    "gpt2": {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<|endoftext|>"},
    "smollm2": {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"},
    "roberta": {"tokenizer_class": "RobertaTokenizer"},
    "qwen": {"tokenizer_class": "Qwen2Tokenizer"},
    "mistral": {"tokenizer_class": "LlamaTokenizer", "pad_token": "<unk>", "add_bos_token": True},
}
# Folders as they are published: WordPiece, and Unigram with Precompiled.
PUBLISHED = ["all-MiniLM-L6-v2", "t5-small"]


@pytest.fixture(scope="session")
def folders(vocabularies, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in MODELS}
    for name, folder in folders.items():
        (folder / "tokenizer.json").symlink_to(vocabularies / f"{name}.json")
        settings = {**MODELS[name], "chat_template": TEMPLATE, "model_max_length": 64}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    for name in PUBLISHED:
        folders[name] = shutil.copytree(
            vocabularies / "models" / name, tmp_path_factory.mktemp(name) / "model"
        )
        (folders[name] / "chat_template.jinja").write_text(TEMPLATE.replace("eos_token", "pad_token"))
    return folders


@pytest.fixture(scope="module", params=[*MODELS, *PUBLISHED])
def both(request, folders):
    return load_both(folders[request.param])


@pytest.fixture(scope="session")
def small(folders, tmp_path_factory):
    """Mistral with its first tokens and its letters, so that loading and copying take no time."""
    folder = tmp_path_factory.mktemp("small")
    file = json.loads((folders["mistral"] / "tokenizer.json").read_bytes())
    model = file["model"]
    tokens = [token for token, id in model["vocab"].items() if id < 1500 or re.fullmatch("[!-~▁]", token)]
    model["vocab"] = vocab = {token: id for id, token in enumerate(tokens)}
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    model["merges"] = [pair for pair in pairs if all(token in vocab for token in (*pair, "".join(pair)))]
    (folder / "tokenizer.json").write_text(json.dumps(file))
    shutil.copy(folders["mistral"] / "tokenizer_config.json", folder)
    return folder


@pytest.fixture
def own(small):
    """A pair that the test may change."""
    return load_both(small)
