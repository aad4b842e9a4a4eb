"""`like=`, against transformers' train_new_from_iterator."""

import json
import logging
import random

import pytest
import tokenizers
import transformers

import bytemill
from bytemill import Error, UnsupportedError
from tests.formats import gguf_files
from tests.training.helpers import assert_loads_alike, saved_model, tokens_in


def retrained(path, documents, size):
    original = transformers.PreTrainedTokenizerFast(tokenizer_file=str(path))
    return original.train_new_from_iterator(documents, size, show_progress=False)


def model_of(theirs):
    return json.loads(theirs.backend_tokenizer.to_str())["model"]


@pytest.mark.parametrize("name", ["qwen", "roberta", "pythia", "deepseek"])
def test_a_byte_level_model_gets_the_merges_and_ids_of_transformers(name, vocabularies, texts, tmp_path):
    training, held_out = [*texts[0], "a <|endoftext|> <s> b" * 50], texts[1]
    theirs = retrained(vocabularies / f"{name}.json", training, 2500)
    ours = bytemill.train(training, 2500, like=vocabularies / f"{name}.json")
    model = saved_model(ours, tmp_path)
    assert (model["merges"], model["vocab"]) == (model_of(theirs)["merges"], model_of(theirs)["vocab"])
    assert ours.vocab_size == 2500
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert saved.encode(*held_out[:2]).ids == theirs(*held_out[:2])["input_ids"]
    assert_loads_alike(ours, tmp_path, held_out)


def test_mistral_keeps_its_byte_tokens_and_so_loses_no_text(vocabularies, texts, tmp_path):
    training = [*texts[0][::4], *(f"{number}<s>{number % 7}" for number in range(400))]
    theirs = model_of(retrained(vocabularies / "mistral.json", training, 2500 - 256))
    ours = bytemill.train(training, 2500, like=vocabularies / "mistral.json")
    assert saved_model(ours, tmp_path)["merges"] == theirs["merges"]
    assert "<s>" in map("".join, theirs["merges"]) and ours.vocab_size == 2500
    for text in ("ᚠ 🦜 unseen", "7<s>3"):
        assert ours.decode(ours.encode(text)) == text
    assert_loads_alike(ours, tmp_path, texts[1])


@pytest.mark.filterwarnings("ignore:.*is set up for")
@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "t5-small"])
def test_other_models_compress_as_well_as_transformers(name, vocabularies, texts, tmp_path):
    folder = vocabularies / "models" / name
    original = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = bytemill.load(original.train_new_from_iterator(texts[0], 3000, show_progress=False))
    ours = bytemill.train(texts[0], 3000, like=folder)
    assert ours.vocab_size == 3000 and type(ours.spec.model) is type(theirs.spec.model)
    assert tokens_in(ours, texts[1]) <= 1.005 * tokens_in(theirs, texts[1])
    loaded = assert_loads_alike(ours, tmp_path, texts[1])
    original.backend_tokenizer.no_padding()
    pair = loaded.backend_tokenizer.encode("", "")
    assert loaded.convert_ids_to_tokens(pair.ids) == original.backend_tokenizer.encode("", "").tokens
    assert (loaded.pad_token, loaded.unk_token) == (original.pad_token, original.unk_token)


@pytest.mark.filterwarnings("ignore:.*other ids in transformers")
@pytest.mark.parametrize("name", ["mistral-v1.model", "mistral-v3.model", "models/t5-small/spiece.model"])
def test_a_sentencepiece_file_is_trained_by_its_own_rules(name, vocabularies, texts, tmp_path):
    ours = bytemill.train(texts[0], 3000, like=vocabularies / name)
    ours.save(tmp_path)
    assert ours.vocab_size == 3000
    assert not any("▁" in token.decode().lstrip("▁") for token in ours.spec.model.tokens()[1200:])
    loaded = bytemill.load(tmp_path)
    assert loaded.encode_batch(texts[1]).to_lists() == ours.encode_batch(texts[1]).to_lists()


