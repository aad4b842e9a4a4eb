"""What is measured: each table, who takes part in it, and the project's targets."""

import os
from itertools import product

from benchmarks.parts import OURS, Entrant, Ratio, Table
from bytemill.runtime.engine import instruction_set

CORPORA = ("english", "code", "cjk", "multilingual")
VOCABULARIES = ("gpt2", "o200k", "llama3", "qwen", "deepseek", "mistral")
SEPARATED = {"separator": "<|endoftext|>"}
CORES = len(os.sched_getaffinity(0))
# The peers that are made for one kind of model only.
KINDS = dict.fromkeys(("gigatoken", "fastokens", "snaptokens", "tuetoken"), "BPE") | {
    "nanotoken": "WordPiece"
}


def libraries(*names: str, one_thread: bool = False) -> list[Entrant]:
    return [Entrant(name, name, one_thread=one_thread) for name in (OURS, *names)]


ENCODERS = ("gigatoken", "snaptokens", "tokie", "splintr", "fastokens", "tuetoken", "tokenizers", "nanotoken")
# Where the processor has AVX-512, the loops that most others run are timed too.
AVX2 = [Entrant("bytemill, AVX2", environment={"BYTEMILL_SIMD": "avx2"})] * (instruction_set() == "avx512")
TENTH_AND_WHOLE = [Entrant("a tenth", shape="tenth"), Entrant("the whole")]
SCALING = [
    *product(["ids"], ["jsonl", "jsonl.zst", "parquet"]),
    *product(["shards"], ["jsonl", "jsonl.zst", "jsonl.gz", "parquet"]),
]
SMALL_FILE_JOBS = ("ids", "count", "shards", "tally", "chunk")
# Alternatives that no automaton can run, to go in front of a plain pattern.
HARD_PATTERNS = {
    "digits from the right": r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|",
    "back-reference": r" ?(?<g>[^\s\p{N}])\k<g>{7}|",
    "look-behind": r"(?<=\p{N})[.,]\p{N}+|",
}
VOCABULARY_SIZE = {"size": 32768}

