"""Every tokenizer class and model type of the installed transformers, on small files.

A folder gives the ids of AutoTokenizer, or it is refused with the advice that does.
"""

import io
import json
import shutil

import pytest
import sentencepiece
import transformers
from transformers.models.auto import tokenization_auto

import bytemill
from bytemill.formats import from_json
from bytemill.formats.huggingface import classes
from scripts.data.make_class_table import every_class, has_backend
from tests.formats.huggingface.test_folders import load
from tests.formats.small import tokenizer_json, written

KINDS = every_class()
TEXTS = ["Hello there, Ünïted 12 words!", "a b ab abc", "ａ ``the'' 中"]


@pytest.fixture(scope="module")
def files():
    """A small file of each kind, by its name."""
    model, options = io.BytesIO(), {"vocab_size": 60, "hard_vocab_limit": False, "minloglevel": 2}
    options["control_symbols"] = ["[CLS]", "[SEP]", "[MASK]", "<pad>", "<mask>", "<cls>", "<sep>", "eng_Latn"]
    lines = iter([text.lower() for text in TEXTS] * 3)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, **options)
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] <s> </s> <pad> <mask> <unk>"
    words += " hello Hello there , ! united a b ##b ##c the 中"
    bpe = json.loads(tokenizer_json())["model"]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<|endoftext|>", *bpe["vocab"]]
    bpe["vocab"] = {token: id for id, token in enumerate(tokens)}
    return {
        "spiece.model": model.getvalue(),
        "vocab.txt": words.replace(" ", "\n").encode(),
        "vocab.json": json.dumps(bpe["vocab"]).encode(),
        "merges.txt": "\n".join(["#version: 0.2", *bpe["merges"], ""]).encode(),
    }


def folder_with(folder, contents, **settings):
    folder.mkdir()
    for name, data in contents.items():
        written(folder, data, name)
    written(folder, json.dumps(settings).encode(), "tokenizer_config.json")
    return folder


def our_ids(tokenizer):
    tokenizer = tokenizer.dropping()  # A class without its files has next to no tokens.
    return [tokenizer.encode_list(text, allow_special=True, add_special_tokens=True) for text in TEXTS]


