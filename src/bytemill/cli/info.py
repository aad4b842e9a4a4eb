"""bytemill info"""

import os
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import bytemill
from bytemill.cli import tokenizer_options
from bytemill.cli.output import result, result_json
from bytemill.errors import Error
from bytemill.shards import open_shards
from bytemill.shards.checking import outputs_in
from bytemill.shards.describing import describe_shards
from bytemill.storage import places
from bytemill.storage.names import MANIFEST, WORK
from bytemill.tokenizer.describing import describe_tokenizer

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
        facts = describe_tokenizer(bytemill.load(what, pattern=pattern))
    elif pattern is not None:
        raise Error("--pattern is for a tokenizer, not for shards")
    else:
        place = places.locate(what)
        splits = [folder for folder in folders if folder.parent == place != folder]
        facts = {"kind": "mix"} if splits == folders else describe_shards(open_shards(folders[0]))
        facts |= {split.name: describe_shards(open_shards(split)) for split in splits}
    if as_json:
        result_json(facts, indent=2)
    else:
        result(*_lines(facts))


def _folders_of_shards(what: str) -> list[places.Place]:
    """Returns the folders that `what` names, or none if it is to be taken for a tokenizer."""
    if what.startswith("hf://") and not what.startswith(("hf://datasets/", "hf://buckets/")):
        return []
    place = places.locate(what)
    folders = outputs_in(place)
    if not places.local_path(place) or os.path.basename(what) == MANIFEST:
        return folders
    return folders if any((each / name).exists() for each in folders for name in (MANIFEST, WORK)) else []


def _lines(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    """Yields the facts as an outline, with long lists cut short."""
    for name, value in facts.items():
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict) and "kind" in value:
            yield label
            yield from _lines(value, indent + "  ")
        elif isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else ()
            items = [f"{key}: {_inline(item)}" for key, item in pairs] or list(map(_inline, value))
            yield label if items else f"{label} none"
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
