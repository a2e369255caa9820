"""Checks an order against a JSON Schema."""

from typing import Any

from jsonschema import Draft202012Validator

_LINE = {
    "type": "object",
    "required": ["sku", "count"],
    "properties": {
        "sku": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]+$"},
        "count": {"type": "integer", "minimum": 1},
    },
    "additionalProperties": False,
}
VALIDATOR = Draft202012Validator(
    {
        "$defs": {"line": _LINE},
        "type": "object",
        "properties": {"currency": {"enum": ["EUR", "USD"]}, "lines": {"items": {"$ref": "#/$defs/line"}}},
    }
)

PARAMETERS = {"currency": "GBP", "lines": [{"sku": f"AB-{n}", "count": n} for n in range(12)]}


def main(args: dict[str, Any]) -> dict[str, Any]:
    return {"problems": sorted(error.json_path for error in VALIDATOR.iter_errors(args))}


def is_right(answer: dict[str, Any]) -> bool:
    return answer == {"problems": ["$.currency", "$.lines[0].count"]}
