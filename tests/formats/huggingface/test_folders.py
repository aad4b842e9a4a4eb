"""A model's folder, against transformers on the same folder; and saving over one."""

import json
import shutil
import warnings

import pytest
import sentencepiece
import tokenizers
import transformers
from sentencepiece import sentencepiece_model_pb2

import bytemill
from bytemill import Error, TokenizerWarning
from tests.formats.small import BYTE_LEVEL, added, tokenizer_json, written

TEXTS = ["Hello", " Hello  world .\n", "a</s>b <s> c", "x <end> y<|im_end|>z", "中文 12  345 a\0b", ""]
LLAMA = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast"}


def folder_of(folder, data, config, name="tokenizer.json", **others):
    folder.mkdir(exist_ok=True)
    written(folder, data, name)
    for stem, settings in {"tokenizer_config": config, **others}.items():
        written(folder, json.dumps(settings).encode(), f"{stem}.json")
    return folder


def load(source, **options):
    """The tokenizer, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tokenizer = bytemill.load(source, **options)
    return tokenizer, "\n".join(str(each.message) for each in caught if each.category is TokenizerWarning)


def assert_as_in_transformers(ours, folder, texts=TEXTS):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    for text in texts:
        assert ours.encode_list(text, allow_special=True, add_special_tokens=True) == theirs.encode(text), (
            text
        )
        ids = theirs.encode(text, add_special_tokens=False)
        if not set(ids) & set(theirs.all_special_ids):
            assert ours.decode(ids) == theirs.decode(ids), text
    assert ours.vocab_size == len(theirs)
    return theirs


def mistral(vocabularies, *pieces, dummy_prefix=True, size=None):
    """Mistral v1's model, with more (text, kind, score) pieces. With `size`, only its commonest merges."""
    model = sentencepiece_model_pb2.ModelProto.FromString((vocabularies / "mistral-v1.model").read_bytes())
    if size:
        kept = [piece for id, piece in enumerate(model.pieces) if id < size or len(set(piece.piece)) == 1]
        model.ClearField("pieces")
        model.pieces.extend(kept)
    model.normalizer_spec.add_dummy_prefix = dummy_prefix
    for text, kind, score in pieces:
        model.pieces.add(piece=text, type=kind, score=score)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("config", "hello"),
    [
        (LLAMA | {"add_bos_token": False, "legacy": False}, [22557]),
        (LLAMA | {"add_prefix_space": False}, [1, 16230]),
        (PLAIN | {"add_bos_token": True, "add_eos_token": True, "pad_token": "<end>"}, [1, 22557, 2]),
        (PLAIN | {"legacy": False, "add_prefix_space": False}, [22557]),
    ],
)
def test_the_settings_beside_a_sentencepiece_model(vocabularies, tmp_path, config, hello):
    ours, said = load(folder_of(tmp_path, mistral(vocabularies), config, "tokenizer.model"))
    assert ours.encode_list("Hello", add_special_tokens=True) == hello
    # LlamaTokenizer merges by id and not by score, and so splits runs of spaces as the model never saw them.
    reorders = config["tokenizer_class"] == "LlamaTokenizer"
    assert ("replaces the order of merges" in said) == reorders
    assert_as_in_transformers(
        ours, tmp_path, [text.replace("  ", " ") for text in TEXTS] if reorders else TEXTS
    )


def test_spare_pieces_are_renamed_and_saved(vocabularies, tmp_path):
    model = mistral(vocabularies, ("[SPARE_0]", 4, 0), ("[SPARE_1]", 4, 0), dummy_prefix=False, size=999)
    last = sentencepiece.SentencePieceProcessor(model_proto=model).vocab_size() - 1
    names = {last - 1: {"content": "<|im_end|>", "special": True}, last: {"content": "<end>"}}
    config = PLAIN | {"add_bos_token": True, "eos_token": "<|im_end|>", "added_tokens_decoder": names}
    ours, said = load(folder_of(tmp_path, model, config, "tokenizer.model"))
    assert ours.eos_id == last - 1 and "'[SPARE_0]' to '<|im_end|>'" in said
    assert_as_in_transformers(ours, tmp_path, [*TEXTS, "[SPARE_0]"])
    ours.save(tmp_path / "saved")
    assert_as_in_transformers(ours, tmp_path / "saved")


