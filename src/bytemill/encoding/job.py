"""A corpus to shards: the job, its plan, and running it."""

import logging
import os
import string
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_args

from msgspec import structs

from bytemill.corpus import Corpus, Documents, Unit
from bytemill.corpus.settings import Settings
from bytemill.encoding import appending
from bytemill.encoding.finishing import finish, finish_again, preparing
from bytemill.encoding.iterables import GIVEN
from bytemill.encoding.resuming import as_begun
from bytemill.encoding.task import Encoding
from bytemill.errors import Error, option
from bytemill.jobs import runner
from bytemill.runtime.engine import thread_count
from bytemill.runtime.tokens import Tokens
from bytemill.shards import reader_needs
from bytemill.shards.folder import Output
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import (
    KEPT,
    MANIFEST,
    ORIGINS_SUFFIX,
    PLAIN_VERSION,
    VERSION,
    Eot,
    Job,
    Manifest,
    key,
    read_manifest,
    storable,
    tokenizer_digest,
)
from bytemill.storage import places
from bytemill.storage.files import refuse_to_overwrite
from bytemill.storage.listing import File, Part
from bytemill.storage.names import SHARD_FILE
from bytemill.storage.places import Location, Place, RemotePath, locate, remote_errors
from bytemill.storage.record import recorded_files
from bytemill.support.mistakes import is_table
from bytemill.support.progress import Progress, silent

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatJob
    from bytemill.tokenizer import Tokenizer

