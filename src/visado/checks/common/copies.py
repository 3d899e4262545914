"""Images that occur twice, within a dataset or in two."""

import hashlib
from typing import NamedTuple

import numpy as np

from visado.datasets.cases import Cases
from visado.datasets.files import split_suffix
from visado.datasets.ids import Index, id_key
from visado.datasets.subjects import groups_in_ids
from visado.errors import MOST_NAMED, some
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store, derived
from visado.images.fingerprints import find_copies
from visado.inference.passes import Source

SKETCH_CASES = 16
SKETCH_DIGITS = 12
SAME_ID = "same id"


class Shared(NamedTuple):
    case: int
    other_case: int
    how: str


class SharedCases(Observation):
    """The listed cases of a dataset that also occur in another, each once."""

    kind = "shared_cases"
    cases: list[Shared]


class CopiesWithin(Observation):
    """Pairs of cases that link every set of identical or near copies."""

    kind = "copies_within"
    pairs: list[tuple[int, int]]


class Featureless(Observation):
    """How many images a search for near copies had to pass over."""

    kind = "featureless"
    images: int


def observe_shared(runner: Runner, dataset: str, other: str) -> None:
    runner.observe(
        SharedCases, lambda: SharedCases(cases=_find_shared(runner, dataset, other)), dataset, other
    )


def observe_copies(runner: Runner, dataset: str) -> None:
    runner.observe(CopiesWithin, lambda: CopiesWithin(pairs=_find_within(runner, dataset)), dataset)


def not_fingerprinted(store: Store, dataset: str) -> int:
    """It is 0 before any search."""
    return store.observed(Featureless, dataset).images if store.holds(Featureless, dataset) else 0


def can_compare_images(store: Store, dataset: str, other: str) -> bool:
    return all(store.plan.datasets[name].images is not None for name in (dataset, other))


def sketch(runner: Runner, dataset: str) -> str:
    """A `fitted_on` hash. It is made of a few of the cases' own, so it survives adding or dropping images."""
    chosen = sorted(set(filter(None, _content_keys(runner, dataset))))[:SKETCH_CASES]
    return "".join(key[-SKETCH_DIGITS:] for key in chosen)


def holds_sketch(runner: Runner, dataset: str, fitted_on: str) -> bool:
    parts = {fitted_on[at : at + SKETCH_DIGITS] for at in range(0, len(fitted_on), SKETCH_DIGITS)}
    return any(key[-SKETCH_DIGITS:] in parts for key in _content_keys(runner, dataset))


def _content_keys(runner: Runner, dataset: str) -> list[str]:
    runner.scan(dataset)
    return runner.listed_digests(dataset) or _score_keys(runner, dataset)


def _score_keys(runner: Runner, dataset: str) -> list[str]:
    runner.load(Source(dataset))
    return _ids_with_scores(runner.store, dataset)


@derived
def _ids_with_scores(store: Store, dataset: str) -> list[str]:
    """Without images, a case is known by its id and its highest score. Ids alone repeat between cohorts."""
    top = store.outputs(Source(dataset)).top_scores()
    return [
        hashlib.sha256(f"{split_suffix(id_key(name))[0]} {score:.6f}".encode()).hexdigest() if score else ""
        for name, score in zip(store.cases(dataset).ids, top.tolist(), strict=True)
    ]


def _fingerprints(runner: Runner, dataset: str) -> np.ndarray:
    prints = runner.fingerprints(dataset)
    runner.store.record(Featureless(images=int((~prints.any(axis=1)).sum())), dataset)
    return prints


def _equal_pairs(keys: list[str], other_keys: list[str]) -> list[tuple[int, int]]:
    first_with = {key: at for at, key in reversed(list(enumerate(other_keys))) if key}
    return [(at, first_with[key]) for at, key in enumerate(keys) if key in first_with]


def _with_one_id(cases: Cases, others: Cases) -> list[tuple[int, int]]:
    """Whatever the extension. A list of ids may lack a header, so its first line counts too."""
    index = Index([split_suffix(id_key(name))[0] for name in (*others.ids, others.id_header)])
    found = (index.find(split_suffix(id_key(name))[0]) for name in cases.ids)
    return [(case, there[0] % len(others)) for case, there in enumerate(found) if there]


def _find_shared(runner: Runner, dataset: str, other: str) -> list[Shared]:
    cases, others = runner.listed(dataset), runner.listed(other)
    ways = {}
    if cases.groups is not None and others.groups is not None:
        ways["same group"] = _equal_pairs(cases.groups.tolist(), others.groups.tolist())
    elif pattern := runner.plan.datasets[dataset].group_pattern or runner.plan.datasets[other].group_pattern:
        ways["same group"] = _equal_pairs(*(groups_in_ids(pattern, each.ids) for each in (cases, others)))
    if can_compare_images(runner.store, dataset, other):
        near = find_copies(_fingerprints(runner, dataset), _fingerprints(runner, other))
        if (read := runner.store.read(dataset)) is not None:
            near[:, 0] = read[near[:, 0]]
        ways["near copy"] = near.tolist()
        ways["identical file"] = _equal_pairs(_content_keys(runner, dataset), _content_keys(runner, other))
    else:
        ways[SAME_ID] = _with_one_id(cases, others)
    # The later ways are the surer ones, and replace the earlier.
    shared = sorted({a: Shared(a, b, how) for how, pairs in ways.items() for a, b in pairs}.values())
    if shared:
        names = (f"{cases.ids[a]} = {others.ids[b]} ({how})" for a, b, how in shared)
        runner.notes.append(f"Images of {dataset} that also occur in {other}: {some(names, MOST_NAMED)}")
    return shared


def _find_within(runner: Runner, dataset: str) -> list[tuple[int, int]]:
    keys, ids = _content_keys(runner, dataset), runner.cases(dataset).ids
    linked = [*_equal_pairs(keys, keys), *find_copies(_fingerprints(runner, dataset)).tolist()]
    pairs = sorted({(min(a, b), max(a, b)) for a, b in linked if a != b})
    if pairs:
        runner.notes.append(
            f"Copies within {dataset}: {some((f'{ids[a]} = {ids[b]}' for a, b in pairs), MOST_NAMED)}"
        )
    return pairs
