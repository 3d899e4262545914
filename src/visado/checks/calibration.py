"""What each class contributes to a rule, and where its threshold lies."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.bases import TuningCheck
from visado.checks.common.standing import standing
from visado.checks.common.thresholds import calibration_method, tau_cells, tau_notes
from visado.evidence.store import Store
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure, Interval
from visado.inference.passes import Source
from visado.plan.rule_spec import USUAL_TAU
from visado.plan.schema import Plan
from visado.stats.metric import Support
from visado.stats.proportions import proportion
from visado.stats.ranking import AUC_METHOD
from visado.tasks.flagging import Screen
from visado.tasks.question import GROUPS_METHOD


class CalibrationCheck(TuningCheck):
    question = "What does each class contribute, and where does its threshold lie?"
    experiments = "visado.suite.test_calibration"

    def figures(self, plan: Plan) -> Collection[str]:
        return ["class_auc", "tau_shift"]

    def shown(self, store: Store) -> Collection[str]:
        return ["class_auc"] if self.against is None else super().shown(store)

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        return [Slice(class_name=name) for name in store.task.rule_classes]

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if "tau_shift" in self.limited and self.against is None:
            raise ValueError("tau_shift needs `against`, the fixed rule to compare with")
        if self.against is not None and plan.rules[self.against].tau is None:
            raise ValueError(f"`against` must be a rule with a fixed tau, and {self.against!r} is calibrated")

    def taus(self, store: Store, class_name: str | None) -> list[float]:
        """A class's tau in the rule, and in the one that it is set against."""
        at = store.task.rule_classes.index(str(class_name))
        return [float(asking.thresholds(store, rule).tau[at]) for rule in self.rules(store.plan)]

    def about(self, store: Store, figure: str, part: Slice) -> About:
        name = str(part.class_name)
        if figure == "tau_shift":
            tau, other = self.taus(store, name)
            detail = f"tau is {number(tau)} in rule {self.rule} and {number(other)} in {self.against}"
            return {"tau": None if np.isnan(tau) else {name: tau}, "detail": detail}
        sample = self._screen(store, self.rule).class_samples[name]
        never = None if sample.score.any() else f"{self.dataset}: {name} is never detected"
        return standing(store, self.dataset) | {"support": Support(len(sample.truth)), "detail": never}

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        rule, samples = store.plan.rules[self.rule], self._screen(store, self.rule).class_samples
        wholes = [
            self._whole_rule(store, name, asked)
            for name in filter(None, (self.rule, self.against))
            for asked in store.task.screened
        ]
        areas = {figure.slice: display.cell(figure) for figure in figures if figure.metric == "class_auc"}
        shares = (share for asked in store.task.screened for share in self._shares(store, asked))
        rows = [
            {"class": name, "auc": areas.get(name)} | tau | share
            for name, tau, share in zip(samples, tau_cells(store, rule), shares, strict=True)
        ]
        for row, name in zip(rows, samples, strict=True) if self.against else ():
            row[f"tau of {self.against}"] = self.taus(store, name)[1]
        curves = [display.roc(name, sample.truth, sample.score) for name, sample in samples.items()]
        alt = "One ROC curve per class; the table gives the areas."
        return Exhibits(
            answer=" ".join(map(_in_words, wholes)),
            conclusion=_compared(*wholes) if self.against and len(wholes) == 2 else _best_class(areas),
            tables=[
                display.records_table(f"Per class ({wholes[0]['basis']})", rows),
                display.records_table("The whole rule", wholes, "On the gradable cases."),
            ],
            charts=[display.roc_chart("ROC per class", alt, curves)],
            methods=[GROUPS_METHOD, f"Bounds of class_auc: {AUC_METHOD}.", *calibration_method(rule)],
            limitations=tau_notes(store, self.rule),
        )

    def _screen(self, store: Store, rule: str) -> Screen:
        return asking.screen(store, Source(self.dataset), store.plan.rules[rule])

    def _whole_rule(self, store: Store, name: str, class_name: str | None) -> dict[str, Any]:
        rule = store.plan.rules[name]
        given = self._screen(store, name).answers(rule, asking.thresholds(store, rule).tau).of(class_name)
        graded = ~given.material.cohort.ungradable
        sample, values = given.sample(graded), given.tally(graded)
        joint_fpr = proportion(sample.flagged[~sample.truth], sample.sampling.select(~sample.truth))
        return {
            "rule": name if class_name is None else f"{name} for {class_name}",
            "basis": standing(store, self.dataset, name)["basis"],
            **{key: values[key] for key in ("tp", "fp", "fn", "tn")},
            "joint false positive rate": display.cell(joint_fpr),
            **{key: values[key] for key in ("sensitivity", "mcc")},
        }

    def _shares(self, store: Store, class_name: str | None) -> Iterator[dict[str, Any]]:
        """Per class: its false positives, and what the rule loses without it."""
        rule, screen = store.plan.rules[self.rule], self._screen(store, self.rule).of(class_name)
        cohort, tau = screen.material.cohort, asking.tau_for(store, rule, screen)
        graded = ~cohort.ungradable
        whole = screen.answers(rule, tau).tally(graded)
        at_usual, at_tau = (
            cohort.pool(screen.scores.fired(t))[graded & ~cohort.truth].sum(axis=0)
            for t in (np.array(USUAL_TAU), tau)
        )
        for at, decided in enumerate(screen.scores.decide_without_each(tau, rule)):
            without = screen.deciding(decided).tally(graded)
            false = {
                f"false positives at {USUAL_TAU}": at_usual[at],
                "false positives at tau": at_tau[at],
            }
            lost = {
                "positives lost without it": whole["tp"] - without["tp"],
                "mcc lost without it": whole["mcc"] - without["mcc"],
            }
            yield false | lost if class_name is None else false


def _compared(own: dict[str, Any], other: dict[str, Any]) -> str:
    def change(key: str) -> str:
        more = own[key] - other[key]
        return f"{abs(more):,} {'more' if more > 0 else 'fewer'}" if more else "as many"

    return (
        f"Compared with {other['rule']}, rule {own['rule']} flags {change('fp')} negatives "
        f"and misses {change('fn')} positives."
    )


def _best_class(areas: dict[str | None, Interval]) -> str:
    known = {name: area.estimate for name, area in areas.items() if area.estimate is not None}
    if not known:
        return "No class tells positives from negatives."
    return f"The class that best tells positives from negatives is {max(known, key=known.__getitem__)}."


def _in_words(whole: dict[str, Any]) -> str:
    return (
        f"Rule {whole['rule']} flags {whole['fp']} of {whole['fp'] + whole['tn']} negatives, a joint false "
        f"positive rate of {number(whole['joint false positive rate'].estimate)}, "
        f"with MCC {number(whole['mcc'])} ({whole['basis']})."
    )
