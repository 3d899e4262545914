"""What a user's own tests get: the cached predictions, and a way to record a gate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd
import pytest

from visado.checks import custom
from visado.errors import VisadoError, unknown
from visado.evidence.records import Figure, Findings
from visado.evidence.study import Study
from visado.tasks.classification.probabilities import Probabilities
from visado.verdict import messages
from visado.verdict.entries import REPORT, Entry

if TYPE_CHECKING:
    from visado.session.run import PlanRun


class Recorder:
    def __init__(self, run: PlanRun, test: str) -> None:
        self._run, self._test = run, test

    def record(
        self, gate: str, figure: str, estimate: float, low: float | None = None, high: float | None = None
    ) -> None:
        """Record a figure, and fail the test unless it passes. Without bounds it is judged as it is."""
        gates = {
            name: known
            for name, known in self._run.study.plan.gates.items()
            if isinstance(known, custom.Gate)
        }
        if gate not in gates:
            raise VisadoError(unknown("custom gate", gate, gates))
        target = gates[gate]
        if not target.report_only and figure not in target.limited:
            raise VisadoError(f"gates.{gate}: {unknown('figure', figure, target.limited)}")
        recorded = self._run.study.observations.setdefault(target.key, {})
        if figure in recorded:
            raise VisadoError(f"gates.{gate}: {figure} was recorded twice; record each figure once")
        if (low is not None and low > estimate) or (high is not None and high < estimate):
            raise VisadoError(f"gates.{gate}: the bounds of {figure} must lie on either side of its estimate")
        value = Figure(
            metric=figure, estimate=estimate, low=low, high=high, exact=low is None and high is None
        )
        recorded[figure] = value.model_dump(include={"estimate", "low", "high", "exact"})
        entry = Entry(gate, REPORT if target.report_only else figure)
        result = self._run.judge(self._test, entry, Findings(figures=[value]))
        if result.status != "PASS":
            pytest.fail(messages.with_detail(result), pytrace=False)


def predictions_of(study: Study) -> Callable[..., pd.DataFrame]:
    def predictions(dataset: str, reference: str | None = None) -> pd.DataFrame:
        """One row per image for a classifier. One per detection for a detector, with a blank row for none."""
        if dataset not in study.plan.datasets:
            raise VisadoError(unknown("dataset", dataset, study.plan.datasets))
        if reference is not None and reference not in study.plan.references:
            raise VisadoError(unknown("reference", reference, study.plan.references))
        cases, outputs, classes = (
            study.cases(dataset),
            study.outputs(dataset, reference),
            study.plan.model.classes,
        )
        known = {"id": cases.ids, "label": cases.labels, "positive": cases.positive, "group": cases.groups}
        images = pd.DataFrame({name: values for name, values in known.items() if values is not None})
        if isinstance(outputs, Probabilities):
            columns = [f"{name}_probability" if name in images else name for name in classes]
            return images.join(pd.DataFrame(outputs.values, columns=columns))
        found = pd.DataFrame(
            {"class": pd.Index(classes)[outputs.label], "score": outputs.score}, outputs.case
        )
        if outputs.box is not None:
            found[["x1", "y1", "x2", "y2"]] = outputs.box
        return images.join(found).reset_index(drop=True)

    return predictions
