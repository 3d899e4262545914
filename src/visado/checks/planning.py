"""A whole plan: its gates as checks, and what it needs computed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from visado.checks.check import Check, checks_of
from visado.checks.common.standing import seen_before
from visado.evidence.runner import Needs
from visado.inference.passes import Source
from visado.plan.load import Document, as_table, parse_section, parse_without_gates
from visado.plan.model_spec import ModelSpec
from visado.plan.schema import Plan
from visado.plan.validate import located, require_known

Checks = Mapping[str, type[Check] | str]  # By the value of `check`: the class, or "module:Class".


def check_type(checks: Checks, name: str) -> type[Check]:
    require_known("check", name, checks)
    kind = checks[name]
    return resolve_name(kind) if isinstance(kind, str) else kind


def parse_plan(
    document: Document,
    checks: Checks,
    folder: Path | None = None,
    complete: Callable[[Any], ModelSpec] = lambda spec: spec,
) -> Plan:
    plan = parse_without_gates(document, folder, complete)
    tables = as_table(document.get("gates", {}), "gates")
    gates = {name: _parse_gate(name, table, plan, checks) for name, table in tables.items()}
    return plan.model_copy(update={"gates": gates})


def needs_of(plan: Plan) -> dict[str, Needs]:
    needs = {
        name: Needs(columns=list(dataset.subgroups), labels=dataset.is_binary)
        for name, dataset in plan.datasets.items()
    }
    gates = [gate for gate in checks_of(plan).values() if gate.dataset]
    calibrated_on = [rule.calibrate.on for rule in plan.rules.values() if rule.calibrate]
    for name in calibrated_on:
        needs[name].labels = True
    for name in {*calibrated_on, *(gate.dataset for gate in gates if gate.needs_outputs)}:
        needs[name].sources.append(Source(name))
        for other in seen_before(plan, name):
            needs[name].fingerprints = needs[other].fingerprints = True
    for gate in gates:
        own = needs[gate.dataset]
        references = (Source(gate.dataset, reference) for reference in gate.references())
        own.sources = list(dict.fromkeys([*own.sources, *references]))
        own.columns = list(dict.fromkeys([*own.columns, *gate.columns()]))
        own.as_run.append(gate.as_run)
        own.labels |= gate.needs_labels
        for name in gate.fingerprinted():
            needs[name].fingerprints = True
    return needs


def _parse_gate(name: str, table: Any, plan: Plan, checks: Checks) -> Check:
    keys = as_table(table, f"gates.{name}")
    with located(f"gates.{name}"):
        if "name" in keys:
            raise ValueError("unknown key 'name'; the table's header names the gate")
        kind = check_type(checks, str(keys.get("check", "metrics")))
        dataset = keys.get("dataset") or kind.default_dataset(plan)
    return parse_section(kind, keys | {"name": name, "dataset": dataset}, None, ["gates", name])
