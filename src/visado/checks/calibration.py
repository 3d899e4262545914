"""What each class contributes to a rule, and where its threshold lies."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from visado.analysis import display, screening, screening_findings
from visado.analysis.gates import AgainstRuleGate
from visado.analysis.standing import standing
from visado.analysis.thresholds import calibration_method, tau_cells, tau_notes
from visado.evidence.records import Figure, Findings, Support
from visado.evidence.study import Source, Study
from visado.plan.schema import Plan
from visado.stats.proportions import proportion
from visado.stats.ranking import auc

USUAL_TAU = 0.25  # The default of most detectors, at which false positives are also counted.


class Gate(AgainstRuleGate):
    question = "What does each class contribute, and where does its threshold lie?"

    def figures(self, plan: Plan) -> Collection[str]:
        return ["class_auc", "tau_shift"]

    def slices(self, figure: str, study: Study) -> Sequence[str | None]:
        return study.plan.model.findings

    def validate_in(self, plan: Plan) -> None:
        super().validate_in(plan)
        if "tau_shift" in self.limited and self.against is None:
            raise ValueError("tau_shift needs `against`, the fixed rule to compare with")
        if self.against is not None and plan.rules[self.against].tau is None:
            raise ValueError(f"`against` must be a rule with a fixed tau, and {self.against!r} is calibrated")


def measure(study: Study, gate: Gate) -> Findings:
    rule = study.plan.rules[gate.rule]
    study.outputs(gate.dataset)  # Refuses a pass that was cut short.
    wholes = [_whole_rule(study, gate.dataset, name) for name in (gate.rule, gate.against) if name]
    findings = Findings(
        answer=" ".join(map(_describe, wholes)),
        methods=[screening_findings.METHOD, *calibration_method(rule)],
        limitations=tau_notes(study, gate.rule),
    )
    rows = [
        {"class": name} | ranking | tau | share
        for name, ranking, tau, share in zip(
            study.plan.model.findings,
            _add_rankings(study, gate, findings),
            tau_cells(study, rule),
            _shares(study, gate),
            strict=True,
        )
    ]
    if gate.against is not None:
        findings.figures += _shifts(study, gate.rule, gate.against)
        for row, tau in zip(
            rows, screening.thresholds(study, study.plan.rules[gate.against]).tau, strict=True
        ):
            row[f"tau of {gate.against}"] = tau
    findings.tables = [
        display.records_table(f"Per class ({wholes[0]['basis']})", rows),
        display.records_table("The whole rule", wholes, "On the gradable cases."),
    ]
    return findings


def _whole_rule(study: Study, dataset: str, name: str) -> dict[str, Any]:
    rule = study.plan.rules[name]
    found = screening.outcome(study, Source(dataset), rule)
    graded = ~found.cohort.ungradable
    negative = graded & ~found.cohort.truth
    values = screening.tally(found.cohort, found.predicted, graded)
    joint_fpr = proportion(found.predicted[negative], study.sampling(found.cohort).select(negative))
    return {
        "rule": name,
        "basis": standing(study, dataset, rule)["basis"],
        **{key: values[key] for key in ("tp", "fp", "fn", "tn")},
        "joint false positive rate": display.cell(joint_fpr),
        **{key: values[key] for key in ("sensitivity", "mcc")},
    }


def _describe(whole: dict[str, Any]) -> str:
    return (
        f"Rule {whole['rule']} flags {whole['fp']} of {whole['fp'] + whole['tn']} negatives, a joint false "
        f"positive rate of {display.number(whole['joint false positive rate'].estimate)}, "
        f"with MCC {display.number(whole['mcc'])} ({whole['basis']})."
    )


def _add_rankings(study: Study, gate: Gate, findings: Findings) -> list[dict[str, Any]]:
    """Each class's AUC and ROC curve, which no threshold has touched. Returns its cells of the table."""
    cohort, stands = study.cohort(gate.dataset), standing(study, gate.dataset)
    scores = screening.scores_of(study, Source(gate.dataset), study.plan.rules[gate.rule].min_area)
    graded = ~cohort.ungradable
    truth, sampling = cohort.truth[graded], study.sampling(cohort).select(graded)
    curves = []
    for name, top in zip(scores.classes, cohort.pool(scores.top)[graded].T, strict=True):
        detail = None if top.any() else f"{gate.dataset}: {name} is never detected"
        area, support = auc(truth, top, sampling), Support(cases=len(truth))
        findings.figures.append(
            display.figure("class_auc", area, slice=name, support=support, detail=detail, **stands)
        )
        curves.append(display.roc(name, truth, top))
    alt = "One ROC curve per class; the table gives the areas."
    findings.charts.append(display.roc_chart("ROC per class", alt, curves))
    return [{"auc": display.cell(figure)} for figure in findings.figures]


def _shares(study: Study, gate: Gate) -> Iterator[dict[str, Any]]:
    """Per class: its false positives, and what the rule loses without it."""
    rule, cohort = study.plan.rules[gate.rule], study.cohort(gate.dataset)
    scores, tau = (
        screening.scores_of(study, Source(gate.dataset), rule.min_area),
        screening.thresholds(study, rule).tau,
    )
    graded = ~cohort.ungradable
    negative = graded & ~cohort.truth
    whole = screening.tally(cohort, cohort.pool(scores.decide(tau, rule)), graded)
    at_usual, at_tau = (
        cohort.pool(scores.fired(t))[negative].sum(axis=0) for t in (np.array(USUAL_TAU), tau)
    )
    for at, decided in enumerate(scores.decide_without_each(tau, rule)):
        without = screening.tally(cohort, cohort.pool(decided), graded)
        yield {
            f"false positives at {USUAL_TAU}": at_usual[at],
            "false positives at tau": at_tau[at],
            "positives lost without it": whole["tp"] - without["tp"],
            "mcc lost without it": whole["mcc"] - without["mcc"],
        }


def _shifts(study: Study, name: str, against: str) -> Iterator[Figure]:
    fitted, fixed = (screening.thresholds(study, study.plan.rules[rule]).tau for rule in (name, against))
    for finding, tau, other in zip(study.plan.model.findings, fitted.tolist(), fixed.tolist(), strict=True):
        detail = f"tau is {display.number(tau)} in rule {name} and {display.number(other)} in {against}"
        own = None if np.isnan(tau) else {finding: tau}
        yield display.exact("tau_shift", abs(tau - other), slice=finding, tau=own, detail=detail)
