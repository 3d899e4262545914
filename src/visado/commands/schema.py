"""Print the JSON Schema of a plan, for editors."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(options: Namespace) -> int:
    print(json.dumps(plan_schema(), indent=1))
    return 0


def plan_schema() -> dict[str, Any]:
    from visado.judging.registry import check_names, gate_type
    from visado.plan.schema import Plan, Preprocess

    schema = Plan.model_json_schema()
    definitions = schema["$defs"]
    del definitions["Gate"]
    for check in check_names():
        own = gate_type(check).model_json_schema()
        definitions |= own.pop("$defs", {})
        own["properties"]["check"] |= {"const": check, "default": check}
        own["required"] = own.get("required", []) + ([] if check == "metrics" else ["check"])
        definitions[check] = own | {"title": check, "description": gate_type(check).question}
    schema["properties"]["gates"]["additionalProperties"] = {
        "anyOf": [{"$ref": f"#/$defs/{c}"} for c in check_names()]
    }
    # A reference restates only what differs, so none of its preprocessing is required.
    definitions["Reference"]["properties"]["preprocess"] = Preprocess.model_json_schema() | {"required": []}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "visado plan"}