def test_a_model_that_marks_the_ends_of_words_keeps_every_byte(texts, tmp_path):
    clip = tokenizers.Tokenizer(tokenizers.models.BPE(end_of_word_suffix="</w>"))
    clip.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    ours = bytemill.train(texts[0], 1500, like=clip)
    assert ours.vocab_size == 1500 and b" the</w>" in ours.spec.model.tokens()
    spelled = b"".join(ours.spec.model.tokens()[id] for id in ours.encode("🦜ᚠ"))
    assert spelled.replace(b"</w>", b"") == "🦜ᚠ".encode()
    assert_loads_alike(ours, tmp_path, texts[1])


def test_the_template_keeps_its_tokens(vocabularies, texts, tmp_path, caplog):
    original = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(vocabularies / "gpt2.json"), eos_token="<|endoftext|>"
    )
    original.add_tokens(["<think>", "covfefe", "<tool>"])
    original.chat_template = "<think>{{ messages[0].content }}{{ eos_token }}"
    with caplog.at_level(logging.INFO, "bytemill"):
        ours = bytemill.train(texts[0], 600, like=original, special_tokens=["<tool>", "<new>"], pad="<new>")
    assert "'covfefe', are not special" in caplog.text and ours.vocab_size == 600
    assert dict(ours.special_tokens) == {"<|endoftext|>": 0, "<tool>": 1, "<new>": 2}
    loaded = assert_loads_alike(ours, tmp_path, texts[1])
    ids = loaded.apply_chat_template([{"role": "user", "content": "a"}], return_dict=False)
    assert ids == [599, *ours.encode("a"), 0] and loaded.pad_token_id == 2


@pytest.mark.parametrize(
    ("own", "given"),
    [
        ("<think>{{ '<|' + messages[0].role + '|>' }}", None),
        ({"default": "<|user|>", "tool_use": "<think>"}, None),
        ({"tool_use": "<think><|user|>"}, None),
        (None, "<think><|user|>"),
    ],
)
def test_every_template_keeps_the_tokens_that_it_writes(own, given, texts, tmp_path):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    original = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=own)
    original.add_tokens(["<think>", "<unused0>", "<|user|>", "  ", "assistant"])
    original.save_pretrained(tmp_path / "old")
    for name, like in (("live", original), ("stored", tmp_path / "old")):
        bytemill.train(texts[1], 300, like=like, chat_template=given).save(tmp_path / name)
        loaded = transformers.AutoTokenizer.from_pretrained(tmp_path / name)
        assert loaded.get_added_vocab() == {"<think>": 298, "<|user|>": 299}


def test_the_size_counts_a_template_s_token_that_the_text_could_give(texts):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    original = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template="er # <tool>")
    original.add_tokens(["er", "#", "<tool>"])
    assert [each.vocab_size for each in bytemill.train(texts[0], [300, 500], like=original)] == [300, 500]


def test_letters_that_do_not_fit_fall_back_or_are_refused(vocabularies):
    rng = random.Random(0)
    documents = ["".join(chr(0x4E00 + int(rng.random() ** 3 * 900)) for _ in range(300)) for _ in range(40)]
    small, large = bytemill.train(documents, [1300, 2500], like=vocabularies / "mistral.json")
    assert (small.vocab_size, large.vocab_size) == (1300, 2500)
    assert small.decode(small.encode(documents[0])) == documents[0]
    assert large.spec == bytemill.train(documents, 2500, like=vocabularies / "mistral.json").spec
    with pytest.raises(Error, match=r"vocab_size must be at least \d+, since this model would lose"):
        bytemill.train(documents, 500, model="wordpiece")


def test_a_word_level_model_is_refused():
    with pytest.raises(UnsupportedError, match="WordLevel"):
        bytemill.train(["a"], 300, like=tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")))


@pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
def test_a_gguf_file_is_trained_if_the_result_can_be_saved(texts, tmp_path):
    ours = bytemill.train(texts[0], 900, like=gguf_files.by_merges(tmp_path / "a.gguf"))
    assert ours.vocab_size == 900
    assert_loads_alike(ours, tmp_path / "out", texts[1])
    with pytest.raises(UnsupportedError, match="could not be saved"):
        bytemill.train(iter(pytest.fail, None), 900, like=gguf_files.unigram(tmp_path / "b.gguf"))
