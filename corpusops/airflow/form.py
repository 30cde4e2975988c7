"""The trigger form, which fills in a run's conf.

Fields are plain text, which `plan` parses. Airflow's own number and JSON fields change what is
typed without a word: 4,096 becomes 1.
"""

import json
from collections.abc import Sequence
from typing import get_args

from airflow.sdk import Param

from corpusops.airflow.buttons import OVERRIDE
from corpusops.recipe.model import Mode, Recipe

_IN_A_BACKFILL = f'in a backfill, only with "{OVERRIDE}"'
_RUN = f"Options ({_IN_A_BACKFILL})"
_TRIAL = f"Trial, which moves neither latest nor a date ({_IN_A_BACKFILL})"


def form_fields(recipe: Recipe, cap: int) -> dict[str, Param]:
    """Defaults are empty: a value copied from a recipe that is then edited would make a trial."""
    workers, blocks = recipe.airflow.workers, recipe.blocks
    fields = {
        "workers": _text(
            "Workers",
            f"How many ingest tasks share the work. Empty: {workers}. At most {cap} run at once.",
            ["1", "4", "16"],
        ),
        "date": _text(
            "Date",
            "The UTC day to build, as YYYY-MM-DD. Empty: the last whole day of the run's "
            "interval, or yesterday. Leave it empty in a backfill.",
        ),
        "redo": _switch("Redo all work", "Tokenize and index everything again."),
        "accept": _switch(
            "Accept failed checks",
            "Publish even if the version fails one of the recipe's checks. Off: it is held.",
        ),
        "select": _selection(recipe),
        "block_size": _text(
            "Block size", f"Tokens in a block. Empty: {blocks.size}.", ["512", "4096"], _TRIAL
        ),
        "mode": Param(
            None,
            "How blocks treat document boundaries.",
            title="Block mode",
            type=["string", "null"],
            enum=[None, *get_args(Mode)],
            values_display={"null": f"As in the recipe ({blocks.mode})"},
            section=_TRIAL,
        ),
    }
    if mix := recipe.curate.mix:
        usual = f"{mix.tokens:,}" if mix.tokens else "the largest that repeats nothing"
        help = f"The tokens of the mix, as 3e9. Empty: {usual}."
        fields["tokens"] = _text("Token budget", help, ["1e6", "3e9"], _TRIAL)
    return fields


def _text(
    title: str, help: str, examples: Sequence[str] = (), section: str = _RUN, kind: str = "number"
) -> Param:
    # With `examples`, the UI draws a field of the first type, and the API still takes the others.
    kinds = ["string", kind, "null"]
    return Param(None, help, title=title, type=kinds, examples=list(examples), section=section)


def _switch(title: str, help: str) -> Param:
    return Param(False, help, title=title, type="boolean", section=_RUN)


def _selection(recipe: Recipe) -> Param:
    layouts = {name: source.layout for name, source in recipe.sources.items() if source.layout}
    examples = [json.dumps({name: [0, *[None] * len(one[1:])]}) for name, one in layouts.items()]
    help = "For sources with a template, of which this recipe has none."
    if layouts:
        sizes = "; ".join(f"{name} has the layout {layout}" for name, layout in layouts.items())
        help = f"For each level: an index, a list, or null for all, as {examples[0]}. {sizes}."
    return _text("Cluster selection", help, examples, _TRIAL, "object")
