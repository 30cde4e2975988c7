"""A score that is a group of columns: one stored struct, whose members go by dotted names."""

import pyarrow as pa


def members(name: str, kind: pa.DataType) -> dict[str, pa.DataType]:
    """The columns that a value of this type amounts to, at any depth."""
    if not pa.types.is_struct(kind):
        return {name: kind}
    inner = (members(f"{name}.{one.name}", one.type) for one in kind)
    return {key: value for own in inner for key, value in own.items()}


def member(values: pa.Array, name: str) -> pa.Array:
    """What `name` means, which starts with the score's own. All null where there is none such."""
    table = pa.table({name.partition(".")[0]: values})
    while name not in table.column_names and any(map(pa.types.is_struct, table.schema.types)):
        table = table.select([one for one in table.column_names if name.startswith(one)]).flatten()
    return table[name].combine_chunks() if name in table.column_names else pa.nulls(len(values))


def member_type(kind: pa.DataType, name: str) -> pa.DataType:
    return member(pa.nulls(0, kind), name).type
