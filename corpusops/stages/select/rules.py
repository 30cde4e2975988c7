"""`where`, `repeat` and the mix's `by`: the types of their columns, and running them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from corpusops.errors import RecipeError
from corpusops.formats.curation import Verdicts
from corpusops.formats.facts import Expression, Sort, StoredType
from corpusops.reader.table.rows import Rows
from corpusops.recipe.conversion import TRUTH
from corpusops.recipe.curate import Mix
from corpusops.recipe.model import Recipe
from corpusops.stages.annotate.wanted import expressions_of, field_name, label_of, part_name
from corpusops.tables.arrays import as_type
from corpusops.tables.stored import Typing
from corpusops.tables.types import TEXT, arrow_type, plain_type, sort_of, stored_type
from corpusops.tables.written import written_type

_NUMBERS: list[Sort] = ["a number", "true or false"]
_ORDERED: list[Sort] = [*_NUMBERS, "a time"]
_NAMES: list[Sort] = ["text", *_ORDERED]
_GIVES: dict[str, list[Sort]] = {"where": ["true or false"], "repeat": _NUMBERS, "by": _NAMES}
Flags = NDArray[np.bool_]
Percentiles = Mapping[str, NDArray[np.float64]]


class Rule(Struct, frozen=True):
    label: str
    """Where the recipe has it."""
    expression: Expression
    types: dict[str, StoredType]
    """Of the columns that it names, but for the built-in ones."""
    sort: Sort
    """Of what it gives."""
    percentiles: "dict[str, list[Rule]]" = {}
    spellings: dict[str, str] = {}
    """The shares' names, where the recipe writes a value in another way: 1.50 for 1.5."""

    @property
    def facts(self) -> dict[str, str]:
        return _facts(self.expression)

    def evaluate(
        self, rows: Rows, verdicts: Verdicts, chosen: Flags, percentiles: Percentiles | None = None
    ) -> NDArray[np.float64]:
        """For each chosen document 1 or 0, or a number, and NaN for null."""
        values = self.values(rows, verdicts, chosen, percentiles)
        return np.asarray(values.cast(pa.float64(), safe=False).fill_null(np.nan))

    def names(self, rows: Rows, verdicts: Verdicts, chosen: Flags) -> pa.Array:
        """Equal values get equal texts."""
        names = _named(self.values(rows, verdicts, chosen))
        if not self.spellings:
            return names
        places = pc.index_in(names, pa.array(list(self.spellings), TEXT))
        return pc.coalesce(pa.array(self.spellings.values(), TEXT).take(places), names)

    def values(
        self, rows: Rows, verdicts: Verdicts, chosen: Flags, percentiles: Percentiles | None = None
    ) -> pa.Array:
        """Of the chosen documents. The others are not looked at, and so cannot fail it."""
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
        for name in self.percentiles:
            own = (percentiles or {}).get(name, np.full(len(rows), np.nan))
            columns[name] = pa.array(own, from_pandas=True)
        places = np.flatnonzero(chosen)
        if len(places) < len(rows):
            columns = {name: column.take(places) for name, column in columns.items()}
        values = evaluate(self.expression, self.label, columns, lambda row: rows.place(places[row]))
        return as_type(values, plain_type(values.type))


def rule_of(recipe: Recipe, source: str, key: str, types: dict[str, Typing]) -> Rule | None:
    """`types` are those of the source's facts."""
    expression = expressions_of(recipe, source).get(key)
    if expression is None:
        return None
    columns = {name: types[fact] for name, fact in _facts(expression).items()}
    rule, mix = bind(source, key, expression, columns), recipe.curate.mix
    return replace(rule, spellings=_spellings(mix, rule.sort)) if mix and key == "by" else rule


def bind(source: str, key: str, expression: Expression, columns: dict[str, Typing]) -> Rule:
    """Raises for a wrong function or type."""
    label = label_of(source, key)
    percentiles = {
        name: [
            _bound(f"{one.sql} in a percentile of {label}", one, columns, sorts)
            for one, sorts in zip(arguments, (_ORDERED, _NAMES), strict=False)
        ]
        for name, arguments in expression.percentiles.items()
    }
    return replace(
        _bound(label, expression, columns, _GIVES[key.split(".")[-1]]), percentiles=percentiles
    )


def _bound(
    label: str, expression: Expression, columns: dict[str, Typing], sorts: list[Sort]
) -> Rule:
    from corpusops.tables.evaluating import fitting_types

    own = {name: columns[name] for name in _facts(expression)}
    types, result = fitting_types(expression, label, own)
    sort = "a list or an object" if pa.types.is_interval(result) else sort_of(result)
    if sort not in sorts and not pa.types.is_null(result):
        raise RecipeError(f"{label} must give {', or '.join(sorts)}, and gives {sort}.")
    return Rule(label, expression, {name: stored_type(types[name]) for name in own}, sort)


def _named(values: pa.Array) -> pa.Array:
    """A number has one text whatever its type, so that 3.0 is 3."""
    names = as_type(values, TEXT)
    if pa.types.is_decimal(values.type) and values.type.scale:
        return pc.replace_substring_regex(names, r"^(-?\d+)\.0*$|(\.\d*[1-9])0+$", r"\1\2")
    return names


def _spellings(mix: Mix, sort: Sort) -> dict[str, str]:
    spelled: dict[str, str] = {}
    for name in sorted(mix.shares) if sort != "text" else ():
        text = pa.array([str(TRUTH.get(name.lower(), name))], TEXT)
        value = _named(as_type(text, written_type(text)))[0].as_py()
        if spelled.setdefault(value, name) != name:
            raise RecipeError(
                f"curate.mix.shares has {spelled[value]} and {name}, which are equal."
            )
    return {value: name for value, name in spelled.items() if value not in (name, None)}


def _facts(expression: Expression) -> dict[str, str]:
    """The fact behind each column that it names."""
    fields = {name: field_name(field) for name, field in expression.fields.items()}
    return fields | {name: part_name(part) for name, part in expression.parts.items()}
