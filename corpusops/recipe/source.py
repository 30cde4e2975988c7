"""A source of a recipe: which files it means, how they are read, and which documents it gives."""

import datetime
import re
import string
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from corpusops.recipe.code import CODE, label

Document = Literal["line", "paragraph", "file"]
Format = Literal["json", "text", "parquet", "arrow", "csv", "tsv"]
Selection = list[int | list[int] | None]
Weights = dict[str, Annotated[float, Meta(ge=0, le=1e18)]]

DATE_FIELD = re.compile(r"\{date(?::([^{}]*))?\}")
TEXT_FIELD = re.compile(r"\{([^{}]+)\}")
"""A field's place in a `text` that joins several."""
MAX_REPEAT = 1000
KEY_FORMATS = dict.fromkeys(("delimiter", "quotes", "escape", "header"), "csv") | {
    "records": "json"
}

_SCORE = re.compile(r"(?i)(?!(id|text|source|shard|num_tokens|duplicates|record)$)[^\W\d]\w*")
_DELIMITER = re.compile(r'[^"\r\n\0\x80-\U0010ffff]')


class Reading(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How records become documents. Changing any of this tokenizes a source again."""

    text: Annotated[str, Meta(description="The text's field; a.b reaches into a.")] = "text"
    id: Annotated[str | None, Meta(description="The field of a document's own id.")] = "id"
    document: Annotated[Document | None, Meta(description="One document of plain text.")] = None
    keep_empty: Annotated[bool, Meta(description="Keep empty records as documents.")] = False
    delimiter: Annotated[str | None, Meta(description="What divides a table's cells.")] = None
    separator: Annotated[str | None, Meta(description="What divides plain text.")] = None
    messages: Annotated[str | None, Meta(description="The field of a chat's turns.")] = None
    prompt: Annotated[str | None, Meta(description="The field of the user's one turn.")] = None
    response: Annotated[str | None, Meta(description="The field of the answer to it.")] = None
    loss: Annotated[
        Literal["assistant", "all"], Meta(description="The tokens of a chat that carry loss.")
    ] = "assistant"
    special_tokens: Annotated[
        Literal["parse", "text"] | None, Meta(description="What a spelled-out special token means.")
    ] = None
    quotes: Annotated[
        Literal["parse", "text"] | None, Meta(description="What a double quote in a cell means.")
    ] = None
    escape: Annotated[str | None, Meta(description="What stands before a quote in a cell.")] = None
    header: Annotated[tuple[str, ...], Meta(description="Names for a table that has none.")] = ()
    records: Annotated[str | None, Meta(description="The key of a JSON object's list.")] = None
    encoding: Annotated[str | None, Meta(description="A codec's name. By default, UTF-8.")] = None
    edit: Annotated[str | None, Meta(description="file.py:name, from texts to texts.")] = None

    @property
    def chat(self) -> bool:
        return bool(self.messages or self.prompt)

    @property
    def text_fields(self) -> list[str]:
        return fields_in(self.text)

    @property
    def pair_fields(self) -> list[str]:
        """The fields that `prompt` and `response` name or join."""
        return [name for one in (self.prompt, self.response) if one for name in fields_in(one)]

    def __post_init__(self) -> None:
        for name in (*self.text_fields, self.id, self.messages, *self.pair_fields):
            check_field_name(name or "")
        if bool(self.prompt) != bool(self.response) or (self.prompt and self.messages):
            raise ValueError("give either `messages`, or both `prompt` and `response`")
        if self.chat and (self.text != "text" or self.document or self.separator):
            raise ValueError("a chat source takes no `text`, `document` or `separator`")
        if self.chat and (self.keep_empty or self.special_tokens == "parse"):
            raise ValueError("a chat source takes no `keep_empty` or `special_tokens: parse`")
        if self.edit and (self.chat or not re.fullmatch(CODE, self.edit)):
            raise ValueError("`edit` is a function as file.py:name, and a chat source takes none")
        if self.loss != "assistant" and not self.chat:
            raise ValueError("`loss` goes with `messages` or `prompt`. Plain text all carries loss")
        if self.delimiter and not _DELIMITER.fullmatch(self.delimiter):
            raise ValueError(
                "`delimiter` is one ASCII character, and no quote or line end. "
                'Write a tab as "\\t", in double quotes'
            )
        if self.escape and self.escape not in set(string.punctuation) - {*",;|", self.delimiter}:
            raise ValueError(r'`escape` is one mark, and no delimiter. Write a backslash as "\\"')
        for key in KEY_FORMATS:
            if getattr(self, key) and (self.separator or self.document):
                raise ValueError(f"`{key}` is for records, and `document` or `separator` for text")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError("`encoding` is a codec's name, such as cp1252 or utf-16") from None
        if self.separator and self.document:
            raise ValueError("`separator` and `document` both divide plain text. Keep one")


class Score(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column, or a group of them, that the records do not hold."""

    function: Annotated[str | None, Meta(description="heuristics, or file.py:name.")] = None
    where: Annotated[str | None, Meta(description="SQL for the documents that it sees.")] = None
    files: Annotated[str | list[str] | None, Meta(description="Side files.")] = None
    by: Annotated[str | None, Meta(description="Their key, or null for row for row.")] = "id"
    format: Annotated[Format | None, Meta(description="By default, from each file's name.")] = None

    def __post_init__(self) -> None:
        if bool(self.function) == bool(self.files) or not re.fullmatch(f"|{CODE}", self.code):
            raise ValueError("a score is `heuristics`, a function as file.py:name, or `files`")
        if (self.where and not self.code) or (self.function and (self.by != "id" or self.format)):
            raise ValueError("`where` goes with file.py:name, and `by` or `format` with `files`")

    @property
    def code(self) -> str:
        return self.function if self.function and self.function != "heuristics" else ""


class Source(Reading, frozen=True):
    """A named group of input files."""

    files: Annotated[str | list[str] | None, Meta(description="Files, folders or globs.")] = None
    template: Annotated[str | None, Meta(description="A path with {0}, {1}... in it.")] = None
    layout: Annotated[list[int] | None, Meta(description="The size of each level.")] = None
    select: Annotated[
        Selection | None, Meta(description="For each level: an index, a list, or null for all.")
    ] = None
    since: Annotated[
        datetime.date | None, Meta(description="Read every day from here to the run's date.")
    ] = None
    skip: Annotated[list[datetime.date], Meta(description="Days to leave out.")] = []
    ready: Annotated[str | None, Meta(description="The file that marks a folder as whole.")] = None
    format: Annotated[Format | None, Meta(description="By default, from each file's name.")] = None
    split: Annotated[str | None, Meta(description="The split of the whole source.")] = None
    splits: Annotated[Weights | None, Meta(description="This source's own weights.")] = None
    columns: Annotated[list[str], Meta(description="Fields to keep beside each document.")] = []
    scores: Annotated[dict[str, Score], Meta(description="Columns to add, by name.")] = {}
    where: Annotated[str | None, Meta(description="SQL that a document must pass.")] = None
    repeat: Annotated[
        Annotated[float, Meta(ge=0, le=MAX_REPEAT)] | str,
        Meta(description="Copies of each train document: a number, or SQL."),
    ] = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.files) == bool(self.template):
            raise ValueError("give either `files` or `template`")
        if self.template and self.layout is None:
            raise ValueError("a `template` needs a `layout`: the size of each level, as [16, 256]")
        if self.files and (self.layout is not None or self.select is not None):
            raise ValueError("`layout` and `select` go with `template`, not with `files`")
        if (self.since or self.skip) and not self.dated:
            raise ValueError("`since` and `skip` need {date} in the source's path")
        if (
            self.ready
            and DATE_FIELD.search(self.ready)
            and not all(DATE_FIELD.search(pattern) for pattern in self.patterns)
        ):
            raise ValueError("{date} in `ready` needs {date} in each of the source's paths")
        for path in (*self.patterns, self.ready or ""):
            _check_date_formats(path)
        if self.keep_empty and not self.split:
            raise ValueError("`keep_empty` needs `split`, as all empty texts hash to one split")
        if self.document and self.format not in (None, "text"):
            raise ValueError(f"`document` is for plain text, and `format` is {self.format}")
        if self.separator and self.format not in (None, "text"):
            raise ValueError(f"`separator` is for plain text, and `format` is {self.format}")
        if self.split is not None:
            check_split_name(self.split)
        if self.splits is not None:
            if self.split:
                raise ValueError("give either `split` or `splits`")
            check_splits(self.splits)
        if self.repeat != 1 and self.split not in (None, "train"):
            raise ValueError(f"`repeat` is for train, and this source is all in {self.split}")
        for name in self.columns:
            check_field_name(name)
        for name in self.scores:
            if name in (*self.text_fields, self.messages) or not _SCORE.fullmatch(name):
                raise ValueError(f"a score's name is one word that no column has, unlike {name!r}")

    def score_of(self, column: str) -> str | None:
        """The score that a column is, or is a member of. It hides a field of the same name."""
        name = column.partition(".")[0]
        return name if name in self.scores else None

    @property
    def curated(self) -> bool:
        return bool(self.columns or self.scores or self.where or self.repeat != 1)

    @property
    def reading(self) -> Reading:
        reading = Reading(*(getattr(self, name) for name in Reading.__struct_fields__))
        reading = replace(reading, edit=self.edit and label(self.edit))
        # `text` only answers a question: it gives the same tokens as no answer.
        return reading if self.special_tokens == "parse" else replace(reading, special_tokens=None)

    @property
    def patterns(self) -> list[str]:
        """The template, or each of `files`."""
        patterns = self.template or self.files or []
        return [patterns] if isinstance(patterns, str) else patterns

    @property
    def dated(self) -> bool:
        return any(DATE_FIELD.search(pattern) for pattern in self.patterns)


