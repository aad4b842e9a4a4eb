"""The names of the files in a model's folder or repository, and which of them hold its tokenizer."""

from collections.abc import Callable
from pathlib import Path

from bytemill.errors import Error

WORD_LIST = "vocab.txt"  # The one format that is known by its name, since any text is a list of lines.
MERGE_LIST = "merges.txt"  # With vocab.json, it counts where none of the files below is found.
# The tokenizer is the first of these that is there.
TOKENIZER_FILES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "tokenizer.tiktoken",
    "tiktoken.model",
    "qwen.tiktoken",
    "spiece.model",
    WORD_LIST,
)
PROCESSOR_TEMPLATE = "chat_template.json"  # It counts where no other file has a chat template.
CONFIG_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    PROCESSOR_TEMPLATE,
)
MODEL_CONFIG = "config.json"  # The model's own file. Its "model_type" can decide the tokenizer's class.
TEMPLATE_FOLDER = "additional_chat_templates"


def vocabulary_files(find: Callable[[str], Path | None]) -> list[Path]:
    """Return the tokenizer's own file, or vocab.json and merges.txt, or nothing.

    `find` gives a file by its name.
    """
    if path := next(filter(None, map(find, TOKENIZER_FILES)), None):
        return [path]
    if (merges := find(MERGE_LIST)) and (vocab := find("vocab.json")):
        return [vocab, merges]
    return []


def named_templates(folder: Path) -> list[Path]:
    return sorted((folder / TEMPLATE_FOLDER).glob("*.jinja"), key=str)


def no_tokenizer(name: str) -> Error:
    return Error(
        f"{name} holds no tokenizer that bytemill reads: it has none of {', '.join(TOKENIZER_FILES)}, nor "
        f"vocab.json with {MERGE_LIST}. If transformers reads it, put transformers: before its name"
    )
