"""A source's `where` and `repeat`: the types of their columns, and running them."""

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import RecipeError
from corpusops.formats.curation import Verdicts
from corpusops.formats.facts import Expression, StoredType
from corpusops.reader.table.rows import Rows
from corpusops.recipe.model import Recipe
from corpusops.stages.annotate.wanted import expressions_of, field_name, part_name
from corpusops.tables.stored import Typing
from corpusops.tables.types import arrow_type, sort_of, stored_type

_GIVES = {"where": "true or false", "repeat": "a number"}


class Rule(Struct, frozen=True):
    label: str
    """Where the recipe has it."""
    expression: Expression
    types: dict[str, StoredType]
    """Of the columns that it names, but for the built-in ones."""

    @property
    def facts(self) -> dict[str, str]:
        return _facts(self.expression)

    def evaluate(
        self, rows: Rows, verdicts: Verdicts, chosen: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """For each chosen document 1 or 0, or a number, and NaN for null.

        The others are not looked at, and so cannot fail it.
        """
        from corpusops.tables.evaluating import evaluate

        columns = {
            name: pa.array(verdicts[name], pa.int64())
            if name == "duplicates"
            else rows.built_in(name)
            for name in ("num_tokens", *self.expression.built_in)
        }
        columns |= {
            name: rows.fact(fact, arrow_type(self.types[name])) for name, fact in self.facts.items()
        }
        places = np.flatnonzero(chosen)
        if len(places) < len(rows):
            columns = {name: column.take(places) for name, column in columns.items()}
        values = evaluate(self.expression, self.label, columns, lambda row: rows.place(places[row]))
        return np.asarray(values.cast(pa.float64(), safe=False).fill_null(np.nan))


def rule_of(recipe: Recipe, source: str, key: str, types: dict[str, Typing]) -> Rule | None:
    """`types` are those of the source's facts."""
    expression = expressions_of(source, recipe.sources[source]).get(key)
    if expression is None:
        return None
    return bind(
        source, key, expression, {name: types[fact] for name, fact in _facts(expression).items()}
    )


def bind(source: str, key: str, expression: Expression, columns: dict[str, Typing]) -> Rule:
    """Raises for a wrong function or type."""
    from corpusops.tables.evaluating import fitting_types

    label = f"sources.{source}.{key}"
    types, result = fitting_types(expression, label, columns)
    if sort_of(result) != _GIVES[key]:
        raise RecipeError(f"{label} must give {_GIVES[key]}, and gives {sort_of(result)}.")
    return Rule(label, expression, {name: stored_type(kind) for name, kind in types.items()})


def _facts(expression: Expression) -> dict[str, str]:
    """The fact behind each column that it names."""
    fields = {name: field_name(field) for name, field in expression.fields.items()}
    return fields | {name: part_name(part) for name, part in expression.parts.items()}
