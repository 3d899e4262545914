"""The evidence of a run, from its study and ledger. `visado verify` repeats exactly this."""

from typing import get_args

from visado.errors import VisadoError
from visado.evidence.records import Evidence, Experiment, Findings, Provenance, Status
from visado.evidence.study import CUT_SHORT, Study
from visado.plan.gate import Gate
from visado.verdict import messages
from visado.verdict.entries import REPORT, Entry, Ledger, entries_of
from visado.verdict.flow import case_flows
from visado.verdict.judge import is_left_out, judge, unmeasured
from visado.verdict.limitations import limitations
from visado.verdict.overview import overview
from visado.verdict.registry import findings_of

NOT_RUN = "It was deselected, skipped or not reached."
NOTHING_RELEASES = (
    "Sweeps and calibrations alone cannot release a model; add a metrics or cross_validation gate."
)


def assemble(study: Study, ledger: Ledger, provenance: Provenance) -> Evidence:
    plan = study.plan
    results, experiments = [], []
    for gate in plan.gates.values():
        entries = entries_of(study, gate)
        findings = findings_of(study, gate) if ledger.measured.intersection(entries) else None
        why_not = ledger.errors.get(gate.name, NOT_RUN)
        results += [
            judge(study, entry, findings, ledger.measured.__contains__)
            if findings and entry in ledger.measured
            else unmeasured(study, entry, why_not)
            for entry in entries
        ]
        experiments.append(_experiment(gate, findings, why_not))
    judged = [r for r in results if not is_left_out(r) and (r.metric, r.status) != (REPORT, "PASS")]
    problems = [
        *ledger.problems,
        *([CUT_SHORT] if any(study.unseen(d) is not None for d in plan.datasets) else []),
    ]
    statuses = {result.status for result in judged} | ({"INCOMPLETE"} if problems else set())
    if not any(gate.can_release and gate.limited for gate in plan.gates.values()):
        statuses.add("INCONCLUSIVE")
        problems.append(NOTHING_RELEASES)
    verdict: Status = next((status for status in get_args(Status) if status in statuses), "INCOMPLETE")
    across = overview(study, provenance)
    return Evidence(
        verdict=verdict,
        summary=messages.summarise(verdict, judged, problems),
        title=plan.visado.title,
        gates=judged,
        left_out=[result for result in results if is_left_out(result)],
        problems=problems,
        confidence=plan.visado.confidence,
        seed=plan.visado.seed,
        datasets=case_flows(study),
        overview=across,
        experiments=experiments,
        statements=plan.evidence.model_dump(),
        methods=list(dict.fromkeys(method for part in experiments for method in part.methods)),
        limitations=list(
            dict.fromkeys(
                [
                    *limitations(study, judged),
                    *(x for part in [across, *experiments] for x in part.limitations),
                ]
            )
        ),
        provenance=provenance,
    )


def sure_failures(study: Study, dataset: str) -> list[Entry]:
    """The entries that fail on a pass not yet finished, whatever the remaining images give."""
    failures = []
    for gate in study.plan.gates.values():
        if gate.refuses_early and gate.dataset == dataset and gate.min:
            try:
                findings = findings_of(study, gate)
            except VisadoError:  # Its rule is calibrated on outputs that are not there yet.
                continue
            entries = entries_of(study, gate)
            failures += [e for e in entries if judge(study, e, findings, lambda _: False).status == "FAIL"]
    return failures


def _experiment(gate: Gate, findings: Findings | None, why_not: str) -> Experiment:
    return Experiment(
        **dict(findings or Findings()),
        gate=gate.name,
        check=gate.check,
        question=gate.question,
        dataset=gate.dataset or None,
        rule=gate.rule,
        requirement=gate.requirement,
        rationale=gate.rationale,
        report_only=gate.report_only,
        problem=None if findings else why_not,
    )
