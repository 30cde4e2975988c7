"""Recipes as people write them, and what is said about wrong ones."""

import datetime

import pytest

from corpusops.errors import RecipeError
from corpusops.recipe.loading import load_recipe
from corpusops.recipe.model import BlockSettings
from tests.helpers import run_cli

BASE = {
    "name": "web",
    "output": "out",
    "sources": "{web: {files: in}}",
    "tokenizer": "openai-community/gpt2",
}
FULL = """\
name: café
output: out
sources:
  news:
    files: news/{date}
    since: 2026-12-01
    split: test
    keep_empty: true
tokenizer: chars.json
blocks: {size: 1000}
max_rejected: 0.001
"""


def load(folder, content=None, **keys):
    content = content or "".join(f"{k}: {v}\n" for k, v in (BASE | keys).items() if v is not None)
    (folder / "r.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_recipe(folder / "r.yaml")


def test_four_keys_are_enough_and_local_paths_are_relative_to_the_recipe(tmp_path):
    recipe = load(tmp_path)
    assert (recipe.blocks, recipe.splits) == (BlockSettings(2048, "none"), {"train": 1})
    assert recipe.output == str(tmp_path / "out")
    assert recipe.sources["web"].files == [str(tmp_path / "in")]
    assert recipe.tokenizer.name == "openai-community/gpt2"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name", "\ufeffname"),
        ("\n", "\r\n"),
        ("\n", "  # a note\n"),
        ("name", "---\nname"),
        ("1000", '"1000"'),
        ("1000", "1_000"),
        ("1000", "1e3"),
        ("1000", "01000"),
        ("0.001", "1e-3"),
        ("0.001", "!!float 1e-3"),
        ("1000", "!!int 01000"),
        ("0.001", "'.001'"),
        ("2026-12-01", '"2026-12-01"'),
        ("true", "Yes"),
        ("chars.json", "{name: ./chars.json}"),
        ("news/{date}", '["news/{date}/"]'),
        ("output: out", "output: out\nairflow:"),
    ],
)
def test_another_spelling_gives_the_same_recipe(tmp_path, old, new):
    recipe = load(tmp_path, FULL.replace(old, new))
    assert recipe == load(tmp_path, FULL)
    assert (recipe.blocks.size, recipe.max_rejected) == (1000, 0.001)
    assert recipe.sources["news"].since == datetime.date(2026, 12, 1)


def test_text_that_looks_like_a_number_or_a_boolean_stays_as_it_is(tmp_path):
    tokenizer = "{name: a/b, revision: 0123e4, eos: 007, bos: null}"
    recipe = load(
        tmp_path, name="1.10", sources="{no: {files: 010, text: on}}", tokenizer=tokenizer
    )
    assert (recipe.name, recipe.sources["no"].text) == ("1.10", "on")
    assert recipe.sources["no"].files == [str(tmp_path / "010")]
    assert (recipe.tokenizer.revision, recipe.tokenizer.eos) == ("0123e4", "007")
    assert recipe.tokenizer.bos is None


def test_sources_may_share_settings_through_an_anchor(tmp_path):
    recipe = load(tmp_path, sources="{a: &a {files: a, text: body}, b: {<<: *a, files: b}}")
    assert recipe.sources["b"].text == "body"


def source(settings):
    return {"sources": f"{{web: {{{settings}}}}}"}


