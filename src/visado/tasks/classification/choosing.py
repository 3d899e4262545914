"""Which class is this image? A classifier's answers, and their tables and charts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from visado.datasets.cases import UNKNOWN
from visado.datasets.spelling import as_number
from visado.errors import DataError, refusal, some
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Chart, Exhibits, Series, Table
from visado.plan.model_spec import ModelSpec
from visado.stats import multiclass
from visado.stats.class_metrics import CLASS_METRICS, Choices
from visado.stats.flag_metrics import Flags
from visado.stats.grade_metrics import QUADRATIC_KAPPA, TOP, TOP5_ACCURACY
from visado.stats.metric import Metric, by_name, in_full
from visado.tasks.classification.probabilities import Probabilities
from visado.tasks.decisions import CHOICE, Decisions
from visado.tasks.question import GROUPS_METHOD, Answers, Material, Question, require_labels

MOST_CLASSES_DRAWN = 15
MOST_CLASSES_IN_A_MATRIX = 100


def probabilities_of(material: Material) -> np.ndarray:
    assert isinstance(material.outputs, Probabilities)
    return material.outputs.values


def abstentions(material: Material) -> np.ndarray | None:
    """The images whose top class is the one that abstains. One that was never run has no top class."""
    model = material.model
    if model.abstain is None:
        return None
    values = probabilities_of(material)
    return (values.argmax(axis=1) == model.classes.index(model.abstain)) & values.any(axis=1)


def grade_order(model: ModelSpec) -> np.ndarray | None:
    """Each class's place from the lowest grade, whatever order the model lists them in."""
    return _places(model.classes, model.grades)


@cache  # Each class's entry asks, so a thousand classes would be read a thousand times over.
def _places(classes: tuple[str, ...], grades: tuple[str, ...] | None) -> np.ndarray | None:
    if grades:
        return np.array([grades.index(name) for name in classes])
    numbers = list(map(as_number, classes))
    are_grades = None not in numbers and len(set(numbers)) == len(numbers)
    return np.argsort(np.argsort(np.array(numbers))) if are_grades else None


def unjudged_classes(model: ModelSpec) -> tuple[str, ...]:
    return model.ignore if model.abstain is None else (*model.ignore, model.abstain)


def lacking(model: ModelSpec) -> dict[str, str]:
    """The metrics that mean nothing for this model's classes, and why."""
    reasons = {}
    if grade_order(model) is None:
        reasons[QUADRATIC_KAPPA.name] = (
            "needs the order of the classes; list them from lowest to highest in `grades` under [model]"
        )
    if 0 < len(model.classes) <= TOP:
        reasons[TOP5_ACCURACY.name] = f"needs more than {TOP} classes, or any model would meet it"
    return reasons


def choosing(model: ModelSpec) -> Question:
    return _without(frozenset(lacking(model)))


@cache
def _without(names: frozenset[str]) -> Question:
    kept = {name: metric for name, metric in CHOOSING.metrics.items() if name not in names}
    return replace(CHOOSING, metrics=kept) if names else CHOOSING


