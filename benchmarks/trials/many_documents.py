"""Peak memory of the commands on shards of very many tiny documents.

    python -m benchmarks.many_documents TOKENIZER 10000000 100000000

Each document is one word. `mix` goes through all of them, and draws 2 million tokens.
"""

import os
import subprocess
import sys
import tempfile


def peak(folder: str, *arguments: str) -> int:
    """In bytes, on Linux."""
    line = [sys.executable, "-m", "bytemill", *arguments]
    command = subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return usage.ru_maxrss * 1024


def main(tokenizer: str, *counts: str) -> None:
    words = "".join(f"{number}\n" for number in range(1000)).encode()
    tokenizer = os.path.abspath(tokenizer) if os.path.exists(tokenizer) else tokenizer
    for count in map(int, counts):
        with tempfile.TemporaryDirectory() as folder:
            with open(f"{folder}/a.txt", "wb") as file:
                file.writelines([words] * (count // 1000))
            for arguments in (
                ["encode", "a.txt", "--separator", r"\n", "-t", tokenizer, "-o", "ids", "--threads", "2"],
                ["check", "ids"],
                ["info", "ids"],
                ["mix", "ids", "-o", "mix", "--tokens", "2M", "--holdout", "0.2%"],
            ):
                print(
                    f"{count:,} documents, {arguments[0]}: {peak(folder, *arguments) / 1e6:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
