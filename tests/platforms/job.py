"""python -m tests.platforms.job VOCABULARIES runs every command, and prints a digest of each result.

Every system and every Python must print the same. The inputs are made here, from a seed.
"""

import gzip
import hashlib
import io
import json
import os
import random
import shutil
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bytemill
from bytemill import cli
from tests.adapting.helpers import write_tensors

ALPHABETS = ["etaoinshr", "etaoinshr", "ETAé'", "абвгдеж", "中文字語日本", "0123456789", ".,(){}\n\r\t😀"]
TEMPLATE = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|endoftext|>\n{% endfor %}"
# One name sorts between "part/" and "part\", and another differently if case is ignored.
FILES = ["part/один.txt", "part0.txt", "Z 文.txt", "a.jsonl", "b.jsonl.gz", "c.parquet"]
NOT_YET_RUN = set(cli.COMMANDS)


def documents(seed, count):
    rng = random.Random(seed)
    words = ["".join(rng.choices(rng.choice(ALPHABETS), k=rng.randrange(1, 12))) for _ in range(3000)]
    return [" ".join(rng.choices(words, k=rng.randrange(1, 200))) for _ in range(count)]


def write_corpus(folder, count=60):
    for seed, name in enumerate(FILES):
        path, texts = folder / name, documents(seed, count)
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = "".join(json.dumps({"text": text}) + "\r\n" for text in texts).encode()
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"text": texts}), path)
        elif name.endswith(".txt"):
            path.write_bytes("\n".join(texts).encode())
        else:
            path.write_bytes(gzip.compress(lines) if name.endswith(".gz") else lines)


def run(*arguments):
    """What the command writes to standard output."""
    output, messages = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n") for _ in range(2))
    NOT_YET_RUN.discard(arguments[0])
    sys.argv = ["bytemill", *map(str, arguments)]
    try:
        with redirect_stdout(output), redirect_stderr(messages):
            cli.main()
    except SystemExit as ended:
        messages.seek(0)
        assert not ended.code, (arguments, messages.read())
    return output.buffer.getvalue()


def commands(vocabularies):
    """Yields the name and the bytes of each result. It works in the current folder."""
    write_corpus(corpus := Path("корпус").absolute())
    chats = [[("user", text[:50]), ("assistant", text[50:] + ".")] for text in documents(9, 40)]
    records = [{"messages": [{"role": role, "content": text} for role, text in chat]} for chat in chats]
    Path("chats.jsonl").write_bytes("\n".join(map(json.dumps, records)).encode())
    Path("template.jinja").write_bytes(TEMPLATE.encode())
    size = ["--vocab-size", 2000, "--special", "<|endoftext|>"]

    run("train", corpus, "-o", "out/字", *size, "--checkpoint", "checkpoint")
    run("tally", corpus / "*.txt", "-o", "counts.tally")
    run("train", "counts.tally", "-o", "out/tallied", *size)
    tokenizer = ["-t", Path("out/字")]
    run("convert", "out/字", "-o", "out/converted.tiktoken")
    for format in ("bin", "megatron", "llmc", "datatrove", "olmo"):
        named = ["--tokenizer-name", "a/b"] * (format == "datatrove")
        sizes = ["--shard-size", 20_000, "--unit-size", "200kB"]
        run("encode", corpus, *tokenizer, "-o", f"out/{format}", "--format", format, *sizes, *named)
    run("encode", "chats.jsonl", *tokenizer, "-o", "out/chats", "--chat", "--chat-template", "template.jinja")
    run("mix", "out/bin", "out/megatron", "-o", "out/mixed", "--validation-tokens", 5000)
    run("pack", "out/chats", "-o", "out/rows", "--length", 512)
    run("check", "out/bin", "out/mixed", "out/rows", *tokenizer)
    run("compare", "out/字", "out/tallied", "--corpus", corpus, "--html", "page.html")
    run("info", "out/mixed")
    for model in ("sentencepiece", "unigram", "wordpiece"):
        run("train", corpus / "a.jsonl", "-o", f"out/{model}", "--vocab-size", 800, "--model", model)
    run("prune", "out/字", corpus, "--vocab-size", 1500, "-o", "out/pruned")
    run(
        "train",
        corpus,
        "--extend",
        "out/pruned",
        "--scripts",
        "Cyrillic",
        "--vocab-size",
        "+50",
        "-o",
        "out/ru",
    )
    shutil.copytree("out/字", "model", copy_function=shutil.copyfile)  # Wine 8 has no CopyFile2.
    Path("model/config.json").write_text('{"model_type": "llama", "vocab_size": 2000}')
    rows = np.arange(8000, dtype=np.float32).reshape(2000, 4)
    write_tensors(Path("model/model.safetensors"), {"model.embed_tokens.weight": rows})
    run("resize", "model", "-t", "out/ru", "-o", "out/resized")
    # The bytes of kept fields depend on pyarrow's version, so only the text is compared.
    run("encode", corpus / "a.jsonl", corpus / "c.parquet", *tokenizer, "-o", "kept", "--keep", "text")
    Path("items.jsonl").write_text(json.dumps({"text": max(documents(3, 60), key=len)}))
    filters = ["--where", "length(text) > 300", "--dedup", "--decontaminate", "items.jsonl"]
    run("mix", "kept", "-o", "filtered", *filters, "--holdout", "10%", "--holdout-by", "text")
    yield "filtered", run("decode", "filtered/train")
    run("verify", vocabularies / "mistral-v3.model", corpus / "a.jsonl")
    yield "info", run("info", "out/字", "--json")
    yield "decode", run("decode", *tokenizer, "out/mixed/train")
    yield "count", run("count", corpus, *tokenizer)
    yield "show", run("show", *tokenizer, "中文 абв *")
    os.chdir(corpus)
    yield "chunk", run("chunk", "a.jsonl", "-t", "../out/字", "--max-tokens", 64, "-o", "-")
    os.chdir("..")
    assert not NOT_YET_RUN, f"this job should run {NOT_YET_RUN} too"
    # A manifest holds its inputs' absolute paths and times. Only some systems keep marks in a file.
    for name in sorted(path.as_posix() for path in Path("out").rglob("*") if path.is_file()):
        if not name.endswith(("manifest.json", ".bytemill-outputs")):
            yield name, Path(name).read_bytes()


def library(vocabularies):
    texts = [*documents(10, 300), "x" * 5000, " ".join(documents(11, 300))]
    for name in ("gpt2.json", "modernbert.json", "mistral-v3.model"):
        tokenizer = bytemill.load(vocabularies / name)
        tokens = tokenizer.encode_batch(texts, threads=3, spans="char")
        yield f"{name} ids", tokens.ids.tobytes()
        yield f"{name} spans", tokens.spans.astype(np.int64).tobytes()
        yield f"{name} lists", repr([tokenizer.encode_list(text) for text in texts]).encode()
        yield f"{name} text", tokenizer.decode_bytes(tokens.ids)


def main(vocabularies):
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BYTEMILL_CACHE"] = str(Path(folder, "cache"))
        os.chdir(folder)
        try:
            results = [*commands(vocabularies), *library(vocabularies)]
        finally:
            os.chdir(home)
    for name, data in results:
        print(ascii(name), len(data), hashlib.sha256(data).hexdigest()[:16])


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
