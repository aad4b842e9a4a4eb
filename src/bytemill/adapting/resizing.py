"""`resize`: a copy of a model's folder, with its embeddings fitted to another tokenizer."""

import json
import logging
import math
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

from bytemill import formats
from bytemill.adapting.model_folder import INDEX, TOKEN_MAP, ModelFolder, depends_on_ids
from bytemill.adapting.model_settings import Renumbering, Settings, vocabulary_sizes
from bytemill.adapting.placing import refuse_quantized, vocabulary_tensors
from bytemill.adapting.rows import RowMap
from bytemill.adapting.safetensors import Change, Tensor
from bytemill.errors import Error, TokenizerWarning, UnsupportedError, option
from bytemill.formats.extras import under_own_class
from bytemill.formats.huggingface.classes import builds_pipeline, class_of, pipeline_digest
from bytemill.formats.huggingface.config import read_object
from bytemill.formats.layout import MODEL_CONFIG, named_templates
from bytemill.formats.saving import files_of
from bytemill.formats.sources import local_files
from bytemill.storage import places
from bytemill.storage.files import atomic_write
from bytemill.storage.guard import Input, mark_written, output_file, output_folder
from bytemill.storage.locks import locked
from bytemill.support import platform
from bytemill.support.progress import Progress, silent
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load


class Resized(Struct, frozen=True):
    """What `resize` did."""

    kept: int  # rows that were copied
    new: int  # rows that are means, and still need training
    removed: int  # old tokens that have no row any more
    tensors: list[str]  # those with a row for each token


