"""What a post-processor puts around a text or a pair of texts.

It is found by letting the post-processor run on two stand-in texts, and so follows whichever release of
tokenizers is installed.
"""

from typing import Any, NamedTuple

import tokenizers

# The ids of the two stand-in texts. No vocabulary has them.
_STAND_INS = (2**32 - 1, 2**32 - 2)


class Slot(NamedTuple):
    """One special token, or the place of a text."""

    text: int | None  # 0 for the first text, 1 for the second, None for a special token
    id: int
    type_id: int
    # TemplateProcessing gives its type id only to a text's first window.
    overflow_type_id: int


class Template(NamedTuple):
    """For BERT and a pair, the slots are [CLS], text 0, [SEP], text 1 and [SEP]."""

    slots: tuple[Slot, ...]
    # The texts in the order of their slots.
    order: tuple[int, ...]
    # The special tokens before the first text, and all the others.
    before: list[int]
    after: list[int]
    n_sequences: int
    # Whether an Encoding knows just where each text lies in it. Without a post-processor it does not.
    marks_texts: bool


def read_template(processor: Any, is_pair: bool, add_special_tokens: bool) -> Template | None:
    """Reads how a post-processor lays texts out. Returns None unless each text has exactly one place."""
    texts = [_two_windows(text) for text in range(1 + is_pair)]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    if processor is not None:
        backend.post_processor = processor
    first = backend.post_process(texts[0], texts[1] if is_pair else None, add_special_tokens)
    places = [_STAND_INS.index(id) if id in _STAND_INS else None for id in first.ids]
    order = tuple(text for text in places if text is not None)
    if sorted(order) != list(range(len(texts))):
        return None
    # In this row, every text is at its second window.
    later = first.overflowing[is_pair]
    slots = tuple(map(Slot, places, first.ids, first.type_ids, later.type_ids))
    start = places.index(order[0])
    before, after = (
        [slot.id for slot in side if slot.text is None] for side in (slots[:start], slots[start:])
    )
    first.pad(len(first) + 1)
    marks_texts = processor is not None and all(
        row.n_sequences == len(texts) and row.sequence_ids == [*places, None]
        for row in (first, *first.overflowing)
    )
    return Template(slots, order, before, after, first.n_sequences, marks_texts)


def _two_windows(text: int) -> Any:
    """Returns a stand-in text of one token, with one more in an overflow window."""
    encoding = tokenizers.Encoding()
    encoding.pad(2, pad_id=_STAND_INS[text], pad_type_id=text)
    encoding.truncate(1)
    return encoding
