"""bytemill.compat.tiktoken against tiktoken: the same results, or the same type of exception."""

import copy
import functools
import hashlib
import http.server
import inspect
import pickle
import random
import subprocess
import sys
import threading

import fsspec
import numpy as np
import pytest
import tiktoken
import tiktoken.load
import tokenizers

from bytemill.compat import tiktoken as ours
from bytemill.formats.tiktoken import encodings
from tests.compat.calls import Failure, outcome, some_options, some_text
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import BYTES, random_ranks
from tests.properties.search import seeds

END = "<|endoftext|>"
SMALL = {
    "pat_str": r" ?\w+|\s+|[^\s\w]+",
    "mergeable_ranks": {token: id for id, token in enumerate([*BYTES, b"ab", b" a", b"  "])},
    "special_tokens": {END: 300, "<é>": 301},
}


def agree(both, call, note=None, **errors):
    """As in calls.py, but the messages of errors may differ. Returns whether the call gave a result."""
    expected, found = (outcome(call, side, **errors) for side in both)
    if isinstance(expected, Failure):
        assert found[0] == expected.kind, (note, expected, found)
        return False
    assert found == expected, note
    return True


def made(**parts):
    return [module.Encoding("small", **SMALL | parts) for module in (tiktoken, ours)]


SLOW = ["gpt2", "r50k_base", "p50k_base", "o200k_base"]


@pytest.fixture(
    scope="module",
    params=[
        "p50k_edit",
        "cl100k_base",
        "o200k_harmony",
        *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW),
    ],
)
def both(request):
    return tiktoken.get_encoding(request.param), ours.get_encoding(request.param)


@pytest.fixture(scope="module")
def small():
    return made()


def test_attributes(both):
    original, fast = both
    for name in ["name", "n_vocab", "max_token_value", "eot_token", "special_tokens_set", "_special_tokens"]:
        assert getattr(fast, name) == getattr(original, name)
    assert (fast._pat_str, repr(fast)) == (original._pat_str, repr(original))
    assert fast._mergeable_ranks == original._mergeable_ranks
    assert fast.token_byte_values() == original.token_byte_values()
    assert pickle.loads(pickle.dumps(fast)) is fast


