"""Which test judges which entry."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from visado.checks.check import Check
from visado.plan.schema import Plan

Test = Callable[..., None]
T = TypeVar("T", bound=Test)


@dataclass(frozen=True)
class Mark:
    figures: tuple[str, ...]
    when: Callable[[Any, Plan], object] | None

    def fits(self, gate: Check, figure: str, plan: Plan) -> bool:
        return (figure in self.figures or not self.figures) and (not self.when or bool(self.when(gate, plan)))


def judges(*figures: str, when: Callable[[Any, Plan], object] | None = None) -> Callable[[T], T]:
    """Runs a test for each entry of these figures, or of any, in the gates that `when(gate, plan)` picks.

    In a check's module of experiments, an entry goes to the first test that fits it.
    """

    def mark(test: T) -> T:
        vars(test)["visado_mark"] = Mark(figures, when)
        return test

    return mark


def mark_of(test: object) -> Mark | None:
    return getattr(test, "visado_mark", None)


def module_of(check: type[Check]) -> ModuleType:
    return import_module(check.experiments or check.__module__)


def experiment_of(gate: Check, figure: str, plan: Plan) -> Test | None:
    """None for a custom gate, whose tests are the user's own."""
    return next(
        (test for mark, test in _marked(module_of(type(gate))) if mark.fits(gate, figure, plan)), None
    )


@cache
def _marked(module: ModuleType) -> list[tuple[Mark, Test]]:
    return [(mark, test) for test in vars(module).values() if isinstance(mark := mark_of(test), Mark)]
