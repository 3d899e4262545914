"""What each class contributes to a rule, and where its threshold lies."""

from collections.abc import Collection, Sequence

import numpy as np

from visado.analysis import display, screening, screening_findings
from visado.analysis.gates import AgainstRuleGate
from visado.analysis.standing import standing
from visado.analysis.thresholds import calibration_method, tau_cells, tau_notes
from visado.evidence.records import Findings, Support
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
    rule, names = study.plan.rules[gate.rule], study.plan.model.findings
    fitted = screening.thresholds(study, rule)
    study.outputs(gate.dataset)
    found = screening.outcome(study, Source(gate.dataset), rule)
    scores, cohort = screening.scores_of(study, Source(gate.dataset), rule.min_area), found.cohort
    graded = ~cohort.ungradable
    negative, sampling = graded & ~cohort.truth, study.sampling(cohort)
    top, fired = cohort.pool(scores.top), cohort.pool(scores.fired(fitted.tau))
    whole = screening.tally(cohort, found.predicted, graded)
    joint_fpr = proportion(found.predicted[negative], sampling.select(negative))
    stands, basis = standing(study, gate.dataset), standing(study, gate.dataset, rule)["basis"]

    findings = Findings(methods=[screening_findings.METHOD, *calibration_method(rule)])
    rows, curves = [], []
    for at, (name, tau) in enumerate(zip(names, tau_cells(study, rule), strict=True)):
        area = auc(cohort.truth[graded], top[graded, at], sampling.select(graded))
        detail = None if top[:, at].any() else f"{gate.dataset}: {name} is never detected"
        support = Support(cases=graded.sum())
        findings.figures.append(
            display.figure("class_auc", area, slice=name, support=support, detail=detail, **stands)
        )
        others = np.where(np.arange(len(names)) == at, np.inf, fitted.tau)
        without = screening.tally(cohort, cohort.pool(scores.decide(others, rule)), graded)
        rows.append(
            {"class": name, "auc": display.cell(area)}
            | tau
            | {
                f"false positives at {USUAL_TAU}": (top[negative, at] >= USUAL_TAU).sum(),
                "false positives at tau": fired[negative, at].sum(),
                "positives lost without it": whole["tp"] - without["tp"],
                "mcc lost without it": whole["mcc"] - without["mcc"],
            }
        )
        curves.append(display.roc(name, cohort.truth[graded], top[graded, at]))
    if gate.against is not None:
        fixed = screening.thresholds(study, study.plan.rules[gate.against]).tau
        for row, name, tau, other in zip(rows, names, fitted.tau, fixed, strict=True):
            row[f"tau of {gate.against}"] = other
            detail = f"tau is {display.number(tau)} in rule {gate.rule}"
            detail += f" and {display.number(other)} in {gate.against}"
            findings.figures.append(
                display.exact("tau_shift", abs(tau - other), slice=name, tau=found.tau, detail=detail)
            )

    findings.answer = (
        f"Together the classes flag {whole['fp']} of {negative.sum()} negatives, a joint false positive "
        f"rate of {display.number(joint_fpr.value)}. MCC is {display.number(whole['mcc'])} ({basis})."
    )
    whole_rule = {"rule": gate.rule, "basis": basis, "joint false positive rate": display.cell(joint_fpr)}
    findings.tables = [
        display.records_table(f"Per class ({basis})", rows),
        display.records_table("The whole rule", [whole_rule | {m: whole[m] for m in ("sensitivity", "mcc")}]),
    ]
    findings.charts = [
        display.roc_chart("ROC per class", "One ROC curve per class; the table gives the areas.", curves)
    ]
    findings.limitations = tau_notes(study, gate.rule)
    return findings