def test_every_public_method_takes_the_same_arguments():
    for name, member in vars(tiktoken.Encoding).items():
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            expected, found = (
                [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
                for function in (member, getattr(ours.Encoding, name))
            )
            assert found == expected
        elif not name.startswith("_"):
            assert hasattr(ours.Encoding, name)


def test_real_text(both, sample_documents, cases):
    texts = sample_documents[:60] + [case["text"][:2000] for case in cases]
    ids = both[0].encode_batch(texts, allowed_special="all")
    assert both[1].encode_batch(texts, allowed_special="all") == ids
    assert both[1].encode_ordinary_batch(texts) == both[0].encode_ordinary_batch(texts)
    assert both[1].decode_batch(ids) == both[0].decode_batch(ids)


def test_generated_encoding(both):
    names, answered = sorted(both[0].special_tokens_set), 0
    for seed, rng in seeds(150):
        few = [END, *rng.choices(names, k=2)]
        texts = [some_text(rng, [*few, "\ud83d", "\ude00", "<|"]) for _ in range(rng.choice([1, 3]))]
        options = some_options(
            rng,
            allowed_special=["all", set(), {END}, frozenset(few), {"unknown", few[1]}],
            disallowed_special=["all", (), (), None, {END}, few[1:], {"Hello"}],
        )
        for method in ("encode", "encode_to_numpy", "encode_batch"):
            given = texts if method == "encode_batch" else texts[0]
            errors = ["ValueError"]  # for a disallowed token
            if method == "encode_to_numpy":  # It does not mend surrogates.
                errors.append("UnicodeEncodeError")
            if method == "encode_batch" and options.get("disallowed_special", ()) is None:
                errors.append("TypeError")
            answered += agree(
                both,
                lambda e, m=method, g=given, o=options: getattr(e, m)(g, **o),
                (seed, method, options),
                may_raise=errors,
            )
        agree(both, lambda e, t=texts: [e.encode_ordinary(t[0]), e.encode_ordinary_batch(t)], seed)
    assert answered > 300


def test_generated_decoding(both):
    # In o200k_harmony 200018 has two names, and tiktoken picks one anew in each process.
    special = sorted({*both[0]._special_tokens.values()} - {200018})
    for seed, rng in seeds(100):
        ids = both[0].encode_ordinary(some_text(rng))[rng.choice([0, 0, 1]) :]
        ids += rng.choice([[], [], rng.choices(special), [rng.randrange(50_000)], [both[0].n_vocab + 5]])
        unknown = {"raises": "KeyError" if both[0].n_vocab + 5 in ids else None}
        partial = unknown | {"may_raise": ["UnicodeDecodeError"]}  # The ids may start within a character.
        errors = some_options(rng, errors=["strict", "ignore", "replace", "backslashreplace"])
        for method in ("decode_bytes", "decode_tokens_bytes", "decode_with_offsets"):
            agree(both, lambda e, m=method, i=ids: getattr(e, m)(i), (seed, method), **partial)
        agree(
            both, lambda e, i=ids, o=errors: [e.decode(i, **o), e.decode_batch([i, []], **o)], seed, **partial
        )
        agree(
            both,
            lambda e, i=ids: [e.decode_bytes_batch([i]), list(map(e.is_special_token, i))],
            seed,
            **unknown,
        )
        agree(
            both, lambda e, i=ids: list(map(e.encode_single_token, e.decode_tokens_bytes(i))), seed, **unknown
        )


def unstable(encoding, text):
    stable, completions = encoding.encode_with_unstable(text, allowed_special="all")
    return stable, sorted(completions)


def test_unstable_ends(both):
    for text in ["", "hello fanta", f"a{END}", f"{END} wor", "the 中", "x = 1234"]:
        assert unstable(both[1], text) == unstable(both[0], text)


def test_random_vocabularies():
    for seed, rng in seeds(25):
        alphabet = random_alphabet(rng)
        ranks, pattern = random_ranks(rng, alphabet), rng.choice([SMALL["pat_str"], r"\S+\s?|\s"])
        pair = made(mergeable_ranks=ranks, pat_str=pattern, special_tokens={END: max(ranks.values()) + 1})
        for _ in range(20):
            text = random_text(rng, [*alphabet, END], 8)
            agree(pair, lambda e, t=text: e.encode(t, allowed_special="all"), (seed, text))
            agree(pair, lambda e, t=text: unstable(e, t), (seed, text))


ODD = [
    None, 5, -1, 259, 300, 2**32, 1.0, True, "", "ab", "abc", END, "\ud800",
    b"ab", b"\xff\xff", bytearray(b"ab"), [], [97], (97, 98), [259], [-1], [2**32], [259, -1],
    [1.0], [True], ["ab"], [b"ab"], [None], [[97]], [[259]], {97}, {97: 1}, range(3),
    np.int64(97), np.array([97, 98]), np.array([1.5]), np.array([[97]]), np.array([-1]),
]  # fmt: skip
METHODS = [name for name in dir(tiktoken.Encoding) if name.startswith(("encode", "decode", "is_"))]


@pytest.mark.parametrize("method", METHODS)
def test_odd_arguments(small, method):
    def call(encoding, argument):
        return (
            unstable(encoding, argument)
            if method == "encode_with_unstable"
            else getattr(encoding, method)(argument)
        )

    errors = (
        "AssertionError KeyError OverflowError TypeError UnicodeDecodeError UnicodeEncodeError ValueError"
    )
    answered = [
        agree(small, lambda e, a=argument: call(e, a), argument, may_raise=errors.split()) for argument in ODD
    ]
    assert any(answered) and not all(answered)


def test_odd_options(small):
    for value in [None, 5, "none", END, [END], (), {5}, {END: 1}, {END: 1}.keys()]:
        for others in ({}, {"disallowed_special": ()}):
            agree(
                small,
                lambda e, v=value, o=others: e.encode("ab", allowed_special=v, **o),
                (value, others),
                raises="TypeError",
            )
    disallowed = [(None, None), ("none", None), ([END], None), ((), None), ({END: 1}.keys(), None)]
    for value, error in [
        *disallowed,
        (5, "TypeError"),
        ({5}, "TypeError"),
        (END, "ValueError"),
        ({END: 1}, None),
    ]:
        agree(small, lambda e, v=value: e.encode("ab<", disallowed_special=v), value, raises=error)
    for threads, error in {
        None: None,
        1: None,
        100: None,
        0: "ValueError",
        -1: "ValueError",
        "2": "TypeError",
    }.items():
        agree(small, lambda e, n=threads: e.encode_batch(iter(["ab"]), num_threads=n), threads, raises=error)
        agree(small, lambda e, n=threads: e.decode_batch([[97]], num_threads=n), threads, raises=error)


@pytest.mark.parametrize(
    ("parts", "error"),
    [
        ({"pat_str": "("}, "ValueError"),
        ({"pat_str": r"\w"}, None),
        ({"pat_str": None}, "TypeError"),
        ({"special_tokens": {}}, None),
        ({"special_tokens": {END: 300, "<a>": 300}}, None),
        ({"special_tokens": {END: -1}}, "OverflowError"),
        ({"mergeable_ranks": {}}, "ValueError"),
        ({"mergeable_ranks": {b"a": -1}}, "OverflowError"),
        ({"mergeable_ranks": {"a": 0}}, "TypeError"),
        ({"mergeable_ranks": {b"a": 0, b"b": 1, b" ": 2}}, None),
        ({"explicit_n_vocab": 261}, "AssertionError"),
        ({"explicit_n_vocab": 259, "special_tokens": {}}, None),
    ],
    ids=str,
)
def test_construction(parts, error):
    def use(module):
        encoding = module.Encoding("small", **SMALL | parts)
        ids = encoding.encode("ab a")
        return ids, encoding.decode(ids), encoding.n_vocab

    agree([tiktoken, ours], use, raises=error)


def test_a_special_token_with_the_id_of_another_token_is_refused():
    with pytest.raises(ValueError, match="has the id of"):
        ours.Encoding("small", **SMALL | {"special_tokens": {END: 256}})


def test_copies_of_an_encoding_of_ones_own(small):
    for duplicate in (copy.deepcopy(small[1]), pickle.loads(pickle.dumps(small[1]))):
        agree([small[0], duplicate], lambda e: e.encode("ab <é>", allowed_special="all"))


def test_names_of_encodings_and_models():
    assert ours.list_encoding_names() == tiktoken.list_encoding_names()
    assert ours.model.MODEL_TO_ENCODING == tiktoken.model.MODEL_TO_ENCODING
    assert ours.model.MODEL_PREFIX_TO_ENCODING == tiktoken.model.MODEL_PREFIX_TO_ENCODING
    for prefix in [*tiktoken.model.MODEL_PREFIX_TO_ENCODING, "unknown"]:
        agree(
            [tiktoken, ours],
            lambda module, p=prefix: module.encoding_name_for_model(p + "x"),
            prefix,
            raises="KeyError" if prefix == "unknown" else None,
        )
    for name in ("unknown", None):
        agree([tiktoken, ours], lambda module, n=name: module.get_encoding(n), raises="ValueError")
    assert ours.encoding_for_model("gpt-4") is ours.get_encoding("cl100k_base")


def test_the_modules_are_attributes_of_the_package():
    code = "import bytemill; print(bytemill.compat.tiktoken.Encoding, bytemill.compat.rustbpe.Tokenizer)"
    assert subprocess.check_output([sys.executable, "-c", code]).count(b"bytemill.compat.") == 2


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for OpenAI's, with an empty cache. Serves the folder `files`, and lists its `requests`."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

    (tmp_path / "files/encodings").mkdir(parents=True)
    handler = functools.partial(Handler, directory=tmp_path / "files")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/", requests
        server.files = tmp_path / "files"
        monkeypatch.setattr(encodings, "HOST", server.url)
        monkeypatch.setattr(ours.registry, "ENCODINGS", {})
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_encoding_is_downloaded_once_and_checked(server, vocabularies, tmp_path):
    path = "encodings/p50k_base.tiktoken"
    with pytest.raises(OSError, match="404"):
        ours.get_encoding("p50k_base")
    (server.files / path).write_bytes(b"YQ== 0\n")
    with pytest.raises(ValueError, match="digest"):
        ours.get_encoding("p50k_base")
    assert not list(tmp_path.glob("cache/*"))

    (server.files / path).write_bytes((vocabularies / "p50k_base.tiktoken").read_bytes())
    cached = tmp_path / "cache" / hashlib.sha1((server.url + path).encode()).hexdigest()
    cached.parent.mkdir(exist_ok=True)
    cached.write_bytes(b"damaged")
    server.requests.clear()
    fast = ours.get_encoding("p50k_base")
    assert fast.encode("hello world") == [31373, 995]
    assert tiktoken.load.load_tiktoken_bpe(server.url + path) == fast._mergeable_ranks
    assert ours.load.load_tiktoken_bpe(server.url + path) == fast._mergeable_ranks
    assert server.requests == ["/" + path]


def test_a_rank_file_in_a_store_and_no_secret_in_a_message(monkeypatch):
    with fsspec.open("memory://ranks/own", "wb") as file:
        file.write(b"YQ== 0\n")
    assert ours.load.load_tiktoken_bpe("memory://ranks/own") == {b"a": 0}
    monkeypatch.setattr(ours.load, "read_file", lambda url: b"")
    with pytest.raises(ValueError, match="SHA-256") as caught:
        ours.load.load_tiktoken_bpe("http://127.0.0.1/own?key=SECRET", "0" * 64)
    assert "SECRET" not in str(caught.value)


def test_rank_files_by_path_and_url(server):
    ranks, path = SMALL["mergeable_ranks"], server.files / "own"
    ours.load.dump_tiktoken_bpe(ranks, str(path))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert (
        tiktoken.load.load_tiktoken_bpe(str(path)) == ours.load.load_tiktoken_bpe(str(path), digest) == ranks
    )
    for module in (ours, tiktoken, ours):
        assert module.load.load_tiktoken_bpe(server.url + "own", digest) == ranks
    assert server.requests == ["/own"]

    (server.files / "bad").write_text("no ranks here\n")
    for error, *arguments in [
        ("ValueError", server.url + "own", "0" * 64),
        ("ValueError", str(server.files / "bad")),
        ("FileNotFoundError", str(server.files / "none")),
    ]:
        agree(
            [tiktoken, ours],
            lambda module, a=arguments: module.load.load_tiktoken_bpe(*a),
            arguments,
            raises=error,
        )


def test_bytes_that_are_not_utf8():
    mine, theirs = (module.get_encoding("cl100k_base") for module in (ours, tiktoken))
    parts = [b" ", b"\n", b"mill", b"12", b"\xff", b"\xec\x8b", "실é".encode(), b"\x80", b"<|endoftext|>"]
    rng = random.Random(0)
    for _ in range(500):
        data = b"".join(rng.choices(parts, k=rng.randrange(8)))
        assert mine._encode_bytes(data) == theirs._encode_bytes(data), data


@pytest.mark.parametrize("clobber", [False, True])
def test_the_two_files_of_gpt2(vocabularies, tmp_path, monkeypatch, clobber):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json")).model.save(str(tmp_path))
    files = str(tmp_path / "merges.txt"), str(tmp_path / "vocab.json")
    read = ours.load.data_gym_to_mergeable_bpe_ranks
    expected = tiktoken.load.data_gym_to_mergeable_bpe_ranks(*files, clobber_one_byte_tokens=clobber)
    assert read(*files, clobber_one_byte_tokens=clobber) == expected
    (tmp_path / "merges.txt").write_text("#version: 0.2\na b\n")
    with pytest.raises(AssertionError, match="do not follow"):
        read(*files)
