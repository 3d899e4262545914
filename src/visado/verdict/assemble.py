"""The evidence of a run: the ledger's verdict, and around it what the store shows."""

from visado.checks.check import Check, checks_of
from visado.errors import UndefinedError, VisadoError, some
from visado.evidence.records import Evidence, Experiment, Provenance, Result
from visado.evidence.store import CUT_SHORT, Locked, Store
from visado.exhibits.parts import Exhibits
from visado.experiments.entries import REPORT, Entry, entries_of, limited_entries, sliced
from visado.experiments.limits import undefined
from visado.experiments.replay import figure_of
from visado.verdict import messages, released, sequential
from visado.verdict.caveats import rests_on
from visado.verdict.conclusions import conclusion
from visado.verdict.flow import case_flows
from visado.verdict.glossary import glossary
from visado.verdict.judge import figure_in, judge, unmeasured
from visado.verdict.ledger import Ledger
from visado.verdict.limitations import limitations
from visado.verdict.methods import interval_methods
from visado.verdict.overview import overview
from visado.verdict.statuses import worst_status

MOST_UNLIMITED = 1000  # Slices of a figure that has no limit.
MOST_REPEATED = 100  # Slices of a figure in an experiment's own list.
NOT_RUN = "It was deselected, skipped or not reached."
NOTHING_RELEASES = (
    "Sweeps and calibrations alone cannot release a model; add a metrics or cross_validation gate."
)


def assemble(store: Store, ledger: Ledger, provenance: Provenance) -> Evidence:
    plan, gates = store.plan, checks_of(store.plan).values()
    results = [_result(store, ledger, entry) for gate in gates for entry in entries_of(store, gate)]
    judged = [r for r in results if not r.is_left_out and (r.metric, r.status) != (REPORT, "PASS")]
    problems = [*ledger.problems, *{CUT_SHORT for name in plan.datasets if store.unseen(name) is not None}]
    lock = store.observed(Locked).status if store.holds(Locked) else None
    problems += [f"The plan differs from its lock. {each}" for each in (lock.differences if lock else ())]
    statuses = [result.status for result in judged]
    if problems:
        statuses.append("INCOMPLETE")
    if not any(gate.can_release and gate.limited for gate in gates):
        statuses.append("INCONCLUSIVE")
        problems.append(NOTHING_RELEASES)
    verdict = worst_status(statuses)
    experiments, across = [_experiment(store, ledger, gate) for gate in gates], overview(store, provenance)
    limits = [*limitations(store, judged), *(x for part in [across, *experiments] for x in part.limitations)]
    methods = (method for part in experiments for method in part.methods)
    terms = glossary(plan, results, experiments, across)
    for part in experiments:
        part.conclusion = conclusion(part, judged, terms)
    return Evidence(
        verdict=verdict,
        summary=" ".join([messages.summarise(verdict, judged, problems), *sequential.how_many_read(store)]),
        rests_on=list(rests_on(store, judged, provenance.models)) if verdict == "PASS" else [],
        title=plan.visado.title,
        gates=judged,
        left_out=[result for result in results if result.is_left_out],
        problems=problems,
        confidence=plan.visado.confidence,
        seed=plan.visado.seed,
        rules=released.rules_used(store),
        modes=released.modes(store),
        headlines=released.headlines(plan, judged, experiments),
        glossary=terms,
        datasets=case_flows(store),
        overview=across,
        experiments=experiments,
        statements=plan.evidence.model_dump(),
        methods=[
            *dict.fromkeys(methods),
            *interval_methods(plan, judged, experiments),
            *sequential.look_methods(store),
        ],
        limitations=list(dict.fromkeys(limits)),
        lock=lock,
        provenance=provenance,
    )


def _result(store: Store, ledger: Ledger, entry: Entry) -> Result:
    """As it was recorded. A PASS that leant on another entry stands only if that one was recorded too."""
    if (result := ledger.results.get(entry)) is None:
        return unmeasured(store.plan, entry, ledger.errors.get(entry.gate, NOT_RUN))
    if result.status != "PASS" or result.basis != "apparent":
        return result
    recorded = ledger.results
    return judge(store, entry, figure_in(result), lambda e: figure_in(recorded[e]) if e in recorded else None)


def _experiment(store: Store, ledger: Ledger, gate: Check) -> Experiment:
    exhibits, problem = Exhibits(), ledger.errors.get(gate.name, NOT_RUN)
    if any(entry.gate == gate.name for entry in ledger.results):
        try:
            exhibits, problem = _described(store, ledger, gate), ""
        except UndefinedError as reason:
            exhibits.answer, problem = str(undefined(store, Entry(gate.name, REPORT), reason).detail), ""
        except VisadoError as error:
            problem = error.public
    return Experiment(
        **dict(exhibits),
        gate=gate.name,
        check=gate.check,
        question=gate.heading({f.metric for f in exhibits.figures}) if exhibits.figures else gate.question,
        dataset=gate.dataset or None,
        rule=gate.rule,
        requirement=gate.requirement,
        rationale=gate.rationale,
        endpoint=gate.endpoint,
        report_only=gate.report_only,
        problem=problem or None,
    )


def _described(store: Store, ledger: Ledger, gate: Check) -> Exhibits:
    """Figures without a limit come from the same experiments as those with one."""
    if (own := ledger.own_figures.get(gate.name)) is not None:
        return gate.describe(store, own).model_copy(update={"figures": own})
    entries = {name: sliced(store, gate, name) for name in [*gate.always_max, *gate.shown(store)]}
    for name in gate.limited:
        if len(entries.get(name, ())) > MOST_UNLIMITED:
            entries[name] = limited_entries(store, gate, name)
    too_many = [name for name in entries if len(entries[name]) > MOST_UNLIMITED and name not in gate.limited]
    shown = (entry for name in entries if name not in too_many for entry in entries[name])
    figures = [figure for entry in shown if (figure := figure_of(store, entry))]
    exhibits = gate.describe(store, figures)
    # Longer lists are in the tables already, and among the entries if they have a limit.
    exhibits.figures = [figure for figure in figures if len(entries.get(figure.metric, ())) <= MOST_REPEATED]
    if too_many:
        exhibits.limitations.append(
            f"{gate.name} leaves out {some(too_many)}: without a limit, a figure is given for at most "
            f"{MOST_UNLIMITED:,} classes or slices."
        )
    return exhibits
