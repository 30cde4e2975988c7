"""The recipe's JSON Schema, for editors. `python -m corpusops.recipe.schema` prints it."""

import json
from typing import Any

import msgspec

from corpusops.recipe.conversion import NUMBER, SHORTHANDS, TRUTH
from corpusops.recipe.model import Recipe

Schema = dict[str, Any]

_NOTES = ("description", "default")


def recipe_schema() -> Schema:
    """What the types say, widened by the shorthands that the loader takes."""
    structs = msgspec.json.schema(Recipe)["$defs"]
    for struct in structs.values():
        struct["properties"] = {key: _widened(one) for key, one in struct["properties"].items()}
    for kind in SHORTHANDS:
        structs[kind.__name__]["type"] = ["object", "string"]
    for name in ("BlockSettings", "Airflow", "Curate", "Checks"):
        structs[name]["type"] = ["object", "null"]
    recipe = structs.pop("Recipe")
    structs["Source"]["anyOf"] = [{"required": ["files"]}, {"required": ["template", "layout"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **recipe, "$defs": structs}


def _widened(schema: Schema) -> Schema:
    """An editor types a scalar by its look, where the loader goes by its key."""
    notes = {key: value for key, value in schema.items() if key in _NOTES}
    rules = {key: value for key, value in schema.items() if key not in _NOTES}
    for key in ("items", "additionalProperties"):
        if key in rules:
            rules[key] = _widened(rules[key])
    if "anyOf" in rules:
        rules["anyOf"] = [_widened(option) for option in rules["anyOf"]]
    if rules.get("type") in ("integer", "number"):
        rules |= {"type": [rules["type"], "string"], "pattern": f"^{NUMBER}$"}
    elif rules.get("type") == "boolean":
        words = [spelled(word) for word in TRUTH for spelled in (str.lower, str.title, str.upper)]
        rules = {"enum": [True, False, *words]}
    elif rules.get("type") == "string" and "format" not in rules:
        rules["type"] = ["string", "number", "boolean"]
    return notes | rules


if __name__ == "__main__":
    print(json.dumps(recipe_schema(), indent=2))
