"""DuckDB with no way to a file or the network, and its parser."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import duckdb
import pyarrow as pa

from corpusops.limits import limited
from corpusops.storage.cores import available_cores
from corpusops.storage.process import PerProcess

Connection = duckdb.DuckDBPyConnection
SqlError = duckdb.Error
NO_ROOM = duckdb.OutOfMemoryException, duckdb.IOException
BinderError, CatalogError = duckdb.BinderException, duckdb.CatalogException
Node = dict[str, Any]

TABLE = "documents"
MEMORY_PER_THREAD = 2**30


def connect(threads: int | None = None, spill: str = "", memory: int = 0) -> Connection:
    """What does not fit its memory goes to the folder `spill`, or with no such folder fails.

    A query can read that folder, so give it a TemporaryDirectory of its own.
    """
    threads = threads or available_cores()
    config: dict[str, Any] = {"threads": threads, "temp_directory": spill}
    config |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config=config)
    if spill:
        # DuckDB's own limit is most of the memory of the machine, or of the container.
        most = _call(connection, "parse_formatted_bytes(current_setting(?))", "memory_limit")
        connection.execute(
            f"set memory_limit = '{min(memory or threads * MEMORY_PER_THREAD, int(most))}B'"
        )
    # The machine's own zone must not change a version.
    connection.execute("set global TimeZone = 'UTC'")
    connection.execute("set enable_external_access = false; set lock_configuration = true")
    return connection


def evaluate(query: str, table: pa.Table, label: str) -> pa.Table:
    """A SELECT over `table` as `documents`, on one thread and within the limits on time and memory.

    Raises RecipeError with `label` past a limit, and SqlError for a query that fails.
    """
    # Pickling a slice of a table would copy the whole table.
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return limited(label, _evaluate, query, sink.getvalue())


_evaluating = PerProcess(lambda: connect(threads=1))


def _evaluate(query: str, content: pa.Buffer) -> pa.Table:
    table = pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    with _evaluating().cursor() as connection:
        # Given the table itself, DuckDB would leave filters to Arrow, which has other rules.
        connection.register(TABLE, Stream(table.schema, table.to_batches))
        try:
            return connection.sql(query).to_arrow_table()
        except duckdb.OutOfMemoryException:
            raise MemoryError from None


class Stream:
    """A table that is made batch by batch, anew for each time that a query goes through it."""

    def __init__(self, schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        self._schema, self._batches = schema, batches
        self.failure: Exception | None = None
        """What making a batch raised, of which DuckDB keeps only the text."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._watched()).__arrow_c_stream__()

    def _watched(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._batches()
        except Exception as error:
            self.failure = error
            raise


def parse(connection: Connection, query: str) -> Node:
    """The tree of one SELECT. ValueError says what is wrong with anything else."""
    tree: Node = json.loads(_call(connection, "json_serialize_sql(?)", query))
    if tree["error"]:
        other = tree["error_type"] == "not implemented"
        raise ValueError("this is another kind of statement" if other else tree["error_message"])
    if len(tree["statements"]) != 1:
        raise ValueError("expected one statement")
    return tree


def unparse(connection: Connection, tree: Node) -> str:
    return _call(connection, "json_deserialize_sql(?)", json.dumps(tree))


def nodes(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if type(tree) is list else ():
        yield from nodes(child)


def spell_out_methods(tree: Node) -> None:
    """Make a.b.upper() into upper(a.b), so that every column is named by a column reference."""
    for node in list(nodes(tree)):
        if node.get("class") == "FUNCTION":
            *owner, name = node["qualified_name"]["path"]
            if owner and owner != ["main"]:
                column = {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": owner}
                node["arguments"].insert(0, {"name": "", "expression": column | {"alias": ""}})
                node.update(schema="", catalog="", qualified_name={"path": [name]})


def reason_of(error: Exception) -> str:
    """DuckDB's message, without the lines that quote a query that the user did not write."""
    return " ".join(str(error).partition("\n\nLINE ")[0].split())


def _call(connection: Connection, call: str, text: str) -> str:
    return str(connection.execute(f"select {call}", [text]).fetchall()[0][0])
