"""Chats and shards made from a corpus, for the trials in trials/rows.py."""

import json
import random
import shutil
from pathlib import Path

import bytemill
from benchmarks.trials.common import SEPARATOR, documents, leading
from bytemill.shards import write_shards
from scripts.data import make_templates, make_vocabularies

CHAT_CHARACTERS = 20_000_000


def write_chats(corpus: Path, path: Path) -> None:
    """The corpus's start, as chats of one to four exchanges, and beside them Qwen2.5's template."""
    text, generator, start = "".join(leading(documents(corpus), CHAT_CHARACTERS)), random.Random(0), 0
    with path.open("w", encoding="utf-8") as file:
        while start < len(text):
            messages = []
            for role, median in [("user", 150), ("assistant", 600)] * generator.randint(1, 4):
                end = start + 1 + int(median * generator.lognormvariate(0, 1))
                messages.append({"role": role, "content": text[start:end].strip() or "."})
                start = end
            print(json.dumps({"messages": messages}, ensure_ascii=False), file=file)
    shutil.copy(make_templates.fetch() / "qwen2_5.jinja", path.with_suffix(".jinja"))


def one_shard(corpus: Path, folder: Path) -> Path:
    """The file of the corpus's GPT-2 ids, in a folder of shards."""
    tokenizer = bytemill.load(make_vocabularies.fetch() / "gpt2.json")
    write_shards(bytemill.Corpus(corpus, separator=SEPARATOR), tokenizer, folder, unit_size=1 << 40)
    (path,) = folder.glob("*.bin")
    return path
