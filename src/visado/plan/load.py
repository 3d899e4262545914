"""From a TOML file to typed values."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import tomli_w
from pydantic import ValidationError

from visado.errors import PlanError, unknown
from visado.plan.class_names import distinct
from visado.plan.fields import REDACTED, Section
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan

MAX_PLAN_BYTES = 5_000_000
MAX_DEPTH = 20
TOO_DEEP = f"its tables and lists nest more than {MAX_DEPTH} deep; is this the right file?"

Document = dict[str, Any]
T = TypeVar("T", bound=Section)


def read_document(path: Path) -> Document:
    try:
        if path.stat().st_size > MAX_PLAN_BYTES:
            raise PlanError(f"a plan is at most {MAX_PLAN_BYTES // 10**6} MB; is this the right file?")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise PlanError(TOO_DEEP) from None
    except UnicodeDecodeError:
        raise PlanError("the file is not UTF-8; save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise PlanError(
            f"not valid TOML: {error}. Text takes straight quotes, numbers a decimal point, "
            "and paths forward slashes."
        ) from None
    except OSError as error:
        raise PlanError(f"cannot be read: {error.strerror}") from None
    if _is_deeper(document, MAX_DEPTH):
        raise PlanError(TOO_DEEP)
    return document


def _is_deeper(value: Any, depth: int) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < 0 or any(_is_deeper(part, depth - 1) for part in parts)


def parse_without_gates(
    document: Document, folder: Path | None = None, complete: Callable[[Any], ModelSpec] = lambda spec: spec
) -> Plan:
    """A gate's keys are its check's. `complete` adds what a model's metadata says."""
    if "visado" not in document:
        raise PlanError("there is no [visado] table; add that line to make this file a plan")
    plan = parse_section(Plan, _with_inheritance(document) | {"gates": {}}, folder)

    def whole(stated: ModelSpec) -> ModelSpec:
        spec = complete(stated)
        names = distinct(spec.classes)
        return spec if names == spec.classes else spec.model_copy(update={"classes": names})

    model = whole(plan.model)
    references = {}
    for name, stated in plan.references.items():
        reference = whole(stated)
        silent = {key: getattr(model, key) for key in ("classes", "output") if not getattr(reference, key)}
        references[name] = reference.model_copy(update=silent)
    return plan.model_copy(update={"model": model, "references": references})


def redacted_toml(plan: Plan) -> str:
    """The plan with every default spelled out, and without paths, image names or addresses."""
    document = plan.model_dump(mode="json", exclude_none=True)
    for dataset in document["datasets"].values():
        dataset["exclude"] = {f"image-{n}": REDACTED for n in range(1, len(dataset["exclude"]) + 1)}
    for rule in document["rules"].values():
        if "fitted_on" in rule:
            rule["fitted_on"] = "0" * 12  # With stored predictions it derives from ids.
    return tomli_w.dumps(document)


def _with_inheritance(document: Document) -> Document:
    model = as_table(document.get("model", {}), "model")
    references = {}
    for name, table in as_table(document.get("references", {}), "references").items():
        own = as_table(table, f"references.{name}")
        references[name] = {key: value for key, value in model.items() if key != "path"} | own
        if "preprocess" in model and "preprocess" in own:
            inherited = as_table(model["preprocess"], "model.preprocess")
            references[name]["preprocess"] = inherited | as_table(own["preprocess"], f"references.{name}")
    return document | {"references": references}


def as_table(value: Any, name: str) -> Document:
    if not isinstance(value, dict):
        raise PlanError(f"{name}: must be a table, written [{name}]")
    return value


def parse_section(kind: type[T], table: Document, folder: Path | None, prefix: list[str] | None = None) -> T:
    try:
        return kind.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        faults = [(_keys(table, fault), fault) for fault in error.errors()]
    # A union reports once per branch. The branch that got furthest is the one the user meant.
    first = faults[0][0]
    keys, fault = max((pair for pair in faults if pair[0][: len(first)] == first), key=lambda p: len(p[0]))
    raise PlanError(f"{'.'.join((prefix or []) + keys) or 'top level'}: {_explain(fault)}")


def _keys(table: Any, fault: Any) -> list[str]:
    """The keys down to a fault, without the names that pydantic gives to the branches of a union."""
    keys = []
    for part in fault["loc"]:
        if isinstance(table, dict) and part in table:
            keys.append(part)
            table = table[part]
    return keys


def _explain(fault: Any) -> str:
    match fault["type"]:
        case "value_error":
            return str(fault["ctx"]["error"])
        case "literal_error":
            return unknown("value", str(fault["input"]), re.findall("'(.*?)'", fault["ctx"]["expected"]))
        case "missing":
            last = fault["loc"][-1]
            return f"`{last}` is required" if isinstance(last, str) else "the list is too short"
        case "tuple_type" | "list_type":
            return f"must be a list, such as [{fault['input']!r}]"
        case "dict_type" | "model_type":
            return f"must be a table, such as {{ key = value }}, not {fault['input']!r}"
    return f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
