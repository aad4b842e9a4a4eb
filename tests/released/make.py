"""Makes the files in tests/released/RELEASE, which every later release must open or resume.

Run it once, with a Python that has that release installed, and commit the folder:

    python tests/released/make.py RELEASE
"""

import json
import os
import pickle
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import bytemill
from bytemill import shards
from bytemill.compat import rustbpe, tiktoken

TEXT = "The mill turns slowly, and the miller sleeps. Млин крутиться. 水车 turns 12 times!\n"
END = "<|end|>"
SHARDS = {"shard_size": 300, "unit_size": 1200, "threads": 1}
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}"
CHECKPOINT = {"special_tokens": [END], "unit_size": 1200}


def documents():
    words = TEXT.split()
    return [" ".join(words[number * step % len(words)] for step in range(12)) for number in range(1, 28)]


@contextmanager
def relative_paths():
    """A job knows its inputs by their absolute paths, which differ between checkouts. Leave them relative."""
    with (
        mock.patch("os.path.abspath", os.fspath),
        mock.patch.multiple(Path, resolve=lambda path: path, absolute=lambda path: path),
    ):
        yield


def more_documents():
    return [f"{text} And again." for text in documents()[:5]]


def chats():
    return [
        [{"role": "user", "content": text[:20]}, {"role": "assistant", "content": text[20:]}]
        for text in documents()[:8]
    ]


def open_corpus(*names):
    names = names or ["corpus.txt"]
    for name in names:
        os.utime(name, ns=(10**18, 10**18))  # A job also knows its inputs by their times.
    with relative_paths():
        return bytemill.Corpus(names, separator="\n" if names[0].endswith(".txt") else None)


def mix(output):
    with relative_paths():
        return shards.mix_shards("finished", output, seed=1)


def write_chats(tokenizer, output, **options):
    corpus = open_corpus("chats.jsonl")
    return shards.write_shards(corpus, tokenizer, output, chat=True, chat_template=TEMPLATE, **options)


def make_files():
    Path("corpus.txt").write_bytes("\n".join(documents()).encode())
    bytemill.train(open_corpus(), 300, special_tokens=[END], eos=END).save("tokenizer")
    tokenizer = bytemill.load("tokenizer")
    bytemill.tally(open_corpus(), "tally.arrow", special_tokens=[END], weights=[0.5])
    bytemill.tally(open_corpus(), "tally-to-extend.arrow", extend=tokenizer)
    bytemill.tally(open_corpus(), "unused", checkpoint="checkpoint", rank=0, world_size=2, **CHECKPOINT)
    shards.write_shards(open_corpus(), tokenizer, "finished", **SHARDS)
    shards.write_shards(open_corpus(), tokenizer, "unfinished", rank=0, world_size=2, **SHARDS)
    mix("mixed")
    Path("comparison.json").write_bytes(compare(tokenizer).to_json().encode())

    Path("more.txt").write_bytes("\n".join(more_documents()).encode())
    shards.write_shards(open_corpus(), tokenizer, "appended", **SHARDS)
    shards.write_shards(open_corpus("corpus.txt", "more.txt"), tokenizer, "appended", append=True, **SHARDS)
    Path("chats.jsonl").write_bytes("".join(json.dumps({"messages": c}) + "\n" for c in chats()).encode())
    write_chats(tokenizer, "chats")
    write_chats(tokenizer, "unfinished-chats", rank=0, world_size=2, **SHARDS)
    with relative_paths():
        shards.pack_shards("chats", "packed", length=256, parquet=True)
        shards.mix_shards(["appended", "chats"], "held-out", holdout=0.25, seed=1)


def compare(tokenizer):
    return bytemill.compare({"mill": tokenizer}, {"corpus": documents()}, samples=[TEXT])


def other_models():
    """A small tokenizer of each model but BPE, by the reference."""
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

    letters = sorted(set(TEXT.lower()) - set(" \n"))
    words = {word: id for id, word in enumerate(["?", "the", "mill", *letters, *("##" + c for c in letters)])}
    scores = [("?", 0.0), ("▁", -1.0), ("▁mill", -1.5), *((letter, -3.0) for letter in letters)]
    made = {
        "wordpiece": Tokenizer(models.WordPiece(words, unk_token="?")),
        "wordlevel": Tokenizer(models.WordLevel(words, unk_token="?")),
        "unigram": Tokenizer(models.Unigram(scores, 0)),
    }
    for name, tokenizer in made.items():
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
        tokenizer.pre_tokenizer = (
            pre_tokenizers.Metaspace() if name == "unigram" else pre_tokenizers.Whitespace()
        )
        tokenizer.decoder = decoders.Metaspace() if name == "unigram" else decoders.WordPiece()
    return made


def tokenizers_to_pickle():
    import tokenizers
    import transformers

    tokenizer = bytemill.load("tokenizer")
    ranks = {tokenizer.token_bytes(id): id for id in range(299)}
    pattern = bytemill.Tally("tally.arrow").pattern
    trained = rustbpe.Tokenizer()
    trained.train_from_iterator(documents(), 299, pattern=pattern)
    used = bytemill.accelerate(transformers.AutoTokenizer.from_pretrained("tokenizer"))
    used([TEXT, "mill"], truncation=True, max_length=8, return_offsets_mapping=True)
    return {
        "tokenizer": tokenizer,
        "trained": bytemill.train(documents(), 300, special_tokens=[END], eos=END),
        **{name: bytemill.load(reference) for name, reference in other_models().items()},
        "tokenizers": bytemill.accelerate(tokenizers.Tokenizer.from_file("tokenizer/tokenizer.json")),
        "transformers": bytemill.accelerate(transformers.AutoTokenizer.from_pretrained("tokenizer")),
        "transformers-used": used,
        "tiktoken": tiktoken.Encoding(
            "mill", pat_str=pattern, mergeable_ranks=ranks, special_tokens={END: 299}
        ),
        "tiktoken-by-name": tiktoken.get_encoding("r50k_base"),
        "rustbpe": trained,
    }


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    (folder / "pickles").mkdir(parents=True)
    os.chdir(folder)
    make_files()
    for name, value in tokenizers_to_pickle().items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))
