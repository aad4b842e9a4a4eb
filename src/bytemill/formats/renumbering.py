"""The ids that a tokenizer holds outside its model and its added tokens."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from bytemill.formats.extras import Extras
from bytemill.spec import Spec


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
