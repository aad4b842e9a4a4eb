"""The files of a model: its weights, its settings, and those that a resized copy has no use for."""

import os
import re
from pathlib import Path
from typing import Any

from bytemill.adapting.safetensors import TensorFile
from bytemill.errors import Error, UnsupportedError
from bytemill.formats import layout, locate
from bytemill.formats.huggingface.config import read_object
from bytemill.formats.sources import VIA_TRANSFORMERS, hub_address

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
GENERATION_CONFIG, TOKEN_MAP = "generation_config.json", "token_map.json"

_PICKLES = re.compile(r".*\.(bin|pt|pth|ckpt|pkl)")
_ANY_WEIGHTS = re.compile(
    r".*\.(safetensors|bin|pt|pth|ckpt|pkl|h5|msgpack|ot|onnx(_data)?|tflite|gguf|mlmodel|npz)(\.index\.json)?"
)
_VOCABULARIES = re.compile(r"vocab\.json|merges\.txt|.*\.tiktoken|.*(piece|spm|tokenizer).*\.model(\.v\w+)?")
_MODULE = re.compile(r"\d+_\w+")  # a later step of a sentence-transformers model, such as 2_Dense


def depends_on_ids(name: str) -> bool:
    """Whether a file of this name holds weights or a tokenizer, and so would not fit other ids."""
    own = (*layout.TOKENIZER_FILES, *layout.CONFIG_FILES, TOKEN_MAP, GENERATION_CONFIG)
    return name in own or bool(_ANY_WEIGHTS.fullmatch(name) or _VOCABULARIES.fullmatch(name))


class ModelFolder:
    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.path = Path(model) if os.path.exists(model) else _download(os.fspath(model))
        if not self.path.is_dir():
            raise Error(f"{self.path} is a file: give the model's folder, with config.json and {WEIGHTS}")
        self.index: dict[str, Any] | None = None
        self.weights = [TensorFile(self.path / name) for name in self._names_of_weights()]
        if not (self.path / layout.MODEL_CONFIG).is_file():
            raise Error(f"{self.path} has no {layout.MODEL_CONFIG}")
        names = (layout.MODEL_CONFIG, GENERATION_CONFIG)
        self.settings = {name: read_object(self.path / name) for name in names if (self.path / name).exists()}

    def _names_of_weights(self) -> list[str]:
        """As in transformers, a single file comes before an index of shards."""
        if (self.path / WEIGHTS).exists():
            return [WEIGHTS]
        if (self.path / INDEX).exists():
            self.index = read_object(self.path / INDEX)
            shards = self.index.get("weight_map")
            if not isinstance(shards, dict) or not shards:
                raise Error(f"{self.path / INDEX} is damaged: it has no weight_map")
            if not isinstance(self.index.get("metadata") or {}, dict):
                raise Error(f"{self.path / INDEX} is damaged: its metadata is not an object")
            for name in shards.values():
                if not isinstance(name, str) or Path(name).name != name or not name.endswith(".safetensors"):
                    raise Error(f"{self.path / INDEX} names {name!r}, which is no safetensors file beside it")
            return sorted(set(shards.values()))
        others = sorted(filter(_ANY_WEIGHTS.fullmatch, os.listdir(self.path)))
        if pickled := [name for name in others if _PICKLES.fullmatch(name) and name != "training_args.bin"]:
            raise UnsupportedError(
                f"{self.path} has only pickled weights ({pickled[0]}), and reading those can run code: load "
                "the model in transformers, and write safetensors with save_pretrained"
            )
        raise Error(
            f"{self.path} has no {WEIGHTS} and no {INDEX}" + (f", only {others[0]}" if others else "")
        )

    def other_files(self) -> tuple[list[Path], list[str]]:
        """Returns the files to copy as they are, and the names of further weights, which would not fit."""
        copied, left_out = [], []
        written = {*self.settings, INDEX, *(file.path.name for file in self.weights)}
        for path in sorted(self.path.iterdir()):
            if path.name.startswith(".") or path.name in (*written, layout.TEMPLATE_FOLDER):
                continue
            files = sorted(filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]))
            if _MODULE.fullmatch(path.name) or not any(depends_on_ids(file.name) for file in files):
                copied += files
            elif path.is_dir() or _ANY_WEIGHTS.fullmatch(path.name):
                left_out.append(path.name)
        return copied, left_out


def _download(model: str) -> Path:
    """Fetch a Hub model's files, without its weights in other formats. Returns their folder in the cache."""
    import huggingface_hub

    if not locate(model).files or model.startswith(VIA_TRANSFORMERS):  # `locate` explains an unknown name.
        raise Error(f"{model} is not a model's folder or a Hub id")
    id, revision, subfolder = hub_address(model, None, None)
    prefix = f"{subfolder.strip('/')}/" if subfolder else ""
    wanted = ["model*.safetensors", "*.json", "*.py", "*.md", "LICENSE*", "NOTICE*", "[0-9]_*/*.safetensors"]
    try:
        patterns = [prefix + pattern for pattern in wanted]
        folder = Path(
            huggingface_hub.snapshot_download(id, revision=revision, allow_patterns=patterns), prefix
        )
    except Exception as error:  # The client passes on the errors of the HTTP library that it uses.
        raise Error(f"{model}: the weights could not be fetched ({type(error).__name__})") from error
    if not any(folder.glob("model*.safetensors")):
        raise UnsupportedError(f"{model} has no {WEIGHTS}, and pickled or other weights are not read")
    return folder