class Chosen(Answers[Choices]):
    def __init__(self, material: Material) -> None:
        self.material, self.values = material, probabilities_of(material)
        self.decisions = self.values.argmax(axis=1)
        self.abstained = abstentions(material)
        self.metrics = choosing(material.model).metrics

    @property
    def truth(self) -> np.ndarray | None:
        return None if self.material.cases.labels is None else self._labelled

    @cached_property
    def _labelled(self) -> np.ndarray:
        material = self.material
        labels = require_labels(material.name, material.cases)
        indices = material.cases.class_indices(material.model.classes)
        if open_ended := sorted(set(labels[(indices < 0) & ~material.cases.ungradable].tolist())):
            raise refusal(
                f"datasets.{material.name}: the label {some(open_ended)} does not say which class an image "
                "is. Gate on sensitivity and specificity, or give its class in `label_map`",
                DataError,
            )
        return indices[material.cohort.first_case]

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Choices:
        # Never the argmax, even in a tie.
        least_likely = self.values.shape[1] - 1 - self.values[units, ::-1].argmin(axis=1)
        return self._sample(least_likely, units)

    def worst(
        self, judged: Choices, units: np.ndarray, metric: Metric[Choices], class_name: str | None
    ) -> Choices | None:
        if (at := judged.position(class_name)) is not None:  # Missed, unless it was taken for the class.
            return self._sample(np.where(self.decisions[units] == at, judged.truth, at), units)
        is_mean_over_images = metric.one_label == "any"
        has_one_wrong_answer = len(judged.classes) == 2 and metric.reads == "decisions"
        return judged if is_mean_over_images or has_one_wrong_answer else None

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Choices, Choices]:
        """The worst case for a drop is that an ungradable image is what the reference took it for."""
        if reference.abstained is not None and self.abstained is not None:  # Or right, if it alone abstained.
            reference = reference.at_best(reference.abstained & ~self.abstained & (self._labelled >= 0))
        taken_for = reference.decisions[units]
        return reference._sample(taken_for, units), self._sample(taken_for, units)

    def at_best(self, unseen: np.ndarray) -> Self:
        values = self.values.copy()
        values[unseen, self._labelled[unseen]] = 1
        return type(self)(replace(self.material, outputs=Probabilities(values)))

    def screenings(self) -> Mapping[str, Flags]:
        graded = self.sample(units := ~self.material.cohort.ungradable)
        return {
            name: Flags(
                graded.truth == at,
                self.decisions[units] == at,
                graded.probabilities[:, at],
                sampling=graded.sampling,
            )
            for at, name in enumerate(graded.classes)
            if graded.averaged is None or graded.averaged[at]
        }

    def misfits(self) -> np.ndarray:
        return 1 - self.values[np.arange(len(self.values)), self._labelled]

    def name_of(self, decision: Any) -> str:
        return self.material.model.classes[int(decision)]

    def detail(self, whole: Choices, metric: str, at: int | None) -> str:
        said = whole.detail(metric, at)
        if metric != "kappa" or whole.grades is None:
            return said
        weighted = number(QUADRATIC_KAPPA.estimate(whole).value)
        return f"{said}; quadratic_kappa, in which a far miss costs more than a near one, is {weighted}"

    def exhibits(self, judged: Choices, basis: str, case_names: Sequence[str]) -> Exhibits:
        macro_f1 = number(CLASS_METRICS["macro_f1"].estimate(judged).value)
        tables, ungradable = _tables(judged, basis, self.metrics), self.material.cohort.ungradable
        if ungradable.any():
            right = (self.decisions == self._labelled) & ~ungradable
            views = {"worst case": right, "best case": right | ungradable}
            rows = [{"view": name, "accuracy": as_if.mean()} for name, as_if in views.items()]
            tables.append(display.records_table("With the ungradable images", rows))
        return Exhibits(
            answer=f"It is right on {np.trace(judged.confusion)} of {len(judged.truth)} images. "
            f"Macro-F1 is {macro_f1}.{_both_kappas(judged)}",
            tables=tables,
            charts=[_recalls(judged), *([_reliability(judged)] if "ece" in self.metrics else [])],
            worst=self._worst_errors(case_names),
        )

    def _sample(self, ungradable_are: np.ndarray, units: np.ndarray) -> Choices:
        material = self.material
        truth = np.where(material.cohort.ungradable[units], ungradable_are, self._labelled[units])
        sampling = material.sampling.select(units)
        classes, ignored = material.model.classes, unjudged_classes(material.model)
        averaged, grades = ~np.isin(classes, ignored), grade_order(material.model)
        return Choices(truth, self.values[units], averaged, grades, sampling=sampling, classes=classes)

    def _worst_errors(self, names: Sequence[str]) -> Table | None:
        confidence, truth = self.values.max(axis=1), self._labelled
        wrong = np.flatnonzero((self.decisions != truth) & ~self.material.cohort.ungradable)
        rows = (
            [names[at], self.name_of(truth[at]), self.name_of(self.decisions[at]), confidence[at]]
            for at in wrong[np.argsort(-confidence[wrong], kind="stable")][: display.MOST_CASES_LISTED]
        )
        columns = ["truth", "taken for", "confidence"]
        return display.listed_cases("Most confident errors", columns, rows, len(wrong))