def fields_in(setting: str) -> list[str]:
    """The fields that a setting such as `text` joins, or else the one that it names."""
    return TEXT_FIELD.findall(setting) or [setting]


def _check_date_formats(path: str) -> None:
    for field in DATE_FIELD.finditer(path):
        if field[1] and "%" not in field[1]:
            raise ValueError(f"{field[0]} needs a strftime format, such as {{date:%Y-%m-%d}}")
        # Each would be midnight's, and so pass over the rest of the day.
        if clock := re.search(r"%[-_0]?[HIklMSpRTX]", field[1] or ""):
            raise ValueError(
                f"{field[0]} has {clock[0]}, a time of day, and a run reads whole days. "
                "Put * in its place, or %m for the month"
            )


def check_field_name(name: str) -> None:
    if re.search(r'["\\\0-\x1f]', name):
        raise ValueError(f"the field name {name!r} may hold no quote, backslash or line end")


def check_splits(weights: Weights) -> None:
    for name in weights:
        check_split_name(name)
    if not any(weights.values()):
        raise ValueError("`splits` needs at least one weight above 0")


def check_split_name(name: str) -> None:
    if not re.fullmatch(r"\w{1,64}", name):
        raise ValueError(f"the split name {name!r} may hold only letters, digits and _")
    if name == "all":
        raise ValueError("the split name 'all' is reserved: it means every split")