# These run by default, and docs/benchmark-results.md is their record.
PUBLISHED = {
    table.name: table
    for table in (
        Table(
            "encode",
            "bulk.encode",
            [*libraries(*ENCODERS), *AVX2],
            [
                Ratio("against the fastest", targets={"": 3}),
                *(Ratio("AVX2 against the fastest", under=each.name, targets={"": 1}) for each in AVX2),
            ],
            CORPORA,
            VOCABULARIES,
        ),
        Table(
            "other-models",
            "bulk.encode",
            libraries("nanotoken", "tokie", "tokenizers"),
            [Ratio("against the fastest", targets={"bert-base-multi": 2, "": 5})],
            ("english", "multilingual"),
            ("bert-base-multilingual-cased", "t5-small", "xlm-roberta-base"),
        ),
        Table(
            "offsets",
            "bulk.offsets",
            [Entrant("ids", settings={"spans": None}), Entrant("with offsets", settings={"spans": "char"})],
            [Ratio("time", "with offsets", "ids", {"": 2}, at_most=True)],
            ("english", "multilingual"),
            ("o200k", "bert-base-multilingual-cased", "t5-small"),
        ),
        Table(
            "one-thread",
            "bulk.encode",
            libraries(*ENCODERS, one_thread=True),
            [Ratio("against the fastest", targets={"": 1})],
            CORPORA,
            ("o200k",),
        ),
        Table(
            "threads",
            "bulk.encode",
            [
                Entrant("one thread", one_thread=True),
                Entrant("all threads"),
                Entrant("copy to new memory", "numpy", {"reuse": False}, trial="bulk.copy"),
                Entrant("copy to used memory", "numpy", {"reuse": True}, trial="bulk.copy"),
            ],
            [
                Ratio("gain from threads", "one thread", "all threads"),
                Ratio("against a copy to new memory", "copy to new memory", "all threads"),
            ],
            ("english", "code"),
        ),
        Table(
            "curve",
            "bulk.encode",
            [*libraries("gigatoken"), Entrant("bytemill on one", one_thread=True)],
            [Ratio("gain from threads", "bytemill on one"), Ratio("against gigatoken", "gigatoken")],
            ("code",),
            threads=sorted({CORES, *(1 << power for power in range(CORES.bit_length()))}),
        ),
        Table(
            "memory",
            "bulk.memory",
            libraries(*ENCODERS),
            [Ratio("the leanest peer's over bytemill's", quantity="memory")],
            vocabularies=("o200k",),
            shows_memory=True,
            timed=False,
        ),
        Table("growth", "bulk.encode", TENTH_AND_WHOLE, [Ratio("time", "the whole", "a tenth")], ("linux",)),
        Table(
            "latency",
            "serving.latency",
            libraries(*ENCODERS),
            [Ratio("against the fastest", targets={"64 characters": 1.2, "k tokens": 2})],
            vocabularies=("gpt2", "llama3"),
        ),
        Table(
            "append",
            "serving.append",
            [Entrant(f"after {length:,}", settings={"length": length}) for length in (1000, 1_000_000)],
            [Ratio("time", "after 1,000,000", "after 1,000", {"": 2}, at_most=True)],
            vocabularies=("gpt2", "llama3", "mistral"),
        ),
        Table(
            "long-runs",
            "serving.long_runs",
            [Entrant("100 kB", settings={"divisor": 10}), Entrant("1 MB", settings={"divisor": 1})],
            [Ratio("time", "1 MB", "100 kB")],
            corpora=(),
            vocabularies=("roberta", "qwen", "mistral"),
        ),
        Table(
            "decode",
            "bulk.decode",
            libraries("gigatoken"),
            [Ratio("against gigatoken", "gigatoken", targets={"": 5})],
            vocabularies=("gpt2", "o200k"),
        ),
        Table(
            "load",
            "serving.loading",
            [*libraries(*ENCODERS), Entrant("bytemill, later", settings={"cached": True})],
            [
                Ratio("first against the fastest", targets={"": 5}),
                Ratio("later against the fastest", under="bytemill, later", targets={"": 58}),
            ],
            corpora=(),
            vocabularies=("o200k",),
        ),
        Table("import", "serving.importing", libraries(), corpora=(), vocabularies=()),
        Table(
            "transformers",
            "drop_in.transformers",
            libraries("transformers", "fastokens", "snaptokens"),
            [
                Ratio("against the plain call", "transformers", targets={"": 40}),
                Ratio("against the fastest", targets={"": 1}),
            ],
        ),
        Table(
            "passages",
            "drop_in.passages",
            libraries("transformers"),
            [Ratio("against the plain call", "transformers", targets={"": 15})],
            ("english", "multilingual"),
            ("all-MiniLM-L6-v2",),
        ),
        Table(
            "chat",
            "chat.request",
            libraries("transformers", "fastokens"),
            [
                Ratio("against the plain call", "transformers", targets={"": 30}),
                Ratio("against fastokens", "fastokens", targets={"": 2}),
            ],
            vocabularies=("qwen",),
        ),
        Table(
            "next-turn",
            "chat.next_turn",
            [
                Entrant(OURS, environment={"BYTEMILL_PREFIX_CACHE": "128MiB"}),
                Entrant("bytemill, no cache", environment={"BYTEMILL_PREFIX_CACHE": "0"}),
                Entrant("fastokens, prefix cache", "fastokens", environment={"FASTOKENS_INPUT_CACHE": "64"}),
                Entrant(
                    "fastokens, segment cache", "fastokens", environment={"FASTOKENS_SEGMENT_CACHE": "128"}
                ),
            ],
            [
                Ratio("against its prefix cache", "fastokens, prefix cache", targets={"": 2}),
                Ratio("against its segment cache", "fastokens, segment cache", targets={"": 2}),
            ],
            vocabularies=("qwen",),
        ),
        Table(
            "streaming",
            "chat.streaming",
            libraries("transformers"),
            [Ratio("against DecodeStream", "transformers", targets={"": 1})],
            vocabularies=("qwen", "mistral"),
        ),
        Table(
            "tiktoken",
            "drop_in.tiktoken",
            libraries("tiktoken"),
            [Ratio("against tiktoken", "tiktoken", targets={"": 15})],
            vocabularies=(),
            variants={name: {"encoding": name} for name in ("cl100k_base", "o200k_base")},
        ),
        Table(
            "chunk",
            "chunking.chunks",
            libraries("chonkie", "semantic_text_splitter"),
            [Ratio("against the fastest", targets={"": 10})],
            ("english", "multilingual"),
        ),
        Table(
            "shards",
            "bulk.shards",
            libraries("gigatoken"),
            [Ratio("against gigatoken", "gigatoken", targets={"": 3})],
            variants={shape: {"shape": shape} for shape in ("jsonl", "jsonl.zst", "parquet")},
            shows_memory=True,
        ),
        Table(
            "shards-growth",
            "bulk.shards",
            TENTH_AND_WHOLE,
            [
                Ratio("time", "the whole", "a tenth"),
                Ratio("memory", "the whole", "a tenth", quantity="memory"),
            ],
            ("linux",),
            variants={"documents": SEPARATED, "one document": {"format": "text"}},
            shows_memory=True,
        ),
        Table(
            "chats",
            "rows.chats",
            libraries("trl"),
            [Ratio("against TRL", "trl", targets={"": 20})],
            vocabularies=("qwen",),
            settings={"shape": "chats"},
        ),
        Table(
            "loader",
            "rows.loader",
            [Entrant(OURS, one_thread=True), Entrant("nanoGPT's loop", "torch", one_thread=True)],
            [Ratio("against nanoGPT", "nanoGPT's loop", targets={"": 1})],
            vocabularies=(),
            variants={f"batches of {size}": {"shape": "shard", "batch_size": size} for size in (12, 64)},
        ),
        Table(
            "train",
            "training.file",
            libraries("gigatoken", "gigabpe", "rustbpe"),
            [
                Ratio("against the fastest", targets={"": 5}),
                Ratio("against rustbpe", "rustbpe"),
                Ratio("memory over rustbpe's", OURS, "rustbpe", {"english": 1}, True, "memory"),
            ],
            ("english", "cjk", "linux"),
            vocabularies=(),
            settings=VOCABULARY_SIZE,
            shows_memory=True,
        ),
        Table(
            "train-iterator",
            "training.iterator",
            libraries("rustbpe"),
            [Ratio("against rustbpe", "rustbpe", targets={"": 10})],
            vocabularies=(),
            settings=VOCABULARY_SIZE,
            shows_memory=True,
        ),
    )
}

