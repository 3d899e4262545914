"""Accounts for every listed image of every dataset that was read."""

import hashlib
import json
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from visado.datasets.cases import PRESENT, Cases
from visado.datasets.subgroups import group_noun
from visado.evidence.records import CaseFlow
from visado.evidence.store import ImageRules, Store
from visado.inference.passes import UNSEEN
from visado.verdict.population import population_table

NUMBERS_AT_ONCE = 32_768


def case_flows(store: Store) -> list[CaseFlow]:
    return [_flow(store, name) for name in store.plan.datasets if name in store.known_cases]


def _flow(store: Store, name: str) -> CaseFlow:
    dataset, listed, cases = store.plan.datasets[name], store.listed(name), store.cases(name)
    ungradable, digests = int(cases.ungradable.sum()), store.known_digests.get(name)
    return CaseFlow(
        dataset=name,
        role=dataset.role,
        source="images" if dataset.predictions is None else "stored predictions",
        listed=len(listed) + len(listed.excluded),
        excluded=dict(Counter(cases.excluded)),
        ungradable=ungradable,
        analysed=len(cases) - ungradable,
        unread=len(listed) - len(cases),
        read=None if digests is None else len(digests) - digests.count(UNSEEN),
        confidence=store.confidence(name) if store.confidence(name) != store.plan.visado.confidence else None,
        groups=None if cases.groups is None else len(pd.unique(cases.groups)),
        group_noun=group_noun(dataset),
        unit=dataset.unit,
        labels=_label_counts(listed, store.task.strata(listed)),
        notes=listed.notes,
        image_rules=store.observed(ImageRules, name).images if store.holds(ImageRules, name) else {},
        population=population_table(dataset, cases),
        sha256=_content_hash(store, name),
    )


def _label_counts(cases: Cases, strata: np.ndarray | None) -> dict[str, int]:
    if cases.findings:
        return {name: int((values == PRESENT).sum()) for name, values in cases.findings.items()}
    return {} if strata is None else dict(sorted(Counter(strata.tolist()).items()))


def _content_hash(store: Store, name: str) -> str:
    """Covers the per-case data, so that an edit shows even where it moves no figure."""
    cases = store.listed(name)
    groups = None if cases.groups is None else pd.factorize(cases.groups)[0]
    parts: list[Any] = [
        cases.rows,
        cases.labels,
        cases.positive,
        cases.ungradable,
        groups,
        *cases.columns.values(),
        *cases.findings.values(),
    ]
    parts += [cases.meanings] if cases.meanings else []
    records = [outputs for source, outputs in store.known_outputs.items() if source.dataset == name]
    for record in filter(None, [cases.boxes, cases.masks, *records]):
        parts += record.content()
    digest = hashlib.sha256(json.dumps(store.known_digests.get(name)).encode())
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            step = max(1, NUMBERS_AT_ONCE * len(part) // max(part.size, 1))
            for rows in (part[start : start + step] for start in range(0, len(part), step)):
                digest.update(np.ascontiguousarray(rows + 0.0, "<f8").data)  # Adding 0.0 turns -0.0 into 0.0.
        else:
            digest.update(json.dumps(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return digest.hexdigest()
