"""The signal `expression`: what SQL asks of the text, so that only the answer is stored."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import msgspec
import pyarrow as pa

from corpusops.errors import RecipeError
from corpusops.formats.facts import Expression
from corpusops.signals.batches import Records
from corpusops.store.store import Store
from corpusops.tables.arrays import Column, as_type
from corpusops.tables.evaluating import AS_WRITTEN, Types, evaluate, fitting_types
from corpusops.tables.stored import Typing
from corpusops.tables.types import TEXT, is_list, plain_type


def prepare(store: Store, settings: str) -> Callable[[Records], Column]:
    expression, texts = msgspec.json.decode(settings, type=tuple[Expression, list[str]])
    label = f"The expression {expression.sql}"

    @cache
    def types_for(*typings: Typing) -> Types:
        named = dict(zip(expression.fields, typings, strict=True))
        return fitting_types(expression, label, named)[0]

    def answer(records: Records) -> Column:
        columns = {
            n: records.column(field, field in texts) for n, field in expression.fields.items()
        }
        for name, (values, _) in columns.items():
            if name.endswith(AS_WRITTEN) and not is_list(values.type):
                columns[name] = Column(as_type(values, TEXT), TEXT)
        types = types_for(*map(Typing.of, columns.values()))
        arrays = {name: as_type(one.values, types[name]) for name, one in columns.items()}
        arrays |= {name: records.built_in(name) for name in ("num_tokens", *expression.built_in)}
        values = evaluate(expression, label, arrays, records.place)
        # Only the whole source shows whether cells that spell numbers or times here are just text.
        for name, one in columns.items():
            if one.values.type == TEXT != types[name] and types[name] != pa.null():
                other = values
                with suppress(RecipeError):
                    other = evaluate(expression, label, arrays | {name: one.values}, records.place)
                if other.type == values.type and not _same(values, other):
                    raise RecipeError(
                        f"{label} depends on whether {name} is text. Write {name}::varchar, or "
                        f"its other type, as in {name}::double or {name}::timestamp."
                    )
        return Column(values, plain_type(values.type))

    return answer


def _same(one: pa.Array, other: pa.Array) -> bool:
    """As text, so that NaN equals NaN."""
    return bool(one.cast(TEXT).equals(other.cast(TEXT)))
