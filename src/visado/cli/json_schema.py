"""The plan's JSON Schema, from the same classes that read a plan."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from visado.checks.check import Check
from visado.checks.planning import check_type
from visado.checks.shipped import SHIPPED
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.tasks.registry import TASKS

Schema = dict[str, Any]


class ForToml(GenerateJsonSchema):
    """TOML has no null, and editors know neither `prefixItems` nor the format "path"."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Schema:
        described = super().default_schema(schema)
        if described.get("default") in (None, ""):
            described.pop("default", None)
        return described

    def tuple_schema(self, schema: Any) -> Schema:
        described = super().tuple_schema(schema)
        if "prefixItems" in described:  # The entries of a plan's tuples are all of one type.
            described["items"] = described.pop("prefixItems")[0]
        return described

    def generate_inner(self, schema: Any) -> Schema:
        return {key: value for key, value in super().generate_inner(schema).items() if key != "format"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def plan_schema() -> Schema:
    schema = Plan.model_json_schema(schema_generator=ForToml)
    definitions = schema["$defs"]
    definitions["limit"] = definitions.pop("Gate")["properties"]["min"]["additionalProperties"]
    for check in SHIPPED:
        own = _gate_schema(check)
        definitions |= own.pop("$defs", {}) | {f"gate-{check}": own}
    schema["properties"]["gates"]["additionalProperties"] = {
        "anyOf": [{"$ref": f"#/$defs/gate-{check}"} for check in SHIPPED]
    }
    # A reference restates only what differs, so none of its preprocessing is required.
    optional = {key: value for key, value in definitions["Preprocess"].items() if key != "required"}
    definitions["Reference"]["properties"]["preprocess"] = optional
    return {"$schema": ForToml.schema_dialect, **schema, "title": "visado plan"}


def _gate_schema(check: str) -> Schema:
    kind = check_type(SHIPPED, check)
    schema = kind.model_json_schema(schema_generator=ForToml)
    keys = schema["properties"]
    if keys["check"].pop("default") != check:
        schema["required"] = [*schema.get("required", ()), "check"]
    keys["check"] |= {"enum": [check], "description": kind.question}
    if figures := _figures(kind):
        limits = {
            "properties": {name: {"$ref": "#/$defs/limit"} for name in figures},
            "additionalProperties": False,
        }
        keys["min"] |= limits
        keys["max"] |= limits
    return schema | {"title": check, "description": kind.question}


def _figures(kind: type[Check]) -> list[str]:
    """Those that it has for any task. None where users name their own."""
    gate = kind.model_construct(dataset="any", rule=None, against="any")
    datasets = {"any": Dataset.model_construct()}
    models = (
        ModelSpec.model_construct(task=task.name, output=task.layouts[0], abstain="any") for task in TASKS
    )
    plans = (Plan.model_construct(model=model, datasets=datasets) for model in models)
    return sorted({figure for plan in plans for figure in gate.figures(plan)})