@pytest.mark.parametrize(
    ("pieces", "dummy_prefix", "file"),
    [
        ([("\0", 1, 0), ("  ", 4, 0), ("\n\n", 4, 0)], False, "tokenizer.json"),
        ([("\0", 4, 0)], True, "tokenizer.json"),
        ([("\n", 1, -2e9), ("\n\n", 1, -1e9), ("\n\n\n", 1, -1e9)], False, "tokenizer.json"),
        ([("<end>", 4, 0), ("\0", 4, 0)], True, "tokenizer.model"),
        ([("12", 1, -5), ("23", 1, -5), ("34", 1, -5)], False, "tokenizer.model"),
    ],
)
def test_odd_pieces_are_matched_and_saved_as_in_sentencepiece(
    vocabularies, tmp_path, pieces, dummy_prefix, file
):
    model = mistral(vocabularies, *pieces, dummy_prefix=dummy_prefix, size=999)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=model)
    ours = bytemill.load(written(tmp_path, model, "a.model"))
    ours.save(tmp_path / "saved")
    saved, again = str(tmp_path / "saved" / file), bytemill.load(tmp_path / "saved")
    for text in ["a\0b", "1234 234  x\n\n\ny" + "\n" * 7 + " " * 21, "<end> a<end>b", "Hello there"]:
        assert ours.encode_list(text) == again.encode_list(text) == theirs.encode(text)
        if file == "tokenizer.json":
            ids = tokenizers.Tokenizer.from_file(saved).encode(text, add_special_tokens=False).ids
        else:
            ids = sentencepiece.SentencePieceProcessor(saved).encode(text)
        assert ids == theirs.encode(text)
    for id in range(theirs.vocab_size() - len(pieces), theirs.vocab_size()):
        assert ours.decode([id], skip_special=True) == again.decode([id]) == theirs.decode([id])


def test_extending_what_could_not_be_saved_fails_before_training(command, vocabularies, tmp_path):
    text = written(tmp_path, b"\xff is not even read", "a.txt")
    options = ["--extend", vocabularies / "mistral-v3.model", "--vocab-size", 33000, "-o", tmp_path / "out"]
    assert "could not be saved" in command("train", text, *options, fails=True).stderr


def test_the_library_warns_of_it_before_training(vocabularies, caplog):
    def documents():
        assert "but not saved" in caplog.text
        yield "ґанок ґанок"

    assert bytemill.train(documents(), 32_770, extend=vocabularies / "mistral-v3.model").vocab_size == 32_770


END = added("<end>", special=True)
FORCED = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
GPT2 = {"tokenizer_class": "GPT2Tokenizer", "bos_token": "<end>", "eos_token": "<end>", "unk_token": "<end>"}


@pytest.mark.parametrize(
    ("config", "in_file", "warning"),
    [
        (GPT2, False, ""),
        (GPT2 | {"add_prefix_space": True}, False, "says otherwise; tokenizer_config.json wins"),
        (GPT2 | {"add_prefix_space": False}, True, "says otherwise; tokenizer_config.json wins"),
        (PLAIN | {"add_prefix_space": True}, False, "says otherwise; tokenizer.json wins"),
        (GPT2 | {"add_bos_token": True}, False, "add_bos_token: true"),
        (
            PLAIN | {"added_tokens_decoder": {260: {"content": "<end>", "special": True, "lstrip": True}}},
            False,
            "lstrip",
        ),
        (PLAIN | {"image_token": "<|im_end|>", "model_max_length": float("inf")}, False, ""),
        (PLAIN | {"clean_up_tokenization_spaces": True}, False, ""),
        (PLAIN | {"clean_up_tokenization_spaces": True, FORCED: True}, False, ""),
    ],
)
def test_the_settings_beside_a_tokenizer_json(tmp_path, config, in_file, warning):
    data = tokenizer_json(added_tokens=[END], pre_tokenizer=BYTE_LEVEL | {"add_prefix_space": in_file})
    ours, said = load(folder_of(tmp_path, data, config))
    assert warning in said and len(said.splitlines()) == bool(warning)
    assert_as_in_transformers(ours, tmp_path)
    ours.save(tmp_path / "saved")
    assert_as_in_transformers(ours, tmp_path / "saved")