ALIASES = ", ".join(["&a0 [x, x]", *(f"&a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40))])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tokenizer": None, "output": None}, "a recipe needs output and tokenizer"),
        ({"tokeniser": "a"}, "unknown key tokeniser. Did you mean 'tokenizer'?"),
        (source("file: in"), "unknown key sources.web.file. Did you mean 'files'?"),
        ({"blocks": "4096"}, "Write {size: 4096}."),
        ({"sources": "{s: in/}"}, "Write {files: in/}."),
        ({"sources": "{s: {files: in, text: {title}}}"}, "Put quotes around a value"),
        ({"dedup": "near"}, "`dedup` goes under `curate`."),
        ({"splits": "{train: 10%}"}, "a number from 0. Write a number with no unit"),
        ({"exports": "{nanotron: x}"}, "For nanotron, use datatrove."),
        ({"blocks": "2048"}, "blocks is '2048', and must be a mapping with keys from: size, mode"),
        ({"blocks": "{size: 2k}"}, "blocks.size is '2k', and must be a whole number from 1 up to"),
        ({"blocks": "{size: 0}"}, "blocks.size is '0'"),
        ({"blocks": "{size: 1.5}"}, "blocks.size is '1.5'"),
        ({"blocks": "{mode: bestfit}"}, "must be one of best_fit, complete, complete_doc, eos"),
        ({"max_rejected": "1%"}, "max_rejected is '1%', and must be a number from 0 up to 1"),
        ({"max_rejected": "nan"}, "max_rejected is 'nan'"),
        ({"max_rejected": "0,5"}, "max_rejected is '0,5'"),
        ({"splits": "[train, test]"}, "must be a mapping from names to values, each a number"),
        ({"splits": "{train: -1}"}, "splits.train is '-1'"),
        ({"splits": "{train: 0}"}, "at least one weight above 0"),
        ({"splits": "{all: 1}"}, "'all' is reserved"),
        ({"splits": "{a-b: 1}"}, "'a-b' may hold only"),
        ({"exports": "{megatrn: x}"}, "a key of exports is 'megatrn', and must be one of"),
        ({"name": "a/b"}, "may hold only letters"),
        ({"output": ""}, "output is empty, and must be text"),
        ({"output": '"a\\0b"'}, "output is 'a\\x00b'"),
        ({"tokenizer": "[a]"}, "must be its name, or a mapping with keys from: name, revision"),
        ({"sources": "{}"}, "sources is empty"),
        ({"sources": "{web: in}"}, "sources.web is 'in', and must be a mapping with keys"),
        ({"sources": "[{files: in}]"}, "must be a mapping from names"),
        ({"sources": f"[{ALIASES}]"}, "must be a mapping from names"),
        (source("files: ['']"), "sources.web.files is ['']"),
        (source("files: a, template: b"), "sources.web: give either `files` or `template`"),
        (source("template: a"), "needs a `layout`"),
        (source("template: a, layout: 16"), "must be a list (each item a whole number)"),
        (source("files: a, select: [1]"), "go with `template`"),
        (source("files: a, since: 2026-12-01"), "need {date}"),
        (source("files: a, ready: '{date}'"), "{date} in `ready` needs {date}"),
        (source("files: '{date}', since: 01/12/2026"), "must be a date such as 2026-12-01"),
        (source("files: '{date:%Y/%m/%d/%H}'"), "has %H, a time of day"),
        (source("files: '{date}', ready: '{date:%Y-%M-%d}'"), "or %m for the month"),
        (source("files: '{date:YYYY-MM-DD}'"), "needs a strftime format"),
        ({"output": "out/{date}"}, "output cannot hold {date}"),
        ({"output": "$SCRATCH/web"}, "a recipe has no variables"),
        ({"exports": "{olmo: '${HOME}/web'}"}, "exports.olmo is '${HOME}/web'"),
        (source("files: a, keep_empty: !!bool maybe"), "must be true or false"),
        (source("files: a, keep_empty: true"), "`keep_empty` needs `split`"),
        (source("files: a, keep_empty: maybe"), "must be true or false"),
        (source("files: a, format: json, document: file"), "`document` is for plain text"),
        (source("files: a, text: 'a\"b'"), "may hold no quote"),
        (source("files: a, files: b"), "line 3 repeats the key 'files'"),
        (source("files: *.jsonl"), "put quotes around"),
        ({"output": "{{ds}}"}, "line 2 has a key that is no word"),
        ({"name": "!!python/name:os.getcwd"}, "not valid YAML"),
        ({"name": "[" * 600}, "nests more deeply"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_wrong_recipe_names_the_key_and_what_it_takes(tmp_path, keys, message):
    with pytest.raises(RecipeError) as caught:
        load(tmp_path, **keys)
    assert str(caught.value).startswith(str(tmp_path / "r.yaml"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "the recipe is empty"),
        (FULL.encode("cp1252"), "not UTF-8"),
        ("a:\n\tb", "spaces"),
    ],
)
def test_a_file_that_is_no_recipe_is_refused(tmp_path, content, message):
    with pytest.raises(RecipeError, match=message):
        load(tmp_path, content)


def test_the_command_line_gives_one_message(tmp_path):
    done = run_cli("build", tmp_path / "none.yaml")
    assert done.returncode == 1
    assert done.stderr == (
        f"Error: Cannot read the recipe {tmp_path / 'none.yaml'}: No such file or directory.\n"
    )
