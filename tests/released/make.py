"""Makes the files in tests/released/RELEASE, which every later release must open or resume.

Run it once, with a Python that has that release installed, and commit the folder:

    python tests/released/make.py cf3c712
"""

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


def open_corpus():
    os.utime("corpus.txt", ns=(10**18, 10**18))  # A job also knows its inputs by their times.
    with relative_paths():
        return bytemill.Corpus("corpus.txt", separator="\n")


def mix(output):
    with relative_paths():
        return shards.mix_shards("finished", output, seed=1)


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


def compare(tokenizer):
    return bytemill.compare({"mill": tokenizer}, {"corpus": documents()}, samples=[TEXT])


def public_objects():
    import tokenizers
    import transformers

    tokenizer = bytemill.load("tokenizer")
    ranks = {tokenizer.token_bytes(id): id for id in range(299)}
    pattern = bytemill.Tally("tally.arrow").pattern
    trained = rustbpe.Tokenizer()
    trained.train_from_iterator(documents(), 299, pattern=pattern)
    conversation = tokenizer.conversation()
    conversation.append(TEXT[:20])
    with relative_paths():
        opened = shards.open_shards("finished")
    backend = bytemill.accelerate(tokenizers.Tokenizer.from_file("tokenizer/tokenizer.json"))
    return {
        "tokenizer": tokenizer,
        "tokens": tokenizer.encode_batch([TEXT, "", "mill"]),
        "conversation": conversation,
        "corpus": open_corpus(),
        "tally": bytemill.Tally("tally.arrow"),
        "shards": opened,
        "manifest": opened.manifest,
        "comparison": compare(tokenizer),
        "tokenizers": backend,
        "transformers": bytemill.accelerate(transformers.AutoTokenizer.from_pretrained("tokenizer")),
        "tiktoken": tiktoken.Encoding(
            "mill", pat_str=pattern, mergeable_ranks=ranks, special_tokens={END: 299}
        ),
        "tiktoken-by-name": tiktoken.get_encoding("r50k_base"),
        "rustbpe": trained,
        "errors": [
            bytemill.Error("a"),
            bytemill.UnsupportedError("b"),
            bytemill.TokenizerWarning("c"),
            bytemill.InvalidTextError(1, 2),
        ],
        "functions": [bytemill.load, bytemill.train, bytemill.tally, bytemill.compare, shards.write_shards],
    }


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    (folder / "pickles").mkdir(parents=True)
    os.chdir(folder)
    make_files()
    for name, value in public_objects().items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value))
