"""A record is put into the shape that its template expects."""

import json
import re
from copy import deepcopy

import pytest

import bytemill
from tests.chats.helpers import CALLS, CHATML, TOOLS, assistant, family, template, user
from tests.chats.test_losses import texts

FUNCTION = CALLS[0]["function"]
AS_STRING = {"name": "grind", "arguments": '{"grain": "rye"}'}
RESULT = {"role": "tool", "name": "grind", "tool_call_id": "abcdefghi", "content": "12 kg"}
CANONICAL = [user("Rye?"), assistant("", tool_calls=CALLS), RESULT, assistant("Yes.")]


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_2", "gptoss", "gemma4", "mistral"])
@pytest.mark.parametrize("nothing", [[], None, "[]", ""])
def test_an_empty_list_of_calls_is_the_plain_chat(name, nothing):
    plain = texts(name, [user("Rye?"), assistant("Yes.")])
    assert texts(name, [user("Rye?"), assistant("Yes.", tool_calls=nothing)]) == plain


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_2", "gptoss", "gemma4"])
def test_every_shape_of_a_call_gives_the_ids_of_transformers_for_the_usual_one(name):
    theirs, ours = family(name)
    expected = theirs.apply_chat_template(CANONICAL, tools=TOOLS)["input_ids"]
    flat = TOOLS[0]["function"]
    for call, result, tools in [
        (assistant(None, tool_calls=[{"function": AS_STRING}]), {"role": "tool"}, TOOLS),
        ({"role": "assistant", "function_call": AS_STRING}, {"role": "function", "name": "grind"}, [flat]),
        (assistant([], tool_calls=[FUNCTION]), {"role": "observation"}, json.dumps([flat])),
        (
            assistant([{"type": "tool_call", "value": json.dumps(FUNCTION)}]),
            RESULT,
            [flat | {"parameters": json.dumps(flat["parameters"])}],
        ),
    ]:
        messages = [user("Rye?"), call, result | {"content": "12 kg"}, assistant("Yes.")]
        before = deepcopy((messages, tools))
        assert ours.encode_chat(messages, tools=tools)[0].tolist() == expected
        assert (messages, tools) == before
    record = {"messages": CANONICAL, "chat_template_kwargs": {"tools": TOOLS}}
    assert ours.encode_chat(record)[0].tolist() == expected


@pytest.mark.parametrize("name", ["deepseekv3", "deepseek_r1_distill"])
@pytest.mark.parametrize("function", [FUNCTION, AS_STRING])
def test_a_template_that_wants_arguments_as_a_string_gets_one(name, function):
    _, said, _ = texts(name, [user("Rye?"), assistant("", tool_calls=[{"function": function}])])
    assert 'grind\n```json\n{"grain": "rye"}\n```' in said


def test_arguments_that_are_no_json_reach_only_a_template_that_takes_a_string():
    chat = [user("Rye?"), assistant("", tool_calls=[{"name": "python", "arguments": "print(1)"}])]
    assert '"arguments": print(1)}' in texts("qwen3", chat)[1]
    with pytest.raises(bytemill.Error, match="'arguments' of a call in message 2 .* does not hold JSON"):
        texts("qwen2_5", chat)


# It asks of ids what Mistral's templates ask.
STRICT = (
    "{% for m in messages %}{% for id in (m.tool_calls or [])|map(attribute='id')|list"
    " + [m.tool_call_id] * (m.role == 'tool') %}"
    "{% if id|length != 9 %}{{ raise_exception('nine') }}{% endif %}[{{ id }}]{% endfor %}"
    "{% for call in m.tool_calls %}{{ call.function|tojson }}{% endfor %}{{ m.content }}</s>{% endfor %}"
)


@pytest.mark.parametrize("ids", [(None, None), ("call_first_of_two", "call_second_of_two")])
def test_calls_get_the_ids_that_a_template_needs(ids):
    calls = [
        {"id": id, "function": FUNCTION | {"name": name}}
        for id, name in zip(ids, ("grind", "sift"), strict=True)
    ]
    results = [
        {"role": "tool", "name": call["function"]["name"], "tool_call_id": call["id"], "content": "12 kg"}
        for call in calls[::-1]
    ]
    chat = [user("Rye?"), assistant("", tool_calls=calls), *results, assistant("Yes.")]
    text, _, _ = texts(STRICT, chat)
    first, second, *answered = re.findall(r"\[([a-zA-Z0-9]{9})\]", text)
    assert first != second and answered == [second, first]
    assert texts(STRICT, chat)[0] == text


def test_no_id_is_made_up_for_a_template_that_only_copies_it():
    source = CHATML.replace("{{ m.content }}", "{{ m.content }}{{ m.tool_calls|tojson if m.tool_calls }}")
    assert '"id"' not in texts(source, [user("Rye?"), assistant("", tool_calls=[FUNCTION])])[0]


def test_a_result_of_json_is_written_as_json():
    text, _, _ = texts("qwen2_5", [*CANONICAL[:2], RESULT | {"content": {"dry": True}}, CANONICAL[3]])
    assert '\n{"dry": true}\n' in text


def test_a_developer_is_the_system_where_a_template_knows_none():
    chat = [{"role": "developer", "content": "Be brief."}, user("Rye?"), assistant("Yes.")]
    assert texts("qwen2_5", chat)[0].startswith("<|im_start|>system\nBe brief.")


def test_reasoning_switches_on_the_mode_that_a_template_has_for_it():
    chat = [user("Rye?"), assistant("Yes.", reasoning="Hardy.")]
    thinking, off = (
        {"messages": chat, "chat_template_kwargs": {"enable_thinking": on}} for on in (True, False)
    )
    assert texts("laguna_v3", chat) == texts("laguna_v3", thinking)
    with pytest.raises(bytemill.Error, match="leaves out the reasoning"):
        texts("laguna_v3", off)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("olmo3_think", "\nHardy.\n</think>\n\nYes.</s>"),
        ("lfm2_v3", "<think>\nHardy.\n</think>\n\nYes.<|im_end|>"),
    ],
)
def test_reasoning_goes_between_the_tags_of_a_template_that_has_no_key_for_it(name, said):
    given = texts(name, [user("Rye?"), assistant("Yes.", reasoning="Hardy.")])
    assert given == texts(name, [user("Rye?"), assistant("<think>\nHardy.\n</think>\n\nYes.")])
    assert given[1] == said


def test_tools_and_calls_become_text_for_a_template_that_takes_them_so():
    record = {"messages": [{"role": "system", "content": "Be brief."}, *CANONICAL], "tools": TOOLS}
    text, said, _ = texts("olmo3_think", record)
    assert text.replace(" <functions>", "<functions>") == texts("olmo3_instruct", record)[0]
    assert said == '<function_calls>grind(grain="rye")</function_calls><|im_end|>\0Yes.</s>'
    del record["messages"][2:4]
    assert f"<|tool|>{json.dumps(TOOLS, ensure_ascii=False)}<|/tool|>" in texts("phi4_mini", record)[0]


def test_a_tool_without_a_description_reaches_a_template_that_reads_one():
    record = {"messages": [user("Rye?"), assistant("Yes.")], "tools": [{"name": "grind"}]}
    assert "type grind = " in texts(template("gptoss"), record)[0]
