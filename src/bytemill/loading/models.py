"""Which models of transformers keep the examples of a row apart.

Many take `position_ids` and the examples' bounds, and ignore them without a word. So a model is trusted only
if it is listed here, and tests/loading/test_losses.py tries each one that is.
"""

from enum import Enum, auto
from typing import Any

_TESTED_FROM = (5, 27)  # the release of transformers

# Values of `model_type` in which only attention carries anything from token to token.
ATTENTION_ONLY = frozenset({
    "cohere", "cohere2", "deepseek_v3", "gemma", "gemma2", "gemma3_text", "glm4", "glm4_moe", "gpt2",
    "gpt_neox", "gpt_oss", "granite", "llama", "ministral", "mistral", "mixtral", "olmo", "olmo2", "olmo3",
    "olmoe", "phi", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "starcoder2",
})  # fmt: skip
# Those with convolutions, and those with linear attention too. Only their GPU kernels take bounds.
CONVOLUTIONS = frozenset({"lfm2"})
LINEAR_ATTENTION = frozenset({"qwen3_5_text", "qwen3_5_moe_text", "qwen3_next"})


class Layout(Enum):
    """How a batch's examples are given to a model."""

    ROWS = auto()  # as they were packed
    ONE_ROW = auto()  # end to end, since the kernels of linear attention take only a batch of one
    APART = auto()  # a padded row for each, which is right for any causal model


def best_layout(model: Any) -> Layout:
    """Return the densest layout in which the model is known to keep examples apart."""
    import transformers
    from transformers.utils import import_utils

    model = getattr(model, "module", model)  # inside DistributedDataParallel
    if (
        tuple(map(int, transformers.__version__.split(".")[:2])) < _TESTED_FROM
        # Code from the Hub may use a listed name.
        or any(type(part).__module__.startswith("transformers_modules.") for part in model.modules())
        # PEFT puts learned tokens before a row, and drops its positions.
        or getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False)
    ):
        return Layout.APART
    kind = getattr(getattr(model, "config", None), "model_type", None)
    if kind in ATTENTION_ONLY:
        return Layout.ROWS
    if import_utils.is_causal_conv1d_available() and (
        kind in CONVOLUTIONS
        or (kind in LINEAR_ATTENTION and import_utils.is_flash_linear_attention_available())
    ):
        return Layout.ONE_ROW
    return Layout.APART
