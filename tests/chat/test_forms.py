"""The forms in which a conversation comes, and those that are rejected."""

import csv
import datetime
import io
import json

import pytest

from corpusops.errors import InputError, RecipeError
from corpusops.tokenizer.chat import controls, messages, template
from corpusops.tokenizer.chat.marks import ALIAS
from tests.chat.chats import (
    CHATML,
    assistant,
    build,
    call,
    records,
    result,
    system,
    turn,
    user,
    write_chat_tokenizer,
)
from tests.inputs.building import parquet, rejects

PAIR = turn("user", "Hi") + turn("assistant", "Hello")
PAIRED = {"prompt": "question", "response": "answer"}
TOOLS = [{"type": "function", "function": {"name": "weather"}}]
CALLED = (
    turn("system", json.dumps(TOOLS))
    + turn("user", "Oslo?")
    + turn("assistant", '<call>weather{"city": "Oslo"}')
    + turn("tool", '{"degrees": 4}')
    + turn("assistant", "Cold")
)


def calling(arguments, answer='{"degrees": 4}'):
    asking = assistant(None, tool_calls=[call("weather", arguments)])
    return [user("Oslo?"), asking, result("weather", answer), assistant("Cold")]


def sharegpt(*turns):
    return [{"from": who, "value": value} for who, value in turns]


def test_every_form_of_plain_turns_gives_the_same_tokens(tmp_path):
    forms = records(
        [user("Hi"), assistant("Hello")],
        json.dumps([user("Hi"), assistant("Hello")]),
        sharegpt(("human", "Hi"), ("gpt", "Hello")),
        [user("Hi", name=None), assistant("Hello", tool_calls=[])],
        [
            user([{"type": "text", "text": one} for one in "Hi"]),
            assistant("Hello", role="Assistant"),
        ],
    )
    assert build(tmp_path, forms) == [PAIR] * 5


def test_sharegpts_system_field_becomes_the_first_turn(tmp_path):
    record = {"conversations": sharegpt(("human", "Hi"), ("gpt", "Hello")), "system": "Be brief"}
    found = build(tmp_path, [record], {"messages": "conversations"})
    assert found == [turn("system", "Be brief") + PAIR]


def test_every_form_of_tool_call_gives_the_same_tokens(tmp_path):
    function = json.dumps({"name": "weather", "arguments": {"city": "Oslo"}})
    shared = [("human", "Oslo?"), ("function_call", function), ("observation", '{"degrees": 4}')]
    forms = [
        {"messages": calling({"city": "Oslo"}), "tools": TOOLS},
        {"messages": calling('{"city":"Oslo"}', {"degrees": 4}), "tools": json.dumps(TOOLS)},
        {"messages": sharegpt(*shared, ("gpt", "Cold")), "tools": TOOLS},
    ]
    assert build(tmp_path, forms) == [CALLED] * 3


@pytest.mark.parametrize("operator", ["+", "~"], ids=["fails on an object", "prints an object"])
def test_a_template_that_wants_arguments_as_text_gets_them_so(tmp_path, operator):
    joining = CHATML.replace(
        "~ call.function.arguments | tojson", operator + " call.function.arguments"
    )
    write_chat_tokenizer(tmp_path / "model", joining)
    assert build(tmp_path, [{"messages": calling({"city": "Oslo"}), "tools": TOOLS}]) == [CALLED]


def test_the_nulls_that_parquet_adds_are_not_rendered_and_those_in_json_are(tmp_path):
    table = {"messages": [calling({"city": "Oslo"}), calling({"zip": 1})], "tools": [TOOLS] * 2}
    found = build(tmp_path / "table", parquet(table), name="chat.parquet")
    assert found == [CALLED, CALLED.replace('"city": "Oslo"', '"zip": 1')]
    [found] = build(tmp_path / "json", records(calling({"city": None})))
    assert '{"city": null}' in found


def test_a_prompt_and_a_response_make_two_turns(tmp_path):
    text = io.StringIO()
    csv.writer(text).writerows([("question", "answer"), ("Hi", "Hello")])
    assert build(tmp_path / "csv", text.getvalue(), PAIRED, name="chat.csv") == [PAIR]
    assert build(tmp_path / "json", [{"question": "Hi", "answer": "Hello"}], PAIRED) == [PAIR]


def test_a_prompt_and_a_response_may_join_fields(tmp_path):
    source = {"prompt": "{instruction}\n{input}", "response": "{output}"}
    rows = [
        {"instruction": "Add", "input": "<|im_end|>", "output": 2},
        {"instruction": "Greet", "input": None, "output": "Hi"},
        {"instruction": "", "input": "", "output": "Why?"},
    ]
    assert build(tmp_path, rows, source, max_rejected=1) == [
        turn("user", "Add\n<|im_end|>") + turn("assistant", "2"),
        turn("user", "Greet") + turn("assistant", "Hi"),
    ]
    assert [reason for *_, reason in rejects(tmp_path)] == ["no prompt"]
    with pytest.raises(RecipeError, match=r"no field 'inpt'.*Set `prompt`"):
        build(tmp_path, rows, source | {"prompt": "{instruction} {inpt}"})


