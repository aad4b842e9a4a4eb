"""What must hold of any tokenizer: the expected ids, however the text is handed over."""

from itertools import pairwise

import numpy as np

from bytemill.corpus import Batch
from tests.properties.random_texts import random_text
from tests.properties.search import shrink


def agree(ours, theirs, texts, label):
    """Two functions of a text give the same. A failure shows a short text on which they differ."""
    for text in texts:
        if ours(text) != theirs(text):
            text = shrink(text, lambda text: ours(text) != theirs(text))
            raise AssertionError(f"{label}: {text!a} gives {ours(text)}, not {theirs(text)}")


def texts_for(rng, alphabet, spec, count=12):
    alphabet = alphabet + [token.content for token in spec.added_tokens]
    return [random_text(rng, alphabet) for _ in range(count)]


def all_cuts(engine, data):
    cuts = [0]
    while (cut := engine.next_cut(data, cuts[-1] + 1)) is not None:
        cuts.append(cut)
    return cuts[1:]


def encode_in_parts(engine, data, cuts, allow_special):
    """As a corpus hands over a long document: a batch for each stretch between two cuts."""
    ids = []
    for start, end in pairwise([0, *cuts, len(data)]):
        batch = Batch(data, np.array([start]), np.array([end]), start > 0, end < len(data))
        ids += engine.encode_flat(batch, threads=1, allow_special=allow_special)[0].tolist()
    return ids


def check_cuts(tokenizer, text, label):
    """Parting the text at all its cuts changes no id. Returns how many there are."""
    engine = tokenizer.engine

    def array(text):
        return np.frombuffer(text.encode(), np.uint8)

    cuts = all_cuts(engine, array(text))
    assert engine.last_cut(array(text)) == (cuts[-1] if cuts else None), label
    for allow in (False, True) if cuts else ():
        agree(
            lambda text, allow=allow: encode_in_parts(
                engine, array(text), all_cuts(engine, array(text)), allow
            ),
            lambda text, allow=allow: tokenizer.encode_list(text, allow_special=allow),
            [text],
            f"{label}, in parts",
        )
    return len(cuts)


def lists(tokens):
    return [tokens[index].tolist() for index in range(len(tokens))]
