"""vocab.txt, a WordPiece token on each line, with the pipeline that transformers builds around it."""

import re

import msgspec
from msgspec import structs

from bytemill import unicode
from bytemill.errors import Error
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface import classes
from bytemill.formats.huggingface.config import Config, Warn, from_settings
from bytemill.formats.huggingface.json_file import parse_json
from bytemill.formats.huggingface.reader import read_json
from bytemill.formats.huggingface.steps import Json
from bytemill.spec import Spec


def read_word_list(data: bytes, config: Config, warn: Warn) -> Spec:
    config.require_class_of(classes.VOCAB_TXT)
    vocab = _vocabulary(data)
    known = config.tokenizer_class or classes.named("BertTokenizer")
    settings = known.settings | known.roles | config.settings
    if known.name == "MPNetTokenizer" and isinstance(mask := settings["mask_token"], str):
        settings["mask_token"] = {"__type": "AddedToken", "content": mask, "lstrip": True}
    filled = structs.replace(from_settings(settings), tokenizer_class=known, overriding=config.overriding)
    unknown, first, last = (filled.role(role) for role in ("unk", "cls", "sep"))
    if unknown not in vocab:
        raise Error(f"this is no WordPiece vocabulary: no line is the unknown token {unknown!r}")
    if not (first and last):
        raise Error("the settings beside vocab.txt must not unset cls_token or sep_token")
    if config.tokenizer_class is None and "do_lower_case" not in settings:
        if cased := next((token for token in vocab if re.fullmatch("(##)?[A-Z][A-Za-z]*", token)), None):
            raise Error(
                f"vocab.txt has capitals, as in {cased!r}, and nothing says if text keeps its own. Load a "
                'folder in which a tokenizer_config.json has {"do_lower_case": false}, or true'
            )
        warn("is read as an uncased BERT, since it has no capitals and no file says otherwise")

    file = {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": filled.flag("tokenize_chinese_chars") is not False,
            "strip_accents": filled.flag("strip_accents"),
            "lowercase": filled.flag("do_lower_case") is not False,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocab,
        },
    }
    # The post-processor needs the ids of the added tokens, so the class's own is not compared with this yet.
    unchecked = structs.replace(filled, tokenizer_class=structs.replace(known, template=None))
    spec = read_json(*parse_json(msgspec.json.encode(file)), unchecked, warn)
    ids = {token.content: token.id for token in spec.added_tokens}
    processor: Json = {"type": "BertProcessing", "cls": [first, ids[first]], "sep": [last, ids[last]]}
    if known.name == "MPNetTokenizer":
        processor |= {"type": "RobertaProcessing", "trim_offsets": True, "add_prefix_space": False}
    extras = structs.replace(Extras.of(spec), post_processor=processor, overruled=True)
    return structs.replace(spec, before=(ids[first],), after=(ids[last],), extras=extras.encode())


def _vocabulary(data: bytes) -> dict[str, int]:
    """Read each line's token and id.

    As in tokenizers, white space at the end of a line is left out, and of equal lines the last counts.
    """
    try:
        lines = data.decode().removesuffix("\n").split("\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"line {line} of vocab.txt is not valid UTF-8") from None
    spaces = "".join(
        chr(code) for low, high in unicode.ranges("White_Space") for code in range(low, high + 1)
    )
    return {line.rstrip(spaces): id for id, line in enumerate(lines)}
