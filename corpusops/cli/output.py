"""Printing. Corpus text and file names pass through here, and reach the terminal as text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from corpusops.errors import counted, first_few, printable

if TYPE_CHECKING:
    from corpusops.housekeeping.history import Move
    from corpusops.stages.publish.result import BuildResult

_NAMES = 10


def one_line(text: str) -> str:
    """For a name or a value, whose line ends could make part of it pass for our own output."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json_text(value, indent=2))


def json_text(value: object, indent: int | None = None) -> str:
    """In ASCII, so that no control code survives. Infinity is null, as JSON has none."""
    encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
    return json.dumps(json.loads(encoder.encode(value)), indent=indent)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that never wrap or cut a value. Numbers go to the right."""
    rows = list(rows)
    numeric = [any(type(row[at]) is int for row in rows) for at in range(len(header))]
    lines = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(f"{c:>{w}}" if right else f"{c:<{w}}" for c, w, right in cells).rstrip())


def print_names(**groups: Sequence[str]) -> None:
    """The first few names of each group that has any."""
    for label, names in groups.items():
        if names:
            rest = " (--json lists all)" * (len(names) > _NAMES)
            say(f"\n{label}:{first_few(list(map(one_line, names)), _NAMES)}{rest}")


def print_changes(label: str, changes: Mapping[str, tuple[object, object]]) -> None:
    if changes:
        say()
        rows = ((name, *map(_whole, pair)) for name, pair in changes.items())
        print_table((label, "before", "after"), rows)


def print_moves(moves: Sequence["Move"]) -> None:
    if moves:
        say()
        print_table(
            ("moved (UTC)", "name", "from", "to", "cause"),
            ((f"{m.at:%Y-%m-%d %H:%M:%S}", m.name, m.previous, m.version, m.cause) for m in moves),
        )


def print_result(result: "BuildResult") -> None:
    for warning in result.warnings:
        warn(warning)
    what = "Published" if result.published else "Nothing new to publish:"
    day = f" for {result.date}" if result.date else ""
    say(f"{what} {result.name} version {result.version}{day} at {result.location}")
    if result.trial:
        say("It is a trial, so it moves neither `latest` nor a date.")
    if result.tag:
        say(f"The tag {result.tag} names it.")
    for sentence in result.accepted:
        say(f"Accepted: {sentence}")
    if result.latest_moved and not result.published:
        say("`latest` now points at it again.")
    elif result.published and not (result.latest_moved or result.trial or result.rolled_back):
        say("`latest` did not move: a run with a later date or plan has set it.")
    say(
        f"{counted(result.shards, 'shard')}, {counted(result.documents, 'document')}, "
        f"{result.empty:,} empty, {result.rejected:,} rejected, {counted(result.tokens, 'token')}. "
        f"Segments: {result.segments_built:,} built, {result.segments_reused:,} reused."
    )
    new, changed, gone = result.shards_new, result.shards_changed, result.shards_gone
    since = f" since version {result.compared_with}" if result.compared_with else ""
    say(
        f"Shards{since}: {len(new):,} new, {len(changed):,} changed, {len(gone):,} gone."
        + f" Passed over {counted(result.passed_over, 'other file')}." * bool(result.passed_over)
    )
    print_names(New=new, Changed=changed, Gone=gone)
    say()
    print_table(
        ("split", "examples", "documents", "tokens"),
        (
            (name, s.num_examples, s.num_documents, s.num_tokens)
            for name, s in result.splits.items()
        ),
    )


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _cell(value: object) -> str:
    return one_line(f"{value:,}" if type(value) is int else "" if value is None else str(value))