# For each recipe of training: its settings, the megabytes that its peer is given, and the target.
RECIPES: dict[str, tuple[dict[str, str], int, int]] = {
    "like Qwen": ({"recipe": "like", "vocabulary": "qwen"}, 30, 15),
    "like Mistral": ({"recipe": "like", "vocabulary": "mistral"}, 3, 15),
    "parity": ({"recipe": "parity", "corpus": "multilingual"}, 30, 15),
    "sentencepiece": ({"recipe": "sentencepiece"}, 30, 5),
    "wordpiece": ({"recipe": "wordpiece"}, 30, 10),
    "unigram": ({"recipe": "unigram"}, 30, 10),
}

# These run only when they are named. Their figures are quoted on the pages of their subjects.
TABLES = PUBLISHED | {
    table.name: table
    for table in (
        Table("serial", "serial.parts", libraries()),
        Table(
            "scaling",
            "scaling.shares",
            libraries(),
            settings={"copies": 10},
            variants={
                "text to ids": {"job": "ids"},
                **{f"{shape} to {job}": {"job": job, "shape": shape} for job, shape in SCALING},
                **{job: {"job": job, "shape": "jsonl"} for job in ("count", "compare", "tally", "train")},
                **{job: {"job": job, "shape": "jsonl"} for job in ("mix", "pack", "chunk")},
                "chats to shards": {"job": "chats", "shape": "chats"},
            },
            timed=False,
        ),
        Table(
            "small-files",
            "scaling.small_files",
            [Entrant("Python reads"), *(Entrant(job, settings={"job": job}) for job in SMALL_FILE_JOBS)],
            [Ratio(f"{job} over Python", job, "Python reads", {"": 2}, True) for job in SMALL_FILE_JOBS],
            variants={f"{count:,} files": {"shape": f"{count}-files"} for count in (10_000, 40_000)},
        ),
        Table(
            "downloads",
            "scaling.downloads",
            libraries(),
            variants={shape: {"shape": shape} for shape in ("jsonl", "jsonl.zst", "parquet")},
            timed=False,
        ),
        Table(
            "free-threads",
            "free_threads.prompts",
            [Entrant("one thread", settings={"callers": 1}), Entrant("two threads", settings={"callers": 2})],
            [Ratio("gain", "one thread", "two threads")],
        ),
        Table(
            "front-end",
            "front_end.requests",
            [
                Entrant(OURS, settings={"port": 8001}),
                Entrant("plain", "vllm", {"port": 8002}),
                Entrant("fastokens", "vllm", {"port": 8003}),
            ],
            [
                Ratio("against the plain server", "plain", targets={"": 1}),
                Ratio("against fastokens", "fastokens", targets={"": 1}),
            ],
            vocabularies=(),
        ),
        Table(
            "many-documents",
            "many_documents.commands",
            [Entrant(f"{count:,} documents", settings={"count": count}) for count in (10**7, 10**8)],
            corpora=(),
            shows_memory=True,
            timed=False,
        ),
        Table(
            "tiny-documents",
            "many_documents.tiny",
            [Entrant(work, settings={"work": work}) for work in ("encode", "mix", "pack")],
            [Ratio(f"{work} over encode", work, "encode", {"": 1}, at_most=True) for work in ("mix", "pack")],
            settings={"count": 3_000_000},
        ),
        Table(
            "recipes",
            "recipes.train",
            libraries(),
            corpora=(),
            vocabularies=(),
            settings=VOCABULARY_SIZE | {"corpus": "english"},
            variants={name: {"recipe": name} for name in ("bpe", "superwords")}
            | {name: settings for name, (settings, _, _) in RECIPES.items()},
            shows_memory=True,
        ),
        Table(
            "recipe-peers",
            "recipes.train",
            [Entrant(OURS), Entrant("its library", "transformers")],
            [Ratio("against it", "its library", targets={name: row[2] for name, row in RECIPES.items()})],
            corpora=(),
            vocabularies=(),
            settings=VOCABULARY_SIZE | {"corpus": "english"},
            variants={name: {**settings, "megabytes": size} for name, (settings, size, _) in RECIPES.items()},
            shows_memory=True,
        ),
        Table(
            "superwords",
            "recipes.encode",
            [
                Entrant("ordinary", settings={"superwords": 0}),
                Entrant("superwords", settings={"superwords": 3276}),
            ],
            [Ratio("time", "superwords", "ordinary", {"": 2}, at_most=True)],
            ("english", "multilingual"),
            vocabularies=(),
            settings=VOCABULARY_SIZE,
        ),
        Table(
            "filters",
            "filters.commands",
            [Entrant(work, settings={"work": work}) for work in ("encode", "keep", "where", "decontaminate")],
            [
                Ratio(f"{work} over encode", work, "encode", {"": most}, at_most=True)
                for work, most in {"keep": 1.1, "where": 1, "decontaminate": 2}.items()
            ],
            settings={"items": 100_000},
            variants={"100 MB": {"characters": 10**8}, "1 GB": {"characters": 10**9}},
            shows_memory=True,
        ),
        Table(
            "decontaminate",
            "filters.against_datatrove",
            libraries("datatrove", one_thread=True),
            [Ratio("against datatrove", "datatrove", targets={"": 10})],
            settings={"items": 100_000, "characters": 30_000_000},
        ),
        Table(
            "patterns",
            "slow_paths.pattern",
            [
                Entrant(name, settings={"first": first})
                for name, first in {"plain": "", **HARD_PATTERNS}.items()
            ],
            [Ratio(f"time, {name}", name, "plain", {"": 2}, at_most=True) for name in HARD_PATTERNS],
            ("mixed", "cjk"),
            ("o200k",),
        ),
        Table(
            "sentencepiece-unigram",
            "slow_paths.one_document",
            [Entrant(suffix, settings={"suffix": suffix}) for suffix in (".json", ".model")],
            [Ratio("time", ".model", ".json", {"": 2}, at_most=True)],
            ("mixed",),
            ("t5-small", "xlm-roberta-base"),
            shows_memory=True,
        ),
        Table(
            "windows",
            "slow_paths.windows",
            libraries("transformers"),
            [Ratio("against the plain call", "transformers", targets={"": 5})],
            vocabularies=("all-MiniLM-L6-v2", "roberta"),
            variants={f"{count} pairs": {"pairs": count} for count in (4, 200)},
        ),
        Table(
            "unigram-mixed",
            "bulk.encode",
            libraries("tokie", "tokenizers"),
            [Ratio("against tokie", "tokie", targets={"": 5})],
            ("mixed",),
            ("t5-small", "xlm-roberta-base"),
        ),
        Table(
            "cjk",
            "bulk.encode",
            libraries("fastokens"),
            [Ratio("against fastokens", "fastokens", targets={"": 2})],
            ("cjk",),
            ("o200k",),
        ),
        Table(
            "pruning",
            "pruning.thresholds",
            libraries(),
            corpora=("english", "cjk"),
            vocabularies=(),
            settings=VOCABULARY_SIZE,
            shows_memory=True,
        ),
    )
}
