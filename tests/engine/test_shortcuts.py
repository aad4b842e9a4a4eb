"""The built-in methods in front of `encode` and `encode_list` behave as the methods behind them."""

import inspect
import pickle

import numpy as np
import pytest

import bytemill

HELLO = [15496, 11, 995]
METHODS = pytest.mark.parametrize("name", ["encode", "encode_list"])


@METHODS
def test_every_way_of_calling(gpt2, name):
    class Derived(bytemill.Tokenizer):
        pass

    unbound, not_yet_compiled = getattr(bytemill.Tokenizer, name), Derived(gpt2.spec)
    results = [
        getattr(gpt2, name)("Hello, world"),
        getattr(gpt2, name)(text=b"Hello, world"),
        getattr(gpt2, name)("Hello, world again", limit=3),
        unbound(not_yet_compiled, "Hello, world"),
        unbound(not_yet_compiled, "Hello, world"),
        pickle.loads(pickle.dumps(unbound))(gpt2, "Hello, world"),
    ]
    assert [list(ids) for ids in results] == [HELLO] * len(results)
    assert {type(ids) for ids in results} == {np.ndarray if name == "encode" else list}


def test_a_short_text_gives_an_array_that_may_be_changed(gpt2):
    ids = gpt2.encode("Hello, world")
    assert (ids.dtype, ids.flags.writeable) == (np.uint32, True)
    assert gpt2.encode("").shape == (0,)


@METHODS
def test_mistakes_are_reported(gpt2, name):
    method = getattr(gpt2, name)
    with pytest.raises(TypeError, match="str or bytes, not int"):
        method(3)
    with pytest.raises(TypeError, match="text"):
        method()
    with pytest.raises(TypeError, match="positional"):
        method("a", True)
    with pytest.raises(TypeError, match="speed"):
        method("a", speed=1)
    with pytest.raises(bytemill.InvalidTextError) as caught:
        method("é\udc80")
    assert caught.value.offset == 2


@METHODS
def test_help_has_the_signature_and_the_text(gpt2, name):
    method = getattr(gpt2, name)
    signature = "(text, *, allow_special=False, add_special_tokens=False, limit=None, threads=None)"
    assert str(inspect.signature(method)) == signature
    assert method.__doc__.startswith("A text's ids" if name == "encode" else "As `encode`")
