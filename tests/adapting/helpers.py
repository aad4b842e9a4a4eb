"""Tokenizers in their published folders, and models of a few random tensors."""

import json
import shutil
import warnings

import numpy as np

import bytemill

TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
# The settings that decide the ids, as these models' own folders have them.
FOLDERS = {
    "smollm2": {"tokenizer_class": "GPT2Tokenizer", "eos_token": "<|im_end|>", "chat_template": TEMPLATE},
    "roberta": {"tokenizer_class": "RobertaTokenizer"},
    "spaced-roberta": {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True},
    "mistral": {"tokenizer_class": "LlamaTokenizer", "legacy": True},
    "gpt2": {},
}


def published(vocabularies, name, parent):
    """Returns a folder that holds the tokenizer."""
    if name not in FOLDERS:
        return vocabularies / "models" / name
    (folder := parent / name).mkdir()
    shutil.copyfile(vocabularies / f"{name.removeprefix('spaced-')}.json", folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps(FOLDERS[name]))
    if name == "gpt2":
        (folder / "config.json").write_text('{"model_type": "gpt2"}')
    return folder


def quietly(source):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bytemill.TokenizerWarning)
        return bytemill.load(source)


def write_tensors(path, tensors):
    """An array of uint16 is written as bfloat16."""
    kinds = {"float32": "F32", "float16": "F16", "uint16": "BF16", "int8": "I8", "int64": "I64"}
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, values in tensors.items():
        place = [end, end := end + values.nbytes]
        header[name] = {"dtype": kinds[values.dtype.name], "shape": values.shape, "data_offsets": place}
    text = json.dumps(header).encode()
    path.write_bytes(
        len(text).to_bytes(8, "little") + text + b"".join(map(np.ndarray.tobytes, tensors.values()))
    )


def read_tensors(folder):
    """The reference reads the files, and so checks their layout."""
    import safetensors

    kinds = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16, "I64": np.int64}
    return {
        name: np.frombuffer(tensor["data"], kinds[tensor["dtype"]]).reshape(tensor["shape"])
        for path in folder.glob("*.safetensors")
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


def assert_same_logits(auto_class, source, resized, text):
    """On a text whose tokens were all kept, each kept token has the logit that it had. This needs torch."""
    import torch
    from transformers import AutoTokenizer

    old_ids = json.loads((resized / "token_map.json").read_bytes())["old_ids"]
    kept = [id for id, was in enumerate(old_ids) if was is not None]
    ids, logits = [], []
    for folder in (source, resized):
        model, loading = auto_class.from_pretrained(folder, output_loading_info=True)
        assert not loading["missing_keys"] and not loading["mismatched_keys"]
        ids.append(AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids)
        more = {"decoder_input_ids": ids[-1]} if model.config.is_encoder_decoder else {}
        with torch.no_grad():
            logits.append(model.float()(ids[-1], **more).logits[0])
    assert [old_ids[id] for id in ids[1][0]] == ids[0][0].tolist() != ids[1][0].tolist()
    assert logits[1].shape[1] == len(old_ids)
    # The rows are the same bits. Only the order in which a matrix product adds may differ.
    before, after = logits[0][:, [old_ids[id] for id in kept]], logits[1][:, kept]
    torch.testing.assert_close(after, before, rtol=1e-5, atol=1e-5)
    return model
