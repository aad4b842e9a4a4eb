"""Our DecodeStream against the original, step by step."""

import copy

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders
from tokenizers.models import BPE

import bytemill
from bytemill.compat.backend.streams import DecodeStream
from tests.compat.calls import agree, outcome, some_text
from tests.properties.search import seeds


@pytest.mark.parametrize("name", ["smollm2.json", "mistral.json", "models/t5-small/tokenizer.json"])
def test_generated_streams(vocabularies, name):
    original, fast = (Tokenizer.from_file(str(vocabularies / name)) for _ in range(2))
    bytemill.accelerate(fast)
    for seed, rng in seeds(300):
        # Among the first 260 ids are the special tokens, and single bytes, which need not make UTF-8.
        ids = original.encode(some_text(rng) + "\ufffd" * rng.randrange(2) + some_text(rng)).ids
        for _ in range(rng.choice([0, 0, 2, 9])):
            ids.insert(rng.randint(0, len(ids)), rng.choice([0, 1, 10**6, *rng.sample(range(260), 5)]))
        start, skip = rng.randint(0, len(ids)), rng.random() < 0.5
        prompt = rng.choice([ids[:start], ids[:start], None])
        theirs, ours = (
            kind(ids=prompt, skip_special_tokens=skip) for kind in (decoders.DecodeStream, DecodeStream)
        )
        for id in ids[start:]:
            step = rng.choice([id] * 30 + [[id, id], [], np.int64(id), np.array([id]), -1, "a"])
            error = "TypeError" if type(step) in (int, str) and step in (-1, "a") else None
            expected = outcome(theirs.step, original, step, raises=error)
            assert outcome(ours.step, fast, step, raises=error) == expected, (seed, step)
            if rng.random() < 0.05:
                ours, earlier = copy.deepcopy(ours), ours
                outcome(earlier.step, fast, 300)
    counts = bytemill.call_counts(fast)
    assert counts["stream_fast"] > 1000 and counts["stream_original"] == 0


def test_a_decoder_that_changes_earlier_text_gets_the_same_error():
    original, fast = both = [Tokenizer(BPE({"a": 0, "b": 1}, [])) for _ in range(2)]
    for tokenizer in both:
        tokenizer.decoder = decoders.Sequence([decoders.Fuse(), decoders.Replace("ab", "other")])
    expected = outcome(decoders.DecodeStream([0]).step, original, 1, raises="Exception")
    assert expected[1].startswith("Invalid prefix")
    assert outcome(DecodeStream([0]).step, bytemill.accelerate(fast), 1, raises="Exception") == expected
    assert bytemill.call_counts(fast)["stream_fast"] == 1


def test_a_backend_that_is_not_accelerated_and_bad_arguments():
    backend = Tokenizer(BPE({"a": 0, "b": 1}, []))
    cases = [(arguments, None) for arguments in [(), ([0],), ([0], None), (np.array([1]),)]]
    cases += [
        (([-1],), "OverflowError"),
        ((["a"],), "TypeError"),
        (("a",), "TypeError"),
        (([0], 1), "TypeError"),
    ]
    for arguments, error in cases:
        for tokenizer in (backend, None):

            def steps(kind, arguments=arguments, tokenizer=tokenizer):
                stream = kind(*arguments)
                return [stream.step(tokenizer, id) for id in (0, 1, [1, 0])]

            raises = error or (None if tokenizer else "TypeError")
            agree([decoders.DecodeStream, DecodeStream], steps, arguments, raises=raises)
