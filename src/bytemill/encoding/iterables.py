"""Documents that a program hands over, rather than files: any iterable of texts, or `Tokens`."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Documents, Driver
from bytemill.corpus.batch import BATCH_SIZE, Batch, Offsets
from bytemill.corpus.documents import is_columnar
from bytemill.errors import Error, InvalidTextError, option
from bytemill.runtime.batches import Ids, Width, encode
from bytemill.runtime.engine import Engine, Texts
from bytemill.runtime.options import EVERYWHERE, Options, make_options
from bytemill.runtime.tokens import Tokens
from bytemill.shards.manifest import Job
from bytemill.shards.texts import Remainders, TextsOf
from bytemill.storage.listing import File
from bytemill.support.mistakes import refuse_file_names, refuse_table

# What stands for them among a job's inputs. Like a pipe, they can be read only once.
GIVEN = File("<documents>", "<documents>", None)
_MOST_DOCUMENTS = 1 << 16
_TAKEN_AT_ONCE = 64
_Encoded = tuple[NDArray[Any], Offsets, Remainders | None]  # ids, ends and texts


def marks(job: Job) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids before each document, and those after it."""
    first = job.eot_id if job.eot == "before" else job.bos_id
    last = None if job.eot == "before" else job.eot_id
    return () if first is None else (first,), () if last is None else (last,)


def options_of(job: Job) -> tuple[Options, Width]:
    """Returns how the job's texts are encoded, and the type that their ids are stored as."""
    options = make_options((EVERYWHERE, bool(job.settings["allow_special"]), ()), *marks(job), None)
    return options, np.uint16 if job.dtype == "uint16" else np.uint32


def encode_given(
    documents: Documents | Tokens, engine: Engine, job: Job, driver: Driver, texts_of: TextsOf
) -> Iterator[_Encoded]:
    if isinstance(documents, Tokens):
        return ((*ids, None) for ids in _marked(documents, job))
    options, dtype = options_of(job)

    def encoded(texts: Batch | Texts, threads: int) -> _Encoded:
        return *encode(engine, texts, options, threads, dtype), texts_of(texts)

    if is_columnar(documents):
        return (done.result for done in driver.run(documents, encoded))

    def work(group: tuple[int, Texts]) -> _Encoded:
        first, texts = group
        try:
            try:
                return encoded(texts, driver.share())
            except InvalidTextError:
                return encoded(list(map(engine.utf8, texts)), 1)  # mends surrogates
        except InvalidTextError as error:
            raise error.after(first) from None
        except TypeError:
            _refuse_other_types(texts, first)
            raise

    return driver.map(work, _groups(documents))


def _groups(documents: Iterable[str | bytes]) -> Iterator[tuple[int, Texts]]:
    """Yields lists of about a batch's size, each after its first number. No text is copied."""
    remaining = iter(refuse_file_names(documents))
    group: Texts = []
    done = size = 0
    while taken := list(islice(remaining, _TAKEN_AT_ONCE)):
        group += taken
        try:
            size += sum(map(len, taken))
        except TypeError:
            _refuse_other_types(group, done)
            raise
        if size >= BATCH_SIZE or len(group) >= _MOST_DOCUMENTS:
            yield done, group
            done, group, size = done + len(group), [], 0
    if group:
        yield done, group


def _refuse_other_types(group: Iterable[object], first: int) -> None:
    for index, text in enumerate(group, first):
        if not isinstance(text, str | bytes):
            raise TypeError(f"document {index} is {type(text).__name__}, not str or bytes") from None


def _marked(tokens: Tokens, job: Job) -> Iterator[Ids]:
    before, after = marks(job)
    offsets, first = np.asarray(tokens.offsets, np.int64), 0
    if (offsets[1:] < offsets[:-1]).any() or not 0 <= offsets[0] <= offsets[-1] <= len(tokens.ids):
        raise Error("the offsets of the Tokens must not fall, and must lie within their ids")
    while first < len(tokens):
        fitting = int(np.searchsorted(offsets, offsets[first] + BATCH_SIZE // 4))
        stop = min(fitting, first + _MOST_DOCUMENTS, len(tokens))
        ids, bounds = tokens.ids[offsets[first] : offsets[stop]], offsets[first : stop + 1] - offsets[first]
        if len(ids) and not 0 <= ids.min() <= ids.max() < job.vocab_size:
            place = int(np.argmax((ids < 0) | (ids >= job.vocab_size)))
            document = first + int(np.searchsorted(bounds, place, "right")) - 1
            raise Error(
                f"document {document} has the id {ids[place]}, but the tokenizer has {job.vocab_size:,} ids"
            )
        places = np.column_stack([bounds[:-1], bounds[1:]])[:, [bool(before), bool(after)]]
        added = np.tile(np.array([*before, *after], job.dtype), stop - first)
        ends = bounds[1:] + places.shape[1] * np.arange(1, len(bounds))
        yield np.insert(ids.astype(job.dtype), places.ravel(), added), ends
        first = stop


def refuse_unfit(documents: Documents | Tokens, allow_special: bool, **for_files: object) -> None:
    """Raises an error unless these are documents, and none of the options that need files is set."""
    if not isinstance(documents, Tokens):
        is_one = isinstance(documents, str | bytes | os.PathLike) or not hasattr(documents, "__iter__")
        refuse_table(documents)
        if is_one:
            raise TypeError(
                f"expected a bytemill.Corpus, an iterable of texts or Tokens, not {type(documents).__name__}"
            )
    elif allow_special:
        raise Error(f"Tokens are encoded already, so {option('allow_special')} does not apply")
    for name, value in for_files.items():
        if value is not None:
            raise Error(f"{option(name)} needs files: give a bytemill.Corpus, not {type(documents).__name__}")