@pytest.mark.parametrize("settings", [{"legacy": False}, {"add_prefix_space": False}])
def test_the_settings_beside_llamas_tokenizer_json(vocabularies, tmp_path, settings):
    bytemill.load(written(tmp_path, mistral(vocabularies, size=999), "a.model")).save(tmp_path / "a")
    ours, said = load(folder_of(tmp_path, (tmp_path / "a/tokenizer.json").read_bytes(), LLAMA | settings))
    assert "tokenizer_config.json wins" in said and "other ids" not in said
    assert_as_in_transformers(ours, tmp_path)


def test_roles_come_from_the_class_that_the_models_type_means(vocabularies, tmp_path):
    data = (vocabularies / "roberta.json").read_bytes()
    folder_of(tmp_path, data, {})
    written(tmp_path, b'{"model_type": "roberta"}', "config.json")
    ours, said = load(tmp_path)
    assert (ours.bos_id, ours.pad_id, ours.eos_id, said) == (0, 1, 2, "")
    bytemill.train(["zzqq zzqq zzqq"], ours.vocab_size + 1, extend=tmp_path).save(tmp_path / "more")
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "more")
    assert saved.special_tokens_map == transformers.AutoTokenizer.from_pretrained(tmp_path).special_tokens_map


def test_a_rebuilt_pipeline_is_warned_of_and_followed_on_request(command, vocabularies, tmp_path):
    folder = folder_of(
        tmp_path / "model", (vocabularies / "smollm2.json").read_bytes(), {"tokenizer_class": "GPT2Tokenizer"}
    )
    text = "a  1\n\n2"
    for _ in ("compiled", "from the cache"):
        ours, said = load(folder)
        assert "GPT2Tokenizer replaces the pre-tokenizer" in said
    assert (
        ours.encode_list(text)
        == tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    )
    followed, said = load(f"transformers:{tmp_path}", subfolder="model")
    assert "other ids" not in said and followed.encode_list(text) != ours.encode_list(text)
    assert_as_in_transformers(followed, folder, [text])
    result = command("verify", f"transformers:{folder}", written(tmp_path, text.encode(), "a.txt"))
    assert "no difference from transformers" in result.stdout
    with pytest.raises(Error, match="folder or a Hub id"):
        bytemill.load(f"transformers:{folder}/tokenizer.json")


@pytest.mark.parametrize("recent", [{}, {"added_tokens_decoder": {}}])
def test_two_files_that_name_different_tokens(tmp_path, recent):
    data = tokenizer_json(added_tokens=[END, added("<stop>", 261, special=True)])
    config = PLAIN | {"eos_token": "<end>"} | recent
    ours, said = load(folder_of(tmp_path, data, config, special_tokens_map={"eos_token": "<stop>"}))
    assert ours.eos_id == assert_as_in_transformers(ours, tmp_path).eos_token_id
    assert f"the {'first' if recent else 'second'} wins" in said


def with_templates(folder):
    folder_of(folder, tokenizer_json(), PLAIN | {"chat_template": "outdated"})
    (folder / "additional_chat_templates").mkdir()
    written(folder, b"{{ 1 }}", "chat_template.jinja")
    written(folder, b"{{ 2 }}", "additional_chat_templates/tool_use.jinja")
    return folder


def test_named_chat_templates_are_saved_again(tmp_path):
    ours, said = load(with_templates(tmp_path))
    assert "the .jinja file wins" in said and ours.spec.roles.chat_template == "{{ 1 }}"
    ours.save(tmp_path / "saved")
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert saved.chat_template == {"default": "{{ 1 }}", "tool_use": "{{ 2 }}"}


def test_a_template_in_chat_template_json_counts_where_there_is_no_other(tmp_path):
    folder_of(tmp_path, tokenizer_json(), PLAIN, chat_template={"chat_template": "{{ 3 }}"})
    for source in (tmp_path, f"transformers:{tmp_path}"):
        assert bytemill.load(source).spec.roles.chat_template == "{{ 3 }}"
    folder_of(tmp_path, tokenizer_json(), PLAIN | {"chat_template": "{{ 4 }}"})
    assert bytemill.load(tmp_path).spec.roles.chat_template == "{{ 4 }}"
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).chat_template == "{{ 4 }}"


