"""Finds checks by the names of their modules, and imports only those that a plan uses."""

import pkgutil
from importlib import import_module
from types import ModuleType

from visado import checks
from visado.evidence.records import Findings
from visado.evidence.study import Study
from visado.plan.gate import Gate
from visado.plan.validate import require_known


def check_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(checks.__path__)]


def gate_type(check: str) -> type[Gate]:
    require_known("check", check, check_names())
    return _module(check).Gate


def findings_of(study: Study, gate: Gate) -> Findings:
    return study.findings(_module(gate.check).measure, gate)


def _module(check: str) -> ModuleType:
    return import_module(f"{checks.__name__}.{check}")
