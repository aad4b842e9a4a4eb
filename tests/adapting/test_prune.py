import json
from collections import Counter

import pytest
import sentencepiece
import tokenizers

import bytemill
from bytemill.tokenizer.matching import matching_ids
from bytemill.tokenizer.reachability import unreachable_ids
from tests.adapting.helpers import TEMPLATE, published, quietly

ODD = ["a\n\n1", " Hello,  world!", "naïve ☃ 𝒳 龘 ქართული ~^", "<|endoftext|> </s>"]


@pytest.fixture(scope="module")
def texts(sample_documents):
    return [text[:1500] for text in sample_documents[:60]]


def test_it_equals_a_plain_version_of_the_rule(texts):
    base = bytemill.train(texts[:20], 700, special_tokens=["<|end|>"])
    parts = {result: (left, right) for left, right, result, _ in base.spec.model.merges.tolist()}
    uses = Counter(base.encode_batch(texts[30:33]).ids.tolist())
    while len(parts) > 100:
        leaves = parts.keys() - {part for pair in parts.values() for part in pair}
        rarest = min(leaves, key=lambda id: (uses[id], -id))
        for part in parts.pop(rarest):
            uses[part] += uses[rarest]
    pruned = bytemill.prune(base, texts[30:33], 357)
    assert list(map(pruned.token_bytes, range(357))) == list(
        map(base.token_bytes, [*range(256), *parts, 699])
    )


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("gpt2.json", 256 + 1),
        ("modernbert.json", 2000),
        ("llama3.json", 3000),
        ("p50k_base.tiktoken", 2000),
        ("mistral.json", 2500),
        ("mistral-v1.model", 260),
        ("mistral-v1.model", 2000),
        ("models/all-MiniLM-L6-v2", 2500),
        ("models/t5-small/tokenizer.json", 1500),
        ("models/t5-small/spiece.model", 1500),
    ],
)
def test_no_text_is_lost_and_kept_tokens_keep_their_uses(vocabularies, texts, tmp_path, name, size):
    base = quietly(vocabularies / name)
    pruned = bytemill.prune(base, texts[:30], size)
    assert pruned.vocab_size == size and not unreachable_ids(pruned.spec)
    assert pruned.special_tokens.keys() == base.special_tokens.keys()
    old_ids = matching_ids(base, pruned)
    assert [old_ids[id] for id in range(size)] == sorted(set(old_ids.values()))

    kept, unchanged = set(old_ids.values()), 0
    lines = [line for text in texts for line in text.split("\n")[:12]] + ODD
    for line in lines:
        before, after = (each.encode_list(line, add_special_tokens=True) for each in (base, pruned))
        assert pruned.decode(after) == base.decode(before)
        if kept.issuperset(before):
            assert [old_ids[id] for id in after] == before
            unchanged += bool(line)
    assert unchanged > 30 or size < 300

    pruned.save(tmp_path)
    ours = [pruned.unguarded().encode_list(line, allow_special=True) for line in lines[:-1]]
    if name.endswith("spiece.model"):
        assert (
            sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(lines[:-1]) == ours
        )
    else:
        theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
        theirs.no_padding()
        theirs.no_truncation()
        assert [each.ids for each in theirs.encode_batch(lines[:-1], add_special_tokens=False)] == ours
        assert theirs.get_vocab_size() == size


@pytest.mark.parametrize(
    "name", ["smollm2", "gpt2", "spaced-roberta", "mistral", "all-mpnet-base-v2", "t5-small"]
)
def test_each_library_reads_the_new_folder_as_it_read_the_old(vocabularies, texts, tmp_path, name):
    from transformers import AutoTokenizer

    old, new = published(vocabularies, name, tmp_path), tmp_path / "new"
    base, lines = quietly(old), [*ODD[:2], "a\n\n", "Hello", *texts[0].split("\n")]
    pruned = bytemill.prune(base, [*lines, *(" " + line for line in lines), *texts], 9000)
    pruned.save(new)
    old_ids = matching_ids(base, pruned)
    kept = set(old_ids.values())

    def from_file(folder):
        loaded = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        return lambda text: loaded.encode(text, text).ids  # A pair has further special tokens, and padding.

    def auto(folder):
        loaded = AutoTokenizer.from_pretrained(folder)
        return lambda text: loaded(text, text).input_ids

    for reader in (from_file, auto, lambda folder: quietly(folder).encode_list):
        before, after = reader(old), reader(new)
        whole = [line for line in lines if kept.issuperset(before(line))]
        assert len(whole) > len(lines) / 2 and "a\n\n1" in whole
        assert [[old_ids[id] for id in after(line)] for line in whole] == list(map(before, whole))
    assert quietly(new).spec.decoders == base.spec.decoders
    assert quietly(new).spec.roles == base.spec.roles
    assert name != "smollm2" or base.spec.roles.chat_template == TEMPLATE


def test_a_model_that_marks_the_ends_of_words(texts, tmp_path):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(end_of_word_suffix="</w>", unk_token="?!"))
    theirs.pre_tokenizer, theirs.decoder = (
        tokenizers.pre_tokenizers.Whitespace(),
        tokenizers.decoders.BPEDecoder(),
    )
    options = {"end_of_word_suffix": "</w>", "special_tokens": ["?!"], "show_progress": False}
    theirs.train_from_iterator(texts[:3], tokenizers.trainers.BpeTrainer(vocab_size=900, **options))
    base = bytemill.load(theirs)
    pruned = bytemill.prune(base, texts[:1], 600)
    assert pruned.vocab_size == 600
    assert pruned.decode(pruned.encode(texts[1])) == base.decode(base.encode(texts[1]))


def test_unreachable_tokens_go_first(vocabularies):
    base = quietly(vocabularies / "models/all-MiniLM-L6-v2")
    unreachable, tokens = unreachable_ids(base.spec), base.spec.model.tokens()
    assert {"[unused0]", "##中", "##!"} <= {tokens[id].decode() for id in unreachable}
    pruned = bytemill.prune(base, ["text"], base.vocab_size - len(unreachable))
    assert set(range(base.vocab_size)) - set(matching_ids(base, pruned).values()) == set(unreachable)


def test_refusals(texts):
    base = bytemill.train(texts[:5], 400, special_tokens=["<|end|>"])
    for size in (256, 401):
        with pytest.raises(bytemill.Error, match=f"vocab_size must be from 257, .* to 400, .* not {size}"):
            bytemill.prune(base, texts, size)
    with pytest.raises(bytemill.Error, match="empty"):
        bytemill.prune(base, [""], 300)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1}, "?"))
    with pytest.raises(bytemill.UnsupportedError, match="WordLevel"):
        bytemill.prune(words, ["a"], 1)


def test_command(in_process, texts, tmp_path):
    bytemill.train(texts[:5], 600, special_tokens=["<|endoftext|>"]).save(tmp_path / "old")
    (tmp_path / "a.txt").write_text("<|endoftext|>".join(texts[:2]), encoding="utf-8")
    (tmp_path / "b.jsonl").write_text(json.dumps({"text": texts[2]}))
    arguments = "prune", "old", "a.txt", "b.jsonl", "--vocab-size", "400", "-o"
    for _ in range(2):
        assert in_process(*arguments, "small").out == "small: 400 tokens\n"
    assert bytemill.load(tmp_path / "small").spec.model == bytemill.prune("old", texts[:3], 400).spec.model
    assert "would overwrite the input" in in_process(*arguments, "old", "--overwrite", fails=True).err
