"""The people behind the reference standard, and how they voted on each image."""

import numpy as np

from visado.datasets.cases import UNKNOWN
from visado.evidence import views
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store, derived
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure
from visado.models.people import read_decisions
from visado.stats.agreement import FLEISS_METHOD
from visado.stats.estimate import Sampling
from visado.tasks.decisions import CHOICE, FLAG, Decisions, finding

KAPPA = "grader_kappa"
METHOD = (
    f"{KAPPA} is {FLEISS_METHOD}. Each class is set against the rest, and a grader's ungradable is an "
    "answer of its own."
)


class Gradings(Observation):
    """For each grader, the columns of their `Decisions`."""

    kind = "graders"
    answers: list[dict[str, list[int]]]


def observe_graders(runner: Runner, name: str) -> None:
    dataset, cases = runner.plan.datasets[name], runner.cases(name)

    def read() -> Gradings:
        tables = (read_decisions(runner.store.task, x, name, dataset, cases, False) for x in dataset.graders)
        return Gradings(answers=[{key: own.tolist() for key, own in x.columns.items()} for x in tables])

    runner.scan(name)
    runner.observe(Gradings, read, name)


def graded_classes(store: Store, name: str) -> list[str | None]:
    """Screening with one question has no class."""
    task = store.task
    return list(task.screened if store.plan.datasets[name].is_binary else task.gated_classes)


@derived
def votes(store: Store, name: str, class_name: str | None) -> tuple[np.ndarray, Sampling]:
    """For each image, how many graders said no, yes and ungradable; and how the images were drawn."""
    said = np.column_stack([_said(store, name, own, class_name) for own in _graders(store, name)])
    counts = np.column_stack([(said == answer).sum(axis=1) for answer in (0, 1, UNKNOWN)])
    return counts, views.sampling(store, views.cohort(store, name, None, False))


@derived
def _graders(store: Store, name: str) -> list[Decisions]:
    answers = store.observed(Gradings, name).answers
    return [Decisions({key: np.array(values) for key, values in own.items()}) for own in answers]


def _said(store: Store, name: str, grader: Decisions, class_name: str | None) -> np.ndarray:
    if class_name is None:
        return grader.column(FLAG)
    if store.cases(name).findings:
        return grader.column(finding(class_name))
    chosen = grader.column(CHOICE)
    return np.where(chosen == UNKNOWN, UNKNOWN, chosen == store.plan.model.classes.index(class_name))


def unanimous(store: Store, name: str, class_name: str | None) -> np.ndarray:
    counts = votes(store, name, class_name)[0]
    return np.count_nonzero(counts, axis=1) == 1


def agreement_exhibits(store: Store, name: str, figures: list[Figure]) -> Exhibits:
    rows = [
        {
            "class": figure.slice or "positive",
            KAPPA: display.cell(figure),
            "images": len(store.cases(name)),
            "all agree": unanimous(store, name, figure.slice).sum(),
        }
        for figure in figures
    ]
    lowest = min(figures, key=lambda figure: -2 if figure.estimate is None else figure.estimate)
    where = f"is lowest for {lowest.slice}, at" if len(figures) > 1 else "is"
    return Exhibits(
        answer=f"The agreement of the {len(_graders(store, name))} graders {where} a kappa of "
        f"{number(lowest.estimate)}.",
        tables=[display.records_table("Agreement of the graders", rows)],
        methods=[METHOD],
    )
