"""A model's folder without weights, which is all that a server's front end reads.

python -m benchmarks.chat_model FOLDER writes Qwen's vocabulary there, with Qwen 2.5's chat template.
"""

import json
import sys
from pathlib import Path

CONTEXT = 1 << 18
START, END = "<|im_start|>", "<|im_end|>"


def write(folder: Path, vocabulary: Path) -> None:
    """Any tokenizer.json, with ChatML's two special tokens added."""
    file = json.loads(vocabulary.read_bytes())
    size = 1 + max(*file["model"]["vocab"].values(), *(token["id"] for token in file["added_tokens"]))
    present = {token["content"] for token in file["added_tokens"]}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    for id, content in enumerate((name for name in (START, END) if name not in present), size):
        file["added_tokens"].append({"id": id, "content": content, "special": True, **flags})
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END, "model_max_length": CONTEXT}
    model = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": size + 2,
        "max_position_embeddings": CONTEXT,
        "dtype": "bfloat16",
        "transformers_version": "5.0.0",
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, fields in ("tokenizer", file), ("tokenizer_config", settings), ("config", model):
        (folder / f"{name}.json").write_text(json.dumps(fields))


if __name__ == "__main__":
    from scripts.data import make_templates, make_vocabularies

    write(Path(sys.argv[1]), make_vocabularies.fetch() / "qwen.json")
    Path(sys.argv[1], "chat_template.jinja").write_bytes(
        (make_templates.fetch() / "qwen2_5.jinja").read_bytes()
    )
