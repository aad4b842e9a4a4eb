"""A corpus to shards: the plan, the work on one unit, and the manifest at the end."""

import copy
import logging
import os
import string
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from bytemill.corpus import Batch, Corpus, Unit
from bytemill.corpus.batch import BATCH_SIZE, Offsets
from bytemill.corpus.buffers import borrow
from bytemill.errors import Error, InvalidTextError, option
from bytemill.jobs import runner
from bytemill.jobs.task import Worker
from bytemill.runtime.engine import thread_count
from bytemill.shards import trainers
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import (
    MANIFEST,
    MOST_LISTED_SKIPS,
    PLAIN_VERSION,
    VERSION,
    Eot,
    Input,
    Job,
    Manifest,
    key,
    read_manifest,
    storable,
    tokenizer_digest,
    whole_documents,
)
from bytemill.shards.output import SHARD_FILE, Output, local_folder
from bytemill.shards.receipts import Receipt, Receipts
from bytemill.shards.records import recorded_files
from bytemill.shards.resuming import as_begun
from bytemill.shards.writer import Mask, ShardWriter
from bytemill.support.progress import Progress, silent

if TYPE_CHECKING:
    from bytemill.shards.chats import ChatJob, ChatReading
    from bytemill.tokenizer import Tokenizer

SHARD_SIZE = 1_000_000_000
# Each unit that is being encoded has buffers of its own, so this limits memory. With more threads than
# this, several work on each unit.
_MOST_AT_ONCE = 16
_log = logging.getLogger("bytemill")
# A batch as it was read, and what is to be written of it: ids, the ends of documents, and a mask for chats.
_Encoded = tuple[Batch, tuple[NDArray[Any], Offsets, Mask | None] | None]


