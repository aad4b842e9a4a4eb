"""Tokenizer files that are small enough to write out in a test."""

import base64
import json

from bytemill.vocabulary import spell

TOKENS = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", b"bc", b"  "]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
RANKS = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(TOKENS))


def added(content, id=260, **flags):
    unset = dict.fromkeys(["special", "normalized", "lstrip", "rstrip", "single_word"], False)
    return {"id": id, "content": content} | unset | flags


def tokenizer_json(model=(), **parts):
    vocab = {spell(token): id for id, token in enumerate(TOKENS)}
    bpe = {"type": "BPE", "vocab": vocab, "merges": ["a b", "Ġ ab", "b c", "Ġ Ġ"], **dict(model)}
    file = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": BYTE_LEVEL,
        "decoder": BYTE_LEVEL,
        "model": bpe,
    }
    return json.dumps(file | parts, indent=1).encode()


def tekken_json():
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode()} for rank, token in enumerate(TOKENS)
    ]
    sizes = {"default_vocab_size": 280, "default_num_special_tokens": 20}
    return json.dumps({"config": {"pattern": r" ?\S+|\s", "version": "v3", **sizes}, "vocab": vocab}).encode()


def written(folder, data, name="tokenizer.json"):
    (folder / name).write_bytes(data)
    return folder / name
