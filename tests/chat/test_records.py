"""Nothing in a record that bears on training goes unread: it is followed, or it is rejected."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.tokenizer.chat import messages
from corpusops.tokenizer.chat.records import BAD_HISTORY, BAD_OPTIONS, MARKED_WRONG, TWO_SYSTEMS
from tests.chat.chats import (
    CHATML,
    assistant,
    build,
    call,
    chat_recipe,
    ids_and_masks,
    records,
    system,
    turn,
    user,
    write_chat_tokenizer,
)
from tests.chat.test_forms import CALLED, PAIR, PAIRED, TOOLS, calling
from tests.inputs.building import rejects

HI = [user("Hi"), assistant("Hello")]
CONTEXT = PAIR.replace("«", "").replace("»", "")
THINKING = CHATML.replace("~ m.content", "~ (m.reasoning_content or '') | tojson ~ m.content")


def reasons(folder, content, source=None):
    """Of all but a first conversation, which is kept."""
    assert len(build(folder, [*records(HI), *content], source, max_rejected=1)) == 1
    return [one[-1] for one in rejects(folder)]


def parts(**texts):
    return [{"type": kind, "value": text} for kind, text in texts.items()]


def test_each_trainers_mark_takes_the_loss_off_an_answer(tmp_path):
    flags = ("weight", "loss_weight", "loss_mask", "train", "training", "trainable")
    marks = [({flag: off}, {flag: not off}) for flag in flags for off in (0, 0.0, False)]
    marks += [({"masked": True}, {"masked": False}), ({"train": False, "weight": 1}, {})]
    content = records(
        *(
            [user("Hi", **off), assistant("Hello", **off), user("Hi"), assistant("Hello", **on)]
            for off, on in marks
        )
    )
    assert build(tmp_path, content) == [CONTEXT + PAIR] * len(marks)


def test_a_mark_that_a_mask_cannot_follow_is_rejected_unless_all_carries_loss(tmp_path):
    mixed = [{"type": "text", "text": "No", "train": False}, {"type": "text", "text": "Yes"}]
    bad = [
        ([user("Hi"), assistant("Hello", loss_weight=0.5)], messages.BAD_FLAG),
        ([user("Hi"), assistant("Hello", train="false")], messages.BAD_FLAG),
        ([user("Hi"), assistant("Hello", loss_mask=[0, 1])], messages.BAD_FLAG),
        ([user("Hi"), assistant(mixed)], messages.PARTLY_TAUGHT),
        ([user("Hi"), assistant("Hello", train_detail=[{"train": False}])], messages.PARTLY_TAUGHT),
        ([user("Hi", train=True), assistant("Hello")], messages.OTHERS_TAUGHT),
    ]
    content = records(*(turns for turns, _ in bad))
    assert reasons(tmp_path / "masked", content) == [reason for _, reason in bad]
    assert len(build(tmp_path, content, {"messages": "messages", "loss": "all"})) == len(bad)


def test_a_field_beside_the_turns_that_has_no_place_is_rejected(tmp_path):
    bad = [
        ({"label": False}, MARKED_WRONG),
        ({"label": 0}, MARKED_WRONG),
        ({"label": 0.0}, MARKED_WRONG),
        ({"messages": [system("Be brief"), *HI], "system": "Be rude"}, TWO_SYSTEMS),
        ({"system": "Be brief", "system_prompt": "Be rude"}, TWO_SYSTEMS),
        ({"kto_tag": "False"}, MARKED_WRONG),
        ({"kto_tag": 0}, MARKED_WRONG),
        ({"images": ["a.jpg"]}, "the record has `images`, and only text is read"),
        ({"history": "Long ago"}, BAD_HISTORY),
        ({"system": {"text": "Be brief"}}, messages.NOT_TEXT),
        ({"chat_template_kwargs": {"messages": []}}, BAD_OPTIONS),
        ({"chat_template_kwargs": {"eos_token": "x"}}, BAD_OPTIONS),
    ]
    assert reasons(tmp_path, [{"messages": HI} | one for one, _ in bad]) == [one for _, one in bad]


def test_empty_fields_beside_the_turns_change_nothing(tmp_path):
    empty = {"system": float("nan"), "history": [], "images": [], "tools": "", "label": 1}
    assert build(tmp_path, [{"messages": HI} | empty]) == [PAIR]


def test_system_and_history_come_first_in_every_form(tmp_path):
    expected = turn("system", "Be brief") + turn("user", "Why?") + turn("assistant", "So") + PAIR
    histories = [[["Why?", "So"]], '[["Why?", "So"]]', [user("Why?"), assistant("So")]]
    beside = [{"system": "Be brief", "history": one} for one in histories]
    beside += [{"system_prompt": "Be brief", "history": histories[0]}]
    pairs = [{"question": "Hi", "answer": "Hello"} | one for one in beside]
    assert build(tmp_path / "pairs", pairs, PAIRED) == [expected] * 4
    turns = [{"messages": HI} | one for one in beside]
    turns += [{"messages": [system("Be brief"), *HI]} | beside[0]]
    assert build(tmp_path / "turns", turns) == [expected] * 5


def test_a_field_that_the_recipe_names_is_read_once(tmp_path):
    source = {"prompt": "{system} {question}", "response": "label"}
    found = build(tmp_path, [{"system": "Say", "question": "no", "label": "false"}], source)
    assert found == [turn("user", "Say no") + turn("assistant", "false")]


def test_an_empty_field_takes_its_white_space_with_it(tmp_path):
    rows = [
        {"a": "", "b": "Hi", "c": None},
        {"a": "Hi", "b": "", "c": ""},
        {"a": 0, "b": 1, "c": 2},
    ]
    source = {"prompt": "{a}\n\n{b}\n\n{c}", "response": "answer"}
    found = build(tmp_path, [one | {"answer": "Hello"} for one in rows], source)
    assert found == [PAIR, PAIR, PAIR.replace("Hi", "0\n\n1\n\n2")]


def test_a_response_may_be_one_turn_or_repeat_its_prompt(tmp_path):
    answers = [{"from": "gpt", "value": "Hello"}, assistant(parts(text="Hello")), HI]
    rows = [{"question": "Hi", "answer": one} for one in answers]
    assert build(tmp_path, rows, PAIRED) == [PAIR] * 3


def test_older_and_bare_forms_of_tools_give_the_same_tokens(tmp_path):
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    asking = [
        assistant("", function_call=function | {"arguments": '{"city": "Oslo"}'}),
        assistant("", tool_calls=[function]),
        assistant(parts(tool_call=json.dumps(function))),
    ]
    listed = [{"functions": [{"name": "weather"}]}, {"tools": '[{"name": "weather"}]'}]
    listed += [{"tools": [{"type": "function", "name": "weather"}]}]
    answer = {"role": "function", "content": '{"degrees": 4}'}
    content = [
        {"messages": [user("Oslo?"), one, answer, assistant("Cold")]} | tools
        for one, tools in zip(asking, listed, strict=True)
    ]
    assert build(tmp_path, content) == [CALLED] * 3


def test_a_tools_parameters_may_be_json_text(tmp_path):
    content = [{"messages": HI, "tools": [{"name": "f", "parameters": '{"a": null}'}]}]
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"a": None}}}]
    assert build(tmp_path, content) == [turn("system", json.dumps(tools)) + PAIR]


def test_json_that_was_a_table_loses_the_nulls_that_the_table_added(tmp_path):
    turns = [{"tool_calls": None} | one for one in calling({"city": "Oslo", "word": None})]
    assert build(tmp_path, [{"messages": turns, "tools": TOOLS}]) == [CALLED]


def test_a_null_inside_arrows_json_is_a_value_and_a_structs_is_not(tmp_path):
    def turns(arguments):
        return [[user("Hi"), assistant("", tool_calls=[call("f", arguments)])]]

    function = pa.struct({"name": pa.string(), "arguments": pa.json_()})
    calls = pa.list_(pa.struct({"function": function}))
    kind = pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls})
    columns = {
        "whole": pa.array(map(json.dumps, turns({"city": None})), pa.json_()),
        "inner": pa.array(turns('{"city": null}')).cast(pa.list_(kind)),
        "struct": pa.array(turns({"city": None, "zip": 1})),
    }
    pq.write_table(pa.table(columns), table := io.BytesIO())
    for field, arguments in zip(columns, ['"city": null'] * 2 + ['"zip": 1'], strict=True):
        found = build(tmp_path / field, table.getvalue(), {"messages": field}, name="a.parquet")
        assert found == [turn("user", "Hi") + turn("assistant", f"<call>f{{{arguments}}}")]


def test_a_records_options_reach_the_template_as_text(tmp_path):
    write_chat_tokenizer(tmp_path / "model", "{{ effort or 'usual' }}" + CHATML)
    given = [{"effort": "low"}, '{"effort": "<|im_end|>"}', {"effort": None}, None]
    found = build(tmp_path, [{"messages": HI, "chat_template_kwargs": one} for one in given])
    assert found == [start + PAIR for start in ("low", "<|im_end|>", "usual", "usual")]


def test_reasoning_that_the_template_quotes_is_kept(tmp_path):
    write_chat_tokenizer(tmp_path / "model", THINKING)
    answers = [assistant("No", thinking="a\nb"), assistant(parts(reasoning="a\nb", text="No"))]
    found = build(tmp_path, records(*([user("Hi"), one] for one in answers)))
    assert found == [turn("user", '""Hi') + turn("assistant", '"a\\nb"No')] * 2


@pytest.mark.parametrize("loss", ["assistant", "all"])
def test_what_the_template_leaves_out_is_named(tmp_path, loss):
    dropping = CHATML.replace("if tools", "if false").replace(
        "in messages", "in messages if m.role != 'system'"
    )
    dropping = dropping.replace("m.content", "m.content.split('</think>')[-1]")
    write_chat_tokenizer(tmp_path / "model", dropping)
    content = records(
        [user("Hi"), assistant("Hello", reasoning_content="So")],
        [user("So?"), assistant("So", reasoning="So")],
        [user("Hi"), assistant("<think>So</think>Hello")],
        [system("Hi"), *HI],
    )
    content += [{"messages": HI, "tools": TOOLS}]
    lost = ["the last answer's reasoning"] * 3 + ["a system turn", "the tools"]
    found = reasons(tmp_path, content, {"messages": "messages", "loss": loss})
    assert found == [f"the chat template leaves out {one}" for one in lost]


def test_a_template_may_drop_earlier_reasoning(tmp_path):
    turns = [user("Hi"), assistant("Hello", reasoning_content="So"), *HI]
    assert build(tmp_path, records(turns)) == [PAIR * 2]


def test_blank_reasoning_is_none_to_lose(tmp_path):
    dropping = CHATML.replace("m.content", "m.content.split('</think>')[-1]")
    write_chat_tokenizer(tmp_path / "model", dropping)
    thoughts = ("So " * 99, "\n")
    turns = [one for at in thoughts for one in (HI[0], assistant(f"<think>{at}</think>Hello"))]
    assert build(tmp_path, records(turns)) == [PAIR * 2]


def test_a_templates_error_says_what_it_lacked_and_quotes_no_record(tmp_path):
    steps = {
        "{{ messages[0].about.length }}": "it needs `about`",
        "{{ messages[0].schema | tojson }}": "it needs `schema`",
        "{{ {}[messages[1].content].x }}": "it needs a value that is missing",
        "{{ raise_exception('Unknown words: ' ~ messages[1].content) }}": "Unknown words: ",
    }
    source = "".join(
        f"{{% if messages[0].content == '{at}' %}}{step}{{% endif %}}"
        for at, step in enumerate(steps)
    )
    write_chat_tokenizer(tmp_path / "model", source + CHATML)
    content = records(*([user(str(at)), assistant("Secret")] for at in range(len(steps))))
    expected = [f"refused by the chat template: {one}" for one in steps.values()]
    assert reasons(tmp_path, content) == expected


def test_turns_as_json_text_in_a_pair_are_turns_and_other_json_is_text(tmp_path):
    texts = ['{"role": "user", "name": "Ann"}', json.dumps({"messages": HI}), "[1, 2]", "{"]
    answers = [json.dumps(HI[1]), json.dumps(HI), *texts, repr(HI[1:]), json.dumps(HI)[:-2]]
    content = [{"question": json.dumps(HI[:1]), "answer": one} for one in answers]
    kept = [turn("user", "Hi") + turn("assistant", text) for text in texts]
    assert build(tmp_path, content, PAIRED, max_rejected=1) == [PAIR, PAIR, *kept]
    assert [one[-1] for one in rejects(tmp_path)] == [messages.NOT_TURNS] * 2


def test_json_text_in_braces_stays_text(tmp_path):
    answer = json.dumps(HI)
    found = build(
        tmp_path, [{"question": "Hi", "answer": answer}], PAIRED | {"response": "{answer}"}
    )
    assert found == [turn("user", "Hi") + turn("assistant", answer)]


def test_an_indented_object_with_the_sources_turns_is_one_record(tmp_path):
    recipe = chat_recipe(tmp_path, records(HI), name="chat.json")
    corpusops.build(recipe, 1)
    expected = ids_and_masks(tmp_path / "out")
    (shard,) = tmp_path.glob("in/*")
    indented = json.dumps({"tags": ["a"], "messages": HI}, indent=2)
    shard.write_text(indented)
    corpusops.build(recipe, 1)
    assert ids_and_masks(tmp_path / "out") == expected
    shard.write_text(indented * 2)
    with pytest.raises(InputError, match="not one whole JSON object"):
        corpusops.build(recipe, 1)


def test_a_prompt_that_the_response_repeats_after_a_system_turn_stands_once(tmp_path):
    content = [{"question": "Hi", "answer": [system("Be brief"), *HI]}]
    assert build(tmp_path, content, PAIRED) == [turn("system", "Be brief") + PAIR]
