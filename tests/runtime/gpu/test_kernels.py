"""The GPU's ids are the processor's, with the product's sizes and with tiny ones."""

import json
import random
import string
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bytemill
from bytemill import _kernels
from bytemill.corpus import Batch
from bytemill.formats import from_json
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from bytemill.runtime.gpu import engine as gpu_engine
from bytemill.runtime.gpu.cuda import Card
from bytemill.runtime.gpu.workspaces import Gpu, Sizes, Workspace
from bytemill.tokenizer.cache_entries import tables_of
from tests.properties.checks import all_cuts, texts_for
from tests.properties.random_texts import of_size, random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import require_share, seeds
from tests.runtime.gpu.support import ON_CARD, TINY, assert_same, engine_with, load

PUBLISHED = ["gpt2.json", "o200k.json", "llama3.json", "qwen.json", "deepseek.json"]
# Bytes that have no token; added tokens that are runs of spaces; gaps that are dropped.
OTHERS = ["smollm2.json", "modernbert.json", "tekken.mistral-json"]
ONE_ROUND = Sizes(most_bytes=1 << 20, slots=1 << 14)


@pytest.fixture
def short_sample(monkeypatch):
    """The check at first use is long for tiny tiles."""
    monkeypatch.setattr(gpu_engine, "_SAMPLE", ["a b"])


@pytest.fixture
def stops(monkeypatch):
    """Counts the bytes that are staged, and those of them that the kernels leave to the processor."""
    seen, run = Counter(), Workspace.run

    def counting(workspace, tables, size, *rest):
        results = run(workspace, tables, size, *rest)
        if size:
            numbers = results[: len(results) // 4 * 4].view(np.uint32)
            seen.update(staged=size, left=int(numbers[2:][: 3 * numbers[1]][1::3].sum()))
        return results

    monkeypatch.setattr(Workspace, "run", counting)
    return seen


def random_sizes(rng):
    return TINY._replace(
        most_bytes=rng.choice([64, 700, 4096]),
        slots=rng.choice([1, 4, 64, 1024]),
        longest_segment=rng.choice([6, 8, 17, 600]),
    )


@pytest.mark.parametrize("name", PUBLISHED + OTHERS)
def test_real_text(name, vocabularies, sample_documents, cases, stops):
    tokenizer = load(vocabularies / name)
    engine = engine_with(tokenizer, ONE_ROUND, workspaces=1)
    stops.clear()
    assert_same(engine, tokenizer, sample_documents if ON_CARD else sample_documents[:60])
    assert stops["left"] < stops["staged"] / 20  # So the ids are the kernels' own.
    texts = [case["text"][:2000].encode(errors="ignore") for case in cases]
    texts += [f"a{token} {token}{token}\n" for token in list(tokenizer.special_tokens)[:20]]
    for allow in (False, True):
        assert_same(engine, tokenizer, texts, allow_special=allow, before=[1, 2], after=[70_000])


@pytest.mark.parametrize("name", PUBLISHED)
def test_random_texts_in_tiny_tiles(name, vocabularies, short_sample):
    tokenizer = load(vocabularies / name)
    for seed, rng in seeds(5):
        engine = engine_with(tokenizer, random_sizes(rng))
        for _ in range(6):
            alphabet = random_alphabet(rng) + list(tokenizer.special_tokens)[:1]
            texts = [random_text(rng, alphabet, rng.choice([5, 300])) for _ in range(rng.choice([1, 8]))]
            assert_same(engine, tokenizer, texts, seed, rng.choice([1, 3]), allow_special=rng.random() < 0.5)


def likely_taken(rng, alphabet):
    """A random tokenizer.json, without the commonest causes of a refusal."""
    while True:
        file = random_json(rng, alphabet)
        steps, model = json.dumps(file["pre_tokenizer"]), file["model"]
        has_affix = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        if "ByteLevel" in steps and "Metaspace" not in steps and not has_affix:
            if "Sequence" in steps:
                file["pre_tokenizer"]["pretokenizers"][-1]["add_prefix_space"] = False
            return file


def test_random_tokenizers(short_sample, stops):
    outcomes = Counter()
    for seed, rng in seeds(60):
        file = likely_taken(rng, alphabet := random_alphabet(rng))
        try:
            compiled = compile_spec(spec := from_json(json.dumps(file)))
            engine = gpu_engine.GpuEngine(compiled, Gpu(Card(0), random_sizes(rng)))
        except bytemill.UnsupportedError as error:
            outcomes[str(error)] += 1
            continue
        outcomes["compared"] += 1
        tokenizer, texts = bytemill.Tokenizer(spec, Engine(compiled)), texts_for(rng, alphabet, spec, 30)
        for allow in (False, True):
            assert_same(engine, tokenizer, [*texts, "".join(texts)], seed, allow_special=allow, after=[0])
    require_share(outcomes, "compared", 0.6)
    assert stops["left"] < stops["staged"] * 0.7


@pytest.mark.parametrize("name", ["gpt2.json", "o200k.json"])
@pytest.mark.parametrize("sizes", [TINY, ONE_ROUND], ids=["tiny", "real"])
def test_segments_at_every_limit_and_edge(name, sizes, vocabularies, short_sample):
    tokenizer = load(vocabularies / name)
    engine = engine_with(tokenizer, sizes, workspaces=1)
    limits = (8, 16, sizes.row, 3 * sizes.row, sizes.longest_segment, sizes.tile)
    lengths = [limit + step for limit in limits for step in (-1, 0, 1)]
    runs = [of_size(unit, length) for unit in ("a", "1", " ", "-", "中文", "я") for length in lengths]
    assert_same(engine, tokenizer, [*runs, *runs, ".x".join(runs)])
    for before in range(sizes.tile - 10, sizes.tile + 2):  # The round, too, ends around the tile's end.
        for end in ("", " (x", "\n\nx 中文 it's"):
            assert_same(engine, tokenizer, [of_size("to be ", before) + end], (before, end))


def test_long_segments_that_differ_in_one_byte_share_no_entry(gpt2, short_sample):
    words = [
        " " + "a" * at + "b" + "a" * (size - at) for size in (6, 7, 15, 16, 23) for at in range(size + 1)
    ]
    engine = engine_with(gpt2, TINY._replace(slots=4))
    for _, rng in seeds(20):
        assert_same(engine, gpt2, ["".join(rng.choices(rng.sample(words, 6), k=50))])


def test_a_full_table_and_segments_that_are_all_new(gpt2, stops):
    rng = random.Random(0)
    words = [" " + "".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 12))) for _ in range(20_000)]
    engine = engine_with(gpt2, ONE_ROUND._replace(slots=1024), workspaces=1)
    stops.clear()
    assert_same(engine, gpt2, ["".join(words)])
    assert stops["left"] == 1  # the separator


