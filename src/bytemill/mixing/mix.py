"""A training set, and a validation set apart from it, drawn from corpora that are already encoded."""

import logging
import math
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from fractions import Fraction
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
from msgspec.structs import replace

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.mixing.holdout import Judge, as_fraction
from bytemill.mixing.output import Output
from bytemill.mixing.sampler import Source, as_input, gathered, tokens_at_once, write_lists
from bytemill.shards import kept_tokenizer, origins, reader_needs, records
from bytemill.shards.checking import check_shards
from bytemill.shards.formats import find_format
from bytemill.shards.manifest import MANIFEST, PLAIN_VERSION, VERSION, Job, Manifest, SourceFiles, key
from bytemill.shards.reader import Shards, open_shards
from bytemill.shards.receipts import Receipt, Receipts
from bytemill.shards.writer import MOST_SHARDS, ShardWriter
from bytemill.storage import places
from bytemill.storage.places import Location, Place, RemotePath, locate, remote_errors
from bytemill.support.permutation import permute
from bytemill.support.progress import Progress, silent

SHARD_SIZE = 100_000_000
# The sources are shuffled together in stretches of this many tokens, each of which keeps to the weights.
_STRETCH = 1 << 20
_log = logging.getLogger("bytemill")
_MUST_AGREE = {
    "tokenizer_digest": "tokenizers",
    "eot": option("eot"),
    "eot_id": option("eot_token"),
    "bos_id": "BOS tokens",
}


@remote_errors()
def mix_shards(
    sources: Sequence[Location],
    output: Location,
    *,
    weights: Sequence[float] | None = None,
    tokens: int | None = None,
    validation_tokens: int = 0,
    holdout: float | None = None,
    seed: int = 0,
    format: str | None = None,
    shard_size: int | None = None,
    shards: int | None = None,
    dtype: str | None = None,
    tokenizer_name: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Manifest]:
    """Write `output/train` and, if asked for, `output/validation`. Returns their manifests by those names.

    The arguments are the options of `bytemill mix`.
    """
    folder = locate(output)
    opened = [
        open_shards(path)
        for path in ([sources] if isinstance(sources, str | os.PathLike | RemotePath) else sources)
    ]
    _check_sources(opened, folder)
    # NumPy's integers become Python's, which a manifest can hold.
    seed, validation_tokens = operator.index(seed), operator.index(validation_tokens)
    tokens, shard_size, shards = (n if n is None else operator.index(n) for n in (tokens, shard_size, shards))
    _check_sizes(tokens, validation_tokens, shard_size, shards)
    holdout = None if holdout is None else as_fraction(holdout)
    if holdout and validation_tokens:
        raise Error(f"give {option('holdout')} or {option('validation_tokens')}, not both")
    shares = _shares(weights, opened)
    first, masks = _first_text(opened).manifest, _masks(opened)
    format = format or ("bin" if masks else opened[0].manifest.format)
    job = Job(
        VERSION if masks else PLAIN_VERSION,
        first.tokenizer_digest,
        first.vocab_size,
        format,
        find_format(format).choose_dtype(first.vocab_size, dtype),
        first.eot,
        first.eot_id,
        shard_size or SHARD_SIZE,
        {
            "weights": None if weights is None else list(map(float, weights)),
            "tokens": tokens,
            "validation_tokens": validation_tokens,
            "seed": seed,
            "shards": shards,
            **({"bos_id": first.bos_id} if first.eot == "both" else {}),
            **masks,
            **({"holdout": holdout} if holdout else {}),
        },
        tuple(as_input(source) for source in opened),
    )
    reader_needs.refuse_misreading(job, tokenizer_name)
    held = _apportion(validation_tokens, shares)
    for source, count in zip(opened, held, strict=True):
        if count and count >= source.manifest.tokens:
            raise Error(
                f"{option('validation_tokens')} takes {count:,} tokens from {source.folder}, "
                f"which has only {source.manifest.tokens:,}"
            )
    for source in opened:
        check_shards(source.folder, progress=progress)
    # The tokenizer of chats has their template.
    keeper = max(opened, key=lambda s: (s.manifest.tokenizer is not None, s.manifest.has_masks))
    kept = kept_tokenizer.kept_files(keeper.folder, keeper.manifest)
    default_name = reader_needs.name_of_copy(keeper.folder) if kept else None
    name = reader_needs.choose_tokenizer_name(job, tokenizer_name, [s.folder for s in opened], default_name)
    tables = [origins.sources_of(source.folder, source.manifest) for source in opened]
    table = list(chain(*tables)) if any(source.manifest.origins for source in opened) else None

    with ExitStack() as stack:
        outputs = {}
        for split in ("train", "validation")[: 1 + bool(validation_tokens or holdout)]:
            outputs[split] = Output(folder / split, job)
            stack.enter_context(outputs[split].writing())
            stack.callback(outputs[split].give_up)
            outputs[split].claim({split}, overwrite)
        if "validation" not in outputs:
            _remove_validation(folder / "validation", overwrite)
        # Each source to train on, and with a holdout the same source's documents for validation.
        sides, first_origin = [], 0
        for number, source in enumerate(opened):
            files = [stack.enter_context(places.temporary_file(folder)) for _ in range(1 + bool(holdout))]
            totals = write_lists(
                source, files, first_origin, Judge(source, holdout, seed) if holdout else None
            )
            sides.append([Source(source, *own, (seed, number)) for own in zip(files, totals, strict=True)])
            first_origin += origins.span_of(tables[number])
        drawn, validating = [side[0] for side in sides], [side[-1] for side in sides]
        if holdout:
            held = [source.tokens for source in validating]
            if not any(held) or not any(source.tokens for source in drawn):
                which = "every" if any(held) else "no"
                raise Error(f"{option('holdout', holdout)} holds out {which} document of these sources")
        write = partial(_write, seed=seed, tokenizer_name=name, table=table, progress=progress)
        manifests = {}
        if "validation" in outputs:
            manifests["validation"] = write(outputs["validation"], validating, held, None)
        for drawing, share in zip(drawn, shares, strict=True):
            drawing.hold_out()
            if share and not drawing.tokens and (weights is not None or not holdout):
                raise Error(f"the validation split leaves no document of {drawing.shards.folder} to train on")
        quotas = _training_quotas(drawn, None if weights is None else shares, tokens)
        manifests["train"] = write(outputs["train"], drawn, quotas, shards)
        manifests = {split: outputs[split].finish(manifest, kept) for split, manifest in manifests.items()}
        reader_needs.warn_of_small_shards(manifests["train"])
        return manifests


