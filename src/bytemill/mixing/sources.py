"""The folders of shards that a mix or a pack reads, as one array of tokens."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import numpy as np

from bytemill.digests import key
from bytemill.errors import Error, option
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.file_array import ArrayFile, FileArray
from bytemill.shards import kept_tokenizer, origins
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import Input, Manifest, Origins, Pieces, read_manifest
from bytemill.shards.reader import Shards
from bytemill.storage.names import storable
from bytemill.storage.places import stored_name

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer


class Sources:
    def __init__(self, opened: Sequence[Shards]) -> None:
        self.opened = opened
        self.manifests = [source.manifest for source in opened]
        self._files = [origins.sources_of(source.folder, source.manifest) for source in opened]
        self.have_origins = any(manifest.origins for manifest in self.manifests)
        self.have_masks = any(manifest.has_masks for manifest in self.manifests)
        self.keep = list(dict.fromkeys(name for manifest in self.manifests for name in manifest.keep))
        self.first_tokens = list(accumulate((manifest.tokens for manifest in self.manifests), initial=0))
        self.first_documents = list(accumulate(map(len, opened), initial=0))
        self.first_origins = list(accumulate(map(origins.span_of, self._files), initial=0))
        # The source whose tokenizer is kept. That of chats has their template.
        self.keeper = max(opened, key=lambda s: (s.manifest.tokenizer is not None, s.manifest.has_masks))

    def inputs(self) -> tuple[Input, ...]:
        """Returns the sources as a manifest lists them."""
        return tuple(
            Input(
                storable(stored_name(source.folder)),
                sum(file.size for shard in source.manifest.shards for file in shard.files.values()),
                key(source.manifest.shards),
            )
            for source in self.opened
        )

    def origins(self, shards: int) -> Origins | None:
        """Returns the origins of a mix or a pack, whose shards hold the numbers themselves."""
        return Origins(tuple(chain(*self._files)), (0,) * shards) if self.have_origins else None

    def tokenizer(self, given: "Tokenizer | None") -> "Tokenizer":
        """Returns the tokenizer that gives the sources' texts."""
        if given is not None and not kept_tokenizer.wrote(given, self.keeper.manifest):
            raise Error(f"{self.keeper.folder} was written with another tokenizer than {option('tokenizer')}")
        return self.keeper.tokenizer if given is None else given

    def tokenizer_files(self) -> dict[str, bytes]:
        return kept_tokenizer.kept_files(self.keeper.folder, self.keeper.manifest)

    def tokens(self, dtype: str) -> SourceTokens:
        ids, masks = [], []
        for source in self.opened:
            manifest = source.manifest
            stored, header = np.dtype(manifest.dtype), FORMATS[manifest.format].header_size
            for number, shard in enumerate(manifest.shards):
                ids.append(ArrayFile(source.path(number), shard.tokens, stored, header))
                mask = source.mask_path(number) if manifest.has_masks else None
                masks.append(ArrayFile(mask, shard.tokens, np.dtype(bool)))
        return SourceTokens(FileArray(ids, dtype), FileArray(masks, bool) if self.have_masks else None)

    def ids_only(self) -> SourceTokens:
        """Returns the ids as uint32, to be looked at."""
        return replace(self.tokens("uint32"), masks=None)

    def check_unchanged(self) -> None:
        """Raises an error if a source was replaced while it was read. An append changes no shard."""
        for source in self.opened:
            shards = source.manifest.shards
            if read_manifest(source.folder).shards[: len(shards)] != shards:
                raise Error(f"{source.folder} was written again while it was being read")


def pieces_in(manifest: Manifest) -> Pieces:
    """Tells which of a folder's documents may be only a part of what `encode` wrote.

    A manifest says so only where its settings would lead to another answer.
    """
    settings = manifest.settings
    if manifest.pieces:
        return manifest.pieces
    if manifest.packing:
        return "any" if manifest.contents != "chats" or manifest.packing.cut else "none"
    if not manifest.input_tokens:
        return "none"  # It is no mix.
    encoded = {source.path for source in manifest.origins.sources} if manifest.origins else None
    if encoded and not encoded.issuperset(input.path for input in manifest.inputs):
        return "any"  # It is a mix of mixes or packs.
    if manifest.shards[0].name.startswith("validation"):
        has_set_size = settings["validation_tokens"]
    else:
        has_set_size = settings["tokens"] or settings["weights"]
    return "last" if has_set_size and manifest.contents != "chats" else "none"


def templates_in(manifest: Manifest) -> set[str]:
    """Returns the digests of the templates that a folder's chats were rendered with."""
    if not manifest.has_masks:
        return set()
    # The mixes and packs of 0.1.0 do not say. Those of the same sources have the same template.
    unknown = f"unknown-{key([input.stamp for input in manifest.inputs])}"
    digests: str | list[str] = manifest.settings.get("chat_template", unknown)
    return {digests} if isinstance(digests, str) else set(digests)


def template_settings(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Returns the setting that carries the sources' templates on: one digest, or a list of several."""
    digests = sorted(set().union(*map(templates_in, manifests)))
    return {"chat_template": digests[0] if len(digests) == 1 else digests} if digests else {}
