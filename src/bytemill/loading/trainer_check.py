"""Stopping a `Trainer` whose collator would let the examples of a row see each other.

Trainer picks a collator by itself, and tells its dataset nothing of it. But it does ask the dataset for its
length and its rows, so it can be found among the callers.
"""

import sys
from traceback import walk_stack
from typing import Any

from bytemill.errors import Error
from bytemill.loading.models import Layout, best_layout

_TRAINER = "transformers.trainer"


def check_calling_trainer(rows: object) -> None:
    """Raise if the caller is a Trainer that would batch these rows wrongly."""
    if _TRAINER not in sys.modules:
        return
    frames = [
        frame for frame, _ in walk_stack(sys._getframe()) if frame.f_globals.get("__name__") == _TRAINER
    ]
    if any(frame.f_code.co_name == "__init__" for frame in frames):
        return  # Its collator may still be replaced.
    for frame in frames:
        trainer = frame.f_locals.get("self")
        trains = _wraps(getattr(trainer, "train_dataset", None), rows)
        if (trains or any(_wraps(each, rows) for each in frame.f_locals.values())) and _mixes(
            trainer, trains
        ):
            raise Error(
                "with this Trainer's collator, the examples of a row would see each other: give it "
                "data_collator=bytemill.shards.Collator(model)"
            )


def _wraps(dataset: object, rows: object) -> bool:
    """Tell whether it is the rows, or leads to them as torch's DataLoader, Subset and ConcatDataset do."""
    fields = getattr(dataset, "__dict__", {})
    inner = [fields["dataset"]] if "dataset" in fields else fields.get("datasets")
    return dataset is rows or (isinstance(inner, list) and any(_wraps(each, rows) for each in inner))


def _mixes(trainer: Any, trains: bool) -> bool:
    """Tell whether examples would see each other in the trainer's batches, for training or for evaluation."""
    from transformers import DefaultDataCollator, default_data_collator

    collator = getattr(trainer, "data_collator", None)
    if collator is not default_data_collator and type(collator) is not DefaultDataCollator:
        # The others of transformers add an attention mask, or number the positions anew. A user's own
        # collator is taken on trust.
        return str(getattr(collator, "__module__", "")).startswith("transformers.")
    # These two only stack the rows, so `position_ids` must be enough.
    config, args = getattr(trainer.model, "config", None), trainer.args
    if not hasattr(config, "model_type"):
        return False  # a model of the user's own
    flash = "flash" in str(getattr(config, "_attn_implementation", ""))
    return (
        best_layout(trainer.model) is not Layout.ROWS
        or bool(getattr(config, "use_cache", False))
        or (flash and (args.train_batch_size if trains else args.eval_batch_size) > 1)
    )
