"""A source's `where` and `repeat`: SQL that looks at one document, and at nothing else."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpusops.errors import RecipeError
from corpusops.reader.table.arrays import TEXT
from corpusops.storage.process import PerProcess
from corpusops.tables import sandbox
from corpusops.tables.sandbox import TABLE, Node

Key = Literal["where", "repeat"]

_BUILT_IN = {
    "where": ("num_tokens", "id", "shard"),
    "repeat": ("num_tokens", "id", "shard", "duplicates"),
}
_WANTED = {
    "where": ("true or false", "BOOLEAN"),
    "repeat": ("a number", r"U?\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)"),
}
_CONSTANTS = ("pi", "list_value", "count_star")
_OF_THE_MOMENT = re.compile(
    r"(get_)?current_\w+|local(time|timestamp)|pg_\w+|transaction_timestamp|age|ago|getvariable"
)
_NOT_OF_ONE_ROW = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")
_connection = PerProcess(lambda: sandbox.connect(threads=1))


class Expression(NamedTuple):
    key: Key
    label: str
    """Where the recipe has it."""
    select: str
    built_in: list[str]
    fields: list[str]

    def evaluate(
        self, columns: dict[str, pa.Array], place: Callable[[int], str] | None = None
    ) -> NDArray[np.float64]:
        """For each row 1 or 0, or for `repeat` a number, and NaN for null.

        `columns` are those that it names, and `num_tokens`. `place` names a row that it fails on.
        """
        batch = pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))
        try:
            return self._run(batch)
        except sandbox.SqlError as error:
            reason = sandbox.reason_of(error)
        if place and len(batch) and self._runs(batch.slice(0, 0)):
            low, high = 0, len(batch)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if self._runs(batch[low:middle]) else (low, middle)
            raise RecipeError(f"{self.label} fails on {place(low)}: {reason}")
        types = ", ".join(f"{name} is {_named(columns[name].type)}" for name in self.fields)
        hints = [f"Here {types}."] if types else []
        if "VARCHAR" in reason and (text := _first_text(columns, self.fields)):
            hints.append(f"To read text as a number, write {text}::double.")
        raise RecipeError(
            " ".join([f"{self.label} cannot be evaluated: {reason.rstrip('.')}.", *hints])
        )

    def _runs(self, batch: pa.RecordBatch) -> bool:
        try:
            self._run(batch)
        except sandbox.SqlError:
            return False
        return True

    def _run(self, batch: pa.RecordBatch) -> NDArray[np.float64]:
        with _connection().cursor() as connection:
            connection.register(TABLE, sandbox.Stream(batch.schema, lambda: [batch]))
            # WHERE refuses aggregates, and all else that gives other than one value a row.
            connection.sql(f"from {TABLE} where ({self.select.removeprefix('SELECT ')}) is null")
            result = connection.sql(f"{self.select} from {TABLE}")
            kind = str(result.types[0])
            if not re.fullmatch(_WANTED[self.key][1], kind):
                raise RecipeError(
                    f"{self.label} must give {_WANTED[self.key][0]}, and gives {kind}."
                )
            (values,) = result.project("coalesce(#1::double, 'nan'::double)").fetchnumpy().values()
        return np.asarray(values, np.float64)


@cache
def expression(source: str, key: Key, text: str) -> Expression:
    label = f"sources.{source}.{key}"
    with _connection().cursor() as connection:
        try:
            tree = sandbox.parse(connection, f"select ({text}\n)")
        except ValueError as error:
            raise RecipeError(f"{label} is not an SQL expression: {error}.") from None
        sandbox.spell_out_methods(tree)
        query = tree["statements"][0]["node"]
        alone = len(query.get("select_list", [])) == 1 and query["from_table"]["type"] == "EMPTY"
        nodes = list(sandbox.nodes(query))
        if (
            not alone
            or query["where_clause"]
            or any(n.get("class") in _NOT_OF_ONE_ROW for n in nodes)
        ):
            raise RecipeError(
                f"{label} must be one expression over a document's own fields, with no SELECT, "
                "window or *. It can read no file: to drop documents by a list, use curate.exclude."
            )
        if changing := next(filter(None, map(_changing, nodes)), None):
            raise RecipeError(
                f"{label} uses {changing}, which may give another result each time, and so "
                "another version. For a date, write the day itself, as '2026-12-01'. For a random "
                "sample, use `repeat: 0.1`."
            )
        names = _join_names(nodes)
        built_in = list(dict.fromkeys(n.lower() for n in names if n.lower() in _BUILT_IN[key]))
        fields = [name for name in names if name.lower() not in built_in]
        return Expression(key, label, sandbox.unparse(connection, tree), built_in, fields)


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


def _join_names(nodes: list[Node]) -> list[str]:
    """Makes a.b one column's name, and returns the columns named. A lambda's own are none."""
    lambdas = [one["lhs"] for one in nodes if one.get("syntax_type") == "LAMBDA_KEYWORD"]
    own = {part for node in sandbox.nodes(lambdas) for part in node.get("column_names", [])}
    names = []
    for node in nodes:
        if node.get("class") == "COLUMN_REF" and node["column_names"][0] not in own:
            node["column_names"] = [".".join(node["column_names"])]
            names += node["column_names"]
    return list(dict.fromkeys(names))


def _named(kind: Any) -> str:
    if pa.types.is_list(kind):
        return "a list"
    return "text" if kind == TEXT else "true or false" if kind == pa.bool_() else "a number"


def _first_text(columns: dict[str, pa.Array], fields: list[str]) -> str | None:
    return next((name for name in fields if columns[name].type == TEXT), None)