def their_ids(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.backend_tokenizer.no_padding()
    return [each.ids for each in theirs.backend_tokenizer.encode_batch(TEXTS)]


def outcome(folder):
    """Load it, and hold the ids to those of transformers unless a warning says that the file wins."""
    try:
        ours, said = load(folder)
    except bytemill.UnsupportedError as error:
        assert "put transformers: before" in str(error)
        return "refused"
    if "The file wins" in said:
        return "warned"
    assert our_ids(ours) == their_ids(folder)
    return "loaded"


def test_model_types_mean_the_classes_of_transformers():
    def resolved(name):
        kind = tokenization_auto.tokenizer_class_from_name(name)
        return classes.named(kind.__name__).name

    for model_type, name in tokenization_auto.TOKENIZER_MAPPING_NAMES.items():
        if name:
            assert classes.class_of({}, {"model_type": model_type}).name == resolved(name), model_type
    for model_type in tokenization_auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS:
        config = {"model_type": model_type}
        assert classes.class_of({"tokenizer_class": "T5Tokenizer"}, config) == classes.class_of({}, config)


@pytest.mark.parametrize("name", classes.BUILT_HERE)
def test_the_pipelines_that_are_built_here(name):
    known, theirs = classes.named(name), KINDS[name]()
    assert known.roles == theirs.special_tokens_map
    if known.splitters is not None:
        built = from_json(theirs.backend_tokenizer.to_str())
        assert (built.normalizers, built.splitters) == (known.normalizers, known.splitters)


def test_bare_vocabularies_with_every_class(files, tmp_path):
    outcomes = {}
    for name in KINDS:
        for names in (["spiece.model"], ["vocab.txt"], ["vocab.json", "merges.txt"]):
            if (name, names[0]) == ("WhisperTokenizer", "vocab.json"):  # It needs its own tokens.
                continue
            if classes.SENTENCEPIECE in classes.named(name).reads and names == ["spiece.model"]:
                continue  # These have tests of their own, with the files that they are made for.
            contents = {each: files[each] for each in names}
            outcomes[name, names[0]] = outcome(
                folder_with(tmp_path / (name + names[0]), contents, tokenizer_class=name)
            )
    for stem in ("ConvBert", "DPRReader", "Electra", "LayoutLM", "Lxmert", "MobileBert", "SqueezeBert"):
        assert outcomes[f"{stem}Tokenizer", "vocab.txt"] == "loaded"
    assert outcomes["MvpTokenizer", "vocab.json"] == "loaded"
    assert {each for (_, file), each in outcomes.items() if file == "spiece.model"} == {"refused"}


def test_a_model_type_alone_is_enough_to_refuse(files, tmp_path):
    written(tmp_path, files["spiece.model"], "spiece.model")
    written(tmp_path, b'{"model_type": "albert"}', "config.json")
    with pytest.raises(bytemill.UnsupportedError, match="AlbertTokenizer.*put transformers: before"):
        bytemill.load(tmp_path)
    ours = bytemill.load(f"transformers:{tmp_path}")
    assert our_ids(ours) == their_ids(tmp_path) and ours.encode_list("Hello") == ours.encode_list("hello")
    written(tmp_path, b'{"model_type": "novel"}', "config.json")
    with pytest.raises(bytemill.UnsupportedError, match="unknown model type 'novel'.*load the file itself"):
        bytemill.load(tmp_path)
    assert bytemill.load(tmp_path / "spiece.model").encode_list("Hello")


@pytest.mark.parametrize(
    "settings", [{"tokenizer_class": "NovelTokenizer"}, {"auto_map": {"AutoTokenizer": ["a.B", None]}}]
)
def test_a_class_that_transformers_lacks_needs_a_tokenizer_json(files, tmp_path, settings):
    assert (
        outcome(folder_with(tmp_path / "bare", {"tokenizer.model": files["spiece.model"]}, **settings))
        == "refused"
    )
    whole = folder_with(tmp_path / "whole", {"tokenizer.json": tokenizer_json()}, **settings)
    assert bytemill.load(whole).encode_list("ab") == [256]


def own_files(kind, files):
    """The files that the class reads, by the names that it gives them."""
    names = kind.vocab_files_names.values()
    found = {
        name: files.get(name) or files["spiece.model"]
        for name in names
        if name in files or name.endswith(".model")
    }
    return found if "vocab.json" not in found or "merges.txt" in found else {}


@pytest.mark.parametrize(
    "name", [name for name, kind in KINDS.items() if has_backend(kind) and kind.__name__ == name]
)
def test_a_class_with_its_own_files_and_with_the_file_that_it_saves(files, tmp_path, name):
    settings = {"tokenizer_class": name} | ({"tags_dict": {}} if name == "MarkupLMTokenizer" else {})
    folder = folder_with(tmp_path / "own", own_files(KINDS[name], files), **settings)
    try:
        theirs = transformers.AutoTokenizer.from_pretrained(folder)
    except (ImportError, ValueError):  # RoFormer needs rjieba, and Pegasus a vocabulary of its own shape.
        with pytest.raises(bytemill.Error, match="transformers cannot load"):
            bytemill.load(f"transformers:{folder}")
        return
    try:
        assert our_ids(load(f"transformers:{folder}")[0]) == their_ids(folder)
    except bytemill.Error as error:
        assert name in str(error)
        assert not own_files(KINDS[name], files)
        return

    theirs.save_pretrained(saved := tmp_path / "saved")
    if outcome(saved) != "loaded":  # RemBERT's class does not load what it saved.
        assert our_ids(load(saved / "tokenizer.json")[0]) != their_ids(saved)
    # With another pipeline in the file, the class does not leave it as it is.
    file = json.loads((saved / "tokenizer.json").read_bytes())
    written(saved, json.dumps(file | {"normalizer": {"type": "Prepend", "prepend": "ab "}}).encode())
    known = classes.named(name)
    if known.pipelines or known.splitters:
        assert (outcome(saved) == "loaded") == known.takes_file


def test_a_class_in_python_is_named(files, tmp_path):
    folder = folder_with(tmp_path / "a", {"vocab.txt": files["vocab.txt"]}, tokenizer_class="EsmTokenizer")
    with pytest.raises(bytemill.UnsupportedError, match="EsmTokenizer: a class that tokenizes in Python"):
        bytemill.load(f"transformers:{folder}")


def test_a_class_that_finds_no_file_is_refused(tmp_path):
    with pytest.raises(bytemill.UnsupportedError, match=r"BertTokenizer finds no vocabulary in vocab\.txt"):
        bytemill.load(f"transformers:{folder_with(tmp_path / 'a', {}, tokenizer_class='BertTokenizer')}")


def test_mistral_commons_class(vocabularies, tmp_path):
    shutil.copyfile(vocabularies / "tekken.mistral-json", tmp_path / "tekken.json")
    written(tmp_path, b'{"model_type": "mistral"}', "config.json")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert type(theirs).__name__ == "MistralCommonBackend"
    assert our_ids(bytemill.load(theirs)) == list(map(theirs.encode, TEXTS))