def test_sanitize_control_tokens_is_saved_again(tmp_path):
    folder_of(tmp_path, tokenizer_json(), PLAIN | {"sanitize_control_tokens": True})
    for number, source in enumerate((tmp_path, f"transformers:{tmp_path}")):
        bytemill.load(source).save(saved := tmp_path / str(number))
        assert transformers.AutoTokenizer.from_pretrained(saved).sanitize_control_tokens is True


@pytest.mark.parametrize(
    ("file", "config", "model_type", "refused"),
    [
        ("qwen", PLAIN | {"fix_mistral_regex": True}, "mistral", "fix_mistral_regex"),
        ("qwen", PLAIN | {"fix_mistral_regex": True}, "qwen3", None),
        ("whisper", {"language": "de"}, "whisper", "language"),
        ("whisper", {"predict_timestamps": True}, "whisper", "predict_timestamps"),
        ("gpt2", {"language": "de", "src_lang": "de"}, "gpt2", None),
        ("gpt2", {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]}, "gpt2", "fast_tokenizer_files"),
    ],
)
def test_a_setting_that_is_not_followed_is_refused_if_it_would_change_ids(
    vocabularies, tmp_path, file, config, model_type, refused
):
    folder_of(tmp_path, (vocabularies / f"{file}.json").read_bytes(), config)
    written(tmp_path, json.dumps({"model_type": model_type}).encode(), "config.json")
    if refused:
        with pytest.raises(bytemill.UnsupportedError, match=f"{refused} in .* put transformers:"):
            bytemill.load(tmp_path)
    else:
        assert_as_in_transformers(load(tmp_path)[0], tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"vocab.txt": "[UNK]\nthe\nThe\n"}, "has capitals, as in 'The'.*do_lower_case"),
        ({"vocab.txt": "[UNK]\nthe\n", "config.json": "{"}, "class is unknown, since config.json is damaged"),
        (
            {"vocab.json": '{"(": 0, "x": 1, "(x": 2}', "merges.txt": "( x"},
            "never make the token '.x'.*tokenizer_class",
        ),
    ],
)
def test_the_pipeline_of_a_bare_vocabulary_is_not_guessed(tmp_path, files, message):
    for name, text in files.items():
        written(tmp_path, text.encode(), name)
    with pytest.raises(Error, match=message):
        bytemill.load(tmp_path)


def test_gpt2s_own_merges_need_no_class(vocabularies, tmp_path):
    theirs = tokenizers.Tokenizer.from_file(str(vocabularies / "gpt2.json"))
    theirs.model.save(str(tmp_path))
    ours, said = load(tmp_path)
    assert "fits all its merges" in said and [*map(ours.encode_list, TEXTS)] == [
        theirs.encode(text).ids for text in TEXTS
    ]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_saving_over_a_tokenizer_keeps_all_its_files_aside(tmp_path):
    folder = with_templates(tmp_path / "model")
    shared = shutil.move(folder / "tokenizer.json", tmp_path)
    (folder / "tokenizer.json").symlink_to("../tokenizer.json")
    before, weights = contents(folder), written(folder, b"weights", "model.safetensors")
    new = bytemill.train(["mill mill"], 258)
    with pytest.warns(TokenizerWarning, match="kept in .*replaced-1"):
        new.save(folder)
    assert contents(folder / "replaced-1") == before and weights.exists()
    assert bytemill.load(shared).vocab_size == 260
    assert (bytemill.load(folder).vocab_size, bytemill.load(folder).spec.roles.chat_template) == (258, None)
    new.save(folder)
    assert not (folder / "replaced-2").exists()


def test_convert_spares_its_input_and_what_it_replaces(command, tmp_path):
    source = written(tmp_path, tokenizer_json())
    for output in (source, tmp_path):
        assert "the input" in command("convert", source, "-o", output, "--overwrite", fails=True).stderr
    other = written(tmp_path, b"mine", "other.json")
    assert "kept in" in command("convert", source, "-o", other, "--overwrite").stderr
    assert (source.read_bytes(), (tmp_path / "replaced-1/other.json").read_bytes()) == (
        tokenizer_json(),
        b"mine",
    )
