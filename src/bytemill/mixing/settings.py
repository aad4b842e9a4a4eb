"""The options of a mix, checked, and the job that they describe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from bytemill.digests import key
from bytemill.errors import Error, option
from bytemill.mixing.sources import Sources, pieces_in, template_settings, templates_in
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import PLAIN_VERSION, VERSION, Job
from bytemill.shards.reader import Shards
from bytemill.storage.places import Place

SHARD_SIZE = 100_000_000
_MUST_AGREE = {
    "tokenizer_digest": "tokenizers",
    "eot": option("eot"),
    "eot_id": option("eot_token"),
    "bos_id": "BOS tokens",
}


@dataclass(frozen=True)
class Recipe:
    """What to draw from the sources, and into how many shards."""

    weights: Sequence[float] | None
    tokens: int | None
    validation_tokens: int
    holdout: float | None
    seed: int
    shard_size: int | None
    shards: int | None
    holdout_by: str

    def __post_init__(self) -> None:
        for name in ("tokens", "shard_size", "shards"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise Error(f"{option(name)} must be positive, not {value}")
        if self.validation_tokens < 0:
            raise Error(f"{option('validation_tokens')} cannot be negative, as {self.validation_tokens} is")
        if self.shard_size and self.shards:
            raise Error(f"give {option('shard_size')} or {option('shards')}, not both")
        if self.holdout and self.validation_tokens:
            raise Error(f"give {option('holdout')} or {option('validation_tokens')}, not both")
        if self.holdout_by not in ("ids", "text"):
            raise Error(f"{option('holdout_by')} must be ids or text, not {self.holdout_by!r}")
        if self.holdout_by == "text" and not self.holdout:
            raise Error(f"{option('holdout_by', 'text')} needs {option('holdout')}, a share of the documents")
        weights = [1] if self.weights is None else self.weights
        if not all(math.isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
            raise Error("weights are numbers that are not negative, and not all zero")

    @property
    def has_validation(self) -> bool:
        return bool(self.validation_tokens or self.holdout)

    @property
    def shares(self) -> list[Fraction] | None:
        """The weights as they were written, so that 0.1 is a tenth."""
        return None if self.weights is None else [Fraction(str(weight)) for weight in self.weights]


def describe_job(
    sources: Sources, recipe: Recipe, format: str | None, dtype: str | None, more: dict[str, Any]
) -> Job:
    """Checks the options, and fills in their defaults. `more` has further settings."""
    if recipe.weights is not None and len(recipe.weights) != len(sources.opened):
        raise Error(f"give one weight for each source, not {len(recipe.weights)} for {len(sources.opened)}")
    first = _first_text(sources.opened).manifest
    format = format or ("bin" if sources.have_masks else sources.manifests[0].format)
    settings: dict[str, Any] = {
        "weights": None if recipe.weights is None else list(map(float, recipe.weights)),
        "tokens": recipe.tokens,
        "validation_tokens": recipe.validation_tokens,
        "seed": recipe.seed,
        "shards": recipe.shards,
        **more,
    }
    if sources.keep:
        settings["keep"] = sources.keep
    if first.eot == "both":
        settings["bos_id"] = first.bos_id
    if sources.have_masks:
        only_chats = all(manifest.contents == "chats" for manifest in sources.manifests)
        settings["contents"] = "chats" if only_chats else "mixed"
        settings["pad_id"] = next(manifest.pad_id for manifest in sources.manifests if manifest.has_masks)
        settings |= template_settings(sources.manifests)
    if recipe.holdout:
        settings["holdout"] = recipe.holdout
    if recipe.holdout_by != "ids":
        settings["holdout_by"] = recipe.holdout_by
    if recipe.validation_tokens:
        settings["copies_apart"] = True
    if find_format(format).has_documents:
        settings["whole_documents"] = True
    return Job(
        VERSION if sources.have_masks else PLAIN_VERSION,
        first.tokenizer_digest,
        first.vocab_size,
        format,
        find_format(format).choose_dtype(first.vocab_size, dtype),
        first.eot,
        first.eot_id,
        recipe.shard_size or SHARD_SIZE,
        settings,
        sources.inputs(),
    )


def _first_text(sources: Sequence[Shards]) -> Shards:
    """Returns the source that says how text is marked. Chats have their template's marks, and go with any."""
    return next((source for source in sources if source.manifest.contents != "chats"), sources[0])


def check_sources(sources: Sequence[Shards], conditions: Sequence[str | None], output: Place) -> None:
    """Raises an error for sources that do not go together, or that the mix would write over."""
    if not sources:
        raise Error("a mix needs at least one source")
    seen: dict[str, Place] = {}
    first = _first_text(sources)
    for source, condition in zip(sources, conditions, strict=True):
        for field, what in _MUST_AGREE.items():
            applies = field == "tokenizer_digest" or source.manifest.contents != "chats"
            if applies and getattr(source.manifest, field) != getattr(first.manifest, field):
                raise Error(f"{first.folder} and {source.folder} were encoded with different {what}")
        if source.folder.resolve() in [(output / name).resolve() for name in ("", "train", "validation")]:
            raise Error(f"{source.folder} cannot be both a source and the output")
        if not source.manifest.tokens:
            raise Error(f"{source.folder} holds no tokens")
        if (content := key(source.manifest.shards, condition)) in seen:
            raise Error(
                f"{seen[content]} and {source.folder} are the same; name one, and give it a weight, "
                f"or give each its own {option('where')}"
            )
        seen[content] = source.folder


def check_templates(sources: Sequence[Shards]) -> None:
    """Raises an error if the mix would be the first to join chats of different templates."""
    chats = [source for source in sources if source.manifest.has_masks]
    for source in chats[1:]:
        if templates_in(source.manifest) != templates_in(chats[0].manifest):
            raise Error(
                f"the chats of {chats[0].folder} and {source.folder} are not known to share a template, "
                f"so a model would learn two formats; encode them with one {option('chat_template')}, "
                f"or pass {option('mix_templates', True)}"
            )


def check_whole(sources: Sequence[Shards], recipe: Recipe, job: Job) -> bool:
    """Returns whether the mix needs whole documents, and raises an error if it does and cannot have them."""
    if recipe.has_validation:
        chosen = option("holdout" if recipe.holdout else "validation_tokens")
        harm = f"{chosen} would put parts of one document on both sides; mix first, and then pack each split"
    elif step := next(filter(job.settings.__contains__, ("dedup", "decontaminate")), None):
        harm = f"{option(step)} would judge each part by itself; mix first, and then pack"
    elif find_format(format := job.format).has_documents:
        harm = (
            f"the reader of the {format} format would take each for a whole one; mix what encode wrote, "
            f"or use {option('format', 'bin')}"
        )
    else:
        return False
    for source in sources:
        if pieces_in(source.manifest) == "any":
            raise Error(
                f"an earlier pack or mix may have cut documents of {source.folder} into parts, and {harm}"
            )
    return True
