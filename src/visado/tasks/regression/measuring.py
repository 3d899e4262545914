"""How far is the value from the truth? A regression model's answers, and their tables and charts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from visado.errors import UndefinedError
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Series, Table
from visado.stats.estimate import z_score
from visado.stats.value_metrics import VALUE_METRICS, Readings
from visado.tasks.question import GROUPS_METHOD, Answers, Material, Question, require_labels
from visado.tasks.regression.numeric_labels import true_values
from visado.tasks.regression.quantities import quantities_of

MOST_ERRORS_DRAWN = 500
AGREEMENT = 0.95


class Measured(Answers[Readings]):
    """Its decisions are the values themselves."""

    def __init__(self, material: Material) -> None:
        self.material, self.decisions = material, quantities_of(material).values

    @property
    def truth(self) -> np.ndarray | None:
        return None if self.material.cases.labels is None else self._measured

    @cached_property
    def _measured(self) -> np.ndarray:
        cases = self.material.cases
        values = true_values(require_labels(self.material.name, cases), cases.ungradable)
        return values[self.material.cohort.first_case]

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Readings:
        """No error is the worst. An ungradable case is given the farther end of the other cases' truths."""
        if self.material.cohort.ungradable.all():
            raise UndefinedError("every case is ungradable")
        lowest, highest = np.nanmin(self._measured), np.nanmax(self._measured)
        return self._sample(np.where(self.decisions > (lowest + highest) / 2, lowest, highest), units)

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Readings, Readings]:
        return reference._sample(reference.decisions, units), self._sample(reference.decisions, units)

    def flips_in_words(self, before: Self) -> str:
        return f"by {np.abs(self.decisions - before.decisions)[self.flips(before)].mean():.3g} on average"

    def list_flips(self, before: Self, case_names: Sequence[str]) -> Table | None:
        old, new, cases = before.decisions, self.decisions, self.material.cohort.first_case
        moved = np.argsort(-np.abs(new - old), kind="stable")[: self.flips(before).sum()]
        rows = (
            [case_names[cases[at]], "" if self.truth is None else self.material.labels[at], old[at], new[at]]
            for at in moved[: display.MOST_CASES_LISTED]
        )
        columns = ["label", "reference", "candidate"]
        return display.listed_cases("Values that moved most", columns, rows, len(moved))

    def errors(self) -> np.ndarray:
        """An error as wide as the truths' range is a half."""
        distance = np.nan_to_num(np.abs(self.decisions - self._measured))
        graded = self._measured[~self.material.cohort.ungradable]
        return distance / (distance + ((np.ptp(graded) if len(graded) else 0) or 1))

    def misfits(self) -> np.ndarray:
        return self.errors()

    def name_of(self, decision: Any) -> str:
        return number(float(decision))

    def exhibits(self, judged: Readings, basis: str, case_names: Sequence[str]) -> Exhibits:
        found = {name: metric.estimate(judged) for name, metric in VALUE_METRICS.items()}
        rows = [{"figure": name, basis: display.cell(estimate)} for name, estimate in found.items()]
        graded = self._sample(self.decisions, ~self.material.cohort.ungradable)
        exhibits = Exhibits(
            answer=f"Its values are off by {number(found['mae'].value)} on average, over "
            f"{len(judged.errors)} images. RMSE is {number(found['rmse'].value)}.",
            tables=[display.records_table("Errors", rows)],
            worst=self._largest_errors(case_names),
        )
        if len(graded.errors) > 1:
            table, chart = _bland_altman(graded)
            exhibits.tables.append(table)
            exhibits.charts.append(chart)
        return exhibits

    def _sample(self, ungradable_are: np.ndarray, units: np.ndarray) -> Readings:
        measured = np.where(self.material.cohort.ungradable, ungradable_are, self._measured)
        sampling = self.material.sampling.select(units)
        return Readings(measured=measured[units], predicted=self.decisions[units], sampling=sampling)

    def _largest_errors(self, names: Sequence[str]) -> Table | None:
        errors, cases = np.nan_to_num(self.decisions - self._measured), self.material.cohort.first_case
        wrong = np.argsort(-np.abs(errors), kind="stable")[: np.count_nonzero(errors)]
        rows = (
            [names[cases[at]], self.material.labels[at], self.decisions[at], errors[at]]
            for at in wrong[: display.MOST_CASES_LISTED]
        )
        return display.listed_cases("Largest errors", ["truth", "value", "error"], rows, len(wrong))


def _bland_altman(graded: Readings) -> tuple[Table, Chart]:
    errors, means = graded.errors, (graded.measured + graded.predicted) / 2
    bias, reach = errors.mean(), z_score(AGREEMENT) * errors.std(ddof=1)
    lines = {"upper limit": bias + reach, "bias": bias, "lower limit": bias - reach}
    # Evenly through the errors in order, so that both extremes are drawn.
    steps = np.linspace(0, len(errors) - 1, min(len(errors), MOST_ERRORS_DRAWN)).round().astype(int)
    drawn = np.argsort(errors, kind="stable")[steps]
    name = "images" if len(drawn) == len(errors) else f"{len(drawn)} of the images"
    table = Table(
        title="Agreement with the truth",
        columns=["line", "value minus truth"],
        rows=[[line, level] for line, level in lines.items()],
        note="Bland and Altman's limits of agreement: the mean error, plus and minus 1.96 standard "
        f"deviations. {np.mean(np.abs(errors - bias) <= reach):.0%} of the {len(errors)} gradable images "
        "lie between them.",
    )
    return table, Chart(
        title="Bland-Altman plot",
        alt=f"Each image's error against the mean of its value and its truth. The bias is {number(bias)}, "
        f"and the limits of agreement are {number(bias - reach)} and {number(bias + reach)}.",
        x_label="mean of value and truth",
        y_label="value minus truth",
        series=[
            Series(name=name, x=means[drawn].tolist(), y=errors[drawn].tolist(), style="points"),
            *(Series(name=line, x=[means.min(), means.max()], y=[y, y]) for line, y in lines.items()),
        ],
    )


MEASURING = Question(
    VALUE_METRICS, ("mae", "rmse"), GROUPS_METHOD, Measured, of_decisions=False, can_flip=False
)
