"""Version 2.0 of tokenizer.json beside tokenizers 0.23. with_tokenizers1.py holds its ids to 1.0."""

import json

import transformers

import bytemill
from tests.formats.small import tokenizer_json, written


def version_2():
    marked = ["NFKC", "NFD", "Lowercase"]
    bert = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    regex = {"Regex": {"pattern": r" ?\S{1,3}+", "syntax": "fancy_regex"}}
    splits = [{"type": "Split", "pattern": regex}, {"type": "Digits"}, {"type": "Punctuation"}]
    return tokenizer_json(
        {"byte_level": True},
        version="2.0",
        normalizer={
            "type": "Sequence",
            "normalizers": [*({"type": kind} for kind in marked), {"type": "BertNormalizer"} | bert],
        },
        piece_normalizer={"type": "PrefixSpace"},
        pre_tokenizer={"type": "Sequence", "pretokenizers": splits},
        post_processor={
            "type": "TemplateProcessing",
            "single": [{"ids": [1]}, {"seq": "A"}],
            "pair": [{"seq": "A"}, {"seq": "B"}],
        },
    )


def test_it_is_saved_as_a_file_that_transformers_reads(tmp_path):
    ours = bytemill.load(written(tmp_path, version_2()))
    assert ours.encode_list("ABabab", add_special_tokens=True) == [1, 257, 97, 98, 256]
    ours.save(tmp_path / "saved")
    assert json.loads((tmp_path / "saved/tokenizer.json").read_bytes())["version"] == "1.0"
    theirs, again = (
        transformers.AutoTokenizer.from_pretrained(tmp_path / "saved"),
        bytemill.load(tmp_path / "saved"),
    )
    assert (again.spec.normalizers, again.spec.splitters) == (ours.spec.normalizers, ours.spec.splitters)
    for text in ("ABabab", " Ünï 12, ab.bc"):
        assert theirs.encode(text) == ours.encode_list(text, add_special_tokens=True)


def test_verify_asks_for_the_release_that_reads_it(in_process, tmp_path):
    result = in_process(
        "verify", written(tmp_path, version_2()), written(tmp_path, b"ab", "a.txt"), fails=True
    )
    assert "cannot read version 2.0" in result.err and "tokenizers>=1" in result.err
