"""`sql`: a query over the table `documents`, which is read batch by batch and never held."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory

import pyarrow as pa

from corpusops.errors import UsageError
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.table.deferring import DECODE, PLACED, defer_text
from corpusops.reader.table.documents import BUILT_IN, DocumentTable
from corpusops.reader.table.rows import PLACES
from corpusops.reader.table.texts import DocumentTexts
from corpusops.tables import sandbox
from corpusops.tables.sandbox import TABLE, Node

_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
"""The parser takes these for columns."""
_STORED = "stored documents"


def sql(data: VersionReader, query: str) -> pa.Table:
    table = pa.Table.from_batches(answer(data, query))
    return pa.table(list(map(plainer, table.columns)), table.column_names)


def answer(
    data: VersionReader, query: str, table: DocumentTable | None = None
) -> Iterator[pa.RecordBatch]:
    """The result's rows. The first batch is empty, and serves for the schema."""
    table = table or DocumentTable(data)
    with (
        TemporaryDirectory(prefix="corpusops-") as spill,
        sandbox.connect(spill=spill) as connection,
    ):
        try:
            tree = sandbox.parse(connection, query)
        except ValueError as error:
            hint = ' Write the column offset in double quotes: "offset".' * ("offset" in query)
            raise UsageError(f"Expected one SELECT over `{TABLE}`: {error}.{hint}") from None
        sandbox.spell_out_methods(tree)
        if _name_columns(tree, table):
            query = sandbox.unparse(connection, tree)
        columns = [*table.names, "text"]
        names = _columns_used(tree, columns)[:]
        names += table.groups & {a for n in sandbox.nodes(tree) for a in n.get("column_names", ())}
        stored = [PLACES if name == "text" else name for name in names]
        stream = sandbox.Stream(table.schema(stored), partial(table.batches, stored))
        connection.register(_STORED if "text" in names else TABLE, stream)
        try:
            if "text" in names:
                _add_text(connection, DocumentTexts(data), stream)
            result = connection.sql(query)
            titles = result.columns
            if "text" in names:
                defer_text(connection, tree, sorted(names, key="text".__eq__))
                with suppress(sandbox.SqlError):
                    deferred = connection.sql(sandbox.unparse(connection, tree))
                    result = deferred if deferred.types == result.types else result
            if "UHUGEINT" in result.types:
                # Arrow has no such type, and would get the larger half as negative numbers.
                casts = ("::varchar" * (one == "UHUGEINT") for one in result.types)
                result = result.project(", ".join(f"#{at}{to}" for at, to in enumerate(casts, 1)))
            reader = result.to_arrow_reader(2**10 if "text" in names else 2**16)
            empty = [pa.nulls(0, one.type) for one in reader.schema]
            yield pa.RecordBatch.from_arrays(empty, titles)
            yield from (batch.rename_columns(titles) for batch in reader)
        except (sandbox.SqlError, pa.ArrowException, OSError) as error:
            if stream.failure:
                raise stream.failure from None
            raise UsageError(_explained(error, tree, columns)) from None


def _add_text(connection: sandbox.Connection, texts: DocumentTexts, stream: sandbox.Stream) -> None:
    """Make the table a view of the stream, in which a function gives `text`."""

    def decode(places: pa.Array) -> pa.Array:
        try:
            return pa.array(texts.read(places), pa.large_string())
        except Exception as error:
            stream.failure = error
            raise

    connection.create_function(DECODE, decode, ["BLOB"], "VARCHAR", type="arrow")  # type: ignore[call-overload]
    connection.execute(
        f"""create view "{PLACED}" as select *, {DECODE}("{PLACES}") as text from "{_STORED}";
        create view {TABLE} as select * exclude ("{PLACES}") from "{PLACED}" """
    )


def _explained(error: Exception, tree: Node, columns: list[str]) -> str:
    """DuckDB's own guesses are left out, as it was shown only the columns that the query names."""
    listed = f"The columns of `{TABLE}`: {', '.join(columns)}."
    nodes = list(sandbox.nodes(tree))
    known = {name.lower() for name in (TABLE, *columns, *_KEYWORDS, *_names_given(nodes))}
    tables = [node["table_name"] for node in nodes if node.get("type") == "BASE_TABLE"]
    table = next((name for name in tables if name.lower() not in known), None)
    if table and isinstance(error, sandbox.CatalogError):
        return (
            f"There is no table {table}. The only table is `{TABLE}`, whose column `split` "
            "names each document's split."
        )
    # These make columns whose names the query does not spell out.
    if isinstance(error, sandbox.BinderError) and not any(
        node.get("type") in ("TABLE_FUNCTION", "EXPRESSION_LIST", "PIVOT", "SHOW_REF")
        for node in nodes
    ):
        owners = {TABLE, *(n["alias"].lower() for n in nodes if n.get("type") == "BASE_TABLE")}
        for parts in (node["column_names"] for node in nodes if node.get("class") == "COLUMN_REF"):
            own = parts[1:] if parts[1:] and parts[0].lower() in owners else parts
            if own[0].lower() not in known:
                return (
                    f"There is no column {'.'.join(own)}. {listed}\nTo query another field of the "
                    "records, list it under the source's `columns` and build again."
                )
    return f"{sandbox.reason_of(error)}\n{listed}"


def _names_given(nodes: list[Node]) -> Iterator[str]:
    """Those that the query itself gives to tables, columns and a lambda's parameters."""
    for node in nodes:
        yield from (node[key] for key in ("alias", "key") if isinstance(node.get(key), str))
        yield from (*node.get("aliases", []), *node.get("column_name_alias", []))
        for parameter in sandbox.nodes(node["lhs"] if node.get("class") == "LAMBDA" else []):
            yield from parameter.get("column_names", [])


def plainer(column: pa.Array) -> pa.Array:
    """DuckDB adds integers up in 128 bits, which stay decimals only where 64 do not hold them."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64()) if column.type == pa.decimal128(38, 0) else column
    return column


def _name_columns(tree: Node, table: DocumentTable) -> bool:
    """Point the query at the columns that it means. Returns whether that changed it.

    To the parser, the column metadata.language is a column of the table metadata. And of two
    fields url and URL, it would take the first for both.
    """
    folded = {name.lower(): name for name in table.names if "." in name}
    renamed = {
        field: name
        for name, field in table.fields.items()
        if name != field and field.lower() not in (*BUILT_IN, "text")
    }
    changed = False
    for node in sandbox.nodes(tree):
        parts = node.get("column_names", [])
        for start in range(len(parts)):
            written = ".".join(parts[start:])
            if name := renamed.get(written) or folded.get(written.lower()):
                node["column_names"], changed = [*parts[:start], name], True
                break
    return changed


def _columns_used(tree: Node, columns: list[str]) -> list[str]:
    """All of them where a query may reach one without naming it."""
    named, tables, last = {"num_tokens"}, {TABLE}, set()
    for node in sandbox.nodes(tree):
        unnamed = node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        whole = node.get("ref_type") == "NATURAL" or node.get("type") in ("SHOW_REF", "PIVOT")
        if unnamed or whole or node.get("column_name_alias"):
            return columns
        if node.get("type") == "BASE_TABLE":
            tables.add(node["alias"].lower())
        parts = node.get("column_names", [])
        named |= {part.lower() for part in [*parts, *node.get("using_columns", [])]}
        last |= {part.lower() for part in parts[-1:]}
    # A table's own name stands for its whole row.
    return columns if tables & last else [one for one in columns if one.lower() in named]
