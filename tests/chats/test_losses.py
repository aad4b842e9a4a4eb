"""Every part of a record reaches the text, or the record is bad."""

import random

import pytest

import bytemill
from bytemill.chats import dialogue
from bytemill.chats.losses import KINDS
from bytemill.errors import TokenizerWarning
from scripts.data import make_templates
from tests.chats.helpers import CALLS, CHATML, TOOLS, assistant, family, fetched, template, trained, user
from tests.chats.marked_chats import FEATURES, MarkedChat, refusals, rendered_texts, renderer

RESULT = {"role": "tool", "content": '{"weight": "12 kg"}'}
SYSTEM = {"role": "system", "content": "Be brief."}
WITH_TOOLS = [SYSTEM, user("Grind some."), assistant("", tool_calls=CALLS), RESULT, assistant("Done.")]
THOUGHTFUL = [
    user("Rye?"),
    assistant("Yes.", reasoning="Hardy."),
    user("Oats?"),
    assistant("No.", reasoning="Wet."),
]
NO_SYSTEM = CHATML.replace("in messages", "in messages if m.role != 'system'")


def texts(source, messages, **options):
    record = {"messages": messages} if isinstance(messages, list) else messages
    return rendered_texts(renderer(source if "{" in source else template(source), **options), record)


def test_random_chats_under_all_of_trls_templates_lose_nothing_or_are_refused():
    refused = dict.fromkeys(FEATURES, 0)
    paths = sorted(fetched(make_templates).glob("*.jinja"))
    for path in paths:
        for feature, causes in refusals(path, 3).items():
            refused[feature] += len(causes) / (3 * len(paths))
    # Refusing everything would keep the rule too. Many templates know no tools, or no reasoning.
    assert len(paths) > 200 and refused["plain"] == 0 and refused["system"] < 0.1
    assert refused["tools"] < 0.55 and refused["reasoning"] < 0.55


@pytest.mark.parametrize("name", ["llama3_2", "qwen2_5", "qwen3", "gptoss", "glm4moe", "gemma4"])
def test_a_template_that_writes_everything_loses_nothing(name):
    assert not texts(name, {"messages": WITH_TOOLS, "tools": TOOLS})[2]


@pytest.mark.parametrize(
    ("source", "record", "what", "lost"),
    [
        ("deepseek_r1_distill", THOUGHTFUL[:2], "the reasoning in message 2", {"reasoning": 1}),
        (
            "deepseek_r1_distill",
            [user("Rye?"), assistant("<think>Hardy.</think>Yes.")],
            "the reasoning",
            {"reasoning": 1},
        ),
        # The template has no place for reasoning at all, so it does not drop that of earlier turns by design.
        ("qwen2_5", [*THOUGHTFUL[:3], assistant("No.")], "the reasoning in message 2", {"reasoning": 1}),
        ("qwen3", THOUGHTFUL[:3], "the reasoning in message 2. To go on, make an example", {"reasoning": 1}),
        ("gptoss", [user("Rye?"), assistant("", tool_calls=CALLS * 2)], "call 2 in message 2", {"calls": 1}),
        (
            "phi3",
            {"messages": WITH_TOOLS, "tools": TOOLS},
            "the tool 'grind'; .* call 1 in message 3; .* 'tool' says",
            {"tools": 1, "calls": 1, "results": 1},
        ),
        ("qwen2_5", [user("Rye?", name="Ann"), assistant("Yes.")], "name in message 1", {"names": 1}),
        (
            "qwen2_5",
            {
                "messages": [user("Rye?"), assistant("Yes.")],
                "chat_template_kwargs": {"documents": [{"text": "Rye is hardy."}]},
            },
            "the documents",
            {"documents": 1},
        ),
        (
            CHATML.replace("m.content", "m.content[:12]"),
            [user("Is rye a hardy grain?"), assistant("Yes.")],
            "'user' says in message 1",
            {"content": 1},
        ),
        # Neither the same words in another part nor the template's own stand in for a part.
        ("qwen2_5", [user("Rye?"), assistant("Yes.", reasoning="Yes.")], "the reasoning", {"reasoning": 1}),
        ("qwen2_5", [user("Rye?"), assistant("Yes.", reasoning="m")], "the reasoning", {"reasoning": 1}),
        # Nor does a function's name, even if the template writes it twice.
        ("llama3_2", [user("Rye?"), assistant("grind", tool_calls=CALLS)], "the content", {"content": 1}),
        (
            "muse_glimmer",
            [user("Rye?"), assistant("grind", tool_calls=CALLS)],
            "the content in message 2",
            {"content": 1},
        ),
        (
            NO_SYSTEM.replace("{{ m.content }}", "{{ m.content }} ({{ m.content }})"),
            [SYSTEM | {"content": "hardy"}, user("Is rye hardy?"), assistant("Yes.", name="Assistant")],
            "'system' says",
            {"system": 1},
        ),
        (NO_SYSTEM, [SYSTEM, user("Be brief."), assistant("Yes.")], "'system' says", {"system": 1}),
        (
            NO_SYSTEM,
            [SYSTEM | {"content": "assistant"}, user("Rye?"), assistant("Yes.")],
            "'system' says",
            {"system": 1},
        ),
    ],
)
def test_a_loss_is_named_and_counted_where_it_is_allowed(source, record, what, lost):
    kinds = ",".join(sorted(lost))
    with pytest.raises(bytemill.Error, match=f"leaves out .*{what}.*on_error='skip'.*allow_loss='{kinds}'"):
        texts(source, record)
    with pytest.raises(bytemill.Error, match="leaves out"):
        texts(source, record, allow_loss=frozenset(["media"]))
    assert texts(source, record, allow_loss=frozenset(lost))[2] == lost