def resize(
    model: str | os.PathLike[str],
    tokenizer: object,
    output: str | os.PathLike[str],
    *,
    any_tokenizer: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Resized:
    """Copies a model to the folder `output`, with `tokenizer` in place of its own and its embeddings fitted.

    `model` is a folder or a Hub id, with weights in safetensors. A token that the model's own tokenizer has
    keeps its row. Any other gets the mean of the rows of the old tokens of its text. The ids in the model's
    settings are changed too, and token_map.json has each new id's old one.

    A tokenizer that AutoTokenizer would misread beside this type of model needs `any_tokenizer`.
    """
    target = output_folder(output)
    source = ModelFolder(model)
    if source.path.resolve() in (target.resolve(), *target.resolve().parents):
        raise Error(f"{target} lies in the model's own folder, which is never changed: choose another output")
    refuse_quantized(source.settings[MODEL_CONFIG])
    old, new = _own_tokenizer(source.path), load(tokenizer)
    tensors = {name: tensor for file in source.weights for name, tensor in file.tensors.items()}
    names, old_rows = vocabulary_tensors(tensors, source.settings[MODEL_CONFIG], old.vocab_size)
    rows = RowMap(old, new, old_rows)
    settings = _settings(source.settings, Renumbering(old, new, rows, old_rows), old_rows)
    small_files = files_of(under_own_class(new.spec), ranks=False) | {TOKEN_MAP: rows.to_json()}
    small_files |= {name: _as_json(each) for name, each in settings.items()}
    copied, left_out = source.other_files()

    weights = [file.path for file in source.weights]
    written = [*(str(path.relative_to(source.path)) for path in (*weights, *copied)), *small_files]
    inputs = [*source.path.iterdir(), *copied, *local_files(tokenizer)]
    with _publishing(target, [*written, INDEX] if source.index else written, inputs, overwrite) as staging:
        for name, data in small_files.items():
            places.write_bytes(staging / name, data, durable=True)
        if not any_tokenizer:
            _refuse_another_class(staging, old)
        changes = {name: _change(tensors[name], rows, old_rows) for name in names}
        _write_weights(source, changes, staging, progress)
        for path in copied:
            (copy := staging / path.relative_to(source.path)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("rb") as original, atomic_write(copy) as file:
                shutil.copyfileobj(original, file)
    if left_out:
        logging.getLogger("bytemill").info(
            "left out, since they fit only the old ids: %s", ", ".join(left_out)
        )
    removed = rows.old_tokens - sum(was < rows.old_tokens for was in rows.new_ids)
    return Resized(len(rows.kept) - len(rows.means), len(rows.means), removed, names)


def _own_tokenizer(folder: Path) -> Tokenizer:
    """Its tokens are what counts. So a class that splits text otherwise is no cause to warn or to refuse."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TokenizerWarning)
        try:
            return load(folder)
        except UnsupportedError:
            if not (file := folder / "tokenizer.json").is_file():
                raise
            return load(file)


def _settings(files: dict[str, Settings], renumbering: Renumbering, old_rows: int) -> dict[str, Settings]:
    changed = {name: renumbering.with_new_ids(settings, name) for name, settings in files.items()}
    if not vocabulary_sizes(config := changed[MODEL_CONFIG]):  # The size was its class's default.
        config.get("text_config", config)["vocab_size"] = old_rows
    return {name: renumbering.with_new_size(settings) for name, settings in changed.items()}


def _as_json(settings: Settings) -> bytes:
    return json.dumps(settings, indent=2).encode() + b"\n"


def _change(tensor: Tensor, rows: RowMap, old_rows: int) -> Change:
    if tensor.shape[0] == old_rows:
        return (len(rows.kept), *tensor.shape[1:]), partial(rows.rows, dtype=tensor.dtype)

    def of_one_row(old: NDArray[Any]) -> Iterator[NDArray[Any]]:
        return rows.rows(old[0], tensor.dtype)

    return (1, len(rows.kept)), of_one_row


def _write_weights(source: ModelFolder, changes: dict[str, Change], folder: Path, progress: Progress) -> None:
    total, done = sum(file.path.stat().st_size for file in source.weights), 0
    growth = {"total_size": 0, "total_parameters": 0}
    progress("resizing", done, total)
    for file in source.weights:
        with atomic_write(folder / file.path.name) as target:
            written = file.copy(target, changes)
        for name, before in file.tensors.items():
            growth["total_size"] += written[name].size - before.size
            growth["total_parameters"] += math.prod(written[name].shape) - math.prod(before.shape)
        progress("resizing", done := done + file.path.stat().st_size, total)
    if source.index:
        totals = source.index.get("metadata") or {}
        totals |= {
            name: totals[name] + more for name, more in growth.items() if type(totals.get(name)) is int
        }
        places.write_bytes(folder / INDEX, _as_json(source.index | {"metadata": totals}), durable=True)


@contextmanager
def _publishing(target: Path, names: list[str], inputs: Iterable[Input], overwrite: bool) -> Iterator[Path]:
    """Yield a folder for the files `names`, and move them to `target` once all are written.

    Weights and tokenizers that are there go, since they would be read as a part of the new model. config.json
    is the first to go and the last to come, so a run that is killed in between leaves nothing that loads.
    """
    inputs = list(inputs)

    def replaced() -> list[Path]:
        stale = [path for path in target.iterdir() if path.is_file() and depends_on_ids(path.name)]
        paths = dict.fromkeys([*(target / name for name in names), *stale, *named_templates(target)])
        for path in paths:
            output_file(path, inputs, overwrite=overwrite, replace_own=True)
        return [path for path in paths if os.path.lexists(path)]

    with locked(target, "resize") as lock:
        replaced()
        with places.temporary_folder(target) as staging:
            yield staging
            lock.check()
            for path in sorted(replaced(), key=lambda path: path != target / MODEL_CONFIG):
                platform.remove(path)
            for name in sorted(names, key=lambda name: name == MODEL_CONFIG):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                platform.replace(staging / name, target / name)
                mark_written([target / name])


def _refuse_another_class(folder: Path, old: Tokenizer) -> None:
    """For some types of model, AutoTokenizer passes over the class that tokenizer_config.json names."""
    settings, config = (read_object(folder / name) for name in ("tokenizer_config.json", MODEL_CONFIG))
    chosen = class_of(settings, config)
    if not (chosen and builds_pipeline(chosen)) or chosen == class_of(settings, {}):
        return
    cautions: list[str] = []
    with suppress(Error):
        formats.read(formats.locate(folder), warn=cautions.append)
        if not cautions:
            return
    with suppress(Error):
        if pipeline_digest(_own_tokenizer(folder).spec) == pipeline_digest(old.spec):
            return  # It is read as the model's own tokenizer was.
    raise UnsupportedError(
        f"AutoTokenizer gives every {config['model_type']} model a {chosen.name}, which would split text "
        f"otherwise than this tokenizer does. Train one with {option('like')} or {option('extend')} from the "
        f"model's own, or give {option('any_tokenizer', True)} and load it with PreTrainedTokenizerFast"
    )
