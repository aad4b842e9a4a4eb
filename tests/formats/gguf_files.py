"""Small GGUF files, texts for them, and the record of what llama.cpp makes of those.

llama.cpp takes too long to build for every run, so its answers are kept as digests. With llama-cpp-python
0.3.38, `python -m tests.formats.gguf_files` records them again.
"""

import hashlib
import io
import json
import random
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import gguf
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

import bytemill
from bytemill.formats.gguf.header import Header
from bytemill.formats.gguf.pre_tokenizers import PRE_TOKENIZERS
from bytemill.verification.llama_cpp import open_llama_cpp
from bytemill.vocabulary import spell

RECORD = Path(__file__).parents[1] / "data/gguf_ids.json"
LETTERS = (
    "astlLSI'1 \n\r\t.,/~$`(|_éÉ\u0301\xa0\u3000\u2003\x85\x1c²٣中あ한ก。！…€▁\u200d\ua7cb\U00010d40\ue000😀"
)
CHARACTERS = "?" + LETTERS[:-6] + "i\u0307\u0264"
ADDED = {"<s>": 3, "<|end|>": 1, "<mask>": 3, "|A|": 4, "|BB|": 4, "A|B": 4, "\t\t": 4, "<|start|>": 3}
PARTS = [
    *LETTERS,
    *ADDED,
    *" " * 6,
    "1111",
    "'ll",
    "|A|BB|",
    "    ",
    "IMGIMGIZ",
    "\x04",
    "[\u200c",
    "<\u200c",
    "İ",
    "ſ",
    "\ua7dc",
]
TEXTS = ["".join(random.Random(seed).choices(PARTS, k=seed % 40)) for seed in range(400)]


def write(path, model, tokens, **keys):
    """`tokens` has each one's type. The keys are those under tokenizer.ggml, and `name`."""
    writer = gguf.GGUFWriter(path, "llama")
    for key in ("context_length", "embedding_length", "block_count"):
        writer.add_uint32(f"llama.{key}", 1)
    writer.add_name(keys.pop("name", "test"))
    keys = {"model": model, "tokens": list(tokens), "token_type": list(tokens.values())} | keys
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
    for key, value in keys.items():
        if value is not None:
            adders.get(type(value), writer.add_array)(f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def by_merges(
    path, pre="gpt-2", lacking="", added=ADDED, letters=LETTERS, model="gpt2", fallback=True, **keys
):
    """Any two characters merge, so that the ids show where pieces end."""
    in_bytes = pre not in PRE_TOKENIZERS or PRE_TOKENIZERS[pre].byte_level
    units = [spell(each.encode()) for each in letters] if in_bytes else list(letters.replace(" ", ""))
    pairs = [(unit[:end], unit[end]) for unit in units for end in range(1, len(unit))]
    pairs += product(units, units)
    if in_bytes:
        tokens = {letter: 1 for letter in spell(bytes(range(256))) if letter not in lacking}
    else:
        tokens = {f"<0x{byte:02X}>": 6 for byte in range(256) if fallback} | dict.fromkeys(units, 1)
    tokens |= dict.fromkeys([*map("".join, pairs), "ast", "111"], 1) | added | {"[PAD9]": 5}
    bos = len(tokens) - 1 - len(added)
    return write(path, model, tokens, pre=pre, merges=list(map(" ".join, pairs)), bos_token_id=bos, **keys)


def by_scores(path, model="llama", **keys):
    rng, letters = random.Random(0), [letter for letter in LETTERS[:-8] + "▁" if letter != " "]
    pairs = [left + right for left, right in product(letters, letters) if right != "▁" or model == "llama"]
    tokens = {"<unk>": 2, "<pad>": 3, "</s>": 3} | {f"<0x{byte:02X}>": 6 for byte in range(256)}
    tokens |= dict.fromkeys([*letters, *rng.sample(pairs, 600), "▁ast", "111"], 1)
    tokens |= ADDED | {"<|endoftext|>": 3}
    return write(path, model, tokens, scores=[-1 - rng.randrange(64) / 8 for _ in tokens], **keys)


def unigram(path, **keys):
    model = io.BytesIO()
    options = {"vocab_size": 8, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["a b"]), model_writer=model, **options)
    rules = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec
    return by_scores(path, "t5", unknown_token_id=0, precompiled_charsmap=rules.precompiled_charsmap, **keys)


