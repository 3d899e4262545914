"""From a run's failures to the one cause that can be shown."""

from collections.abc import Iterator
from typing import Any

import joblib

from visado.checks.check import checks_of
from visado.diagnosis.advice import advise
from visado.diagnosis.bench import Bench
from visado.diagnosis.collapse import collapse
from visado.diagnosis.layers import Layers
from visado.diagnosis.remedies import AS_DECLARED
from visado.diagnosis.search import Search
from visado.errors import ModelError, some
from visado.evidence.records import Cause, Result
from visado.evidence.runner import Runner
from visado.evidence.store import Store
from visado.inference.passes import Source
from visado.models.pipeline import Model, synthetic_pictures
from visado.models.sources import predictor_on
from visado.plan.load import redacted_toml
from visado.tasks.task import Remedy

MOST_GATES = 4
FEWEST_IMAGES = 15
BUDGET = 100  # Inferences, past which a further gate tries only other readings of the same outputs.
TRIED = (
    "Diagnosis tried the usual causes (channel order, scale, normalisation, resizing, class order, "
    "a double softmax, box format, a collapse, one layer) on a sample for {}, and could show none."
)


def diagnose(runner: Runner, results: list[Result]) -> list[Cause]:
    """At most one cause: what else is wrong shows once it is fixed. It never raises."""
    try:
        return _causes(runner, results)
    except KeyboardInterrupt:
        note = "Diagnosis was interrupted."
    except Exception as error:  # The verdict is settled, and must reach the report whatever happens here.
        note = f"Diagnosis could not finish: {error!r}"
    runner.notes.append(note)
    return []


def _causes(runner: Runner, results: list[Result]) -> list[Cause]:
    store = runner.store
    for result in results:
        if remedy := store.task.remedy_for(result.detail or ""):
            return list(_refused_outputs(store, result, remedy))
    failures = _failures(store, results)
    if not failures:
        return []
    searches = [Search(store, entries) for entries in failures.values()]
    samples = [sample for search in searches for sample in (search.choosing, search.proving, search.ordering)]
    parts = [
        "diagnosis",
        redacted_toml(store.plan),
        [[(entry.metric, entry.slice) for entry in entries] for entries in failures.values()],
        [runner.file_digests(s.dataset, [*s.choosing.cases, *s.proving.cases]) for s in searches],
        [store.known_digests.get(search.dataset) for search in searches],
        [predictor_on(store.plan, s.dataset, s.proving.against).files() for s in searches],
        [store.has(Source(search.dataset)) for search in searches],
        joblib.hash([(s.gate.name, s.cases, s.labelled, s.reference) for s in samples]),
    ]
    found = runner.remember(parts, lambda: _first_cause(runner, searches))
    if found is None:
        runner.notes.append(TRIED.format(some(failures)))
    if any(store.read(search.dataset) is not None for search in searches):
        runner.notes.append("Diagnosis had only the images that were read, and may show more on all of them.")
    return [] if found is None else [Cause.model_validate(found)]


def _failures(store: Store, results: list[Result]) -> dict[str, list[Result]]:
    """The failing entries of the gates that can be diagnosed."""
    gates = checks_of(store.plan)
    failing = [
        result
        for result in results
        if result.status == "FAIL" and gates[result.gate].tells_of(result.metric, store.plan)
        if (~store.cases(gates[result.gate].dataset).ungradable).sum() >= FEWEST_IMAGES
    ]
    names = dict.fromkeys(result.gate for result in failing)
    chosen = sorted(names, key=lambda name: -gates[name].telling)[:MOST_GATES]
    return {name: [result for result in failing if result.gate == name] for name in chosen}


def _first_cause(runner: Runner, searches: list[Search]) -> dict[str, Any] | None:
    store = runner.store
    with Model(store.plan.model) as model:
        bench = Bench(runner, model)
        layers = {search: Layers(runner, model, search) for search in searches}
        for search in searches:
            with_inputs = bench.inferences < BUDGET and not layers[search].are_fed_alike()
            if found := search.run(bench, with_inputs):
                return advise(store, search.proving.gate.name, *found).model_dump()
        for search in searches:
            (outputs,) = bench.outputs(search.proving, [AS_DECLARED])
            collapsed = collapse(search.proving, outputs) if outputs else None
            if cause := _together(collapsed, layers[search].at_fault()):
                return cause.model_dump()
    return None


def _together(collapsed: Cause | None, layer: Cause | None) -> Cause | None:
    """A collapse says what the model does, and the layer says why."""
    if collapsed is None or layer is None:
        return collapsed or layer
    cause = f"{collapsed.cause} {layer.cause[0].upper()}{layer.cause[1:]}"
    fix = layer.fix if layer.python else collapsed.fix
    shown_by = f"{collapsed.shown_by} {layer.shown_by}"
    return layer.model_copy(update={"cause": cause, "shown_by": shown_by, "fix": fix})


def _refused_outputs(store: Store, result: Result, remedy: Remedy) -> Iterator[Cause]:
    """The run has refused some model for this. Is it the candidate, and not a reference?"""
    with Model(store.plan.model) as model:
        try:
            model.predict(synthetic_pictures(model.input_size)[0])
        except ModelError as error:
            if error.public == result.detail:
                shown_by = "Its outputs are already probabilities, on a synthetic picture too."
                yield advise(store, result.gate, remedy, shown_by)
