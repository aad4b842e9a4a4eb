"""bytemill info"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

import bytemill
from bytemill.cli import shard_options, tokenizer_options
from bytemill.cli.output import result, result_json
from bytemill.digests import tokenizer_digest
from bytemill.errors import Error
from bytemill.formats.extras import named_tokens
from bytemill.shards import open_shards
from bytemill.shards.describing import describe_shards
from bytemill.shards.manifest import MANIFEST, WORK
from bytemill.storage import places

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

_MOST_LISTED = 20


def info(
    what: Annotated[
        str, typer.Argument(metavar="DIR|TOKENIZER", help="What encode, mix or pack wrote, or a tokenizer.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and leave nothing out.")] = False,
    pattern: tokenizer_options.Pattern = None,
) -> None:
    """Describe a folder of shards, or a tokenizer."""
    facts: dict[str, Any]
    if not (folders := _folders_of_shards(what)):
        facts = _describe_tokenizer(bytemill.load(what, pattern=pattern))
    elif pattern is not None:
        raise Error("--pattern is for a tokenizer, not for shards")
    elif folders[0].parent == places.locate(what) != folders[0]:
        facts = {"kind": "mix"} | {folder.name: describe_shards(open_shards(folder)) for folder in folders}
    else:
        facts = describe_shards(open_shards(folders[0]))
    if as_json:
        result_json(facts, indent=2)
    else:
        result(*_lines(facts))


def _folders_of_shards(what: str) -> list[places.Place]:
    """None, if `what` is to be taken for a tokenizer."""
    if what.startswith("hf://") and not what.startswith(("hf://datasets/", "hf://buckets/")):
        return []
    place = places.locate(what)
    folders = shard_options.outputs_in(place)
    if isinstance(place, places.RemotePath) or os.path.basename(what) == MANIFEST:
        return folders
    return folders if any((each / name).exists() for each in folders for name in (MANIFEST, WORK)) else []


def _describe_tokenizer(tokenizer: "Tokenizer") -> dict[str, Any]:
    spec = tokenizer.spec
    model = spec.model
    kind = type(model).__name__
    facts: dict[str, Any] = {"type": "BPE" if kind == "Bpe" else kind}
    for name, value in msgspec.structs.asdict(model).items():
        if name == "merge_data":
            facts["merges"] = len(value) // 16
        elif isinstance(value, bool) or name == "byte_fallback":
            facts[name] = bool(value)
        elif isinstance(value, int):
            facts[name] = value
        elif name.endswith(("prefix", "suffix")) and isinstance(value, bytes) and value:
            facts[name] = value.decode(errors="backslashreplace")
    named = named_tokens(spec).items()
    roles = {name.removesuffix("_token"): token for name, token in named if isinstance(token, str)}
    return {
        "kind": "tokenizer",
        "digest": tokenizer_digest(spec),
        "vocab_size": tokenizer.vocab_size,
        "reference": spec.reference,
        "model": facts,
        "normalizers": list(map(_step, spec.normalizers)),
        "splitters": list(map(_step, spec.splitters)),
        "decoders": list(map(_step, spec.decoders or ())),
        "added_before": list(spec.before),
        "added_after": list(spec.after),
        "roles": {role: {"token": t, "id": tokenizer.token_id(t)} for role, t in roles.items()},
        "chat_template": spec.roles.chat_template is not None,
        "added_tokens": len(spec.added_tokens),
        "special_tokens": dict(tokenizer.special_tokens),
    }


def _step(step: msgspec.Struct) -> dict[str, Any]:
    """A step's name and settings. A table that it holds is given by its size."""
    facts: dict[str, Any] = {"type": type(step).__name__}
    for name, value in msgspec.structs.asdict(step).items():
        if isinstance(value, dict):
            facts |= value
        elif isinstance(value, bytes):
            facts[name] = f"{len(value):,} bytes"
        else:
            facts["type" if name == "kind" else name] = msgspec.to_builtins(getattr(value, "source", value))
    return facts


def _lines(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    """The facts as an outline, with long lists cut short."""
    for name, value in facts.items():
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict) and "kind" in value:
            yield label
            yield from _lines(value, indent + "  ")
        elif isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else ()
            items = [f"{key}: {_inline(item)}" for key, item in pairs] or list(map(_inline, value))
            yield label + " none" * (not items)
            yield from (f"{indent}  {item}" for item in items[:_MOST_LISTED])
            if len(items) > _MOST_LISTED:
                yield f"{indent}  and {len(items) - _MOST_LISTED:,} more, which --json lists"
        else:
            yield f"{label} {_inline(value)}"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_inline(item)}" for name, item in value.items())
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    return f"{value:,}" if isinstance(value, int) else str(value)
