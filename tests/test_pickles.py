"""A new pickle names one function of ours. tests/released has the pickles of earlier releases."""

import pickle
import pickletools

import pytest
import tokenizers

import bytemill
from bytemill import pickles
from bytemill.compat import rustbpe, tiktoken

TEXT = "low lower lowest"


def trained_rustbpe():
    tokenizer = rustbpe.Tokenizer()
    tokenizer.train_from_iterator([TEXT], 260)
    return tokenizer


def backend():
    return bytemill.accelerate(tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, TEXT: 1}, "?")))


def own_encoding(kind=tiktoken.Encoding):
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"lo": 256}
    return kind("own", pat_str=r"\w+|\s", mergeable_ranks=ranks, special_tokens={"<e>": 257})


def ids_of(tokenizer):
    found = tokenizer.encode(TEXT)
    return list(getattr(found, "ids", found))


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytemill.train([TEXT], 260),
        trained_rustbpe,
        backend,
        own_encoding,
        lambda: tiktoken.get_encoding("r50k_base"),
    ],
)
def test_a_pickle_names_only_restore(make):
    made = make()
    data = pickle.dumps(made, protocol=3)  # In this protocol a name is one argument.
    names = {argument for code, argument, _ in pickletools.genops(data) if code.name == "GLOBAL"}
    assert names == {"bytemill.pickles restore"}
    again = pickle.loads(data)
    assert (type(again), ids_of(again)) == (type(made), ids_of(made))
    assert pickle.dumps(again, protocol=3) == data


class Derived(tiktoken.Encoding):
    pass


def test_a_users_class_of_encoding_is_kept():
    assert type(pickle.loads(pickle.dumps(own_encoding(Derived)))) is Derived


def test_the_bytes_of_version_1():
    spec = (
        b"\x82\xa4type\xa4Spec\xa5model\x85\xa4type\xa5Model\xaatoken_data\xc4\x02ab"
        b"\xactoken_bounds\xc4\x0c\0\0\0\0\1\0\0\0\2\0\0\0\xaamerge_data\xc4\0\xaabyte_level\xc2"
    )
    assert pickles.restore("tokenizer", 1, spec).encode_list("ba") == [1, 0]


@pytest.mark.parametrize(("kind", "version"), [("tokenizer", pickles.VERSION + 1), ("another", 1)])
def test_a_pickle_of_a_later_release_says_so(kind, version):
    with pytest.raises(bytemill.Error, match="upgrade bytemill"):
        pickles.restore(kind, version, b"")
