"""The trigger form, which fills in a run's conf.

Fields are plain text, which `plan` parses. Airflow's own number and JSON fields change what is
typed without a word: 4,096 becomes 1.
"""

import json
from typing import get_args

from airflow.sdk import Param

from corpusops.airflow.buttons import OVERRIDE
from corpusops.airflow.conf import FIELDS
from corpusops.recipe.model import Mode, Recipe

_IN_A_BACKFILL = f' (in a backfill, only with "{OVERRIDE}")'


def form_fields(recipe: Recipe, cap: int) -> dict[str, Param]:
    """Defaults are empty: a value copied from a recipe that is then edited would make a trial."""
    workers, blocks = recipe.airflow.workers, recipe.blocks
    # Only a cron schedule can be backfilled.
    caveat = _IN_A_BACKFILL if isinstance(recipe.airflow.schedule, str) else ""
    usual, trial = f"Options{caveat}", f"Trial, which moves neither latest nor a date{caveat}"
    fields = {
        "workers": _text(
            f"How many ingest tasks share the work. Empty: {workers}. At most {cap} run at once.",
            ["1", "4", "16"],
            usual,
        ),
        "date": _text(
            "The UTC day to build, as YYYY-MM-DD. Empty: the last whole day of the run's "
            "interval, or yesterday. Leave it empty in a backfill.",
            [],
            usual,
        ),
        "redo": _switch("Tokenize and index everything again.", usual),
        "accept": _switch(
            "Publish this one version even if it fails a check. A rerun is checked again.",
            usual,
        ),
        "tag": _text(
            "A name that opens the version. One that exists is not moved.", ["strict"], usual
        ),
        "select": _selection(recipe, trial),
        "block_size": _text(f"Tokens in a block. Empty: {blocks.size}.", ["512", "4096"], trial),
        "mode": Param(
            None,
            "How blocks treat document boundaries.",
            type=["string", "null"],
            enum=[None, *get_args(Mode)],
            values_display={"null": f"As in the recipe ({blocks.mode})"},
            section=trial,
        ),
    }
    if mix := recipe.curate.mix:
        budget = f"{mix.tokens:,}" if mix.tokens else "the largest that repeats nothing"
        help = f"The tokens of the mix, as 3e9. Empty: {budget}."
        fields["tokens"] = _text(help, ["1e6", "3e9"], trial)
        shares = json.dumps(mix.shares, ensure_ascii=False)
        help = "As JSON, in place of all the recipe's shares. Empty: the recipe's."
        fields["shares"] = _text(help, [shares], trial, "object")
    for key, field in fields.items():
        field.schema["title"] = FIELDS[key][0]
    return fields


def _text(help: str, examples: list[str], section: str, kind: str = "number") -> Param:
    # With `examples`, the UI draws a field of the first type, and the API still takes the others.
    kinds = ["string", kind, "null"]
    return Param(None, help, type=kinds, examples=examples, section=section)


def _switch(help: str, section: str) -> Param:
    return Param(False, help, type="boolean", section=section)


def _selection(recipe: Recipe, section: str) -> Param:
    layouts = {name: source.layout for name, source in recipe.sources.items() if source.layout}
    examples = [json.dumps({name: [0, *[None] * len(one[1:])]}) for name, one in layouts.items()]
    help = "For sources with a template, of which this recipe has none."
    if layouts:
        sizes = "; ".join(f"{name} has the layout {layout}" for name, layout in layouts.items())
        help = f"For each level: an index, a list, or null for all, as {examples[0]}. {sizes}."
    return _text(help, examples, section, "object")
