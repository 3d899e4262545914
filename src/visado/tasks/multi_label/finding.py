"""Which findings does this image have? One screening question for each class, side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from visado.datasets.cases import PRESENT, UNKNOWN
from visado.datasets.findings import NO_FINDING
from visado.datasets.folds import Folds
from visado.errors import UndefinedError
from visado.exhibits.parts import Exhibits, Table
from visado.plan.rule_spec import Rule
from visado.screening.fitting import Thresholds
from visado.screening.rules import Hits, Scores
from visado.stats.finding_metrics import AVERAGE_PRECISION, FINDING_METRICS, Findings
from visado.stats.flag_metrics import Flags
from visado.stats.metric import Metric
from visado.tasks.classification.choosing import probabilities_of
from visado.tasks.decisions import finding
from visado.tasks.flagging import Flagged, Screen, flagged_by_reader, named_tau
from visado.tasks.multi_label import finding_exhibits
from visado.tasks.question import GROUPS_METHOD, Answers, Material, Question, require_labels

EVEN_ODDS = 0.5  # Every class's tau where a gate names no rule.
METHOD = f"Each class is judged as a screening question of its own. {GROUPS_METHOD}"
_LABELS = np.array(["absent", "present", "unknown"])  # By ABSENT, PRESENT and UNKNOWN.


@dataclass(frozen=True, eq=False)
class Found(Answers[Findings]):
    material: Material
    each: Mapping[str, Flagged]
    decisions: np.ndarray  # The classes' flags as bytes: a unit flips if any of them does.
    tau: dict[str, float] | None = None

    @classmethod
    def together(cls, material: Material, each: Mapping[str, Flagged]) -> Self:
        tau = {name: value for own in each.values() for name, value in (own.tau or {}).items()}
        return cls(material, each, _packed([own.decisions for own in each.values()]), tau or None)

    @property
    def truth(self) -> np.ndarray | None:
        if self.material.cohort.findings is None:
            return None
        return _packed([own.material.cohort.truth for own in self.each.values()])

    def of(self, class_name: str | None) -> Flagged:
        return self.each[str(class_name)]

    def sample(self, units: np.ndarray, prevalence: float | None = None) -> Findings:
        flags = [own.sample(_judged(own, units), prevalence) for own in self.each.values()]
        return self._sample(units, flags)

    def ungradable(self, class_name: str | None) -> np.ndarray:
        if self.material.dataset.leave_out_ungradable:
            return np.zeros(len(self.decisions), bool)
        return (self if class_name is None else self.of(class_name)).material.cohort.ungradable

    def worst(
        self, judged: Findings, units: np.ndarray, metric: Metric[Any], class_name: str | None
    ) -> Findings | None:
        if metric.name == AVERAGE_PRECISION.name or metric.reads == "values":
            return None
        if metric.reads == "decisions":
            return judged
        flags = []
        for (name, own), sample in zip(self.each.items(), judged.flags, strict=True):
            is_open = class_name in (None, name) and self.ungradable(name)[units].any()
            flags.append(
                own.worst(sample, units, getattr(metric, "of_one", metric), None) if is_open else sample
            )
        return None if any(own is None for own in flags) else self._sample(units, flags)

    def paired(self, reference: Self, units: np.ndarray) -> tuple[Findings, Findings]:
        """As in screening, a unit with no truth for a class counts only where that class flips."""
        pairs = []
        for old, new in zip(reference.each.values(), self.each.values(), strict=True):
            counted = ~new.material.cohort.ungradable | (old.decisions != new.decisions)
            pairs.append(new.paired(old, _judged(new, units) & counted))
        before, after = zip(*pairs, strict=True)
        return self._sample(units, before), self._sample(units, after)

    def screenings(self) -> Mapping[str, Flags]:
        return {name: own.screenings()[""] for name, own in self.each.items()}

    def errors(self) -> np.ndarray:
        return np.mean([own.errors() for own in self.each.values()], axis=0)

    def misfits(self) -> np.ndarray:
        return np.mean([own.misfits() for own in self.each.values()], axis=0)

    def missed(self) -> np.ndarray:
        return np.any([own.missed() for own in self.each.values()], axis=0)

    def name_of(self, decision: Any) -> str:
        # numpy drops a value's trailing zero bytes.
        flags = np.unpackbits(np.frombuffer(decision + bytes(len(self.each)), np.uint8))
        return " + ".join(name for name, flag in zip(self.each, flags, strict=False) if flag) or NO_FINDING

    def summary(self, judged: Findings, basis: str, subject: str) -> tuple[str, list[Table]]:
        return finding_exhibits.answer(self.each, judged, subject), finding_exhibits.tables(
            self.each, judged, basis
        )

    def exhibits(self, judged: Findings, basis: str, case_names: Sequence[str]) -> Exhibits:
        answer, tables = self.summary(judged, basis, "It")
        return Exhibits(
            answer=answer,
            tables=tables,
            charts=finding_exhibits.charts(self.each, judged),
            worst=finding_exhibits.worst_errors(self.each, case_names),
        )

    def _sample(self, units: np.ndarray, flags: Sequence[Flags]) -> Findings:
        require_labels(self.material.name, self.material.cases)
        return Findings(flags, sampling=self.material.sampling.select(units), classes=tuple(self.each))


class FindingScreen(Screen):
    """No class has a part in another's threshold or decision."""

    def __init__(self, material: Material) -> None:
        classes = material.model.counted_classes
        values = probabilities_of(material)[:, material.model.is_counted]
        super().__init__(material, _scores(classes, values))
        self.each = {
            name: Screen(_about_class(material, name), _scores((name,), values[:, [at]]))
            for at, name in enumerate(classes)
        }

    def of(self, class_name: str | None) -> Screen:
        return self.each[str(class_name)]

    def answers(self, rule: Rule, tau: np.ndarray) -> Found:  # type: ignore[override]
        return self._each_class(lambda at, own: own.answers(rule, tau[[at]]))

    def deciding(self, flagged_images: np.ndarray, tau: np.ndarray | None = None) -> Found:  # type: ignore[override]
        """`flagged_images` has a column for each class."""
        found = self._each_class(lambda at, own: own.deciding(flagged_images[:, at]))
        return replace(found, tau=None if tau is None else named_tau(self.classes, tau))

    def calibrate(self, rule: Rule, training: np.ndarray) -> Thresholds:
        """A class whose data supports no threshold has none. The others are fitted all the same."""
        if rule.calibrate is None:
            return super().calibrate(rule, training)
        require_labels(self.material.name, self.material.cases)
        shape = len(training), len(self.classes)
        fitted, faults = Thresholds(np.full(shape, np.nan), np.zeros(shape, bool)), []
        for at, (name, own) in enumerate(self.each.items()):
            for row, units in enumerate(training):
                try:
                    fitted.tau[row, at], fitted.at_floor[row, at] = map(
                        np.ndarray.item, own.calibrate(rule, units[None])
                    )
                except UndefinedError as reason:
                    faults.append(f"for {name}, {reason}")
        if np.isnan(fitted.tau).all():
            raise UndefinedError(faults[0])
        return fitted

    def out_of_fold(self, rule: Rule, fitted: Thresholds, folds: Folds) -> Found:  # type: ignore[override]
        return self._each_class(
            lambda at, own: own.out_of_fold(rule, Thresholds(*(x[:, [at]] for x in fitted)), folds)
        )

    def tau_bounds(self, rule: Rule) -> np.ndarray:
        return np.hstack([own.tau_bounds(rule) for own in self.each.values()])

    @cached_property
    def class_samples(self) -> dict[str, Flags]:
        require_labels(self.material.name, self.material.cases)
        return {name: own.class_samples[name] for name, own in self.each.items()}

    def _each_class(self, answer: Callable[[int, Screen], Flagged]) -> Found:
        each = {name: answer(at, own) for at, (name, own) in enumerate(self.each.items())}
        return Found.together(self.material, each)


