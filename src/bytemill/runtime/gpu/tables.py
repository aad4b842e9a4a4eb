"""Which tokenizers a GPU takes, and their tables in its memory."""

from itertools import accumulate, pairwise

import numpy as np

from bytemill.compiler import tables
from bytemill.errors import UnsupportedError, option
from bytemill.runtime.gpu.cuda import Card, Memory, struct


def refuse_unsupported(compiled: tables.Tables) -> None:
    if reason := _unsupported(compiled):
        raise UnsupportedError(
            f"a GPU does not take this tokenizer, which has {reason}: leave out {option('device')}"
        )


def _unsupported(compiled: tables.Tables) -> str | None:
    model = compiled.model
    if not isinstance(model, tables.Bpe):
        return f"a {type(model).__name__} model"
    if not model.byte_level:
        return "BPE over characters, not bytes"
    if compiled.superwords:
        return "superwords"
    if len(model.letters) > 1:
        return "a continuing_subword_prefix or an end_of_word_suffix"
    for step in compiled.pipeline.steps:
        if not isinstance(step, tables.Split):
            return "a pre-tokenizer that changes the text after a split, such as add_prefix_space"
        if step.over_alphabet:
            return "a split after ByteLevel"
        if isinstance(step.matcher, tables.Literal):
            return "a split on a plain string"
        if not isinstance(step.matcher, tables.Automaton):
            return "a pattern that needs backtracking"
    if not len(model.characters):
        return "an unknown or fallback token that stands for text"
    if not len(compiled.pipeline.cuts):
        return "a pre-tokenizer whose splits cannot be told from the bytes around them"
    if compiled.guard.respellings:
        return "a special token that its merges can make"
    return None


class DeviceTables:
    """`argument` is the `Tables` of kernels/gpu/device/arguments.hpp. It holds while this lives."""

    def __init__(self, compiled: tables.Tables, card: Card) -> None:
        refuse_unsupported(compiled)
        model, steps = compiled.model, compiled.pipeline.steps
        assert isinstance(model, tables.Bpe)
        self.id_width = 2 if compiled.id_limit <= 1 << 16 else 4
        self._memory: list[Memory] = []
        pieces, ids = _whole_pieces(model, compiled.guard)

        def upload(data: bytes) -> int:
            source = np.frombuffer(bytes(data) or b"\0", np.uint8)
            self._memory.append(memory := card.allocate(len(source)))
            stream.upload(memory.ptr, source.ctypes.data, len(source))
            stream.wait()
            return memory.ptr

        def split(step: object) -> bytes:
            assert isinstance(step, tables.Split) and isinstance(step.matcher, tables.Automaton)
            blocks, values = step.matcher.classes
            return struct(
                blocks=upload(blocks),
                values=upload(values),
                steps=upload(step.matcher.steps),
                width=step.matcher.width,
                joins=step.joins,
                drops=step.drops,
            ).tobytes()

        with card.current():
            stream = card.stream()
            self.argument = struct(
                cuts=upload(bytes(compiled.pipeline.cuts).ljust(769, b"\0")),
                splits=upload(b"".join(map(split, steps))),
                split_count=len(steps),
                merges=upload(model.merges),
                joins=upload(model.joins),
                byte_ids=upload(model.early_ids[: 4 * 256]),
                characters=upload(model.characters),
                neighbour_kinds=upload(model.neighbour_kinds),
                whole_bytes=upload(b"".join(pieces)),
                whole_bounds=upload(np.array([0, *accumulate(map(len, pieces))], np.uint32).tobytes()),
                whole_ids=upload(np.array(ids, np.uint32).tobytes()),
                whole_count=len(pieces),
                id_width=self.id_width,
            )


def _whole_pieces(model: tables.Bpe, guard: tables.Guard) -> tuple[list[bytes], list[int]]:
    """Returns the pieces that are one token as a whole, in order of size and then of bytes, and their ids."""
    data, bounds, ids = map(bytes, model.whole_pieces)
    spans, hidden = pairwise(np.frombuffer(bounds, np.uint32).tolist()), set(guard.hidden)
    rows = zip(spans, np.frombuffer(ids, np.uint32).tolist(), strict=True)
    by_piece = {data[start:end]: id for (start, end), id in rows if id not in hidden}
    pieces = sorted(by_piece, key=lambda piece: (len(piece), piece))
    return pieces, [by_piece[piece] for piece in pieces]
