"""Warnings about what a template does not write."""

import warnings

import pytest

from tests.chats.helpers import CALLS, CHATML, TOOLS, assistant, family, user

RESULT = {"role": "tool", "name": "grind", "tool_call_id": "abcdefghi", "content": '{"weight": "12 kg"}'}
SYSTEM = {"role": "system", "content": "Be brief."}
WITH_TOOLS = [SYSTEM, user("Grind some."), assistant("", tool_calls=CALLS), RESULT, assistant("Done.")]


def warned(name, messages, **options):
    _, tokenizer = family(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tokenizer.encode_chat(messages, **options)
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("name", ["llama3_2", "qwen2_5", "qwen3", "gptoss", "glm4moe", "gemma4"])
def test_a_template_that_writes_everything_gives_no_warning(name):
    assert warned(name, WITH_TOOLS, tools=TOOLS) == []


def test_a_template_without_tools():
    assert warned("phi3", WITH_TOOLS, tools=TOOLS) == [
        "the chat template leaves out the list of tools",
        "the chat template leaves out tool calls, so they are not trained on",
        "the chat template leaves out messages of the role 'tool'",
    ]


def test_a_template_without_system_messages():
    source = CHATML.replace("in messages", "in messages if m.role != 'system'")
    assert warned("smollm2", [SYSTEM, user("Which?"), assistant("Rye.")], template=source) == [
        "the chat template leaves out messages of the role 'system'"
    ]


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("qwen3", "the chat template leaves out messages of the role 'model'"),
        ("smollm2", "messages of the role 'model' are not trained on; only 'assistant' is"),
    ],
)
def test_an_unusual_role(name, warning):
    messages = [user("Which?"), {"role": "model", "content": "Spelt."}, user("Or?"), assistant("Rye.")]
    assert warned(name, messages) == [warning]