SHARD_SIZE = 1_000_000_000
# Each unit that is being encoded has buffers of its own, so this limits memory. With more threads than
# this, several work on each unit.
_MOST_AT_ONCE = 16
_log = logging.getLogger("bytemill")

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _also_as_corpus(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """In the first release, the keyword of the documents was `corpus`."""

    @wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if "corpus" in keywords and "documents" not in keywords:
            keywords["documents"] = keywords.pop("corpus")
        return function(*arguments, **keywords)

    return call


@_also_as_corpus
@remote_errors()
def write_shards(
    documents: Documents | Tokens,
    tokenizer: "Tokenizer",
    output: Location,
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
    append: bool = False,
    threads: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Manifest | None:
    """Tokenize documents into the folder or URL `output`, or go on where the same call was stopped.

    `documents` is a `Corpus`, any iterable of texts, or `Tokens`. Only a `Corpus` can be resumed, or shared
    among ranks. The other arguments are the options of `bytemill encode`. With `chat`, the records are
    chats, and `chat_template` is Jinja text. `eot` is "after" by default, and chats have none. Returns the
    manifest, or None to a rank that finishes while others still have work to do.
    """
    placement = runner.Placement(rank, world_size, ray)
    shared = (world_size or 1) > 1
    if overwrite and shared:
        raise Error(
            f"{option('overwrite')} cannot be combined with {option('rank')}, "
            "since ranks would delete each other's work"
        )
    if overwrite and append:
        raise Error(f"{option('overwrite')} cannot be combined with {option('append')}")
    folder = locate(output).absolute() if ray else locate(output)
    if overwrite and isinstance(folder, Path) and tokenizer.source:
        for file in tokenizer.source.files:
            refuse_to_overwrite(folder / KEPT / file.name, [file])
    corpus = None
    if isinstance(documents, Corpus):
        corpus = _without_output(documents, folder).with_chats("records" if chat else "refused")
    else:
        _check_given(documents, allow_special, chat=chat or None, unit_size=unit_size, rank=rank, ray=ray)
    chats = _chat_job(
        tokenizer, chat, chat_template, allow_special, eot not in (None, "none") or bool(eot_token)
    )
    eot = ("none" if chat else "after") if eot is None else eot
    layout = find_format(format)
    reader_needs.check_tokenizer_name(tokenizer_name, format)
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
            **_reading_settings(corpus, allow_special, unit_size),
            **({"bos_id": _beginning_of_text(tokenizer)} if eot == "both" else {}),
            **(chats.settings() if chats else {}),
        },
        tuple(map(appending.as_input, corpus.files if corpus else [GIVEN])),
    )
    base = _base(folder, job, append) if not overwrite else None
    if base:
        job = appending.continued(base, job, folder, unit_size)
    elif corpus and not overwrite:
        corpus, job = as_begun(corpus, job, folder, unit_size)
    files = corpus.files if corpus else (GIVEN,)

    def plan(files: Sequence[File]) -> list[Unit]:
        if corpus is None:
            return [Unit(0, (Part(file),)) for file in files]
        whole = layout.has_documents or chat
        return corpus.narrowed(files).units(job.settings["unit_size"], whole_documents=whole)

    if base:
        new = set(job.inputs[len(base.inputs) :])
        added = plan([file for file in files if appending.as_input(file) in new])
        units, digits = appending.numbered(added, appending.next_append(base).unit), appending.digits_of(base)
        if units and units[-1].index >= 10**digits:
            raise Error(f"cannot append to {folder}: the names of its shards allow {10**digits:,} work units")
        target = Output(folder, job, ["append", key(base.shards, [input.path for input in base.inputs])])
    else:
        units = plan(files)
        digits = max(5, len(str(len(units) - 1)))
        target = Output(folder, job, [storable(file.location) for file in files])
    mine = placement.share(units)
    task = Encoding(corpus or documents, tokenizer, target, digits)
    with target.writing():
        if base:
            finished = None if units else base
            _claim_for_append(task, base, units, shared)
        else:
            finished = target.claim(set(map(task.name, units)), overwrite, skips=task.skips)
        default_name = reader_needs.name_of_source(tokenizer) or reader_needs.name_of_copy(folder)
        name = reader_needs.choose_tokenizer_name(job, tokenizer_name, [folder], default_name)
        task = replace(task, tokenizer_name=name)
        try:
            if finished:
                mine = placement.share(appending.earlier_units(base, files, plan)) if base else mine
                task, mine = _damaged(task, finished, mine, shared, sizes_only=append)
            with ExitStack() as stack:
                if chats and chats.prints_date:
                    earlier = finished or base
                    day = earlier.settings["date"] if earlier else str(target.first_day())
                    chats = chats.on(day)
                    target.job = structs.replace(job, settings=job.settings | {"date": day})
                if chats and corpus:
                    processes = threads or 1 if ray else thread_count(threads)
                    task = replace(task, chats=stack.enter_context(closing(chats.reading(corpus, processes))))
                if not (chats or shared or finished or base) and thread_count(threads) > 1:
                    stack.enter_context(preparing(task))
                _run(task, mine, placement, threads, progress)
            manifest = finish_again(task, finished, shared) if finished else finish(task, units, base)
        except BaseException:
            if not shared:
                target.tidy()
            raise
    if corpus:
        corpus.warn_of_rewritten_files()
    if finished and not mine:
        _log.info("%s is already complete", folder)
    if manifest:
        reader_needs.warn_of_misreading(manifest)
    return manifest


def _check_given(documents: Documents | Tokens, allow_special: bool, **for_files: object) -> None:
    if not isinstance(documents, Tokens):
        is_one = isinstance(documents, str | bytes | os.PathLike) or not hasattr(documents, "__iter__")
        if is_one or is_table(documents):
            raise TypeError(
                f"expected a bytemill.Corpus, an iterable of texts or Tokens, not {type(documents).__name__}"
            )
    elif allow_special:
        raise Error(f"Tokens are encoded already, so {option('allow_special')} does not apply")
    for name, value in for_files.items():
        if value is not None:
            raise Error(f"{option(name)} needs files: give a bytemill.Corpus, not {type(documents).__name__}")


def _reading_settings(corpus: Corpus | None, allow_special: bool, unit_size: int | None) -> dict[str, Any]:
    """An iterable has those of a corpus with no options, so that either can be appended to the other."""
    reading = corpus.settings if corpus else Settings(None, "text", "raise", None, None)
    return {
        "separator": reading.separator and reading.separator.decode(errors="backslashreplace"),
        "field": storable(reading.field),
        "encoding": reading.encoding,
        "input_format": reading.format,
        "allow_special": bool(allow_special),
        "unit_size": runner.unit_size(corpus.size if corpus else None) if unit_size is None else unit_size,
        **(corpus.reading_version() if corpus else {}),
    }


