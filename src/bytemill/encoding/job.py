"""`write_shards`: choosing what to do with the output folder, and doing it."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from msgspec import structs

from bytemill.corpus import Corpus, Documents
from bytemill.corpus.kept_names import refuse_unknown_fields
from bytemill.encoding import appending
from bytemill.encoding.iterables import refuse_unfit
from bytemill.encoding.plan import Planner, manifest_of
from bytemill.encoding.settings import chat_job, describe_job
from bytemill.encoding.task import Encoder
from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.runtime.devices import card_number, refuse_on_gpu
from bytemill.runtime.engine import thread_count
from bytemill.runtime.tokens import Tokens
from bytemill.shards import kept_tokenizer, reader_needs
from bytemill.shards.claim import Claim, Mode, begun_units, decide
from bytemill.shards.folder import Folder, first_day, holding
from bytemill.shards.manifest import Eot, Job, Manifest
from bytemill.storage.guard import refuse_inputs
from bytemill.storage.names import storable
from bytemill.storage.places import Location, Place, locate, remote_errors
from bytemill.storage.record import written_in
from bytemill.support.background import Background
from bytemill.support.fields import names_to_keep
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer.cache_entries import tables_of

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatReading
    from bytemill.encoding.plan import Units
    from bytemill.tokenizer import Tokenizer

SHARD_SIZE = 1_000_000_000
# Each unit that is being encoded has a shard open. With more threads than this, several work on each unit.
_MOST_AT_ONCE = 64


@remote_errors()
def write_shards(
    documents: Documents | Tokens,
    tokenizer: "Tokenizer",
    output: Location,
    *,
    format: str = "bin",
    keep: Iterable[str] = (),
    chat: bool = False,
    chat_template: str | None = None,
    allow_loss: Iterable[str] = (),
    each_turn: bool = False,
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
    device: str = "cpu",
    progress: Progress = silent,
) -> Manifest | None:
    """Tokenize documents into the folder or URL `output`, or go on where the same call was stopped.

    `documents` is a `Corpus`, any iterable of texts, or `Tokens`. Only a `Corpus` can be resumed, or shared
    among ranks. The other arguments are the options of `bytemill encode`. With `chat`, the records are
    chats, and `chat_template` is Jinja text. `eot` is "after" by default, and chats have none. Returns the
    manifest, or None to a rank that finishes while others still have work to do.
    """
    placement = Placement(rank, world_size, ray, device)
    refuse_on_gpu(device, chat=chat or None)
    placement.refuse_to_overwrite(overwrite)
    if overwrite and append:
        raise Error(f"{option('overwrite')} cannot be combined with {option('append')}")
    place = locate(output).absolute() if ray else locate(output)
    keep = names_to_keep(keep)
    if isinstance(documents, Corpus):
        documents = _without_output(documents, place).with_chats("records" if chat else "refused")
        documents = documents.with_special_tokens(tokenizer.special_tokens if allow_special else ())
        documents = documents.with_kept(keep)
        placement.refuse_pipes(documents.files)
    else:
        refuse_unfit(
            documents,
            allow_special,
            chat=chat or None,
            keep=keep or None,
            unit_size=unit_size,
            rank=rank,
            ray=ray,
        )
    corpus = documents if isinstance(documents, Corpus) else None
    chats = chat_job(tokenizer, chat, chat_template, allow_special, allow_loss, each_turn)
    job = describe_job(
        corpus, tokenizer, chats, format, dtype, eot, eot_token, shard_size, allow_special, unit_size
    )
    reader_needs.refuse_misreading(job, tokenizer_name)
    processes = (threads or 1) if ray else thread_count(threads)
    if card_number(device) is not None:
        _try_gpu(documents, tokenizer, placement, processes)

    with holding(place, job, placement) as lock, ExitStack() as stack:

        @cache  # An append reads chats as it plans too, and with the same processes.
        def reading_on(day: str | None) -> "ChatReading | None":
            if not (chats and corpus):
                return None
            return stack.enter_context(closing((chats.on(day) if day else chats).reading(corpus, processes)))

        def encoder_of(job: Job) -> Encoder:
            return Encoder(documents, tokenizer, job, reading_on(job.settings.get("date")))

        if not overwrite and (base := appending.base_in(place, job, append)):
            job = appending.continued(base, job, place, unit_size)
            claim, units = appending.plan(place, base, encoder_of(job), check_contents=not append)
        else:
            claim, units = _plan(place, job, corpus, tokenizer, overwrite)
            if corpus and not claim.finished:
                refuse_unknown_fields(corpus)
        if chats and chats.prints_date:
            claim = _with_date(claim)

        named_by = [] if claim.mode is Mode.REPLACE else [place]
        default_name = reader_needs.name_of_source(tokenizer) or reader_needs.name_of_copy(place)
        name = reader_needs.choose_tokenizer_name(job, tokenizer_name, named_by, default_name)
        template = chats.given_template if chats else None
        folder = stack.enter_context(Folder(claim, lock, placement, name))
        with ExitStack() as staging:
            # Whatever fails here is left for `finish` to try, and to report.
            if not (claim.finished or placement.has_other_ranks) and processes > 1:
                staging.enter_context(Background(lambda: folder.stage(kept_tokenizer.make_files(tokenizer))))
            _encode(folder, encoder_of(claim.job), folder.to_do(units), threads, progress)
        if corpus:
            corpus.check_unchanged()
        manifest = folder.finish(
            units,
            lambda receipts: manifest_of(claim, units, receipts),
            lambda: kept_tokenizer.files_to_keep(tokenizer, template),
        )
    if manifest and claim.mode is not Mode.REPAIR:
        reader_needs.refuse_tiny_shard(place, manifest)
    if manifest and chats:
        chats.report(manifest.counts or {})
    return manifest


def _try_gpu(
    documents: Documents | Tokens, tokenizer: "Tokenizer", placement: Placement, threads: int
) -> None:
    """Raises an error, before the output is touched, if a GPU cannot do the job."""
    from bytemill.runtime.gpu.tables import refuse_unsupported

    if isinstance(documents, Tokens):
        raise Error(f"Tokens are encoded already, so {option('device')} does not apply")
    if placement.ray:  # Its workers try their own cards.
        refuse_unsupported(tables_of(tokenizer.spec))
    else:
        tokenizer.engine_on(placement.device, threads)


def _plan(
    place: Place, job: Job, corpus: Corpus | None, tokenizer: "Tokenizer", overwrite: bool
) -> "tuple[Claim, Units]":
    """Plans a job that is not an append: a new one, one to resume or repair, or one that replaces another."""
    planner = Planner(corpus, job)
    identity = [storable(file.location) for file in planner.files]
    begun = begun_units(place, job, identity) if job.format == "llmc" else set()
    units = planner.units(planner.files, begun=begun)
    claim = decide(
        place, job, identity, {unit.name for unit in units}, overwrite=overwrite, skips=planner.skips
    )
    if claim.discards and tokenizer.source:
        refuse_inputs([place / name for name in claim.discards.files], tokenizer.source.files)
    return claim, planner.units(planner.files, repaired=claim.finished) if claim.finished else units


def _with_date(claim: Claim) -> Claim:
    """Adds the day that a chat template is told: that on which the folder's first job began."""
    day = claim.finished.settings["date"] if claim.finished else str(first_day(claim))
    return replace(claim, job=structs.replace(claim.job, settings=claim.job.settings | {"date": day}))


def _encode(
    folder: Folder, encoder: Encoder, units: "Units", threads: int | None, progress: Progress
) -> None:
    if not units:
        return
    sized = all(part.file.size is not None for unit in units for part in unit.work.parts)
    done, total = 0, sum(unit.size for unit in units) if sized else None

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if isinstance(encoder.documents, Corpus):
            progress("encoding", done, total)
        else:
            progress("encoding", done, None, "documents")

    encoder.tokenizer.engine  # noqa: B018 (compiled once, before the threads ask for it)
    advance(0)
    folder.write(encoder, units, threads=threads, advance=advance, at_once=_MOST_AT_ONCE, skips=encoder.skips)


def _without_output(corpus: Corpus, place: Place) -> Corpus:
    """Leaves out the job's own output, which a shell's wildcard may name when the job is resumed."""
    kept = corpus.without(written_in(place, (*corpus.files, *corpus.left_out)))
    if not kept.files:
        raise Error(f"the corpus holds nothing but the output in {place}")
    return kept