def word_piece(path, **keys):
    letters = [letter for letter in LETTERS.lower() + "SÉİieᄒ" if not letter.isspace()]
    words = [mark + word for word in [*letters, "as", "st", "11"] for mark in ("▁", "")]
    tokens = {"[UNK]": 3, "[CLS]": 3, "[SEP]": 3} | dict.fromkeys(words, 1) | ADDED
    return write(
        path,
        "bert",
        tokens,
        unknown_token_id=0,
        bos_token_id=1,
        seperator_token_id=2,
        mask_token_id=0,
        **keys,
    )


# One name for each set of rules.
CASES = {
    name: partial(by_merges, pre=name)
    for name in {rules: name for name, rules in reversed(PRE_TOKENIZERS.items())}.values()
    if name != "raon"  # It is newer than that llama-cpp-python, and has a test of its own.
} | {
    "soprano": partial(by_merges, pre="soprano", letters=CHARACTERS, fallback=False, unknown_token_id=0),
    "whitespace": partial(by_merges, pre="whitespace", model="whitespace"),
    "whitespace, uncased": partial(
        by_merges,
        pre="whitespace",
        model="whitespace",
        letters=CHARACTERS,
        fallback=False,
        **{"normalizer.lowercase": True},
    ),
    "first mark": partial(by_merges, pre="domyn-small", **{"metaspace.prepend_scheme": "first"}),
    "word piece, cased": partial(word_piece, **{"normalizer.lowercase": False}),
    "word piece, accents": partial(word_piece, **{"normalizer.strip_accents": False}),
    "missing bytes": partial(by_merges, lacking=spell(b"\x04")),
    "strips left": partial(by_merges, pre="jina-v2-de"),
    "scores": by_scores,
    "scores, no prefix": partial(by_scores, add_space_prefix=False),
    "strips right": partial(by_scores, name="Phi-3 mini"),
    "word piece": word_piece,
    "unigram": partial(unigram, add_space_prefix=True, remove_extra_whitespaces=True),
    "unigram, all spaces": partial(unigram, add_space_prefix=True),
}


def answers(path, encoders, decode):
    """The ids without special tokens and with them, and the text of the latter."""
    ids = [encode(TEXTS) for encode in encoders]
    if Header(path).text("tokenizer.ggml.pre") == "whitespace":  # llama.cpp decodes its characters as bytes.
        return ids
    return [*ids, list(map(decode, ids[-1]))]


def our_answers(path):
    tokenizer = bytemill.load(path, drop_unknown=True).unguarded()
    encoders = [
        lambda texts, allow=allow: tokenizer.encode_batch(texts, allow_special=allow).to_lists()
        for allow in (False, True)
    ]
    return answers(path, encoders, lambda ids: tokenizer.decode_bytes(ids).decode(errors="replace"))


def their_answers(path):
    references = [open_llama_cpp(path, bytemill.load(path).spec, allow) for allow in (False, True)]
    return answers(path, [encode for _, encode, _ in references], references[0][2])


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


if __name__ == "__main__":
    record = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, make in CASES.items():
            theirs = their_answers(path := make(Path(folder, "model.gguf")))
            record[name] = digest(theirs)
            pairs = zip(TEXTS * len(theirs), sum(our_answers(path), []), sum(theirs, []), strict=True)
            if differing := [row for row in pairs if row[1] != row[2]]:
                print(name, len(differing), ascii(min(differing, key=lambda row: len(row[0]))), flush=True)
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