def _both_kappas(judged: Choices) -> str:
    if judged.grades is None:
        return ""
    weighted, plain = (number(m.estimate(judged).value) for m in (QUADRATIC_KAPPA, CLASS_METRICS["kappa"]))
    return f" Quadratic kappa is {weighted}, and unweighted kappa {plain}."


def _tables(judged: Choices, basis: str, shown: Mapping[str, Metric[Choices]]) -> list[Table]:
    metrics, names, matrix = shown.values(), judged.classes, judged.confusion
    averaged = set(judged.averaged_classes)
    overall = [
        {"figure": in_full(m.name), basis: display.cell(m.estimate(judged))}
        for m in metrics
        if not m.per_class
    ]
    per_class = [
        {"class": name, "support": row.sum()}
        | {m.name: display.cell(m.estimate(judged, name)) for m in metrics if m.per_class}
        for name, row in zip(names, matrix, strict=True)
        if name in averaged
    ]
    order = np.arange(len(names)) if judged.grades is None else np.argsort(judged.grades)
    made = [
        display.records_table("Metrics", overall),
        display.records_table("Per class", per_class),
        _confusions([names[at] for at in order], matrix[np.ix_(order, order)]),
    ]
    pairs: list[list[Any]] = [list(pair) for pair in judged.confused_pairs]
    if pairs:
        made.append(Table(title="Most confused pairs", columns=["truth", "taken for", "images"], rows=pairs))
    return made


def _confusions(names: Sequence[str], matrix: np.ndarray) -> Table:
    """A large matrix is nearly all zeros, so only its other cells are listed."""
    if len(names) <= MOST_CLASSES_IN_A_MATRIX:
        rows = [[name, *row] for name, row in zip(names, matrix.tolist(), strict=True)]
        return Table(title="Confusion matrix", columns=["truth", *names], rows=rows, matrix=True)
    cells = sorted(np.argwhere(matrix).tolist(), key=lambda at: (at[0] == at[1], -matrix[*at]))
    return Table(
        title="Confusion matrix",
        columns=["truth", "answer", "images"],
        rows=[[names[true], names[chosen], matrix[true, chosen]] for true, chosen in cells],
        note="Its cells that are not 0, the commonest errors first.",
    )


def _recalls(judged: Choices) -> Chart:
    recall = {name: CLASS_METRICS["recall"].estimate(judged, name) for name in judged.averaged_classes}
    lowest = sorted(recall, key=lambda name: np.nan_to_num(recall[name].value))[:MOST_CLASSES_DRAWN]
    series = display.intervals("recall", {name: display.cell(recall[name]) for name in lowest})
    alt = f"Recall with its interval; {lowest[0]} is lowest."
    return display.forest("Recall per class, lowest first", alt, "recall", [series])


def _reliability(judged: Choices) -> Chart:
    confidence, accuracy, _ = multiclass.reliability(judged.truth, judged.probabilities)
    return Chart(
        title="Reliability diagram",
        alt="Accuracy against confidence. "
        f"The expected calibration error is {number(CLASS_METRICS['ece'].estimate(judged).value)}.",
        x_label="confidence",
        y_label="accuracy",
        series=[Series(name="model", x=confidence.tolist(), y=accuracy.tolist(), style="marked")],
        unit_square=True,
        diagonal=True,
    )


def _chosen_by_reader(material: Material) -> Chosen:
    """An image that the reader could not grade counts as rightly decided: the worst case for a drop."""
    assert isinstance(material.outputs, Decisions)
    classes, chosen = material.model.classes, material.outputs.column(CHOICE)
    chosen = np.where(chosen == UNKNOWN, material.cases.class_indices(classes), chosen)
    return Chosen(replace(material, outputs=Probabilities(np.eye(len(classes))[chosen])))


CHOOSING = Question(
    CLASS_METRICS | by_name(QUADRATIC_KAPPA, TOP5_ACCURACY),
    ("macro_f1", "accuracy"),
    GROUPS_METHOD,
    Chosen,
    of_reader=_chosen_by_reader,
)
