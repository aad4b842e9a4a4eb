"""The templates of real models, as they were published, against transformers."""

import re

import pytest

from bytemill.errors import TokenizerWarning
from scripts.data import make_templates
from tests.chats.helpers import (
    CALLS,
    FAMILIES,
    TOOLS,
    assistant,
    family,
    fetched,
    random_chats,
    template,
    trained,
    user,
)

# What a family's model writes around "Rye." and, in the last turn, around "Oats."
EXPECTED = {
    "llama3": ["Rye.<|eot_id|>", "Oats.<|eot_id|>"],
    "llama3_2": ["Rye.<|eot_id|>", "Oats.<|eot_id|>"],
    "qwen2_5": ["Rye.<|im_end|>", "Oats.<|im_end|>"],
    "qwen3": ["Rye.<|im_end|>", "<think>\n\n</think>\n\nOats.<|im_end|>"],
    "deepseekv3": ["Rye.<｜end▁of▁sentence｜>", "Oats.<｜end▁of▁sentence｜>"],
    "mistral": [" Rye.</s>", " Oats.</s>"],
    "gemma3": ["Rye.<end_of_turn>", "Oats.<end_of_turn>"],
    "gemma4": ["Rye.<turn|>", "Oats.<turn|>"],
    "phi3": ["Rye.<|end|>", "Oats.<|end|>"],
    "gptoss": ["<|channel|>final<|message|>Rye.<|end|>", "<|channel|>final<|message|>Oats.<|return|>"],
    "glm4moe": ["\n<think></think>\nRye.<|user|>", "\n<think></think>\nOats.<|user|>"],
    "cohere2": [text + "<|END_RESPONSE|><|END_OF_TURN_TOKEN|>" for text in ("Rye.", "Oats.")],
    "olmo3_instruct": ["Rye.<|im_end|>", "Oats.<|endoftext|>"],
    "smollm2": ["Rye.<|im_end|>", "Oats.<|im_end|>"],
}
# The user says the same words, which must not be taken for the assistant's.
CHAT = [user("Rye. Oats."), assistant("Rye."), user("Oats."), assistant("Oats.")]
RESULT = {"role": "tool", "name": "grind", "tool_call_id": "abcdefghi", "content": "12 kg"}
WITH_TOOLS = [user("Grind some."), assistant("", tool_calls=CALLS), RESULT, assistant("Done.")]


def stop_of(name, tokenizer):
    """The ids that follow those of transformers: under GLM's template the last answer would not end."""
    return [tokenizer.special_tokens["<|user|>"]] if name == "glm4moe" else []


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gives_the_ids_of_transformers_and_trains_on_the_answers(name, sample_documents):
    theirs, ours = family(name)
    assert trained(ours, *ours.encode_chat(CHAT)) == EXPECTED[name]
    twin = template(f"{name}_training")
    for messages in random_chats(sample_documents, 15):
        ids, mask = ours.encode_chat(messages)
        assert ids.tolist() == theirs.apply_chat_template(messages)["input_ids"] + stop_of(name, ours)
        assert len(trained(ours, ids, mask)) == len(messages) // 2

        marked = theirs.apply_chat_template(messages, chat_template=twin, return_assistant_tokens_mask=True)
        twin_ids, twin_mask = ours.encode_chat(messages, template=twin)
        assert twin_ids.tolist() == marked["input_ids"]
        assert twin_mask.tolist() == marked["assistant_masks"]
        if ids.tolist() == twin_ids.tolist():
            # The twins also train on the line break after a turn, and Phi-3's on the EOS after the last.
            assert not (mask & ~twin_mask).any()
            assert ours.decode(ids[twin_mask & ~mask], skip_special=True).strip() == ""


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("llama3_2", '{"name": "grind", "parameters": {"grain": "rye"}}<|eot_id|>'),
        ("qwen3", '<tool_call>\n{"name": "grind", "arguments": {"grain": "rye"}}\n</tool_call><|im_end|>'),
        ("gptoss", ' to=functions.grind<|channel|>commentary json<|message|>{"grain": "rye"}<|call|>'),
        ("gemma4", '<|tool_call>call:grind{grain:<|"|>rye<|"|>}<tool_call|><|tool_response>'),
        (
            "glm4moe",
            "\n<think></think>\n<tool_call>grind\n<arg_key>grain</arg_key>\n<arg_value>rye</arg_value>\n"
            "</tool_call><|observation|>",
        ),
    ],
)
def test_a_call_is_trained_on_and_its_result_is_not(name, call):
    theirs, ours = family(name)
    ids, mask = ours.encode_chat(WITH_TOOLS, tools=TOOLS)
    assert ids.tolist() == theirs.apply_chat_template(WITH_TOOLS, tools=TOOLS)["input_ids"] + stop_of(
        name, ours
    )
    first, second = trained(ours, ids, mask)
    assert first == call
    assert "Done." in second and "12 kg" not in second


