"""Each real vocabulary in the library that defines its ids, behind one interface."""

import base64
import json
from functools import lru_cache

JSON = "gpt2 smollm2 modernbert roberta pythia whisper deepseek llama3 qwen o200k mistral".split()  # noqa: SIM905
RANKS = ["p50k_base", "cl100k_base", "o200k_base", "llama3", "llama4", "qwen"]
FILES = [
    *(f"{name}.json" for name in JSON),
    *(f"{name}.tiktoken" for name in RANKS),
    "mistral-v1.model",
    "mistral-v3.model",
    "tekken.mistral-json",
]


class Reference:
    """`allow_special` and `skip_special` are the arguments with which bytemill should agree."""

    allow_special = False
    skip_special = False


class Tokenizers(Reference):
    library = "tokenizers"
    allow_special = True

    def __init__(self, path):
        import tokenizers

        self.tokenizer = tokenizers.Tokenizer.from_file(str(path))

    def encode(self, texts):
        return [each.ids for each in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def decode(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=False)


class Tiktoken(Reference):
    library = "tiktoken"

    def __init__(self, path, pattern=None, special_tokens=None):
        import tiktoken

        pattern = pattern or json.loads((path.parent / "patterns.json").read_text())[path.stem]
        lines = map(bytes.split, path.read_bytes().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        self.encoding = tiktoken.Encoding(
            path.stem, pat_str=pattern, mergeable_ranks=ranks, special_tokens=special_tokens or {}
        )

    def encode(self, texts):
        return [self.encoding.encode(text, allowed_special="all") for text in texts]

    def decode(self, ids):
        return self.encoding.decode(ids)


class SentencePiece(Reference):
    library = "sentencepiece"
    skip_special = True

    def __init__(self, path):
        import sentencepiece

        self.processor = sentencepiece.SentencePieceProcessor(str(path))

    def encode(self, texts):
        return [self.processor.encode(text) for text in texts]

    def decode(self, ids):
        return self.processor.decode(ids)


class Tekken(Reference):
    library = "mistral-common"

    def __init__(self, path):
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        self.tokenizer = Tekkenizer.from_file(path)

    def encode(self, texts):
        return [self.tokenizer.encode(text, bos=False, eos=False) for text in texts]

    def decode(self, ids):
        return self.tokenizer.decode(ids)


KINDS = {".json": Tokenizers, ".tiktoken": Tiktoken, ".model": SentencePiece, ".mistral-json": Tekken}


@lru_cache(maxsize=1)
def reference_for(path):
    return KINDS[path.suffix](path)


def short_texts(cases, run_bytes=3000):
    """The cases that every reference accepts, with each long run cut to a length that they are quick on."""

    def shortened(case):
        return case["prefix"] + case["unit"] * (run_bytes // len(case["unit"].encode())) + case["suffix"]

    return [
        shortened(case) if "unit" in case else case["text"] for case in cases if case["kind"] != "surrogate"
    ]
