"""What the figures would be with the images under `exclude`."""

from collections.abc import Iterator
from contextlib import suppress

from visado.checks.check import Check, checks_of
from visado.checks.planning import needs_of
from visado.errors import VisadoError
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.experiments.entries import entries_of
from visado.experiments.marks import experiment_of
from visado.experiments.replay import figure_of


class WithExcluded(Observation):
    """By entry. Empty where the excluded images cannot be scored. No status rests on it."""

    kind = "with_excluded"
    estimates: list[tuple[str, str, str | None, float]]


def observe_with_excluded(runner: Runner) -> None:
    """It takes every image, so a dataset that was left early goes without."""
    for name, dataset in runner.plan.datasets.items():
        if dataset.exclude and name in runner.store.known_cases and runner.store.read(name) is None:
            runner.store.record(WithExcluded(estimates=list(_estimates(runner, name))), name)


def estimates_with_excluded(store: Store, dataset: str) -> dict[tuple[str, str, str | None], float]:
    if not store.holds(WithExcluded, dataset):
        return {}
    return {(g, m, s): value for g, m, s, value in store.observed(WithExcluded, dataset).estimates}


def _estimates(runner: Runner, name: str) -> Iterator[tuple[str, str, str | None, float]]:
    plan = runner.plan
    gates = {key: gate for key, gate in checks_of(plan).items() if _judges_outputs(gate, name)}
    datasets = plan.datasets | {name: plan.datasets[name].model_copy(update={"exclude": {}})}
    whole = plan.model_copy(update={"datasets": datasets, "gates": gates})
    again = Runner(whole, needs_of(whole), runner.cache_folder, None)
    for gate in gates.values():
        with suppress(VisadoError):  # An image is often excluded because it is missing or damaged.
            gate.gather(again)
            for entry in entries_of(runner.store, gate):
                figure = experiment_of(gate, entry.metric, plan) and figure_of(again.store, entry)
                if figure and figure.estimate is not None:
                    yield *entry.key, figure.estimate


def _judges_outputs(gate: Check, dataset: str) -> bool:
    return gate.dataset == dataset and gate.needs_outputs and gate.can_release and not gate.report_only