def _scores(classes: tuple[str, ...], values: np.ndarray) -> Scores:
    case, label = np.nonzero(values)
    return Scores(classes, Hits(case, label, values[case, label]), values)


def _about_class(material: Material, name: str) -> Material:
    """The same units, with one class's truth."""
    cases, cohort = material.cases, material.cohort
    if cohort.findings is None:
        return material
    cells, pooled = cases.findings[name], cohort.findings[:, list(cases.findings).index(name)]
    return replace(
        material,
        cases=replace(
            cases, labels=_LABELS[cells], positive=cells == PRESENT, ungradable=cells == UNKNOWN, findings={}
        ),
        cohort=replace(cohort, truth=pooled == PRESENT, ungradable=pooled == UNKNOWN, findings=None),
    )


def _judged(own: Flagged, units: np.ndarray) -> np.ndarray:
    return units & ~own.material.cohort.ungradable if own.material.dataset.leave_out_ungradable else units


def _packed(flags: Sequence[np.ndarray]) -> np.ndarray:
    rows = np.ascontiguousarray(np.packbits(np.column_stack(flags), axis=1))
    return rows.view(f"S{rows.shape[1]}").ravel()


def _at_even_odds(material: Material) -> Found:
    screen = FindingScreen(material)
    return screen.answers(Rule(tau=EVEN_ODDS), np.full(len(screen.classes), EVEN_ODDS))


def _found_by_reader(material: Material) -> Found:
    classes = material.model.counted_classes
    each = {name: flagged_by_reader(_about_class(material, name), finding(name)) for name in classes}
    return Found.together(material, each)


FINDING = Question(
    FINDING_METRICS,
    ("macro_auc", "macro_f1"),
    METHOD,
    _at_even_odds,
    by_group=True,
    of_reader=_found_by_reader,
)