@pytest.mark.parametrize(
    "written",
    [
        "m.content|upper",
        "m.content|tojson",
        "m.content|e",
        "m.content|indent",
        "[m.content]",
        "m.content.replace('/no_think', '')",
        "m.content|tojson(ensure_ascii=True)",
    ],
)
def test_a_part_that_is_only_spelled_otherwise_is_not_lost(written):
    said = 'Is "rye" <b>,\né or\\ /no_think oats?'
    assert not texts(CHATML.replace("m.content", written), [user(said), assistant(said)])[2]


@pytest.mark.parametrize("each_turn", [False, True])
@pytest.mark.parametrize(
    "name", ["qwen3", "qwen3_training", "qwen3_6", "qwen2_5", "gptoss", "glm4moe", "gemma4"]
)
def test_the_quick_way_gives_what_the_long_way_does(name, each_turn, monkeypatch):
    generator = random.Random(name)
    records = [MarkedChat(generator, feature).record for feature in FEATURES * 12]
    records += [{"messages": [user("Rye?"), assistant("Yes.", reasoning=said)]} for said in ("", " ", "<b>")]
    own = renderer(template(name), each_turn=each_turn, allow_loss=frozenset(KINDS))

    def outcome(record):
        try:
            return rendered_texts(own, record)
        except bytemill.Error as error:
            return str(error)

    quick = list(map(outcome, records))
    assert sum(isinstance(each, str) for each in quick) < 10
    monkeypatch.setattr(dialogue, "outline_of", lambda *_: None)
    assert quick == list(map(outcome, records))


def test_what_a_tag_in_an_answer_cuts_off_is_lost():
    with pytest.raises(bytemill.Error, match="leaves out the content in message 2"):
        texts("qwen3", [user("Rye?"), assistant("<think>Hardy.</think>Write </think> to close it.")])


def test_an_answer_outside_the_blocks_of_a_template_is_not_trained_on():
    source = CHATML.replace(
        "{{ m.content }}",
        "{% if loop.last %}{% generation %}{{ m.content }}{% endgeneration %}"
        "{% else %}{{ m.content }}{% endif %}",
    )
    chat = [user("Rye?"), assistant("Yes."), user("Oats?"), assistant("No.")]
    with pytest.raises(bytemill.Error, match="writes the content in message 2, but it is not trained on"):
        texts(source, chat)
    assert texts(source, chat, allow_loss=frozenset(["untrained"]))[1:] == ("No.", {"untrained": 1})


def test_an_unknown_role_may_be_the_assistant():
    with pytest.raises(bytemill.Error, match="unknown role 'miller'.*assistant=ROLE"):
        texts(
            CHATML, [user("Which?"), {"role": "miller", "content": "Spelt."}, user("Or?"), assistant("Rye.")]
        )


def test_earlier_reasoning_is_reported_and_each_turn_trains_on_it():
    theirs, qwen = family("qwen3")
    with pytest.warns(TokenizerWarning, match="reasoning of 1 earlier turn; each_turn=True") as caught:
        qwen.encode_chat(THOUGHTFUL)
    assert caught[0].filename == __file__
    examples = qwen.encode_chat(THOUGHTFUL, each_turn=True)
    assert [trained(qwen, *example) for example in examples] == [
        ["<think>\nHardy.\n</think>\n\nYes.<|im_end|>"],
        ["<think>\nWet.\n</think>\n\nNo.<|im_end|>"],
    ]
    for size, (ids, _) in zip((2, 4), examples, strict=True):
        assert ids.tolist() == theirs.apply_chat_template(THOUGHTFUL[:size])["input_ids"]
    assert texts("qwen3", THOUGHTFUL[:3], each_turn=True)[2] == {"unanswered": 1}


def test_each_turn_keeps_what_gpt_oss_drops_beside_an_earlier_call():
    chat = [user("Rye?"), assistant("I will weigh it.", tool_calls=CALLS), RESULT, assistant("Yes.")]
    with pytest.raises(bytemill.Error, match="the content in message 2.*each_turn=True"):
        texts("gptoss", chat)
    _, said, lost = texts("gptoss", chat, each_turn=True)
    assert said.count("I will weigh it.") == 1 and not lost


def test_the_kinds_of_loss_are_checked():
    _, qwen = family("qwen2_5")
    assert trained(qwen, *qwen.encode_chat(THOUGHTFUL[:2], allow_loss="tools, reasoning")) == [
        "Yes.<|im_end|>"
    ]
    with pytest.raises(bytemill.Error, match="allow_loss takes content, .*not 'thoughts'"):
        qwen.encode_chat(THOUGHTFUL, allow_loss=["thoughts"])


@pytest.mark.parametrize("name", ["glm4moe", "gemma4"])
def test_a_calls_short_value_is_not_sought_in_another_calls(name):
    calls = [
        {"function": {"name": "add", "arguments": {"a": 12, "b": 7}}},
        {"function": {"name": "multiply", "arguments": {"a": 1, "b": 5}}},
    ]
    record = {"messages": [user([{"type": "text", "text": "Sums?"}]), assistant("", tool_calls=calls)]}
    _, said, lost = rendered_texts(renderer(template(name)), record)
    assert "12" in said and "multiply" in said and not lost


def test_a_short_question_is_not_sought_inside_a_tools_words():
    tool = {"type": "function", "function": {"name": "find", "description": "Use this to find a thing."}}
    record = {"tools": [tool], "messages": [user([{"type": "text", "text": "hi"}]), assistant("Hello!")]}
    _, said, lost = rendered_texts(renderer(template("mistral_medium_3_5")), record)
    assert "Hello!" in said and not lost
