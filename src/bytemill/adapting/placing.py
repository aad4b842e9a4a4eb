"""Which tensors have a row for each token. They are known by name, since no code of the model is run."""

import re
from collections.abc import Mapping

from bytemill.adapting.model_settings import Settings, layer_sizes, vocabulary_sizes
from bytemill.adapting.safetensors import FLOATS, Tensor
from bytemill.errors import UnsupportedError

_EMBEDDINGS = re.compile(
    r"(.*\.)?(embed_tokens\w*|wte|word_embeddings?|embed_in|tok_embeddings|token_embeddings?|tokens_embed|shared"
    r"|backbone\.embeddings?|rwkv\.embeddings)\.weight"
)
# Some of these names are also given to other layers, which the shape then shows.
_HEADS = re.compile(
    r"(.*\.)?(lm_head(\.decoder|\.linear)?|generator_lm_head|embed_out|predictions(\.decoder)?|vocab_projector"
    r"|lm_loss|output_layer|output_projection)\.(weight|bias)|(.*\.)?final_logits_bias"
    r"|(model\.|language_model\.)?(output|head|decoder|proj_out)\.(weight|bias)"
)
_INNER = re.compile(r".*(att|mlp|ffn|feed_forward|dense|norm|ln_|pos|wpe).*\.(weight|bias)", re.IGNORECASE)
_QUANTIZED = re.compile(r".*\.(qweight|qzeros|weight_scale\w*|weight_packed|SCB|absmax|quant_state\..*)")


def refuse_quantized(config: Settings) -> None:
    for part in (config, config.get("text_config") or {}):
        for name in ("quantization_config", "quantization", "compression_config"):
            if part.get(name):
                raise _quantized(f"config.json has a {name}")


def _quantized(sign: str) -> UnsupportedError:
    return UnsupportedError(f"the weights are quantized ({sign}): resize the model before it is quantized")


def vocabulary_tensors(tensors: Mapping[str, Tensor], config: Settings, tokens: int) -> tuple[list[str], int]:
    """Returns the names of the tensors with a row for each token, and how many rows they have.

    `tokens` is the size of the model's own tokenizer.
    """
    if name := next(filter(_QUANTIZED.fullmatch, tensors), None):
        raise _quantized(f"there is a tensor {name}")
    embeddings = [name for name in tensors if _EMBEDDINGS.fullmatch(name) and len(tensors[name].shape) == 2]
    sizes = vocabulary_sizes(config)
    rows = tensors[embeddings[0]].shape[0] if embeddings else max(sizes, default=tokens)
    if sizes and rows not in sizes:
        raise _unplaced(embeddings[0], tensors, f"config.json has a vocabulary of {max(sizes):,}")

    found, other_sizes = [], layer_sizes(config)
    for name, tensor in tensors.items():
        # A bias may have the shape (1, rows).
        has_rows = tensor.shape[:1] == (rows,) or tensor.shape == (1, rows)
        if has_rows and (name in embeddings or _HEADS.fullmatch(name)):
            if tensor.dtype not in FLOATS:
                raise _quantized(f"{name} is of the type {tensor.dtype}")
            found.append(name)
        elif name in embeddings or name.endswith("lm_head.weight"):
            raise _unplaced(name, tensors, f"the embeddings have {rows:,} rows")
        elif (alike := {rows, tokens} & {*tensor.shape}) and not (
            alike <= other_sizes and _INNER.fullmatch(name)
        ):
            raise _unplaced(
                name, tensors, "one side has the vocabulary's size, but its name is not a known one"
            )
    if not embeddings:
        raise UnsupportedError("no tensor has the name of token embeddings, such as embed_tokens.weight")
    return found, rows


def _unplaced(name: str, tensors: Mapping[str, Tensor], cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"the tensor {name}, of shape {list(tensors[name].shape)}, cannot be placed: {cause}. "
        "Resize this model with its own code"
    )
