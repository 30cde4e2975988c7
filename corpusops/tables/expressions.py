"""Parsing `where`, `repeat` and the mix's `by`: SQL that looks at one document."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Literal

import duckdb
import pyarrow as pa
from msgspec.structs import replace

from corpusops.errors import RecipeError
from corpusops.formats.facts import Expression
from corpusops.storage.process import PerProcess
from corpusops.tables import sandbox
from corpusops.tables.evaluating import AS_WRITTEN, BUILT_IN, Types, result_type
from corpusops.tables.sandbox import TABLE, Node
from corpusops.tables.types import TEXT, sort_of

Key = Literal["where", "repeat", "by"]

_OWN_COLUMNS = {"where": [], "repeat": ["duplicates"], "by": ["source"]}
_LATE = ("shard", "duplicates", "source")
"""Not known while the text is read, and nor is a percentile."""
_JOINS = ("concat", "concat_ws", "||", "format", "printf")
"""These take a value of any type, and spell it."""
_TO_TEXT = re.compile(r' AS "?(n?varchar|text|string|char)\b[^ ]*$', re.IGNORECASE)
_CONSTANTS = ("pi", "list_value", "count_star")
_OF_THE_MOMENT = re.compile(
    r"(get_)?current_\w+|local(time|timestamp)|pg_\w+|transaction_timestamp|age|ago|getvariable"
)
_NOT_OF_ONE_ROW = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")
_CHOICES = ("CASE_EXPR", "OPERATOR_COALESCE")
_GUARDS = (*_CHOICES, "OPERATOR_TRY", "LAMBDA")
"""What lies inside these is not run for every row, or not by itself."""
_ORDERINGS = re.compile("COMPARE_(LESS|GREATER|BETWEEN|NOT_BETWEEN).*")
_TURNS = pa.large_list(pa.struct({"role": TEXT, "content": TEXT}))
_connection = PerProcess(lambda: sandbox.connect(threads=1))


@cache
def parse(label: str, key: Key, text: str, texts: tuple[str, ...], chat: bool) -> Expression:
    """`texts` are the fields that documents are made from, which are too large to keep."""
    try:
        root = _root(text)
    except ValueError as error:
        raise RecipeError(f"{label} is not an SQL expression: {error}.") from None
    if not root or any(node.get("class") in _NOT_OF_ONE_ROW for node in sandbox.nodes(root)):
        raise RecipeError(
            f"{label} must be one expression over a document's own fields, with no SELECT, "
            "window or *. For `x = any(list)`, write `x in list`. It can read no file: to drop "
            "documents by a list, use curate.exclude."
        )
    _refuse_changing(label, root)
    _name_columns(root, ["num_tokens", "id", "shard", *_OWN_COLUMNS[key]])
    _null_for_no_quotient(root)
    whole = _expression(root)
    if len({name.lower() for name in whole.fields}) < len(whole.fields):
        raise RecipeError(f"{label} names two fields that differ only in case, as SQL cannot.")
    types = dict.fromkeys(whole.fields, pa.null()) | dict.fromkeys(texts, _TURNS if chat else TEXT)
    parts: dict[str, Expression] = {}

    def without_text(top: Node) -> Expression:
        own, found = {}, _text_parts(top, texts, label, types)
        for node in [top] if found is None else found:
            if late := _late(node):
                raise RecipeError(
                    f"{label} has {late} inside {_expression(node).sql}, which reads the text. "
                    "Join the two conditions by `and` or `or`."
                )
            _mark_as_written(node)
            name = f"the text's {len(parts) + 1}"
            parts[name] = own[name] = _expression(node)
            _stand_in(node, name, "part")
        return replace(_expression(top), parts=own)

    percentiles: dict[str, list[Expression]] = {}
    names: dict[str, str] = {}
    for call in _percentile_calls(root, label, key):
        name = names.setdefault(_expression(call).sql, f"percentile {len(names) + 1}")
        if name not in percentiles:
            percentiles[name] = [without_text(one["expression"]) for one in call["arguments"]]
        _stand_in(call, name, "percentile")
    found = [without_text(root), *chain.from_iterable(percentiles.values())]
    return replace(
        found[0],
        built_in=sorted({name for one in found for name in one.built_in}),
        unqualified=whole.unqualified,
        fields={name: field for one in found for name, field in one.fields.items()},
        parts=parts,
        percentiles=percentiles,
    )


def conditions_in(text: str) -> list[str]:
    """The parts of a `where` that `and` joins, as they are written."""
    if (_root(text) or {}).get("type") != "CONJUNCTION_AND":
        return [text.strip()]
    data, start, parts = text.encode(), 0, list[str]()
    for at, _ in duckdb.tokenize(text):
        # What stands before an `and` of `between`, `case` or a bracket is no expression.
        with suppress(ValueError):
            if re.match(rb"(?i)and\b", data[at : at + 4]) and _root(own := data[start:at].decode()):
                start, parts = at + 3, [*parts, own.strip()]
    return [*parts, data[start:].decode().strip()]


def _stand_in(node: Node, column: str, kind: str) -> None:
    node.clear()
    node.update(_root(f'"{column}"') or {}, built_in=kind)


def _late(node: Node) -> str | None:
    for one in sandbox.nodes(node):
        if one.get("built_in") == "percentile":
            return "a percentile"
        if "built_in" in one and _name(one) in _LATE:
            return _name(one)
    return None


def _is_percentile(node: Node) -> bool:
    return str(node.get("function_name")).lower() == "percentile"


def _percentile_calls(root: Node, label: str, key: Key) -> list[Node]:
    calls = list(filter(_is_percentile, sandbox.nodes(root)))
    if calls and key != "repeat":
        raise RecipeError(
            f"{label} uses percentile(), which may stand only in a source's `repeat`, since it is "
            "taken among the documents that the other rules kept. To keep the best tenth, write "
            "`repeat: percentile(NAME) >= 0.9`."
        )
    for call in calls:
        inside = list(_operands(call))
        plain = len(inside) == len(call["arguments"]) in (1, 2) and not call["distinct"]
        if not (plain and all(map(_columns, inside))) or any(
            map(_is_percentile, sandbox.nodes(inside))
        ):
            raise RecipeError(
                f"{label} has {_expression(call).sql}. Write percentile(x), or percentile(x, g) "
                "among the documents with an equal g. Each must name a column, and hold no "
                "percentile. For the best tenth, write percentile(x) >= 0.9."
            )
    for node in sandbox.nodes(root):
        if _ORDERINGS.fullmatch(str(node.get("type"))) and any(
            map(_is_percentile, _operands(node))
        ):
            for limit in (one.get("literal", {}).get("text", "") for one in _operands(node)):
                if re.fullmatch(r"[\d.]+", limit) and float(limit) > 1:
                    raise RecipeError(f"{label} compares a percentile, from 0 to 1, with {limit}.")
    return calls


def _mark_as_written(part: Node) -> None:
    """A part sees a batch at a time, and how it spells a field must not depend on the batch."""
    for node in sandbox.nodes(part):
        if node.get("function_name") in _JOINS or _casts_to_text(node):
            for one in _operands(node):
                if one.get("field") not in (None, "text"):
                    one["column_names"] = [_name(one) + AS_WRITTEN]


def _casts_to_text(node: Node) -> bool:
    return node.get("class") == "CAST" and bool(_TO_TEXT.search(_expression(node).sql))


def _root(text: str) -> Node | None:
    """None for more than one expression."""
    with _connection().cursor() as connection:
        tree = sandbox.parse(connection, f"select ({text}\n)")
    sandbox.spell_out_methods(tree)
    query = tree["statements"][0]["node"]
    alone = len(query.get("select_list", [])) == 1 and query["from_table"]["type"] == "EMPTY"
    return query["select_list"][0] if alone and not query["where_clause"] else None


def _expression(root: Node) -> Expression:
    with _connection().cursor() as connection:
        tree = sandbox.parse(connection, "select 1")
        tree["statements"][0]["node"]["select_list"] = [root | {"alias": ""}]
        sql = sandbox.unparse(connection, tree).removeprefix("SELECT ")
    nodes = list(sandbox.nodes(root))
    compared = (one for one in nodes if _ORDERINGS.fullmatch(str(one.get("type"))))
    return Expression(
        sql,
        built_in=sorted({_name(one) for one in nodes if one.get("built_in") in ("bare", "named")}),
        unqualified=sorted({_name(one) for one in nodes if one.get("built_in") == "bare"}),
        fields={_name(one): one["field"] for one in nodes if "field" in one},
        ordered=sorted(
            {_name(one) for n in compared for one in _operands(n) if "column_names" in one}
        ),
    )


def _name(column: Node) -> str:
    return ".".join(column["column_names"])


def _operands(node: object) -> Iterator[Node]:
    for child in node.values() if isinstance(node, dict) else node if type(node) is list else ():
        yield from [child] if isinstance(child, dict) and "class" in child else _operands(child)


def _name_columns(root: Node, built_in: list[str]) -> None:
    """Make a.b one column's name, and mark it as a `field` or as `built_in`.

    Of a name that is both, record.NAME is the field and documents.NAME the other.
    """
    for node in _columns(root):
        owner, _, last = (name := _name(node)).rpartition(".")
        if last.lower() in built_in and owner.lower() in ("", TABLE):
            node.update(column_names=[last.lower()], built_in="named" if owner else "bare")
        elif last.lower() in BUILT_IN and owner.lower() in ("", "record"):
            node.update(column_names=[f"record.{last}"], field=last)
        else:
            node.update(column_names=[name], field=name)


def _columns(node: Node) -> list[Node]:
    """A lambda's parameter hides a column inside that lambda only."""
    if node["class"] == "COLUMN_REF":
        return [node]
    own = _columns(node["lhs"]) if node.get("syntax_type") == "LAMBDA_KEYWORD" else []
    found = (column for one in _operands(node) for column in _columns(one))
    return [one for one in found if one["column_names"][0] not in map(_name, own)]


