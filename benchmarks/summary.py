"""What a user reads first: a range of ratios for each job, and every case that bytemill loses."""

import re
from typing import NamedTuple

from benchmarks.pages import Cells, quantity
from benchmarks.parts import FASTEST
from benchmarks.report import grid
from benchmarks.tables import PUBLISHED


class Line(NamedTuple):
    """Sums up one column of ratios, over the rows whose labels match `rows`."""

    job: str
    table: str
    rows: str = ""
    column: str = "against the fastest"
    peer: str = FASTEST


BYTE_LEVEL = Line("encoding a corpus: GPT-2, o200k, Llama 3, Qwen, DeepSeek", "encode", "(?<!mistral)$")
SENTENCEPIECE = Line("encoding a corpus: Mistral (SentencePiece)", "encode", "mistral$")
TRAINING = Line("training 32,768 tokens from a file", "train")
LONG_PROMPT = Line("one prompt of 2k to 32k tokens", "latency", "k tokens")
SHORT_PROMPT = Line("one prompt of 64 characters", "latency", "64 characters")
TRANSFORMERS = Line(
    "a batch through transformers", "transformers", "", "against the plain call", "transformers"
)

SECTIONS = {
    "headline": [BYTE_LEVEL, SENTENCEPIECE, TRAINING, LONG_PROMPT, SHORT_PROMPT, TRANSFORMERS],
    "encoding": [
        BYTE_LEVEL,
        SENTENCEPIECE,
        Line("encoding a corpus with WordPiece", "other-models", "bert-base-multi"),
        Line("encoding a corpus with Unigram", "other-models", "t5|xlm"),
        Line("encoding a corpus on one core", "one-thread"),
        Line("decoding", "decode", "", "against gigatoken", "gigatoken"),
    ],
    "training": [
        TRAINING,
        Line("the same from a Python iterator", "train-iterator", "", "against rustbpe", "rustbpe"),
    ],
    "shards": [
        Line("JSON Lines or Parquet to shards", "shards", "", "against gigatoken", "gigatoken"),
        Line("chats to packed rows with masks", "chats", "", "against TRL", "TRL"),
        Line("loading batches on one core", "loader", "", "against nanoGPT", "nanoGPT's loop"),
    ],
    "serving": [
        LONG_PROMPT,
        SHORT_PROMPT,
        Line("loading o200k for the first time", "load", "", "first against the fastest"),
        Line("loading it again", "load", "", "later against the fastest"),
        TRANSFORMERS,
        Line("a batch through tiktoken's interface", "tiktoken", "", "against tiktoken", "tiktoken"),
    ],
}


def rounded(ratio: float) -> str:
    """Two digits, or more where two would make a loss look like a tie."""
    if ratio >= 9.95:
        return f"{ratio:,.0f}"
    return f"{ratio:.3g}" if 0.995 <= ratio < 1 else f"{ratio:#.2g}"


def ratios(lines: list[Line], tables: dict[str, Cells]) -> str:
    body = []
    for line in lines:
        cells = [row[line.column] for label, row in tables[line.table].items() if re.search(line.rows, label)]
        values = sorted(value for cell in cells if (value := quantity(cell, "x")))
        ends = dict.fromkeys(map(rounded, values[:1] + values[-1:]))
        body.append([line.job, " to ".join(ends) or "not measured", line.peer, str(len(values))])
    return "\n".join(grid(["job", "times as fast", "against", "cases"], body))


def losses(tables: dict[str, Cells]) -> str:
    """Each row in which a peer was faster, or in which bytemill has no confirmed result."""
    body = []
    for name, table in PUBLISHED.items():
        peers = [FASTEST, *(entrant.name for entrant in table.entrants if entrant.is_peer)]
        columns = [ratio.title for ratio in table.ratios if ratio.over in peers and table.timed]
        for label, row in tables[name].items():
            worst = min(
                (value for column in columns if (value := quantity(row.get(column, ""), "x"))), default=1
            )
            if faults := [cell for cell in row.values() if cell.startswith("**")]:
                body.append([name, label, faults[0]])
            elif worst < 1:
                body.append([name, label, rounded(worst)])
    return "\n".join(grid(["table", "case", "times as fast"], body)) if body else "No peer was faster."


def shard_memory(tables: dict[str, Cells]) -> str:
    """How the peak grows from a tenth of the corpus to the whole."""
    columns = ("a tenth", "the whole")
    body = [
        [label, *(row[column].rpartition(", ")[2] for column in columns)]
        for label, row in tables["shards-growth"].items()
    ]
    return "\n".join(grid(["peak memory", "130 MB of text", "1.3 GB of text"], body))


def parts(tables: dict[str, Cells]) -> dict[str, str]:
    sections = {name: ratios(lines, tables) for name, lines in SECTIONS.items()}
    return sections | {"losses": losses(tables), "shard-memory": shard_memory(tables)}
