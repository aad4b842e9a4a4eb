"""TRL's trainer, set up for rows that are packed already."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from bytemill.errors import Error
from bytemill.loading.collator import Collator
from bytemill.loading.examples import Arrays
from bytemill.loading.rows import Rows


def sft_trainer(
    model: Any, rows: Rows, args: Any = None, *, eval_rows: Rows | None = None, **options: Any
) -> Any:
    """Make a `trl.SFTTrainer` that trains on whole rows, through a `Collator`.

    By itself TRL cuts each row to 1,024 tokens. `args` is an `SFTConfig`, whose `max_length` does not apply.
    `options`, such as `processing_class` or `peft_config`, go to the trainer.
    """
    from trl import SFTConfig, SFTTrainer

    args = SFTConfig() if args is None else copy(args)
    if not isinstance(args, SFTConfig):
        raise Error(f"args must be a trl.SFTConfig, not a {type(args).__name__}")
    for name in ("packing", "eval_packing", "padding_free", "assistant_only_loss", "completion_only_loss"):
        if getattr(args, name):
            raise Error(f"leave {name} out of the SFTConfig: the rows are packed and labelled already")
    for each in filter(None, (rows, eval_rows)):
        if args.max_length not in (None, SFTConfig.max_length) and args.max_length < each.length:
            raise Error(f"max_length is {args.max_length:,}, but the rows have {each.length:,} tokens")
    args.max_length, args.dataset_kwargs = None, {**(args.dataset_kwargs or {}), "skip_prepare_dataset": True}
    evaluation = None if eval_rows is None else _dataset(eval_rows)
    trainer = SFTTrainer(model, args, train_dataset=_dataset(rows), eval_dataset=evaluation, **options)
    if options.get("data_collator") is None:
        trainer.data_collator = Collator(trainer.model)  # TRL may have loaded or wrapped the model.
    return trainer


def _dataset(rows: Rows) -> Any:
    """Wrap the rows in the one class that TRL takes. It stores their numbers, in a column that TRL keeps."""
    from datasets import Dataset

    numbers = np.delete(np.arange(len(rows)), rows.masked_out())
    return Dataset.from_dict({"input_ids": numbers}).with_transform(partial(_read, rows))


def _read(rows: Rows, numbers: dict[str, list[int]]) -> Arrays:
    return rows.take(numbers["input_ids"])
