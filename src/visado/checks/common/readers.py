"""Every reader of a dataset, beside the model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from visado.checks.check import checks_of
from visado.checks.common.bases import QuestionCheck
from visado.errors import DataError
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Series, Table
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.stats.flag_metrics import FLAG_METRICS, Flags

MOST_CHARTS = 8
READER_FIGURES = ("sensitivity", "specificity")
ON_GRADABLE = "On the gradable cases. An image that a reader could not grade counts as right for that reader."
Screenings = Mapping[str, Flags]


def readers_of(plan: Plan, dataset: str) -> list[Source]:
    """All but those whom the plan compares with only on other datasets."""
    compared_on: dict[str, set[str]] = {}
    for gate in checks_of(plan).values():
        for name in gate.references():
            compared_on.setdefault(name, set()).add(gate.dataset)
    readers = (name for name, reference in plan.references.items() if reference.decisions is not None)
    return [Source(dataset, name) for name in readers if dataset in compared_on.get(name, {dataset})]


def add_readers(exhibits: Exhibits, store: Store, gate: QuestionCheck) -> None:
    if (given := gate.answers(store)).truth is None:
        return
    model, readers = given.screenings(), {}
    for source in readers_of(store.plan, gate.dataset):
        with suppress(DataError):  # One who gave only 0 and 1 has no classes.
            readers[str(source.reference)] = gate.answers(store, source).screenings()
    limits = (*gate.min.values(), *gate.max.values())
    named = {name for limit in limits if isinstance(limit, dict) for name in limit}
    exhibits.tables.append(_table(model, readers))
    exhibits.charts += _charts(
        sorted(model, key=lambda name: name not in named)[:MOST_CHARTS], model, readers
    )


def _table(model: Screenings, readers: Mapping[str, Screenings]) -> Table:
    rows = [
        {"who": f"{name}: {who}" if name else who}
        | own[name].counts(None)
        | {key: display.cell(FLAG_METRICS[key].estimate(own[name])) for key in READER_FIGURES}
        for name in model
        for who, own in (("the model", model), *readers.items())
    ]
    return display.records_table("The model and the readers", rows, ON_GRADABLE)


def _charts(names: list[str], model: Screenings, readers: Mapping[str, Screenings]) -> Iterator[Chart]:
    for name in names:
        own = model[name]
        points = [
            _point(who, each[name]) for who, each in (("the model's decisions", model), *readers.items())
        ]
        area = number(FLAG_METRICS["auc"].estimate(own).value)
        yield display.roc_chart(
            f"Readers on the model's ROC curve{name and f': {name}'}",
            f"The model's ROC curve, with an area of {area}, its operating point, and each reader's.",
            [display.roc("the model's scores", own.truth, own.score), *points],
        )


def _point(name: str, own: Flags) -> Series:
    found, cleared = (FLAG_METRICS[key].estimate(own).value for key in READER_FIGURES)
    return Series(name=name, x=[1 - cleared], y=[found], style="points")
