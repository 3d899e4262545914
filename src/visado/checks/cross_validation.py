"""Calibrates inside each fold, and judges the pooled decisions and the stability of tau."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from visado.checks.check import About, Slice
from visado.checks.common import asking
from visado.checks.common.bases import QuestionCheck
from visado.checks.common.standing import doubting
from visado.checks.common.thresholds import calibration_method, tau_cells
from visado.datasets.folds import USUAL_FOLDS
from visado.evidence.store import Store, derived
from visado.exhibits import display
from visado.exhibits.numbers import number
from visado.exhibits.parts import Exhibits, Figure, Interval, Table
from visado.inference.passes import Source
from visado.plan.fields import FoldCount
from visado.plan.schema import Plan
from visado.screening.fitting import Thresholds
from visado.stats.flag_metrics import Flags
from visado.tasks.flagging import Flagged

FOLD_FIGURES = ("sensitivity", "specificity", "mcc", "youden_j")
METHOD = (
    "Folds are stratified, seeded, and never split a cluster. tau is calibrated without the fold it is "
    "judged on, and gates judge the pooled decisions. Training folds overlap, so the spread of tau across "
    "them understates its uncertainty; the bootstrap interval beside it does not."
)
AT_FLOOR = "at floor in every fold"
ALL_AT_FLOOR = "every class's tau is at the score floor, which is no evidence of stability"


class CrossValidationCheck(QuestionCheck):
    question = "Do the calibrated thresholds hold on images they were not fitted on?"
    experiments = "visado.suite.test_cross_validation"
    version = 2
    needs_unseen_data = True
    telling = 1

    rule: str
    """The rule under study."""
    folds: FoldCount = USUAL_FOLDS
    """The number of stratified folds."""

    def figures(self, plan: Plan) -> Collection[str]:
        return [*super().figures(plan), "mcc_sd", "tau_cv"]

    def shown(self, store: Store) -> Collection[str]:
        is_fitted = store.plan.rules[self.rule].calibrate is not None
        return [name for name in super().shown(store) if is_fitted or name != "tau_cv"]

    def slices(self, figure: str, store: Store) -> Sequence[Slice]:
        if figure == "tau_cv":
            return [Slice(class_name=name) for name in store.task.rule_classes]
        if figure == "mcc_sd":
            return [Slice(class_name=name) for name in store.task.screened]
        return super().slices(figure, store)

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if "tau_cv" in self.limited and plan.rules[self.rule].calibrate is None:
            raise ValueError(f"tau_cv needs a rule with `calibrate`; the tau of {self.rule!r} is fixed")

    def answers(self, store: Store, source: Source | None = None) -> Flagged:
        return _out_of_fold(store, self)[1]

    def sample(self, store: Store, part: str | None = None) -> Flags:
        return _pooled(store, self)

    def where(self, part: str | None) -> str:
        return f"{super().where(part)}, out of fold"

    def standing(self, store: Store) -> About:
        """With a fixed tau nothing is fitted in the folds, so they do not change the basis."""
        plan = store.plan
        refitted = plan.rules[self.rule].calibrate and plan.datasets[self.dataset].role != "training"
        return super().standing(store) | ({"basis": "cross-validated"} if refitted else {})

    def heading(self, measured: Collection[str]) -> str:
        return self.question if "tau_cv" in measured else "Does the fixed rule do alike in every fold?"

    def about(self, store: Store, figure: str, part: Slice) -> About:
        about = self._about(store, figure, part)
        is_left_out = about.get("detail") == AT_FLOOR and not about["doubt"]
        return about if is_left_out else doubting(about, *self._not_what_ships(store.plan))

    def _not_what_ships(self, plan: Plan) -> Iterator[str]:
        if (target := plan.rules[self.rule].calibrate) and target.on != self.dataset:
            yield (
                f"the folds fit other thresholds than those that ship, which rule {self.rule} has from "
                f"{target.on}. Judge those on {self.dataset} with a metrics gate"
            )

    def _about(self, store: Store, figure: str, part: Slice) -> About:
        if figure == "mcc_sd":
            return self.standing(store)
        if figure != "tau_cv":
            return super().about(store, figure, part)
        fitted, name = _out_of_fold(store, self)[0], str(part.class_name)
        at = store.task.rule_classes.index(name)
        if fitted.at_floor[:, at].all():
            return {
                "detail": AT_FLOOR,
                "doubt": ALL_AT_FLOOR if fitted.at_floor.all() else None,
            }
        tau = fitted.tau[:, at]
        if lacking := np.isnan(tau).sum():
            return {"detail": f"in {lacking} of {len(tau)} folds the data supports no threshold for {name}"}
        detail = f"tau runs from {number(tau.min())} to {number(tau.max())} over the folds"
        return {"detail": detail, "doubt": self.standing(store)["doubt"]}

    def describe(self, store: Store, figures: list[Figure]) -> Exhibits:
        rule, given, pooled = store.plan.rules[self.rule], self.answers(store), self.sample(store)
        folds = asking.folds(store, self.dataset, self.folds)
        spread = {str(f.slice): f for f in figures if f.metric == "tau_cv"}
        answer, tables = given.summary(pooled, self.standing(store)["basis"], "Out of fold, it")
        for name in store.task.screened:
            own, units = (
                given.of(name),
                asking.judged_units(store, self.dataset, given.of(name).material.cohort),
            )
            by_fold = _fold_table([own.tally(units & fold) for fold in folds.held_out])
            tables += display.about_class(name, Exhibits(tables=[by_fold])).tables
        exhibits = Exhibits(
            answer=answer + _least_stable(spread),
            tables=tables,
            methods=[self.asks(store.plan).method, METHOD, *calibration_method(rule)],
        )
        if rule.calibrate is not None:
            self._add_stability(store, spread, exhibits)
            exhibits.limitations += [f"{self.name}: {why}." for why in self._not_what_ships(store.plan)]
        return exhibits

    def _add_stability(self, store: Store, spread: dict[str, Figure], exhibits: Exhibits) -> None:
        cells = tau_cells(store, store.plan.rules[self.rule], self.dataset)
        rows, ranges, bootstrap = [], {}, {}
        for name, tau, own in zip(
            store.task.rule_classes, _out_of_fold(store, self)[0].tau.T, cells, strict=True
        ):
            figure, bootstrap[name] = spread.get(name, Figure(metric="tau_cv")), own["tau"]
            ranges[name] = Interval(estimate=tau.mean(), low=tau.min(), high=tau.max())
            rows.append(
                {"class": name}
                | {f"fold {fold}": value for fold, value in enumerate(tau, 1)}
                | {"mean": tau.mean(), "SD": tau.std(ddof=1)}
                | {"tau_cv": "at floor" if figure.at_floor else figure.estimate, "tau, bootstrap": own["tau"]}
            )
            if figure.at_floor:
                exhibits.limitations.append(
                    f"{self.name}: the tau of {name} is at floor in every fold, and is left out of tau_cv."
                )
        exhibits.tables.append(display.records_table("tau in each fold", rows))
        series = [
            display.intervals("range over folds", ranges),
            display.intervals("bootstrap interval", bootstrap),
        ]
        alt = "Each tau's range over folds and its bootstrap interval."
        exhibits.charts.append(display.forest("Uncertainty of tau", alt, "tau", series))


@derived
def _out_of_fold(store: Store, gate: CrossValidationCheck) -> tuple[Thresholds, Flagged]:
    rule = store.plan.rules[gate.rule]
    screen = asking.screen(store, Source(gate.dataset), rule)
    folds = asking.folds(store, gate.dataset, gate.folds)
    fitted = screen.calibrate(rule, folds.training)
    return fitted, screen.out_of_fold(rule, fitted, folds)


@derived
def _pooled(store: Store, gate: CrossValidationCheck) -> Flags:
    return gate.answers(store).sample(gate.units(store, None))


def _least_stable(spread: dict[str, Figure]) -> str:
    varying = {name: figure.estimate for name, figure in spread.items() if figure.estimate is not None}
    if not varying:
        return ""
    name = max(varying, key=varying.__getitem__)
    return f" The least stable tau is that of {name}, with a tau_cv of {number(varying[name])}."


def _fold_table(per_fold: list[dict[str, float]]) -> Table:
    rows: list[dict[str, Any]] = [
        {"fold": str(fold)} | {key: values[key] for key in ("tp", "fp", "fn", "tn", *FOLD_FIGURES)}
        for fold, values in enumerate(per_fold, 1)
    ]
    columns = {metric: [values[metric] for values in per_fold] for metric in FOLD_FIGURES}
    rows.append({"fold": "mean"} | {metric: np.mean(column) for metric, column in columns.items()})
    rows.append({"fold": "SD"} | {metric: np.std(column, ddof=1) for metric, column in columns.items()})
    return display.records_table("Each fold", rows)
