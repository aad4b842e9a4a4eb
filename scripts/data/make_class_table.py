"""Writes src/bytemill/formats/huggingface/classes.json from the installed transformers.

    python -m scripts.data.make_class_table

Each class is built with every combination of its true-or-false settings, and with and without normalization
rules, to record the pipelines that it makes.
"""

import inspect
import json
from collections import defaultdict
from copy import deepcopy
from itertools import product
from pathlib import Path

import transformers
from tokenizers.processors import TemplateProcessing
from transformers.models.auto import tokenization_auto as auto

from bytemill.formats import from_json
from bytemill.formats.huggingface import classes
from scripts.data.make_unicode_data import charsmap

# transformers 4 had these too, and Hub repositories still name them.
FORMER_NAMES = {"ElectraTokenizer", "LayoutLMTokenizer", "LongformerTokenizer", "BloomTokenizer"}
GONE = {"RealmTokenizer": "BertTokenizer", "RetriBertTokenizer": "BertTokenizer"}
# What some classes cannot be built without.
REQUIRED = {
    "HerbertTokenizer": {"vocab": {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}},
    "ReformerTokenizer": {"vocab": {"<unk>": 0}},
    "MarkupLMTokenizer": {"tags_dict": {}},
    "PegasusTokenizer": {
        "vocab": [(token, 0.0) for token in ("<pad>", "</s>", "<mask_1>", "<mask_2>", "<unk>")]
    },
}


def every_class():
    """Each name that AutoTokenizer knows, and its class."""
    exported = {name for name in transformers._class_to_module if name.endswith("Tokenizer")}
    names = {name.removesuffix("Fast") for name in auto.TOKENIZER_MAPPING_NAMES.values() if name}
    helpers = {"Auto", "Basic", "Character", "Mecab", "PreTrained", "Wordpiece"}
    names |= FORMER_NAMES | exported - {f"{name}Tokenizer" for name in helpers}
    return {name: auto.tokenizer_class_from_name(name) for name in sorted(names)}


def has_backend(kind):
    return isinstance(kind, type) and issubclass(kind, transformers.TokenizersBackend)


def is_plain(kind):
    return kind.__name__ == "MistralCommonBackend" or (
        has_backend(kind) and kind.__init__ is transformers.TokenizersBackend.__init__
    )


def build(kind, **settings):
    return kind(**deepcopy(REQUIRED.get(kind.__name__, {})), **settings)


def flags_of(kind):
    parameters = [
        each for base in kind.__mro__[::-1] for each in inspect.signature(base.__init__).parameters.values()
    ]
    return {
        each.name: each.default
        for each in parameters
        if type(each.default) is bool or each.name == "strip_accents"
    }


def pipeline(kind, settings):
    """The digests of what the class builds, and the roles of the tokens that it puts around a text."""
    digests = set()
    marker = TemplateProcessing(single="$A ? ? ?", special_tokens=[("?", 0)])
    for rules in ({}, {"_spm_precompiled_charsmap": RULES}):
        built = build(kind, post_processor=marker, **settings, **rules)
        spec = from_json(built.backend_tokenizer.to_str(), live=True)
        digests.add(classes.pipeline_digest(spec))
    if spec.after == (0, 0, 0):  # It keeps the file's post-processor.
        return {"digests": sorted(digests)}
    roles = {
        getattr(built, name, None): name for name in ("eos_token", "bos_token", "sep_token", "cls_token")
    }
    roles[getattr(built, "src_lang", None)] = "src_lang"
    sides = [
        [roles.get(token, token) for token in built.convert_ids_to_tokens(ids)]
        for ids in (spec.before, spec.after)
    ]
    return {"digests": sorted(digests), "template": sides}


def record(name, kind):
    try:
        built = build(kind) if has_backend(kind) else None
    except ImportError:  # RoFormer splits text with a Python library.
        built = None
    if built is None:
        return {}
    entry = {"roles": built.special_tokens_map}
    if "__init__" not in vars(kind):
        return entry | {"takes_file": True}
    if name in classes.BUILT_HERE:
        return entry
    usual = pipeline(kind, {})
    flags = {
        flag: default
        for flag, default in flags_of(kind).items()
        if pipeline(kind, {flag: not default}) != usual or flag == "strip_accents"
    }
    values = [(False, True, None) if default is None else (False, True) for default in flags.values()]
    settings = [dict(zip(flags, each, strict=True)) for each in product(*values)]
    entry |= {
        "flags": flags,
        "pipelines": [{"flags": [*each.values()]} | pipeline(kind, each) for each in settings],
    }
    if language := getattr(built, "src_lang", None):
        entry["src_lang"] = language
    return entry


def table():
    kinds = every_class()
    own = {name: "TokenizersBackend" if is_plain(kind) else kind.__name__ for name, kind in kinds.items()}
    types = defaultdict(list)
    for model_type, name in sorted(auto.TOKENIZER_MAPPING_NAMES.items()):
        if name:
            types[name.removesuffix("Fast")].append(model_type)
    return {
        "model_types": {name: " ".join(listed) for name, listed in sorted(types.items())},
        "overruling": " ".join(sorted(auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS)),
        "aliases": {name: other for name, other in own.items() if name != other} | GONE,
        "classes": {
            name: record(name, kind)
            for name, kind in kinds.items()
            if own[name] == name and not is_plain(kind)
        },
    }


RULES = charsmap({"ａ": "a"})

if __name__ == "__main__":
    parts = table()
    rows = ",\n".join(f'"{name}":{json.dumps(entry)}' for name, entry in parts.pop("classes").items())
    head = "".join(f'"{name}":{json.dumps(part, indent=0)},\n' for name, part in parts.items())
    Path(classes.__file__).with_suffix(".json").write_text(f'{{{head}"classes":{{\n{rows}}}}}\n')
