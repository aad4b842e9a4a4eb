"""The shapes that public data sets have."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bytemill
from bytemill.chats.records import chat_text, read_chat
from bytemill.shards import open_shards, write_shards
from tests.chats.helpers import CHATML, TOOLS, assistant, trained, user
from tests.chats.test_losses import texts
from tests.shards.helpers import PLAIN_CHAT, write_records

SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [user("Rye?"), assistant("Yes.")]
LONGER = [*CHAT, user("Oats?"), assistant("No.")]
HUMAN, GPT = {"from": "human", "value": "Rye?"}, {"from": "gpt", "value": "Yes."}
# A record, its field, its messages, and how many of them are a prompt.
SHAPES = [
    ({"instruction": "Rye?", "input": "", "output": "Yes."}, None, CHAT, 0),
    ({"instruction": "Rye?", "input": "Dry.", "output": "Yes."}, None, [user("Rye?\nDry."), CHAT[1]], 0),
    ({"instruction": "Rye?", "context": "Dry.", "response": "Yes."}, None, [user("Rye?\nDry."), CHAT[1]], 0),
    (
        {"prompt": "Rye?", "completions": ["Hm.", "Yes."], "labels": [True, True]},
        None,
        [CHAT[0], assistant("Hm.\nYes.")],
        1,
    ),
    ({"instruction": "Rye?", "output": "Yes.", "prompt": "### Rye?\n### Yes."}, None, CHAT, 0),
    ({"prompt": "Rye?", "context": "Dry.", "response": "Yes."}, None, [user("Rye?\nDry."), CHAT[1]], 0),
    ({"prompt": "Rye?", "context": "Dry.", "completion": "Yes."}, None, [user("Dry.\nRye?"), CHAT[1]], 1),
    ({"prompt": "Rye?", "context": "Dry.", "chosen": "Yes."}, "chosen", [user("Rye?\nDry."), CHAT[1]], 1),
    ({"prompt": "Rye?", "input": "Rye ", "context": "", "completion": "Yes."}, None, CHAT, 1),
    ({"prompt": CHAT[:1], "question": "Rye?", "completion": CHAT[1:]}, None, CHAT, 1),
    ({"prompt": CHAT[:1], "completion": CHAT}, None, CHAT, 1),
    ({"input": "Rye?", "output": "Yes."}, None, CHAT, 0),
    ({"question": "Rye?", "answer": 0}, "prompt=question,completion=answer", [CHAT[0], assistant("0")], 1),
    ({"system_prompt": "Be brief.", "question": "Rye?", "response": "Yes."}, None, [SYSTEM, *CHAT], 0),
    (
        {"instruction": "Oats?", "output": "No.", "system": "Be brief.", "history": [["Rye?", "Yes."]]},
        None,
        [SYSTEM, *LONGER],
        0,
    ),
    (
        {"conversations": [{"role": "human", "value": "Rye?"}, {"role": "model", "value": "Yes."}]},
        None,
        CHAT,
        0,
    ),
    ({"conversations": {"from": ["human", "gpt"], "value": ["Rye?", "Yes."]}}, None, CHAT, 0),
    ({"messages": LONGER[:3], "completion": "No."}, None, LONGER, 3),
    ({"messages": CHAT, "label": True}, None, CHAT, 0),
    ({"messages": CHAT, "label": 0}, None, CHAT, 0),
    (
        {"prompt": "Rye?", "messages": CHAT, "chosen": CHAT, "rejected": [CHAT[0], assistant("No.")]},
        None,
        CHAT,
        0,
    ),
    ({"prompt": "Rye?", "messages": LONGER, "rejected": CHAT}, "rejected", CHAT, 0),
    ({"messages": LONGER[:3], "chosen": LONGER[3:]}, "chosen", LONGER, 3),
    ({"messages": LONGER[:3], "chosen": LONGER[3]}, "chosen", LONGER, 3),
    ({"messages": LONGER[:3], "chosen": "No."}, "chosen", LONGER, 3),
    ({"messages": LONGER[:3], "chosen": LONGER}, "chosen", LONGER, 0),
    ({"messages": CHAT, "chosen": LONGER[2:]}, "chosen", LONGER, 2),
    ({"messages": [SYSTEM, CHAT[0]], "chosen": CHAT}, "chosen", [SYSTEM, *CHAT], 0),
    ({"messages": CHAT, "chosen": "No."}, "messages", CHAT, 0),
    ({"messages": LONGER[2:], "translated": CHAT}, "translated", CHAT, 0),
    ({"conversations": [HUMAN], "chosen": GPT}, "chosen", CHAT, 1),
    ({"instruction": "Rye?", "input": "", "chosen": "Yes."}, "chosen", CHAT, 1),
    ({"input": {"messages": CHAT[:1]}, "preferred_output": CHAT[1:]}, "preferred_output", CHAT, 1),
    (
        {"q": "Rye?", "a": {"best": "Yes."}, "s": "Be brief."},
        "prompt=q, completion=a.best,system=s",
        [SYSTEM, *CHAT],
        2,
    ),
    (
        {"a": "Rye?", "b": "Dry.", "c": "Yes."},
        "instruction=a,input=b,output=c",
        [user("Rye?\nDry."), CHAT[1]],
        1,
    ),
    (
        {"log": [{"who": "Ann", "says": "Rye?"}, {"who": "Bot", "says": "Yes."}]},
        "messages=log,role=who,content=says,user=Ann,assistant=Bot",
        CHAT,
        0,
    ),
]


@pytest.mark.parametrize(("record", "field", "messages", "prompt_size"), SHAPES)
def test_a_shape_gives_its_chat_from_json_and_from_parquet(
    gpt2, tmp_path, record, field, messages, prompt_size
):
    chat = read_chat(record, field)
    assert (chat.messages, chat.prompt_size, list(chat.lost)) == (messages, prompt_size, [])
    write_records(tmp_path / "in.jsonl", [record])
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "in.parquet")
    for name in ("in.jsonl", "in.parquet"):
        corpus = bytemill.Corpus(tmp_path / name, field=field)
        write_shards(corpus, gpt2, tmp_path / f"{name}.out", chat=True, chat_template=PLAIN_CHAT)
        ids, _ = gpt2.encode_chat(messages, template=PLAIN_CHAT)
        assert open_shards(tmp_path / f"{name}.out")[0].tolist() == ids.tolist()
        if not isinstance(record.get(field), str):  # A field that holds a string is plain text by itself.
            (text,) = corpus
            assert text.startswith("\n".join(message["content"] for message in messages))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": LONGER[:3], "chosen": LONGER[3]}, "answer in 'chosen'.*field='chosen'"),
        ({"chosen": CHAT, "rejected": CHAT}, "field='chosen'"),
        ({"prompt": "Rye?", "chosen": "Yes."}, "field='chosen'"),
        ({"prompt": "Rye?", "completion": "Yes.", "label": False}, "labelled false.*on_error='skip'"),
        ({"prompt": "Rye?", "completions": ["Hm.", "No."], "labels": [True, False]}, "labelled false"),
        ({"prompt": "Rye?", "completion": "Yes.", "label": 0}, "labelled false"),
        ({"conversations": [HUMAN, GPT], "kto_tag": "false"}, "labelled false"),
        ({"messages": CHAT, "images": ["rye.png"]}, "'images', which is not text.*allow_loss='media'"),
        ({"messages": [user("Rye?", images=["rye.png"]), CHAT[1]]}, "message 1 has 'images'"),
        ({"instruction": None, "input": "", "output": "Yes."}, "no question: nothing stands in 'input'"),
        ({"messages": [SYSTEM, *CHAT], "system": "Be kind."}, "one system message in a field"),
        (
            {"messages": CHAT, "tools": [{"name": "sift"}], "chat_template_kwargs": {"tools": TOOLS}},
            "two lists",
        ),
        ({"question": "Rye?", "answer": "Yes."}, "has 'question', 'answer'; .*prompt=NAME,completion=NAME"),
        (
            {"prompt": CHAT[:1], "context": "Dry.", "completion": "Yes."},
            "'context' and 'prompt' cannot be joined",
        ),
        ({"prompt": "Rye?", "context": ["Dry."], "completion": "Yes."}, "'context' is a list; name those"),
        (
            {"instruction": "Rye?", "output": "No.", "reflection": "Hm.", "corrected": "Yes."},
            "'reflection' revises",
        ),
        ({"chosen": CHAT[:1], "completion": CHAT[1:]}, "'completion' holds an answer, but to no question"),
        (
            {"conversations": [HUMAN | {"train": True}, GPT]},
            "message 1 is marked to be trained on.*'weights'",
        ),
        (
            {"messages": [CHAT[0], assistant("Yes.", loss_weight=0.5)]},
            "the weight 0.5, but a mask.*'weights'",
        ),
        ({"segments": [{"text": "Rye?", "start": 0}]}, "'segments' is not valid: .*`label`"),
        ({"segments": [{"text": "Rye?", "label": False}]}, "nothing to train on"),
        ({"messages": [CHAT[0], assistant("", tool_calls=[{"id": "a"}])]}, "does not name its function"),
    ],
)
def test_a_record_that_would_be_misread_is_bad(record, cause):
    with pytest.raises(bytemill.Error, match=cause):
        texts(CHATML, record)


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
@pytest.mark.parametrize("field", [None, "segments"])
def test_segments_are_joined_as_they_stand(gpt2, tmp_path, name, field):
    said = ["<|endoftext|>é?", " Yes.", " Oats?", " No", ".<|endoftext|>"]
    records = [{"segments": [{"label": n in (1, 3, 4), "text": text} for n, text in enumerate(said)]}]
    write_records(tmp_path / "in.jsonl", records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "in.parquet")
    corpus, options = bytemill.Corpus(tmp_path / name, field=field), {"chat": True, "chat_template": CHATML}
    with pytest.raises(bytemill.Error, match="segments spell a special token.*allow_special=True"):
        write_shards(corpus, gpt2, tmp_path / "out", **options)
    write_shards(corpus, gpt2, tmp_path / "out", allow_special=True, **options)
    shards = open_shards(tmp_path / "out")
    assert shards[0].tolist() == gpt2.encode_list("".join(said), allow_special=True)
    assert trained(gpt2, shards[0], shards.mask(0)) == [" Yes.", " No.<|endoftext|>"]
    assert list(bytemill.Corpus(tmp_path / name)) == ["".join(said)]


def test_an_answer_needs_its_question():
    with pytest.raises(bytemill.Error, match="'chosen' holds an answer, but to no question"):
        read_chat({"query": "Rye?", "chosen": CHAT[1:]}, "chosen")
    with pytest.raises(bytemill.Error, match="names 'a' twice"):
        read_chat({"a": "Rye?"}, "prompt=a,completion=a")


@pytest.mark.parametrize(
    "flag",
    [
        {"weight": 0},
        {"loss_mask": 0},
        {"train": False},
        {"loss": False},
        {"loss_weight": 0.0},
        {"masked": True},
    ],
)
@pytest.mark.parametrize("name", ["qwen2_5", "mistral_medium_3_5", "mistral_medium_3_5_training"])
def test_a_flag_takes_a_turn_out_of_training(name, flag):
    text, said, _ = texts(name, [CHAT[0], CHAT[1] | flag, *LONGER[2:]])
    assert "Yes." in text and said in ("No.<|im_end|>", "No.</s>")


@pytest.mark.parametrize(
    "answer",
    [
        assistant([{"type": "text", "text": "Hm, no.", "train": False}, {"type": "text", "value": " Yes."}]),
        assistant("Hm, no. Yes.", train_detail=[{"begin_offset": 7, "end_offset": 11, "train": True}]),
    ],
)
def test_a_flag_takes_a_part_of_an_answer_out_of_training(answer):
    text, said, _ = texts(CHATML, [CHAT[0], answer])
    assert "Hm, no. Yes." in text and said == " Yes.<|im_end|>"


def test_reasoning_may_be_a_part_of_the_content_or_a_field_of_the_record():
    parts = [{"type": "reasoning", "value": "Hardy."}, {"type": "text", "value": "Yes."}]
    assert texts("qwen3", [CHAT[0], assistant(parts)])[1] == "<think>\nHardy.\n</think>\n\nYes.<|im_end|>"
    chat = read_chat({"q": "Rye?", "why": "Hardy.", "a": "Yes."}, "prompt=q,reasoning=why,completion=a")
    assert chat.messages[1]["reasoning_content"] == "Hardy."


def test_plain_text_has_all_that_is_said_once():
    call = {"role": "assistant", "function_call": {"name": "grind", "arguments": {"grain": "rye"}}}
    record = {
        "messages": [CHAT[0], call],
        "chosen": CHAT[1],
        "rejected": [CHAT[0], assistant("No.")],
        "label": False,
    }
    assert chat_text(record, None) == "Rye?\ngrind\nrye\nYes.\nNo."
    assert chat_text(json.loads(json.dumps(record)), "chosen") == "Rye?\ngrind\nrye\nYes."


@pytest.mark.parametrize("answer", [4.0, True])
def test_an_answer_whose_spelling_is_not_known_is_refused(answer):
    with pytest.raises(bytemill.Error, match=f"the assistant says must be text, not {answer}"):
        read_chat({"instruction": "Rye?", "output": answer})


@pytest.mark.parametrize(("answer", "reasoning"), [("Yes.", "It grows."), ("It grows. Yes.", None)])
def test_reasoning_in_a_field_of_its_own_is_read_once(answer, reasoning):
    messages = read_chat({"instruction": "Rye?", "reasoning": "It grows.", "output": answer}).messages
    assert (messages[-1]["content"], messages[-1].get("reasoning_content")) == (answer, reasoning)