@pytest.mark.parametrize("name", ["gpt2.json", "qwen.json"])
def test_a_million_letters_and_a_stretch_with_no_cut(name, vocabularies):
    tokenizer = load(vocabularies / name)
    engine = engine_with(tokenizer, ONE_ROUND, workspaces=1)
    for text in ("x " + "a" * 1_000_000 + " y", "x " + "e\u0301" * 600_000 + " y", " " * 1_100_000):
        assert_same(engine, tokenizer, ["before", text, "after"])


def test_the_most_ids_and_stops_that_a_round_can_have(vocabularies, short_sample):
    tokenizer = load(vocabularies / "modernbert.json")
    wide = load(vocabularies / "o200k.json")
    for each, unit in ((tokenizer, "\x01  "), (wide, "\x01<|endoftext|>"), (wide, "\x01\x02")):
        engine = engine_with(each, TINY)
        assert_same(engine, each, [unit * 3000, *[""] * 1000, *"a" * 1000], allow_special=True, threads=2)
        assert_same(engine, each, [])


def test_parts_of_a_document_and_each_width_of_ids(gpt2, sample_documents):
    engine, data = engine_with(gpt2, TINY), np.frombuffer(sample_documents[0].encode(), np.uint8)
    cuts = all_cuts(engine, data)
    for resumed in (False, True):
        batch = Batch(data, np.array([cuts[0], cuts[9]]), np.array([cuts[9], cuts[-1]]), resumed, not resumed)
        for out in (None, np.empty(10, np.uint8)):
            assert_same(engine, gpt2, batch, before=[5], after=[6], dtype=np.uint16, out=out, threads=2)
    counted = engine.encode_texts([data.tobytes()], _kernels.Options([], (), (), None), 2, width=0)
    assert len(counted) == gpt2.count(data.tobytes())


def test_threads_share_fewer_workspaces(gpt2, vocabularies, sample_documents, short_sample):
    other, first = load(vocabularies / "llama3.json"), engine_with(gpt2, TINY, workspaces=2)
    second = gpu_engine.GpuEngine(tables_of(other.spec), first.encoder._gpu)

    def check(index):
        engine, tokenizer = ((first, gpt2), (second, other))[index % 2]
        assert_same(
            engine, tokenizer, [text[:4000] for text in sample_documents[index : index + 3]], threads=4
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(12)))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_bad_byte_is_named_and_the_workspaces_stay_usable(gpt2, threads, short_sample):
    engine = engine_with(gpt2, TINY)
    texts = [b"good " * 2000, b"good " * 2000 + b"\xff", b"\xc3" * 9000]
    with pytest.raises(bytemill.InvalidTextError) as raised:
        engine.encode_flat(texts, threads=threads)
    assert (raised.value.document, raised.value.offset) == (1, 10_000)
    assert_same(engine, gpt2, texts[:1], threads=threads)
