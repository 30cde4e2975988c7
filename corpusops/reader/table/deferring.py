"""Rewriting a query so that it decodes `text` last, for the rows that are left.

DuckDB makes a column before it sorts, joins or samples. So a SELECT becomes two: the inner one
chooses the rows and gives their places, and the outer one decodes those.
"""

import copy

from corpusops.reader.table.rows import PLACES
from corpusops.tables.sandbox import TABLE, Connection, Node, nodes, parse

PLACED = "placed documents"
"""The table, with the column `PLACES` too."""
DECODE = "text_at"

_MANY_ROWS = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
_NOT_BY_ROW = {"WINDOW", "SUBQUERY", "LAMBDA", "STAR", "POSITIONAL_REFERENCE"}


def defer_text(connection: Connection, tree: Node, columns: list[str]) -> None:
    """The result may not bind, as where it aggregates, and may name its columns otherwise."""
    for node in list(nodes(tree)):
        if node.get("type") == "CONJUNCTION_AND":
            node["children"].sort(key=_has_text)
    if any(str(node.get("key")).lower() == TABLE for node in nodes(tree)):
        return
    for node in reversed(list(nodes(tree))):
        if node.get("type") == "SELECT_NODE" and (tables := _tables(node["from_table"])):
            _divide(connection, node, tables, columns)


def _divide(connection: Connection, select: Node, tables: list[Node], columns: list[str]) -> None:
    def parsed(query: str) -> Node:
        node: Node = parse(connection, query)["statements"][0]["node"]
        return node

    star, decode = parsed(f"select *, {DECODE}(place)")["select_list"]
    names = [one["alias"] or TABLE for one in tables]
    items = []
    for item in select["select_list"]:
        plain = all(item.get(key) == star[key] for key in star if "location" not in key)
        items += [_column(a, b) for a in names for b in columns] if plain else [item]
    if not (_has_text(items) and _only_chooses_rows(select | {"select_list": items}, names)):
        return
    outer = parsed(f"select {', '.join(f'#{at + 1}' for at in range(len(items)))} from (select 1)")
    for at, item in enumerate(items[:]):
        if _has_text(item) and not _NOT_BY_ROW & {one.get("class") for one in nodes(item)}:
            outer["select_list"][at] = copy.deepcopy(item)
        for one in [one for one in nodes(outer["select_list"][at]) if "column_names" in one]:
            (*owner, name), given = one["column_names"], _column(f"input {len(items)}")
            items.append(_column(*owner, PLACES if _has_text(one) else name))
            items[-1]["alias"] = given["column_names"][0]
            if _has_text(one):
                given = decode | {"arguments": [{"name": "", "expression": given}]}
            one.clear()
            one.update(given)
        outer["select_list"][at]["alias"] = item["alias"] or item.get("column_names", [""])[-1]
    for table, name in zip(tables, names, strict=True):
        table.update(alias=name, table_name=PLACED, qualified_name={"path": [PLACED]})
    outer["from_table"]["subquery"]["node"] = select | {"select_list": items}
    select.update(outer)


def _tables(source: Node) -> list[Node]:
    """Those of a FROM, if all are `documents` as it is."""
    if source["type"] == "JOIN" and source["ref_type"] != "NATURAL":
        left, right = _tables(source["left"]), _tables(source["right"])
        return left + right if left and right else []
    plain = source.get("table_name", "").lower() == TABLE and not source["column_name_alias"]
    return [source] if plain else []


def _only_chooses_rows(select: Node, tables: list[str]) -> bool:
    """Whether one more column, in its list and in its tables, would change nothing else."""
    grouped = select["group_expressions"] or select["aggregate_handling"] != "STANDARD_HANDLING"
    return (
        not grouped
        and not any(
            one.get("type") in ("DISTINCT_MODIFIER", "POSITIONAL_REFERENCE")
            or one.get("function_name", "").lower() in _MANY_ROWS
            or one.get("column_names", [""])[-1].lower() in map(str.lower, tables)
            for one in nodes(select)
        )
        and not any(one.get("class") == "STAR" for one in nodes(select["select_list"]))
    )


def _has_text(tree: object) -> bool:
    return any(one.get("column_names", [""])[-1].lower() == "text" for one in nodes(tree))


def _column(*parts: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [*parts], "alias": ""}