def _null_for_no_quotient(root: Node) -> None:
    """DuckDB makes 0 / 0 NaN, and ranks that above every number."""
    for node in reversed(list(sandbox.nodes(root))):
        if node.get("function_name") == "/":
            divisor = node["arguments"][1]["expression"].get("literal", {}).get("text", "")
            if not divisor.strip("0."):
                guarded = _root("nullif(0, 'nan'::double)") or {}
                guarded["arguments"][0]["expression"] = copy.copy(node)
                node.clear()
                node.update(guarded)


def _text_parts(node: Node, texts: tuple[str, ...], label: str, types: Types) -> list[Node] | None:
    """The smallest pieces that take in each use of the text, and give a number or true or false.

    So `length(text) > 500` stores the length, which serves any other limit too. None where the
    node would have to be stored whole, and is neither.
    """
    if not any(one.get("field") in texts for one in sandbox.nodes(node)):
        return []
    divisible = node["type"] not in _GUARDS or (node["type"] in _CHOICES and _late(node))
    if "field" not in node and divisible:
        inner = [_text_parts(one, texts, label, types) for one in _operands(node)]
        if None not in inner:
            return [part for parts in inner for part in parts or []]
    with suppress(sandbox.SqlError):
        if node["type"] != "LAMBDA":
            kind = result_type(_expression(node).sql, label, types)
            return [node] if sort_of(kind) in ("a number", "true or false") else None
    return None