def _base(folder: Place, job: Job, append: bool) -> Manifest | None:
    """The finished output to go on from: any with `append`, or one that grew to just these files."""
    if not (folder / MANIFEST).exists():
        return None
    if append:
        return read_manifest(folder)
    with suppress(Error):  # claiming the folder explains what is wrong with it
        manifest = read_manifest(folder)
        if manifest.appends and set(manifest.inputs) == set(job.inputs):
            return manifest if all(input.size is not None for input in job.inputs) else None
    return None


def _claim_for_append(task: Encoding, base: Manifest, units: Sequence[Unit], shared: bool) -> None:
    folder = task.output.folder
    if faults := base.total_faults(folder) or (base.size_faults(folder) if units else []):
        raise Error(f"{faults[0]}; to write it again, run the command on the files that are encoded already")
    # Work on a pipe or an iterable cannot be resumed, so it is given up.
    resumable = [unit for unit in units if all(part.file.size is not None for part in unit.parts)]
    task.output.claim_for_append(base, set(map(task.name, resumable)), shared)
    if units:
        count = len(task.output.job.inputs) - len(base.inputs)
        _log.info(
            "appending %d new input%s to the %d of %s", count, "s" * (count > 1), len(base.inputs), folder
        )


def _run(
    task: Encoding,
    units: Sequence[Unit],
    placement: runner.Placement,
    threads: int | None,
    progress: Progress,
) -> None:
    if not units:
        return
    sized = all(part.file.size is not None for unit in units for part in unit.parts)
    done, total = 0, sum(unit.size for unit in units) if sized else None

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if isinstance(task.documents, Corpus):
            progress("encoding", done, total)
        else:
            progress("encoding", done, None, "documents")

    if begun := len(set(places.branches(task.output.work)).intersection(map(task.name, units))):
        _log.info("resuming: %d of %d work units were begun or finished before", begun, len(units))
    if placement.ray is None:
        task.tokenizer.engine  # noqa: B018 (compiled once, before the threads ask for it)
    advance(0)
    for _ in runner.run_units(
        task, units, placement, threads=threads, advance=advance, at_once=_MOST_AT_ONCE
    ):
        pass


def _damaged(
    task: Encoding, manifest: Manifest, units: Sequence[Unit], shared: bool, *, sizes_only: bool
) -> tuple[Encoding, list[Unit]]:
    """The units of a finished job that have to be done again, and the task that does them as they were."""
    if sizes_only and not manifest.size_faults(task.output.folder):
        return task, []
    by_prefix = {task.prefix(unit): unit for unit in units}
    damaged, plain = {}, set()
    for shard in manifest.shards:
        unit = by_prefix.get(shard.name.rstrip(string.digits))
        if unit and shard.name + ORIGINS_SUFFIX not in shard.files:
            plain.add(unit.index)
        if unit and (faults := shard.faults(task.output.folder)):
            if shared:
                raise Error(f"{faults[0]}; to write it again, run the same command without {option('rank')}")
            _log.warning("%s, and is written again", faults[0])
            damaged[unit.index] = unit
    return replace(task, without_origins=frozenset(plain)), list(damaged.values())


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
    from bytemill.encoding.chats import ChatJob  # loads Jinja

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


def _without_output(corpus: Corpus, folder: Place) -> Corpus:
    """An output inside the corpus's folder must not become input when the job is resumed."""
    inside = folder.url + "/" if isinstance(folder, RemotePath) else os.path.join(folder.resolve(), "")
    names_in_folder = {}
    for file in (*corpus.files, *corpus.left_out):
        *_, parent, name = "", *file.location.replace(os.sep, "/").split("/")
        if name == MANIFEST or parent == KEPT or SHARD_FILE.fullmatch(name) or os.path.islink(file.location):
            real = file.location if file.remote else str(Path(file.location).resolve())
            if real.startswith(inside):
                names_in_folder[file] = real[len(inside) :].replace(os.sep, "/")
    recorded = recorded_files(folder) if names_in_folder else set()
    kept = corpus.without({file for file, name in names_in_folder.items() if name in recorded})
    if not kept.files:
        raise Error(f"the corpus holds nothing but the output in {folder}")
    return kept
