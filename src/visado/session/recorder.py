"""What a user's own tests get: the cached predictions, and a way to record a gate."""

from collections.abc import Callable

import pandas as pd
import pytest

from visado.checks.check import Slice
from visado.checks.custom import CustomCheck
from visado.errors import VisadoError, some, unknown
from visado.evidence.runner import Runner
from visado.exhibits.parts import Figure
from visado.experiments.entries import REPORT, Entry
from visado.inference.passes import Source
from visado.session.recording import Recording
from visado.verdict import messages


class Recorder:
    def __init__(self, recording: Recording, test: str) -> None:
        self._recording, self._test = recording, test

    def record(
        self,
        gate: str,
        figure: str,
        estimate: float,
        low: float | None = None,
        high: float | None = None,
        slice: str | None = None,
    ) -> None:
        """Record a figure, and fail the test unless it passes. Without bounds it is judged as it is."""
        gates = {
            name: own
            for name, own in self._recording.store.plan.gates.items()
            if isinstance(own, CustomCheck)
        }
        if gate not in gates:
            raise VisadoError(unknown("custom gate", gate, gates))
        target = gates[gate]
        if not target.report_only and figure not in target.limited:
            raise VisadoError(f"gates.{gate}: {unknown('figure', figure, target.limited)}")
        named = target.named_slices(figure)
        if not target.report_only and (slice not in named if named else slice is not None):
            wanted = f"a `slice`, one of: {some(named)}" if named else "no `slice`: it has one limit"
            raise VisadoError(f"gates.{gate}: {figure} is recorded with {wanted}")
        if (low is not None and low > estimate) or (high is not None and high < estimate):
            raise VisadoError(f"gates.{gate}: the bounds of {figure} must lie on either side of its estimate")
        value = Figure(
            metric=figure,
            slice=slice,
            estimate=estimate,
            low=low,
            high=high,
            exact=low is None and high is None,
        )
        entry = Entry(gate, REPORT) if target.report_only else Entry(gate, figure, Slice(slice))
        result = self._recording.record(self._test, entry, value)
        if result.status != "PASS":
            pytest.fail(messages.with_detail(result), pytrace=False)


def predictions_of(runner: Runner) -> Callable[..., pd.DataFrame]:
    def predictions(dataset: str, reference: str | None = None) -> pd.DataFrame:
        """The cases joined to the outputs, in the rows and columns that the task gives."""
        plan = runner.plan
        if dataset not in plan.datasets:
            raise VisadoError(unknown("dataset", dataset, plan.datasets))
        if reference is not None and reference not in plan.references:
            raise VisadoError(unknown("reference", reference, plan.references))
        runner.load(source := Source(dataset, reference))
        cases = runner.cases(dataset)
        known = {"id": cases.ids, "label": cases.labels, "positive": cases.positive, "group": cases.groups}
        images = pd.DataFrame({name: values for name, values in known.items() if values is not None})
        return runner.store.outputs(source).joined(images, plan.model.classes)

    return predictions
