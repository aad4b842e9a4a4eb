"""Stopping a loop of the user's own whose model would let the examples of a row see each other.

Rows never meet the model, and what goes wrong is how it is called. So once rows are in use, the next call of
a model of transformers with their `position_ids` is checked. Once one is right, nothing is watched.
"""

import inspect
import sys
from typing import Any

from bytemill.errors import Error
from bytemill.loading.models import CONVOLUTIONS, LINEAR_ATTENTION

_lengths: set[int] = set()  # of the rows that are in use


def check_next_call(length: int) -> None:
    """Has the next call with rows of this length checked, if the program uses the models of transformers."""
    models = sys.modules.get("transformers.modeling_utils")
    if base := getattr(models, "PreTrainedModel", None):
        _lengths.add(length)
        if "__call__" not in vars(base):
            base.__call__ = _checked_call


def _checked_call(model: Any, /, *args: Any, **given: Any) -> Any:
    import torch
    from transformers.modeling_utils import PreTrainedModel

    output = super(PreTrainedModel, model).__call__(*args, **given)
    if (
        not torch.compiler.is_compiling()
        and type(model).__module__.startswith("transformers.")  # Other code may have its own ways.
        and isinstance(positions := given.get("position_ids"), torch.Tensor)
        and positions.ndim == 2
        and positions.shape[1] in _lengths
    ):
        if (cause := _cause_of_leak(model, given, output)) and _has_several_examples(positions):
            raise Error(
                f"the examples of a row would see each other, since {cause}: pass each batch through "
                "bytemill.shards.Collator(model), which can be a DataLoader's collate_fn"
            )
        if not cause and "__call__" in vars(PreTrainedModel):
            del PreTrainedModel.__call__
    return output


def _cause_of_leak(model: Any, given: dict[str, Any], output: object) -> str | None:
    """Returns why a call has not kept examples apart, or None if no cause is known."""
    config, mask = model.config, given.get("attention_mask")
    attention, has_mask = str(config._attn_implementation), getattr(mask, "ndim", 0) == 2
    has_bounds = given.get("cu_seq_lens_q") is not None or given.get("seq_idx") is not None
    if "position_ids" not in inspect.signature(type(model).forward).parameters:
        return "the model ignores position_ids"
    has_state = getattr(model, "_is_stateful", False) or config.model_type in CONVOLUTIONS | LINEAR_ATTENTION
    if has_state and not has_bounds:
        return "the model carries a state from one to the next"
    if "flash" in attention and not has_bounds and len(given["position_ids"]) > 1:
        return "flash attention tells them apart only in a batch of one row"
    if attention not in ("sdpa", "eager", "flex_attention") or (mask is not None and not has_mask):
        return None
    if has_mask:
        return "the model is given an attention_mask"
    if getattr(output, "past_key_values", None) is not None:
        return "the model is not given use_cache=False"
    return None


def _has_several_examples(positions: Any) -> bool:
    """Padding for generation has no count that starts again from 0."""
    return bool(((positions[:, :-2] > 0) & (positions[:, 1:-1] == 0) & (positions[:, 2:] == 1)).any())