@pytest.mark.parametrize(
    "answer", [lambda why, what: assistant(f"<think>\n{why}\n</think>\n\n{what}"),
               lambda why, what: assistant(what, reasoning=why)],
)  # fmt: skip
def test_qwen3_drops_the_reasoning_of_earlier_turns(answer):
    theirs, ours = family("qwen3")
    messages = [user("Which?"), answer("Hardy.", "Rye."), user("Else?"), answer("Wet.", "Oats.")]
    with pytest.warns(TokenizerWarning, match="earlier turn"):
        ids, mask = ours.encode_chat(messages)
    assert ids.tolist() == theirs.apply_chat_template(messages)["input_ids"]
    assert trained(ours, ids, mask) == ["Rye.<|im_end|>", "<think>\nWet.\n</think>\n\nOats.<|im_end|>"]


@pytest.mark.parametrize("name", ["llama3", "qwen3", "gemma3", "glm4moe", "mistral"])
def test_text_parts_give_what_a_string_gives(name):
    _, ours = family(name)
    parts = [
        {
            **message,
            "content": [{"type": "text", "text": text} for text in re.split("(?=[.])", message["content"])],
        }
        for message in [user("Which?"), assistant("Rye.")]
    ]
    ids, mask = ours.encode_chat([user("Which?"), assistant("Rye.")])
    assert [array.tolist() for array in ours.encode_chat(parts)] == [ids.tolist(), mask.tolist()]


def test_every_published_template_gives_the_text_of_transformers_and_a_mask_of_the_answers():
    theirs, ours = family("smollm2")
    paths = [path for path in sorted(fetched(make_templates).glob("*.jinja")) if "_training" not in path.name]
    # The first of each family: compiling is what takes the time.
    sources = {
        re.match("[a-z]+[0-9]?", path.stem)[0]: path.read_text(encoding="utf-8") for path in paths[::-1]
    }
    assert len(sources) > 25
    for name, source in sources.items():
        messages = [user("Q one"), assistant("A one"), user("Q two"), assistant("A two")]
        ids, mask = ours.encode_chat(messages, template=source)
        said = "".join(trained(ours, ids, mask))
        assert "A one" in said and "A two" in said and "Q " not in said, name
        if not name.startswith(
            ("idefics", "llava", "smolvlm")
        ):  # which transformers leaves without any content
            assert ids.tolist() == theirs.apply_chat_template(messages, chat_template=source)["input_ids"], (
                name
            )


@pytest.mark.parametrize("name", ["smollm2", "llama3", "qwen2_5", "qwen3", "phi3", "olmo3_instruct"])
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_chat_may_open_with_the_assistant(name, system):
    """SmolLM2 writes its default system message, and Llama 3 its BOS, within the first turn."""
    _, ours = family(name)
    assert trained(ours, *ours.encode_chat(system + CHAT[1:])) == EXPECTED[name]


def test_a_last_call_under_glm_ends_with_the_token_that_asks_for_its_result():
    _, glm = family("glm4moe")
    assert trained(glm, *glm.encode_chat(WITH_TOOLS[:2]))[0].endswith("</tool_call><|observation|>")
