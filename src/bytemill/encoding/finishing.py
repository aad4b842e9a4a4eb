"""The end of `encode`: from the units' receipts to the manifest."""

import logging
from collections.abc import Sequence

from bytemill.corpus import Unit
from bytemill.encoding import appending
from bytemill.encoding.task import Encoding
from bytemill.errors import Error
from bytemill.shards import kept_tokenizer, reader_needs
from bytemill.shards.manifest import (
    KEPT,
    MANIFEST,
    ORIGINS_SUFFIX,
    Manifest,
    Origins,
    SourceFiles,
    file_faults,
    read_manifest,
)
from bytemill.shards.receipts import Receipt
from bytemill.storage import places
from bytemill.support.background import Background

_log = logging.getLogger("bytemill")


def preparing(task: Encoding) -> Background[None]:
    """For a `with` block around the work. Whatever fails in it is left for `finish` to try, and to report."""
    return Background(lambda: task.output.stage(kept_tokenizer.make_files(task.tokenizer)))


def finish(task: Encoding, units: Sequence[Unit], base: Manifest | None) -> Manifest | None:
    """Whoever finds every unit done writes the manifest. `base` is the one that it replaces."""
    output, receipts = task.output, []
    for unit in reversed(units):  # the last are the likeliest to be missing
        if (receipt := task.receipts(unit).done()) is None:
            if not (output.folder / MANIFEST).exists() or (found := read_manifest(output.folder)) == base:
                return None
            places.remove_tree(output.work)
            output.tidy()
            return found
        receipts.append(receipt)
    receipts.reverse()
    runs = [Receipt(base.shards, base.skipped, base.skipped_records), *receipts] if base else receipts
    manifest = Manifest.of(
        output.job,
        [shard for receipt in runs for shard in receipt.shards],
        sum(receipt.skipped for receipt in runs),
        [record for receipt in runs for record in receipt.skipped_records],
        origins=_origins(units, receipts, base),
        appends=(*(base.appends or ()), appending.next_append(base)) if base else None,
        tokenizer=base.tokenizer if base else None,
    )
    if not manifest.documents:
        output.remove_work()
        raise Error(
            "the corpus is empty: it holds no documents" + " but skipped ones" * bool(manifest.skipped)
        )
    manifest = reader_needs.with_tokenizer_name(manifest, output.folder, task.tokenizer_name)
    return output.finish(
        manifest, None if manifest.tokenizer else kept_tokenizer.files_to_keep(task.tokenizer)
    )


def _origins(units: Sequence[Unit], receipts: Sequence[Receipt], base: Manifest | None) -> Origins | None:
    """A unit numbers its records from 0, since it cannot know how many those before it have."""
    records: list[int] = []
    bases: list[int | None] = []
    if base and base.origins:
        records, bases = list(base.origins.sources[0].records), list(base.origins.bases)
    elif base:
        records, bases = [0] * len(base.inputs), [None] * len(base.shards)
    first = 1 + sum(records)
    for unit, receipt in zip(units, receipts, strict=True):
        if receipt.records is None:  # An earlier release did this unit.
            return None
        bases += [first if shard.name + ORIGINS_SUFFIX in shard.files else None for shard in receipt.shards]
        for part, count in zip(unit.parts, receipt.records, strict=True):
            records.append(count + (records.pop() if part.start else 0))
            first += count
    return Origins((SourceFiles(tuple(records)),), tuple(bases))


def finish_again(task: Encoding, finished: Manifest, shared: bool) -> Manifest:
    """End a run on a folder that had its manifest already. Ranks only read such a folder."""
    output = task.output
    manifest = (
        finished if shared else reader_needs.with_tokenizer_name(finished, output.folder, task.tokenizer_name)
    )
    if manifest != finished:
        _log.info("the .ds.metadata files were rewritten to name the tokenizer %s", task.tokenizer_name)
    if not shared and (faults := file_faults(output.folder / KEPT, manifest.tokenizer or {})):
        _log.warning("%s, and is written again", faults[0])
        return output.finish(manifest, kept_tokenizer.files_to_keep(task.tokenizer))
    if manifest != finished:
        return output.finish(manifest)
    output.verify(manifest)
    output.remove_work()
    return manifest
