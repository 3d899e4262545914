"""From what the tests recorded to the whole evidence."""

from contextlib import suppress

from visado.checks.common.standing import gather_standing
from visado.errors import VisadoError
from visado.evidence.records import Evidence, Provenance
from visado.evidence.runner import Runner
from visado.experiments.entries import required_entries
from visado.inference.passes import Source
from visado.verdict import history
from visado.verdict.assemble import assemble
from visado.verdict.early import sure_failures
from visado.verdict.exclusions import observe_with_excluded
from visado.verdict.ledger import Ledger


def finish(
    runner: Runner, ledger: Ledger, provenance: Provenance, previous: history.Archived | None
) -> Evidence:
    plan, store = runner.plan, runner.store
    for dataset in plan.datasets:
        ledger.results |= sure_failures(store, dataset)
    # After Ctrl-C or -k, the overview must not set off passes that no test asked for.
    if ledger.results.keys() >= set(required_entries(store)):
        _gather_for_every_rule(runner)
        if all(result.status == "PASS" or result.is_left_out for result in ledger.results.values()):
            observe_with_excluded(runner)
    evidence = assemble(store, ledger, provenance)
    refused = evidence.verdict in ("FAIL", "INCOMPLETE") and not ledger.problems
    if refused and plan.visado.diagnose and plan.model.path is not None:
        from visado.diagnosis.diagnose import diagnose

        evidence.causes = diagnose(runner, evidence.gates)
    if previous is not None:
        evidence.history = history.history_since(previous, evidence, runner)
    if plan.visado.show_images and not ledger.problems:
        from visado.session.thumbnails import add_thumbnails

        with suppress(VisadoError):
            add_thumbnails(runner, evidence.experiments)
    return evidence


def _gather_for_every_rule(runner: Runner) -> None:
    """A rule is in the overview and in operating_points.toml even if no gate uses it."""
    for rule in runner.plan.rules.values():
        with suppress(VisadoError):
            if rule.calibrate:
                runner.load(Source(rule.calibrate.on))
    for name in runner.plan.rules:
        for dataset in runner.plan.datasets:
            with suppress(VisadoError):
                if runner.store.has(Source(dataset)):
                    gather_standing(runner, dataset, name)