def _masks(sources: Sequence[Shards]) -> dict[str, object]:
    """The settings of a mix that has chats in it."""
    masked = [source.manifest for source in sources if source.manifest.has_masks]
    if not masked:
        return {}
    only_chats = all(source.manifest.contents == "chats" for source in sources)
    return {"contents": "chats" if only_chats else "mixed", "pad_id": masked[0].pad_id}


def _first_text(sources: Sequence[Shards]) -> Shards:
    """The source that says how text is marked. Chats have their template's marks, and go with any."""
    return next((source for source in sources if source.manifest.contents != "chats"), sources[0])


def _check_sources(sources: Sequence[Shards], output: Place) -> None:
    if not sources:
        raise Error("a mix needs at least one source")
    seen: dict[str, Place] = {}
    first = _first_text(sources)
    for source in sources:
        for field, what in _MUST_AGREE.items():
            applies = field == "tokenizer_digest" or source.manifest.contents != "chats"
            if applies and getattr(source.manifest, field) != getattr(first.manifest, field):
                raise Error(f"{first.folder} and {source.folder} were encoded with different {what}")
        if source.folder.resolve() in [(output / name).resolve() for name in ("", "train", "validation")]:
            raise Error(f"{source.folder} cannot be both a source and the output")
        if not source.manifest.tokens:
            raise Error(f"{source.folder} holds no tokens")
        if (content := key(source.manifest.shards)) in seen:
            raise Error(f"{seen[content]} and {source.folder} are the same; name one, and give it a weight")
        seen[content] = source.folder
    if (output / MANIFEST).exists() or records.unfinished_jobs(output):
        raise Error(f"{output} holds the output of another job; choose another folder")