def write_shards(
    corpus: Corpus,
    tokenizer: "Tokenizer",
    output: str | os.PathLike[str],
    *,
    format: str = "bin",
    chat: bool = False,
    chat_template: str | None = None,
    eot: Eot | None = None,
    eot_token: str | None = None,
    shard_size: int = SHARD_SIZE,
    dtype: str | None = None,
    tokenizer_name: str | None = None,
    allow_special: bool = False,
    unit_size: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Manifest | None:
    """Tokenize a corpus into the folder `output`, or go on where the same call was stopped.

    The arguments are the options of `bytemill encode`. With `chat`, the records are chats, and
    `chat_template` is Jinja text. `eot` is "after" by default, and chats have none. Returns the manifest,
    or None to a rank that finishes while others still have work to do.
    """
    if not isinstance(corpus, Corpus):
        raise TypeError(f"expected a bytemill.Corpus, not {type(corpus).__name__}")
    placement = runner.Placement(rank, world_size, ray)
    shared = (world_size or 1) > 1
    if overwrite and shared:
        raise Error(
            f"{option('overwrite')} cannot be combined with {option('rank')}, "
            "since ranks would delete each other's work"
        )
    folder = local_folder(output).absolute() if ray else local_folder(output)
    corpus = _without_output(corpus, folder).with_chats("records" if chat else "refused")
    chats = _chat_job(
        tokenizer, chat, chat_template, allow_special, eot not in (None, "none") or bool(eot_token)
    )
    eot = ("none" if chat else "after") if eot is None else eot
    layout = find_format(format)
    trainers.check_tokenizer_name(tokenizer_name, format)
    reading = corpus.settings
    job = Job(
        VERSION if chat else PLAIN_VERSION,
        tokenizer_digest(tokenizer.spec),
        tokenizer.vocab_size,
        format,
        layout.choose_dtype(tokenizer.vocab_size, dtype),
        eot,
        _end_of_text(tokenizer, eot, eot_token),
        shard_size,
        {
            "separator": reading.separator and reading.separator.decode(errors="backslashreplace"),
            "field": storable(reading.field),
            "encoding": reading.encoding,
            "input_format": reading.format,
            "allow_special": bool(allow_special),
            "unit_size": runner.unit_size(corpus.size) if unit_size is None else unit_size,
            **corpus.reading_version(),
            **({"bos_id": _beginning_of_text(tokenizer)} if eot == "both" else {}),
            **(chats.settings() if chats else {}),
        },
        tuple(Input(storable(file.location), file.size, file.stamp) for file in corpus.files),
    )
    if not overwrite:
        corpus, job = as_begun(corpus, job, folder, unit_size)
    units = corpus.units(job.settings["unit_size"], whole_documents=layout.has_documents or chat)
    mine = placement.share(units)
    task = _Encoding(corpus, tokenizer, Output(folder, job), max(5, len(str(len(units) - 1))))
    with task.output.writing():
        finished = task.output.claim(set(map(task.name, units)), overwrite, skips=task.skips)
        task = replace(task, tokenizer_name=trainers.choose_tokenizer_name(job, tokenizer_name, [folder]))
        if finished:
            mine = _damaged(task, finished, mine, shared)
        try:
            with ExitStack() as stack:
                if chats and chats.prints_date:
                    day = finished.settings["date"] if finished else str(task.output.first_day())
                    chats, task.output.job = (
                        chats.on(day),
                        structs.replace(job, settings=job.settings | {"date": day}),
                    )
                if chats:
                    processes = threads or 1 if ray else thread_count(threads)
                    task = replace(task, chats=stack.enter_context(closing(chats.reading(corpus, processes))))
                _run(task, mine, placement, threads, progress)
            manifest = _finish_again(task, finished, shared) if finished else _finish(task, units)
        except BaseException:
            if not shared:
                task.output.tidy()
            raise
    corpus.warn_of_rewritten_files()
    if finished and not mine:
        _log.info("%s is already complete", folder)
    if manifest:
        trainers.warn_of_misreading(manifest)
    return manifest


@dataclass(frozen=True)
class _Encoding:
    """The task that turns one unit into shards, wherever it runs."""

    corpus: Corpus
    tokenizer: "Tokenizer"
    output: Output
    digits: int  # of a unit's number in the names of its shards
    tokenizer_name: str = ""
    chats: "ChatReading | None" = None

    @property
    def skips(self) -> bool:
        return self.corpus.settings.on_error == "skip"

    def prefix(self, unit: Unit) -> str:
        return f"shard-{unit.index:0{self.digits}}-"

    def name(self, unit: Unit) -> str:
        parts = [(storable(p.file.location), p.file.size, p.file.stamp, p.start, p.stop) for p in unit.parts]
        return self.prefix(unit) + key(parts)

    def receipts(self, unit: Unit) -> Receipts:
        return Receipts(self.output.work / self.name(unit))

    def __call__(self, unit: Unit, worker: Worker) -> None:
        if not self.output.folder.is_dir():
            raise Error(
                f"{self.output.folder} is missing here: it must be on a file system that all nodes share"
            )
        receipts = self.receipts(unit)
        try:
            earlier, done = receipts.recover(self.output.folder, self.skips)
            if any(part.file.size is None for part in unit.parts) and (done or earlier.shards):
                raise Error(
                    f"{self.output.folder} holds unfinished work on a pipe; "
                    f"start again with {option('overwrite', True)}"
                )
            if done:
                worker.advance(unit.size)
            else:
                receipts.add(self._encode(unit, worker, receipts, earlier), done=True)
        finally:
            receipts.tidy()

    def _encode(self, unit: Unit, worker: Worker, receipts: Receipts, earlier: Receipt) -> Receipt:
        skipped = 0
        records: list[str] = []
        writer = ShardWriter(
            self.output.job,
            self.output.folder,
            receipts.folder,
            self.prefix(unit),
            tokenizer_name=self.tokenizer_name,
            shards=earlier.shards,
            record=lambda shard: receipts.add(Receipt((shard,), skipped)),
        )
        encode = self._chats if self.chats else self._texts
        with writer, closing(encode(unit, worker, whole_documents(earlier.shards))) as batches:
            for batch, encoded in batches:
                worker.advance(batch.progress)
                skipped += len(batch.skipped)
                records += [storable(str(bad)) for bad in batch.skipped[: MOST_LISTED_SKIPS - len(records)]]
                if encoded:
                    writer.write(*encoded)
        return Receipt(tuple(writer.shards), skipped, tuple(records))

    def _texts(self, unit: Unit, worker: Worker, written: int) -> Generator[_Encoded, None, None]:
        """It passes over the first `written` documents, which earlier shards hold."""
        job, engine = self.output.job, self.tokenizer.engine
        first = job.eot_id if job.eot == "before" else job.bos_id
        last = None if job.eot == "before" else job.eot_id
        dtype: type[np.uint16 | np.uint32] = np.uint16 if job.dtype == "uint16" else np.uint32
        ahead = worker.threads > 1 or unit.parts[0].file.remote
        with closing(
            self.corpus.batches(engine, unit=unit, read_ahead=ahead, threads=worker.threads)
        ) as batches:
            for read in batches:
                batch = read[written:] if written else read
                written = max(0, written - (len(read) - read.unfinished))
                if len(batch) == 0:
                    yield read, None
                    continue
                try:
                    ids, offsets = engine.encode_spans(
                        batch,
                        threads=worker.threads + worker.spare(),
                        allow_special=job.settings["allow_special"],
                        before=() if first is None else (first,),
                        after=() if last is None else (last,),
                        dtype=dtype,
                        out=borrow(3 * BATCH_SIZE * np.dtype(dtype).itemsize),
                    )
                except InvalidTextError as error:
                    raise self.corpus.explain(error, batch) from None
                yield read, (ids, offsets[1 : len(offsets) - batch.unfinished], None)

    def _chats(self, unit: Unit, worker: Worker, written: int) -> Generator[_Encoded, None, None]:
        """The chats that earlier shards hold are rendered again, since only that tells which were bad."""
        assert self.chats
        with closing(self.chats.encode(lambda: worker.threads + worker.spare(), unit)) as batches:
            for batch, (ids, mask, ends) in batches:
                passed = min(written, len(ends))
                start = ends[passed - 1] if passed else 0
                written -= passed
                yield batch, (ids[start:], ends[passed:] - start, mask[start:])


def _run(
    task: _Encoding,
    units: Sequence[Unit],
    placement: runner.Placement,
    threads: int | None,
    progress: Progress,
) -> None:
    if not units:
        return
    done, total = 0, None if task.corpus.size is None else sum(unit.size for unit in units)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress("encoding", done, total)

    if task.output.work.exists() and (begun := sum(task.receipts(unit).folder.exists() for unit in units)):
        _log.info("resuming: %d of %d work units were begun or finished before", begun, len(units))
    if placement.ray is None:
        task.tokenizer.engine  # noqa: B018 (compiled once, before the threads ask for it)
    advance(0)
    for _ in runner.run_units(
        task, units, placement, threads=threads, advance=advance, at_once=_MOST_AT_ONCE
    ):
        pass


def _finish(task: _Encoding, units: Sequence[Unit]) -> Manifest | None:
    """Whoever finds every unit done writes the manifest."""
    output, receipts = task.output, []
    for unit in reversed(units):  # the last are the likeliest to be missing
        if (receipt := task.receipts(unit).done()) is None:
            if not (output.folder / MANIFEST).exists():
                return None
            output.remove_work()
            return read_manifest(output.folder)
        receipts.append(receipt)
    receipts.reverse()
    manifest = Manifest.of(
        output.job,
        [shard for receipt in receipts for shard in receipt.shards],
        sum(receipt.skipped for receipt in receipts),
        [record for receipt in receipts for record in receipt.skipped_records],
    )
    if not manifest.documents:
        output.remove_work()
        raise Error(
            "the corpus is empty: it holds no documents" + " but skipped ones" * bool(manifest.skipped)
        )
    manifest = trainers.with_tokenizer_name(manifest, output.folder, task.tokenizer_name)
    output.finish(manifest)
    return manifest


def _finish_again(task: _Encoding, finished: Manifest, shared: bool) -> Manifest:
    """End a run on a folder that had its manifest already. Ranks only read such a folder."""
    output = task.output
    manifest = (
        finished if shared else trainers.with_tokenizer_name(finished, output.folder, task.tokenizer_name)
    )
    if manifest == finished:
        output.verify(manifest)
        output.remove_work()
    else:
        _log.info("the .ds.metadata files were rewritten to name the tokenizer %s", task.tokenizer_name)
        output.finish(manifest)
    return manifest


def _damaged(task: _Encoding, manifest: Manifest, units: Sequence[Unit], shared: bool) -> list[Unit]:
    """The units of a finished job that have to be done again."""
    by_prefix = {task.prefix(unit): unit for unit in units}
    damaged = {}
    for shard in manifest.shards:
        unit = by_prefix.get(shard.name.rstrip(string.digits))
        if unit and (faults := shard.faults(task.output.folder)):
            if shared:
                raise Error(f"{faults[0]}; to write it again, run the same command without {option('rank')}")
            _log.warning("%s, and is written again", faults[0])
            damaged[unit.index] = unit
    return list(damaged.values())


def _chat_job(
    tokenizer: "Tokenizer", chat: bool, template: str | None, allow_special: bool, has_eot: bool
) -> "ChatJob | None":
    if not chat:
        if template is not None:
            raise Error(f"{option('chat_template')} needs {option('chat', True)}")
        return None
    if has_eot:
        raise Error(
            f"a chat ends as its template says, so {option('eot')} and {option('eot_token')} do not apply"
        )
    from bytemill.shards.chats import ChatJob  # loads Jinja

    return ChatJob.of(tokenizer, template, allow_special)


def _end_of_text(tokenizer: "Tokenizer", eot: str, token: str | None) -> int | None:
    if eot not in get_args(Eot):
        raise Error(f"{option('eot')} must be after, before, both or none, not {eot!r}")
    if eot == "none":
        if token is not None:
            raise Error(f"{option('eot_token')} cannot be combined with {option('eot', 'none')}")
        return None
    if token is not None:
        if (id := tokenizer.token_id(token)) is None:
            raise Error(f"{option('eot_token')}: the tokenizer has no token {token!r}")
        return id
    if tokenizer.eos_id is None:
        special = ", ".join(list(tokenizer.special_tokens)[:8]) or "none"
        raise Error(
            f"cannot tell which is the tokenizer's end-of-text token (its special tokens: {special}); "
            f"name it with {option('eot_token')}, or leave it out with {option('eot', 'none')}"
        )
    return tokenizer.eos_id


def _beginning_of_text(tokenizer: "Tokenizer") -> int:
    if tokenizer.bos_id is None:
        raise Error(
            f"{option('eot', 'both')} puts the tokenizer's BOS before each document, and it names none; "
            "load it from a folder whose tokenizer_config.json has a bos_token"
        )
    return tokenizer.bos_id


def _without_output(corpus: Corpus, folder: Path) -> Corpus:
    """An output inside the corpus's folder must not become input when the job is resumed."""
    real_folder = folder.resolve()
    names_in_folder = {}
    for file in corpus.files:
        name = os.path.basename(file.location)
        if name == MANIFEST or SHARD_FILE.fullmatch(name) or os.path.islink(file.location):
            real = Path(file.location).resolve()
            if real.parent == real_folder:
                names_in_folder[file] = real.name
    recorded = recorded_files(folder) if names_in_folder else set()
    kept = copy.copy(corpus)
    kept.files = tuple(file for file in corpus.files if names_in_folder.get(file) not in recorded)
    if not kept.files:
        raise Error(f"the corpus holds nothing but the output in {folder}")
    return kept
