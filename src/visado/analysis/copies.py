"""Images that occur twice, within a dataset or in two."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from visado.datasets.files import id_key, split_suffix
from visado.errors import some
from visado.evidence.study import Study
from visado.tasks.classification.probabilities import Probabilities

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

SKETCH_CASES = 16
SKETCH_DIGITS = 12
MOST_NAMED = 200


class Shared(NamedTuple):
    case: int
    other_case: int
    how: str


def shared_with(study: Study, dataset: str, other: str) -> list[Shared]:
    """The cases of `dataset` that also occur in `other`, each once."""
    found = study.observe(f"cases of {dataset} in {other}", lambda live: _find_shared(live, dataset, other))
    return [Shared(*entry) for entry in found]


def copies_within(study: Study, dataset: str) -> np.ndarray:
    """Pairs of cases that link every set of identical or near copies."""
    found = study.observe(f"copies within {dataset}", lambda live: _find_within(live, dataset))
    return np.array(found, int).reshape(-1, 2)


def not_fingerprinted(study: Study, dataset: str) -> int:
    """How many images a search for near copies had to pass over. It is 0 before any search."""
    return study.observations.get(f"images of {dataset} without a fingerprint", 0)


def can_compare_images(study: Study, dataset: str, other: str) -> bool:
    return all(study.plan.datasets[name].images is not None for name in (dataset, other))


def sketch(live: LiveStudy, dataset: str) -> str:
    """A `fitted_on` hash. It is made of a few of the cases' own, so it survives adding or dropping images."""
    chosen = sorted(set(filter(None, _content_keys(live, dataset))))[:SKETCH_CASES]
    return "".join(key[-SKETCH_DIGITS:] for key in chosen)


def holds_sketch(live: LiveStudy, dataset: str, fitted_on: str) -> bool:
    parts = {fitted_on[at : at + SKETCH_DIGITS] for at in range(0, len(fitted_on), SKETCH_DIGITS)}
    return any(key[-SKETCH_DIGITS:] in parts for key in _content_keys(live, dataset))


def _content_keys(live: LiveStudy, dataset: str) -> list[str]:
    return live.digests(dataset) or live.once(_stored_keys, dataset)


def _stored_keys(live: LiveStudy, dataset: str) -> list[str]:
    """Without images, a case is known by its id and its highest score. Ids alone repeat between cohorts."""
    outputs = live.outputs(dataset)
    if isinstance(outputs, Probabilities):
        top = outputs.values.max(axis=1)
    else:
        np.maximum.at(top := np.zeros(outputs.cases), outputs.case, outputs.score)
    return [
        hashlib.sha256(f"{split_suffix(id_key(name))[0]} {score:.6f}".encode()).hexdigest() if score else ""
        for name, score in zip(live.cases(dataset).ids, top.tolist(), strict=True)
    ]


def _fingerprints(live: LiveStudy, dataset: str) -> np.ndarray:
    prints = live.fingerprints(dataset)
    live.observe(f"images of {dataset} without a fingerprint", lambda _: (~prints.any(axis=1)).sum())
    return prints


def _equal_pairs(keys: list[str], other_keys: list[str]) -> list[tuple[int, int]]:
    first_with = {key: at for at, key in reversed(list(enumerate(other_keys))) if key}
    return [(at, first_with[key]) for at, key in enumerate(keys) if key in first_with]


def _find_shared(live: LiveStudy, dataset: str, other: str) -> list[Shared]:
    from visado.images.fingerprints import find_copies

    cases, others = live.cases(dataset), live.cases(other)
    ways = {}
    if cases.groups is not None and others.groups is not None:
        ways["same group"] = _equal_pairs(cases.groups.tolist(), others.groups.tolist())
    if can_compare_images(live, dataset, other):
        ways["near copy"] = find_copies(_fingerprints(live, dataset), _fingerprints(live, other)).tolist()
        ways["identical file"] = _equal_pairs(_content_keys(live, dataset), _content_keys(live, other))
    elif all(live.plan.datasets[name].predictions for name in (dataset, other)):
        ways["same id and score"] = _equal_pairs(
            *(live.once(_stored_keys, name) for name in (dataset, other))
        )
    # The later ways are the surer ones, and replace the earlier.
    shared = sorted({a: Shared(a, b, how) for how, pairs in ways.items() for a, b in pairs}.values())
    if shared:
        names = (f"{cases.ids[a]} = {others.ids[b]} ({how})" for a, b, how in shared)
        live.notes.append(f"Images of {dataset} that also occur in {other}: {some(names, MOST_NAMED)}")
    return shared


def _find_within(live: LiveStudy, dataset: str) -> list[tuple[int, int]]:
    from visado.images.fingerprints import find_copies

    keys, ids = _content_keys(live, dataset), live.cases(dataset).ids
    linked = [*_equal_pairs(keys, keys), *find_copies(_fingerprints(live, dataset)).tolist()]
    pairs = sorted({(min(a, b), max(a, b)) for a, b in linked if a != b})
    if pairs:
        live.notes.append(
            f"Copies within {dataset}: {some((f'{ids[a]} = {ids[b]}' for a, b in pairs), MOST_NAMED)}"
        )
    return pairs
