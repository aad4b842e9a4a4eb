"""Giving tokens other ids, wherever a tokenizer holds one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import structs

from bytemill.formats.extras import Extras
from bytemill.spec import AnyModel, Bpe, Spec, Unigram


def ids_around_texts(spec: Spec) -> set[int]:
    """Returns the ids that the post-processor can add, to one text or to a pair."""
    places = _places_in(Extras.of(spec).post_processor)
    return {*spec.before, *spec.after, *(holder[index] for holder, index in places)}


def renumbered(spec: Spec, new_ids: Mapping[int, int]) -> Spec:
    """Returns `spec` with new ids in its post-processor and its padding. `new_ids` maps old ones to them.

    It must have all of `ids_around_texts`. A padding id that it lacks becomes 0, tokenizers' default.
    """
    extras = Extras.of(spec)
    for holder, index in _places_in(extras.post_processor):
        holder[index] = new_ids[holder[index]]
    if extras.padding and "pad_id" in extras.padding:
        extras.padding["pad_id"] = new_ids.get(extras.padding["pad_id"], 0)
    before, after = (tuple(new_ids[id] for id in ids) for ids in (spec.before, spec.after))
    return structs.replace(spec, before=before, after=after, extras=extras.encode())


def with_only(spec: Spec, ids: Iterable[int]) -> Spec:
    """Returns the tokenizer that has only these tokens, in their order and without gaps.

    They must include the added tokens, the unknown one, those of byte fallback, and `ids_around_texts`.
    """
    new_ids = {id: new for new, id in enumerate(sorted(ids))}
    added = tuple(structs.replace(token, id=new_ids[token.id]) for token in spec.added_tokens)
    return structs.replace(renumbered(spec, new_ids), model=_model(spec.model, new_ids), added_tokens=added)


def _model(model: AnyModel, new_ids: dict[int, int]) -> AnyModel:
    def those_kept(ids: Iterable[int]) -> tuple[int, ...]:
        return tuple(new_ids[id] for id in ids if id in new_ids)

    kept = np.fromiter(new_ids, np.int64, len(new_ids))
    kept = kept[kept < model.size]
    table, lengths = np.full(model.size, -1), np.diff(model.bounds)
    table[kept] = np.arange(len(kept))
    fields: dict[str, object] = {
        "token_data": np.frombuffer(model.token_data, np.uint8)[(table >= 0).repeat(lengths)].tobytes(),
        "token_bounds": np.append(0, lengths[kept].cumsum()).astype(np.uint32).tobytes(),
        "unmatchable": those_kept(model.unmatchable),
        "unknown": None if model.unknown is None else new_ids[model.unknown],
    }
    if isinstance(model, Bpe | Unigram):
        fields["byte_fallback"] = tuple(new_ids[id] if id >= 0 else id for id in model.byte_fallback)
    if isinstance(model, Unigram):
        fields["score_data"] = model.scores[kept].tobytes()
        fields |= {"unused": those_kept(model.unused), "user_defined": those_kept(model.user_defined)}
    if isinstance(model, Bpe):
        merges = table[model.merges[:, :3]]
        whole = (merges >= 0).all(axis=1)
        ranks = np.unique(model.merges[whole, 3], return_inverse=True)[1]
        fields["merge_data"] = np.column_stack([merges[whole], ranks]).astype(np.uint32).tobytes()
    return structs.replace(model, **fields)


def _places_in(processor: dict[str, Any] | None) -> Iterator[tuple[list[int], int]]:
    """Yields each list in a post-processor's JSON that holds an id, and the id's index in it."""
    if processor is None:
        return
    for step in processor.get("processors", ()):
        yield from _places_in(step)
    for role in ("cls", "sep"):
        if role in processor:
            yield processor[role], 1
    for token in processor.get("special_tokens", {}).values():
        for index in range(len(token["ids"])):
            yield token["ids"], index
