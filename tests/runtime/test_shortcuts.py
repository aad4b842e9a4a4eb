"""The built-in methods in front of `encode` and `encode_list` behave as the methods behind them."""

import inspect
import pickle
import typing
from unittest import mock

import numpy as np
import pytest

import bytemill

HELLO = [15496, 11, 995]
METHODS = pytest.mark.parametrize("name", ["encode", "encode_list"])


@METHODS
def test_every_way_of_calling(gpt2, name):
    class Derived(bytemill.Tokenizer):
        pass

    bound, in_class = getattr(gpt2, name), vars(bytemill.Tokenizer)[name]
    unbound, not_yet_compiled = getattr(bytemill.Tokenizer, name), Derived(gpt2.spec)
    results = [
        bound("Hello, world"),
        bound(text=b"Hello, world"),
        bound("Hello, world again", limit=3),
        pickle.loads(pickle.dumps(bound))("Hello, world"),
        in_class(gpt2, "Hello, world"),
        in_class(gpt2, "Hello, world again", limit=3),
        in_class(self=gpt2, text="Hello, world"),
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
    assert method.__doc__.startswith(
        "Returns a text's ids" if name == "encode" else "Returns the ids of `encode`"
    )


@METHODS
def test_a_mock_gets_the_tokenizer_as_it_does_from_any_method(gpt2, name):
    real = getattr(bytemill.Tokenizer, name)
    with mock.patch.object(bytemill.Tokenizer, name, autospec=True, side_effect=real) as spy:
        assert list(getattr(gpt2, name)("Hello, world")) == HELLO
    spy.assert_called_once_with(gpt2, "Hello, world")
    assert inspect.isbuiltin(getattr(gpt2, name))

    double = getattr(mock.create_autospec(bytemill.Tokenizer, instance=True), name)
    double("Hello")
    double.assert_called_once_with(text="Hello")
    with pytest.raises(TypeError, match="speed"):
        double("Hello", speed=1)


@METHODS
def test_another_object_is_not_taken_for_a_tokenizer(name):
    with pytest.raises(AttributeError, match="_engine"):
        vars(bytemill.Tokenizer)[name]("no tokenizer", "Hello")


@pytest.mark.parametrize(
    "name", ["encode", "encode_list", "encode_with_offsets", "encode_chat", "chunk", "chunk_batch"]
)
def test_type_hints_can_be_read(name):
    assert "return" in typing.get_type_hints(getattr(bytemill.Tokenizer, name))


def test_the_type_hints_of_tokens_can_be_read():
    assert set(typing.get_type_hints(bytemill.Tokens.__init__)) >= {"ids", "offsets"}
    assert typing.get_origin(typing.get_type_hints(bytemill.Tokens.to_padded)["return"]) is np.ndarray