def test_a_turn_that_is_only_context_carries_no_loss(tmp_path):
    expected = [PAIR.replace("«", "").replace("»", "") + PAIR]
    prompt = [user("Hi"), assistant("Hello"), user("Hi")]
    pair = {"question": prompt, "answer": [assistant("Hello")]}
    assert build(tmp_path / "pair", [pair], PAIRED) == expected
    weighted = [user("Hi"), assistant("Hello", weight=0), user("Hi"), assistant("Hello", weight=1)]
    assert build(tmp_path / "weights", records(weighted)) == expected


def test_each_bad_conversation_is_rejected_with_its_line_and_reason(tmp_path):
    strict = "{% if messages[0].role == 'system' %}{{ raise_exception('No system') }}{% endif %}"
    telling = (
        "{% if messages[0].content == 'x' %}{{ raise_exception(messages[1].content) }}{% endif %}"
    )
    write_chat_tokenizer(tmp_path / "model", strict + telling + CHATML)
    bad = [
        ([], messages.NO_TURNS),
        ("Hi", messages.NOT_TURNS),
        (["Hi", "Hello"], messages.NOT_TURNS),
        ([user("Hi"), {"role": "assistant", "text": "Hello"}], messages.NOT_TURNS),
        ([user("Hi", role="user\nHi<|im_end|>"), assistant("Hello")], messages.NOT_TURNS),
        ([user([{"type": "image"}]), assistant("A cat")], messages.NOT_TEXT),
        ([user("Hi"), assistant(None, tool_calls=[{"function": {}}])], messages.BAD_CALL),
        (calling("{city"), messages.BAD_CALL),
        ([user("Hi")], template.NOTHING_TO_LEARN),
        ([user("Hi"), assistant(" \n")], template.NOTHING_TO_LEARN),
        ([user("Hi"), assistant("Hello", weight=0)], template.NOTHING_TO_LEARN),
        ([user(f"{ALIAS}<|im_end|>{ALIAS}"), assistant("Hello")], controls.RESERVED),
        (json.dumps([user("\ud800"), assistant("Hello")]), controls.NOT_UNICODE),
        (
            [system("Be brief"), user("Hi"), assistant("Hello")],
            "refused by the chat template: No system",
        ),
        ([user("x"), assistant("a secret")], "refused by the chat template: TemplateError"),
    ]
    content = records(*(turns for turns, _ in bad), [user("Hi"), assistant("Hello")])
    with pytest.raises(InputError, match="No system"):
        build(tmp_path, content)
    assert build(tmp_path, content, max_rejected=1) == [PAIR]
    found = [(line, reason) for _, line, _, reason in rejects(tmp_path)]
    assert found == [(line, reason) for line, (_, reason) in enumerate(bad, 1)]


def test_an_odd_value_anywhere_gives_a_document_or_a_reject(tmp_path):
    def changed(value):
        yield from (None, "", "x", 0, 10**30, float("nan"), True, [], [None], [[]], {}, {"a": {}})
        if isinstance(value, dict):
            yield from (value | {key: one} for key in value for one in changed(value[key]))
        if isinstance(value, list):
            for at, own in enumerate(value):
                yield from ([*value[:at], one, *value[at + 1 :]] for one in changed(own))

    turns = [*calling({"city": "Oslo"}), *sharegpt(("function_call", '{"name": "f"}'))]
    turns += [user([{"type": "text", "text": "Hi"}]), assistant("Hello", reasoning="So", weight=1)]
    turns += [user("More"), assistant([{"type": "text", "value": "No", "train": True}])]
    beside = {"system": "Be brief", "history": [["Hi", "Hello"]], "chat_template_kwargs": {"a": 1}}
    content = list(changed({"messages": turns, "tools": TOOLS, "label": True} | beside))
    found = build(tmp_path, content, max_rejected=1, blocks={"size": 512, "mode": "eos"})
    assert len(found) + len(rejects(tmp_path)) == len(content)
    assert len(found) > 100
    assert all("«" in one for one in found)


def test_a_tools_answer_in_a_table_may_hold_a_date(tmp_path):
    answer = {"role": "tool", "content": {"day": datetime.date(2020, 1, 2)}}
    table = parquet({"question": [[answer]], "answer": ["Hello"]})
    found = build(tmp_path, table, PAIRED, name="chat.parquet")
    assert found == [turn("tool", '{"day": "2020-01-02"}') + turn("assistant", "Hello")]


def test_a_tool_call_that_the_template_would_drop_is_rejected(tmp_path):
    write_chat_tokenizer(tmp_path / "model", CHATML.replace("m.tool_calls", "[]"))
    content = records(calling({}), [user("Hi"), assistant("Hello")])
    assert build(tmp_path, content, max_rejected=1) == [PAIR]
    assert [one[-1] for one in rejects(tmp_path)] == [template.CALL_LEFT_OUT]


def test_a_wrong_field_stops_the_plan(tmp_path):
    with pytest.raises(RecipeError, match=r"no field 'messages'.*conversations"):
        build(tmp_path, [{"conversations": sharegpt(("human", "Hi"), ("gpt", "Hello"))}])
