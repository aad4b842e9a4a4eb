"""Real templates on real vocabularies, and chats to put through them."""

import random
import re
from functools import cache
from itertools import groupby

import pytest

import bytemill
from bytemill.support.cache import cache_folder
from scripts.data import make_templates, make_vocabularies

LASTING_CACHE = str(cache_folder())  # as it is before the tests are given a private one
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "grind",
            "description": "Grind <grain> & weigh it, à la meunière.",
            "parameters": {
                "type": "object",
                "properties": {"grain": {"type": "string", "description": "Which."}},
                "required": ["grain"],
            },
        },
    }
]
CALLS = [
    {"id": "abcdefghi", "type": "function", "function": {"name": "grind", "arguments": {"grain": "rye"}}}
]
# A family's template: the nearest vocabulary that can be fetched, BOS, and EOS.
FAMILIES = {
    "llama3": ("llama3", "<|begin_of_text|>", "<|eot_id|>"),
    "llama3_2": ("llama3", "<|begin_of_text|>", "<|eot_id|>"),
    "qwen2_5": ("qwen", None, "<|im_end|>"),
    "qwen3": ("qwen", None, "<|im_end|>"),
    "deepseekv3": ("deepseek", "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
    "mistral": ("mistral", "<s>", "</s>"),
    "gemma3": ("mistral", "<bos>", "<eos>"),
    "gemma4": ("mistral", "<bos>", "<eos>"),
    "phi3": ("mistral", "<s>", "<|endoftext|>"),
    "gptoss": ("o200k", "<|startoftext|>", "<|return|>"),
    "glm4moe": ("qwen", None, "<|endoftext|>"),
    "cohere2": ("smollm2", "<BOS_TOKEN>", "<|END_OF_TURN_TOKEN|>"),
    "olmo3_instruct": ("smollm2", None, "<|endoftext|>"),
    "smollm2": ("smollm2", "<|im_start|>", "<|im_end|>"),
}
TAGS = re.compile(r"<[|｜][^<>\s'\"]+>|<[^<>\s'\"]+\|>|<\w+_of_\w+>")


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


@cache
def fetched(script):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BYTEMILL_CACHE", LASTING_CACHE)
        return script.fetch()


def template(name):
    return (fetched(make_templates) / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def pair(vocabulary):
    """A tokenizer of transformers that has the tags of every family on this vocabulary, and ours."""
    from transformers import PreTrainedTokenizerFast

    theirs = PreTrainedTokenizerFast(tokenizer_file=str(fetched(make_vocabularies) / f"{vocabulary}.json"))
    families = {name: roles for name, (own, *roles) in FAMILIES.items() if own == vocabulary}
    tags = {tag for name, roles in families.items() for tag in [*TAGS.findall(template(name)), *roles] if tag}
    theirs.add_tokens(sorted(tags), special_tokens=True)
    theirs.add_tokens(["<think>", "</think>"])
    return theirs, bytemill.load(theirs)


def family(name):
    """The pair for a family, with its template and its roles."""
    from msgspec.structs import replace

    vocabulary, bos, eos = FAMILIES[name]
    theirs, ours = pair(vocabulary)
    theirs.bos_token, theirs.eos_token, theirs.chat_template = bos, eos, template(name)
    roles = replace(ours.spec.roles, bos=bos, eos=eos, chat_template=template(name))
    return theirs, bytemill.Tokenizer(replace(ours.spec, roles=roles), ours.engine)


def trained(tokenizer, ids, mask):
    """The text of each run of trained tokens."""
    runs = groupby(zip(ids.tolist(), mask.tolist(), strict=True), key=lambda token: token[1])
    return [b"".join(tokenizer.token_bytes(id) for id, _ in run).decode() for on, run in runs if on]


def random_chats(documents, count, seed=0, longest=300):
    generator = random.Random(seed)

    def text():
        document = generator.choice(documents)
        start = generator.randrange(len(document))
        return document[start : start + generator.randrange(1, longest)].strip() or "."

    return [
        [{"role": "system", "content": text()}] * generator.randrange(2)
        + [says(text()) for _ in range(generator.randint(1, 4)) for says in (user, assistant)]
        for _ in range(count)
    ]
