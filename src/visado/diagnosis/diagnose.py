"""From a run's failures to the one cause that can be shown."""

from collections.abc import Iterator
from typing import Any

import joblib

from visado.diagnosis.advice import advise
from visado.diagnosis.bench import Bench
from visado.diagnosis.collapse import collapse
from visado.diagnosis.remedies import AS_DECLARED, Remedy
from visado.diagnosis.search import Search
from visado.errors import ModelError, some
from visado.evidence.live import LiveStudy
from visado.evidence.records import Cause, Result
from visado.models.pipeline import SECOND_SOFTMAX, Model, synthetic_pictures
from visado.plan.load import redacted_toml

CHECKS = ("comparison", "boxes", "metrics", "cross_validation")  # The most telling first.
NOT_ACCURACY = ("coverage", "mcc_sd", "tau_cv")
MOST_GATES = 4
FEWEST_IMAGES = 15
BUDGET = 100  # Inferences, past which a further gate tries only other readings of the same outputs.
TRIED = (
    "Diagnosis tried the usual causes (channel order, scale, normalisation, resizing, class order, "
    "a double softmax, box format, a collapse) on a sample for {}, and could show none."
)


def diagnose(study: LiveStudy, results: list[Result]) -> list[Cause]:
    """At most one cause: what else is wrong shows once it is fixed. It never raises."""
    try:
        return _causes(study, results)
    except KeyboardInterrupt:
        note = "Diagnosis was interrupted."
    except Exception as error:  # The verdict is settled, and must reach the report whatever happens here.
        note = f"Diagnosis could not finish: {error!r}"
    study.notes.append(note)
    return []


def _causes(study: LiveStudy, results: list[Result]) -> list[Cause]:
    if refused := next((result.gate for result in results if result.detail == SECOND_SOFTMAX), None):
        return list(_declared_softmax(study, refused))
    failures = _failures(study, results)
    if not failures:
        return []
    searches = [Search(study.as_it_stands(), entries) for entries in failures.values()]
    samples = [sample for search in searches for sample in (search.choosing, search.proving, search.ordering)]
    parts = [
        "diagnosis",
        redacted_toml(study.plan),
        [[(entry.metric, entry.slice) for entry in entries] for entries in failures.values()],
        [study.file_digests(s.dataset, [*s.choosing.cases, *s.proving.cases]) for s in searches],
        [study.unseen(search.dataset) is None for search in searches],
        joblib.hash([(s.gate.name, s.cases, s.labelled, s.reference) for s in samples]),
    ]
    found = study.remember(parts, lambda: _first_cause(study, searches))
    if found is None:
        study.notes.append(TRIED.format(some(failures)))
    return [] if found is None else [Cause.model_validate(found)]


def _failures(study: LiveStudy, results: list[Result]) -> dict[str, list[Result]]:
    """The failing entries of the gates that can be diagnosed."""
    gates = study.plan.gates
    failing = [
        result
        for result in results
        if result.status == "FAIL" and result.metric not in NOT_ACCURACY
        if gates[result.gate].check in CHECKS
        if (~study.cases(gates[result.gate].dataset).ungradable).sum() >= FEWEST_IMAGES
    ]
    names = dict.fromkeys(result.gate for result in failing)
    chosen = sorted(names, key=lambda name: CHECKS.index(gates[name].check))[:MOST_GATES]
    return {name: [result for result in failing if result.gate == name] for name in chosen}


def _first_cause(study: LiveStudy, searches: list[Search]) -> dict[str, Any] | None:
    with Model(study.plan.model) as model:
        bench = Bench(study, model)
        for search in searches:
            if found := search.run(bench, with_inputs=bench.inferences < BUDGET):
                return advise(study, search.proving.gate.name, *found).model_dump()
        for search in searches:
            (outputs,) = bench.outputs(search.dataset, search.proving.cases, [AS_DECLARED])
            if outputs and (cause := collapse(search.proving, outputs)):
                return cause.model_dump()
    return None


def _declared_softmax(study: LiveStudy, gate: str) -> Iterator[Cause]:
    """The run has refused some model for this. Is it the candidate, and not a reference?"""
    with Model(study.plan.model) as model:
        pictures = synthetic_pictures(model.input_size)
        try:
            model.predict(pictures[0])
        except ModelError as error:
            if error.public == SECOND_SOFTMAX:
                cause = "a double softmax: the graph ends in one, and the plan asks for another."
                shown_by = (
                    f"Its outputs are in 0..1 and sum to 1 on each of {len(pictures)} synthetic pictures."
                )
                yield advise(study, gate, Remedy(cause, model={"output": "probabilities"}), shown_by)
