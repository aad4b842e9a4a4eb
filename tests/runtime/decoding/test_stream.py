import pytest

import bytemill
from tests.compat.calls import some_text
from tests.properties.search import seeds


def test_a_stream_gives_the_text_in_whole_characters(published):
    tokenizer, reference = published
    for seed, rng in seeds(100):
        ids = tokenizer.encode_list(some_text(rng, list(tokenizer.special_tokens)[:3]), allow_special=True)
        skip, split = rng.random() < 0.5, rng.randint(0, len(ids))
        stream = tokenizer.stream_decoder(skip_special=skip)
        steps = [stream.step(id) for id in ids]
        assert "".join(steps) + stream.finish() == reference.decode(ids, skip), seed
        assert "\ufffd" not in "".join(steps)
        primed = tokenizer.stream_decoder(ids[:split], skip_special=skip)
        assert primed.step(ids[split:]) == "".join(steps[split:]), seed


def test_a_stream_holds_back_at_most_one_character(published):
    tokenizer, _ = published
    stream = tokenizer.stream_decoder(tokenizer.encode("a"))
    ids = tokenizer.encode_list("a" + "\ufffd" * 2000)[1:]
    steps = [stream.step(id) for id in ids]
    assert "".join(steps) == "\ufffd" * 2000 and max(map(len, steps)) < 50
    with pytest.raises(bytemill.Error, match="out of range"):
        stream.step(tokenizer.vocab_size)
