"""On the way to a model: from chats to packed rows, and from shards to batches."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trials.common import Clock, Measurement

LENGTH = 4096
EPOCHS = 5
START, END = "<|im_start|>", "<|im_end|>"


def chat_model(vocabulary: str, template: Path) -> Path:
    """A model's folder with this vocabulary, ChatML's tokens and the template."""
    tokenizer = json.loads(Path(vocabulary).read_bytes())
    added = tokenizer["added_tokens"]
    size = max([*tokenizer["model"]["vocab"].values(), *(token["id"] for token in added)]) + 1
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    missing = [name for name in (START, END) if name not in [token["content"] for token in added]]
    added += [{"id": id, "content": name, "special": True, **flags} for id, name in enumerate(missing, size)]
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END, "pad_token": END}
    (folder := Path("model").absolute()).mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_bytes(template.read_bytes())
    return folder


def examples_digest(examples: Iterable[tuple[Any, Any]], end_id: int) -> str:
    """Digest ids and masks, in any order, up to the end of each example's last whole answer.

    Only TRL keeps a part of an answer of a long chat, and only TRL trains on the line break after a turn.
    """
    total = 0
    for ids, mask in examples:
        mask = mask & np.append(False, ids[:-1] != end_id)
        if len(ends := np.flatnonzero(mask & (ids == end_id))):
            total += zlib.crc32(np.append(ids[: ends[-1] + 1], mask[: ends[-1] + 1]).astype(np.int64).data)
    return f"{total:x}"


def chats(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """JSON Lines to packed rows with masks, on disk."""
    folder = chat_model(vocabulary, Path(corpus).with_suffix(".jinja"))
    digest = our_chats(clock, corpus, folder) if library == "bytemill" else trl_chats(clock, corpus, folder)
    yield clock.read(digest)


def our_chats(clock: Clock, corpus: str, folder: Path) -> str:
    import bytemill
    from bytemill.shards import open_shards, pack_shards, write_shards

    tokenizer = bytemill.load(folder)
    tokenizer.encode_chat([{"role": "assistant", "content": ""}])
    with clock.running():
        write_shards(bytemill.Corpus(corpus), tokenizer, "tokens", chat=True)
        pack_shards("tokens", "rows", length=LENGTH)
    rows = open_shards("rows")
    return examples_digest(((rows[n], rows.mask(n)) for n in range(len(rows))), tokenizer.special_tokens[END])


def trl_chats(clock: Clock, corpus: str, folder: Path) -> str:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=os.path.abspath("hub"))
    from datasets import Dataset, load_dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    settings = {
        "packing": True,
        "max_length": LENGTH,
        "assistant_only_loss": True,
        "use_cpu": True,
        "bf16": False,
    }
    turns = [{"role": role, "content": "Rye."} for role in ("user", "assistant")]
    # The trainer is made before the clock starts, so that only its preparation of the data is timed.
    trainer = SFTTrainer(
        model,
        SFTConfig("out", **settings),
        train_dataset=Dataset.from_list([{"messages": turns}]),
        processing_class=tokenizer,
    )
    trainer.args.dataset_num_proc = cores if (cores := len(os.sched_getaffinity(0))) > 1 else None
    with clock.running():
        dataset = load_dataset("json", data_files=corpus, split="train")
        rows = trainer._prepare_dataset(dataset, tokenizer, trainer.args, True, None, "train")
    table = rows.with_format("arrow")[:]
    ids, labels, sizes = (
        table[name].combine_chunks().flatten().to_numpy() for name in ("input_ids", "labels", "seq_lengths")
    )
    ends = np.cumsum(sizes)[:-1]
    return examples_digest(
        zip(np.split(ids, ends), np.split(labels != -100, ends), strict=True), tokenizer.eos_token_id
    )


def loader(clock: Clock, library: str, corpus: str, batch_size: int) -> Iterator[Measurement]:
    """Five epochs over the windows of one shard, in random order. A sixth, off the clock, is compared."""
    if library == "bytemill":
        from bytemill.shards import open_rows

        rows = open_rows(Path(corpus).parent, length=LENGTH)
        count = len(rows)

        def epoch(number: int) -> Iterator[Any]:
            return (batch["input_ids"] for batch in rows.batches(batch_size, epoch=number))
    else:
        import torch

        count = (os.path.getsize(corpus) // 2 - 1) // LENGTH

        def epoch(number: int) -> Iterator[Any]:
            """As nanoGPT does: map the file anew for each batch, and stack inputs and targets as int64."""
            for starts in (torch.randperm(count) * LENGTH).split(batch_size):
                data, firsts = np.memmap(corpus, np.uint16, "r"), starts.tolist()
                inputs, _ = (
                    torch.stack(
                        [
                            torch.from_numpy(data[i + shift : i + shift + LENGTH].astype(np.int64))
                            for i in firsts
                        ]
                    )
                    for shift in (0, 1)
                )
                yield inputs.numpy()

    with clock.running():
        for number in range(EPOCHS):
            for _ in epoch(number):
                pass
    windows = [row for batch in epoch(EPOCHS) for row in map(zlib.crc32, batch)][:count]
    yield clock.read(f"{sum(windows):x}")
