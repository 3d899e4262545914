"""Limitations that follow from the plan and the run themselves."""

from collections.abc import Iterator

from visado.checks.check import checks_of
from visado.checks.common.copies import can_compare_images, not_fingerprinted
from visado.checks.common.standing import seen_before
from visado.errors import some
from visado.evidence.records import Result
from visado.evidence.store import Store
from visado.inference.passes import Source
from visado.plan.schema import Plan
from visado.tasks.registry import idle_keys
from visado.verdict import sequential

NO_MODEL_JUDGED = "No model file was judged: the verdict rests on stored predictions."


def limitations(store: Store, results: list[Result]) -> Iterator[str]:
    plan = store.plan
    judged = list(dict.fromkeys(gate.dataset for gate in checks_of(plan).values() if gate.needs_outputs))
    if plan.model.path is None:
        yield NO_MODEL_JUDGED
    if plan.model.decode or plan.model.predict or (plan.model.preprocess and plan.model.preprocess.function):
        yield "The figures hold for the model with the plan's own code. Files that it reads were not hashed."
    yield from _keys_without_effect(plan)
    yield from sequential.unchecked(store, results)
    yield from sequential.read_whole(store)
    if not judged:
        yield "No gate measures accuracy."
    elif sum(plan.datasets[name].role == "test" for name in judged) < 2:
        yield "One cohort only: the figures may not carry over to other sites, cameras or populations."
    if judged and all(dataset.role != "training" for dataset in plan.datasets.values()):
        yield "No training dataset is declared, so overlap with training was not checked."
    if apparent := dict.fromkeys(result.gate for result in results if result.basis == "apparent"):
        yield f"Apparent figures, which are optimistic: {some(apparent)}."
    yield from on_estimate(results)
    for name in judged:
        yield from _of_dataset(store, name)
    for name in plan.datasets:
        if blank := not_fingerprinted(store, name):
            yield (
                f"{name}: {blank} images are too small or featureless to fingerprint, so they were not "
                "checked for near copies. Identical files are still found."
            )


def on_estimate(results: list[Result]) -> Iterator[str]:
    if gates := dict.fromkeys(r.gate for r in results if r.gate_on == "estimate" and not r.exact):
        yield f"Judged on the point estimate, which ignores sampling error: {some(gates)}."


def _of_dataset(store: Store, name: str) -> Iterator[str]:
    plan = store.plan
    if not plan.datasets[name].has_groups:
        yield f"{name} has no patient or group ids, so its images are taken to be independent."
    if excluded := len(plan.datasets[name].exclude):
        yield f"{name}: {excluded} images are excluded, and count in no figure but coverage."
    for other in seen_before(plan, name):
        if not can_compare_images(store, name, other):
            yield f"{name} and {other} were compared by id. Copies under other ids were not checked."
    if store.has(Source(name)):
        yield from (f"{name}: {x}" for x in store.task.limitations(store.outputs(Source(name)), plan.rules))


def _keys_without_effect(plan: Plan) -> Iterator[str]:
    runs_nms = any(spec.path and spec.needs_nms for spec in (plan.model, *plan.references.values()))
    if idle := idle_keys(plan.model):
        yield f"These keys of [model] are for detectors, and had no effect: {some(idle)}."
    elif "iou" in plan.model.box_keys and not runs_nms:
        yield "`iou` in [model] had no effect: it is for NMS, and visado ran NMS on none of these outputs."