def _refuse_changing(label: str, root: Node) -> None:
    if any(str(node.get("function_name")).lower() == "hash" for node in sandbox.nodes(root)):
        raise RecipeError(
            f"{label} uses hash(), which may change with DuckDB's version, and the dataset with "
            "it. Use md5_number() instead. For a random sample, use `repeat: 0.1`."
        )
    if changing := next(filter(None, map(_changing, sandbox.nodes(root))), None):
        raise RecipeError(
            f"{label} uses {changing}, which may give another result each time, and so "
            "another version. For a date, write the day itself, as '2026-12-01'. For a random "
            "sample, use `repeat: 0.1`."
        )


def _changing(node: Node) -> str | None:
    name = str(node.get("function_name") or ".".join(node.get("column_names", []))).lower()
    if node.get("class") == "COLUMN_REF":
        return name if re.fullmatch("(current_|local)(date|time|timestamp)", name) else None
    if node.get("class") != "FUNCTION" or name == "error":
        return None
    # With no argument, a function is a constant or asks the machine, as now() and version() do.
    asks = not node["arguments"] and name not in _CONSTANTS
    return f"{name}()" if asks or name in _volatile() or _OF_THE_MOMENT.fullmatch(name) else None


@cache
def _volatile() -> set[str]:
    query = "select function_name from duckdb_functions() where stability = 'VOLATILE'"
    with _connection().cursor() as connection:
        return {name for (name,) in connection.execute(query).fetchall()}