def _check_sizes(tokens: int | None, validation: int, shard_size: int | None, shards: int | None) -> None:
    for name, value in (("tokens", tokens), ("shard_size", shard_size), ("shards", shards)):
        if value is not None and value < 1:
            raise Error(f"{option(name)} must be positive, not {value}")
    if validation < 0:
        raise Error(f"{option('validation_tokens')} cannot be negative, as {validation} is")
    if shard_size and shards:
        raise Error(f"give {option('shard_size')} or {option('shards')}, not both")


def _shares(weights: Sequence[float] | None, sources: Sequence[Shards]) -> list[Fraction]:
    if weights is None:
        return [Fraction(source.manifest.tokens) for source in sources]
    if len(weights) != len(sources):
        raise Error(f"give one weight for each source, not {len(weights)} for {len(sources)}")
    if not all(math.isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
        raise Error("weights are numbers that are not negative, and not all zero")
    return [Fraction(str(weight)) for weight in weights]


def _apportion(total: int, shares: Sequence[Fraction | int]) -> list[int]:
    """Whole numbers that add up to `total`, none of them above its exact share rounded up."""
    whole = sum(shares)
    return [int(b - a) for a, b in pairwise(total * s // whole for s in accumulate([0, *shares]))]


def _training_quotas(
    sources: Sequence[Source], shares: list[Fraction] | None, tokens: int | None
) -> list[int]:
    shares = shares or [Fraction(source.tokens) for source in sources]
    if tokens is None:
        pairs = zip(sources, shares, strict=True)
        tokens = math.floor(sum(shares) * min(source.tokens / share for source, share in pairs if share))
    quotas = _apportion(tokens, shares)
    for source, quota in zip(sources, quotas, strict=True):
        if quota > source.tokens:
            _log.warning("%s is repeated: %.2f epochs", source.shards.folder, quota / source.tokens)
    return quotas


def _stretches(sources: Sequence[Source], quotas: Sequence[int], seed: int) -> Iterator[Offsets]:
    """Rows of (start, length, origin, source), with `sum(quotas)` tokens, to which the last is cut.

    A chat is never cut, so with chats there may be fewer tokens.
    """
    given = [0] * len(sources)

    def draw(number: int, tokens: int, at_least_one: bool = False) -> Offsets:
        rows = sources[number].draw(tokens, at_least_one=at_least_one)
        given[number] += int(rows[:, 1].sum())
        return np.column_stack([rows, np.full(len(rows), number)])

    total = sum(quotas)
    for end in [*range(_STRETCH, total, _STRETCH), total]:
        rows = np.concatenate([draw(n, quota * end // total - given[n]) for n, quota in enumerate(quotas)])
        yield rows[permute(np.arange(len(rows)), len(rows), seed, "stretch", end)]
    # Whole documents have left each source a little short.
    wanted = np.array(quotas)
    while (missing := total - sum(given)) > 0 and (wanted > given).any():
        source = sources[number := int(np.argmax(wanted - given))]
        # A copy draws the same document, and leaves it to be drawn again.
        if source.shards.manifest.has_masks and copy(source).draw(1, at_least_one=True)[:, 1].sum() > missing:
            wanted[number] = 0
            continue
        rows = draw(number, 1, at_least_one=True)
        rows[:, 1] = np.minimum(rows[:, 1], missing)
        yield rows


def _shard_sizes(job: Job, total: int, count: int | None) -> list[int]:
    """The tokens in each shard of a split: `count` equal shards, or else full ones and the rest."""
    if count and count > total:
        raise Error(f"{total:,} tokens cannot fill {count:,} shards")
    if (count or -(-total // job.shard_size)) > MOST_SHARDS:
        raise Error(f"a split has at most {MOST_SHARDS:,} shards; make them larger")
    if count:
        replace(job, shard_size=-(-total // count))  # refuses shards that are too large
        return [(total + count - 1 - number) // count for number in range(count)]
    full, rest = divmod(total, job.shard_size)
    sizes = [job.shard_size] * full + [rest] * (rest > 0)
    if job.format == "llmc" and full and rest and reader_needs.too_small_for_llmc(rest, job.shard_size):
        both = job.shard_size + rest
        sizes[-2:] = [both - both // 2, both // 2]
    return sizes


def _write(
    output: Output,
    sources: Sequence[Source],
    quotas: Sequence[int],
    count: int | None,
    *,
    seed: int,
    tokenizer_name: str,
    table: Sequence[SourceFiles] | None,
    progress: Progress,
) -> Manifest:
    job, split, total = output.job, output.folder.name, sum(quotas)
    if job.has_masks:
        total = sum(int(rows[:, 1].sum()) for rows in _stretches(list(map(copy, sources)), quotas, seed))
        if not total:
            raise Error(f"the {split} split, of {sum(quotas):,} tokens, is too small for its first chat")
    sizes = _shard_sizes(job, total, count)
    # A mix is never resumed. Its receipts say which files are its own, for a later job that replaces it.
    receipts = Receipts(output.work / split)
    receipts.folder.mkdir(parents=True, exist_ok=True)
    given = np.zeros(len(sources), np.int64)
    with (
        places.scratch(receipts.folder) as scratch,
        ShardWriter(
            job,
            output.folder,
            scratch,
            f"{split}-",
            tokenizer_name=tokenizer_name,
            origins=table is not None,
            numbers=range(MOST_SHARDS),
            shards=(),
            sizes=sizes,
            record=lambda shard: receipts.add(Receipt((shard,), 0)),
        ) as writer,
    ):
        for group in gathered(_stretches(sources, quotas, seed), lambda rows: rows, tokens_at_once(sources)):
            rows = np.concatenate(group)
            progress(f"writing {split}", int(given.sum()), total, "tokens")
            _copy(sources, rows, writer)
            np.add.at(given, rows[:, 3], rows[:, 1])
    progress(f"writing {split}", total, total, "tokens")
    for source, quota, actual in zip(sources, quotas, given.tolist(), strict=True):
        if abs(actual - quota * total / sum(quotas)) > total / 50:
            message = "%s gives %.1f%% of %s, not %.1f%%, because documents are kept whole"
            _log.warning(
                message, source.shards.folder, 100 * actual / total, split, 100 * quota / sum(quotas)
            )
    drawn_from = origins.drawn_from(table, len(writer.shards)) if table else None
    return Manifest.of(job, writer.shards, input_tokens=tuple(given.tolist()), origins=drawn_from)


def _copy(sources: Sequence[Source], rows: Offsets, writer: ShardWriter) -> None:
    """A window at a time, since one document may be larger than memory."""
    starts, lengths, numbers, owners = rows.T
    ends = np.cumsum(lengths)
    begins, total, written = ends - lengths, int(lengths.sum()), 0
    step = 2 * _STRETCH + tokens_at_once(sources)
    for low in range(0, total, step):
        high = min(total, low + step)
        firsts = np.maximum(begins, low)
        sizes = np.minimum(ends, high) - firsts
        windows = {dtype: np.zeros(high - low, dtype) for dtype in {s.shards.manifest.dtype for s in sources}}
        mask = np.ones(high - low, bool) if any(s.shards.manifest.has_masks for s in sources) else None
        for number in np.unique(owners[sizes > 0]).tolist():
            source, own = sources[number], (owners == number) & (sizes > 0)
            window = windows[source.shards.manifest.dtype]
            source.read((starts + firsts - begins)[own], sizes[own], firsts[own] - low, window, mask)
        ended = int(np.searchsorted(ends, high, "right"))
        # Each token is in one of the windows, and zero in the others.
        ids, *others = windows.values()
        writer.write(sum(others, ids), ends[written:ended] - low, mask, origins=numbers[written:ended])
        written = ended


def _remove_validation(folder: Place, overwrite: bool) -> None:
    """The validation split of an earlier mix would overlap this one's training split."""
    if records.recorded_files(folder) or records.unfinished_jobs(folder):
        if not overwrite:
            raise Error(
                f"{folder} holds the output of another job; remove it with {option('overwrite', True)}"
            )
        records.remove_output(folder)
        with suppress(OSError):
            folder.rmdir()
