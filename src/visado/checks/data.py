"""Whether the images can be trusted: copies, overlap with another dataset, and shortcuts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from visado.analysis import display
from visado.analysis.copies import copies_within, not_fingerprinted, shared_with
from visado.analysis.units import require_labels
from visado.datasets.cohort import Cohort, components
from visado.datasets.folds import assign_folds
from visado.evidence.records import Figure, Findings, Support
from visado.evidence.study import Study
from visado.plan import gate
from visado.plan.schema import Plan
from visado.plan.validate import require_images, require_known
from visado.screening.rules import UndefinedError
from visado.stats.ranking import auc, auc_value

if TYPE_CHECKING:
    from visado.evidence.live import LiveStudy

FOLDS = 5
MOST_LISTED = 200
METHOD = (
    "Copies are byte-identical files, and images whose fingerprints of fine structure correlate, which "
    "survives re-encoding, resizing and re-toning. Crops, flips and rotations are not found."
)
SHORTCUT_METHOD = (
    "shortcut_auc is the out-of-fold AUC of a decision tree that sees only each image's size and format; "
    "with several classes, that of the class it tells best."
)


class Gate(gate.Gate):
    question = "Can the images be trusted: no copies, no overlap, no shortcut to the label?"
    needs_outputs = False

    against: str | None = None
    """Another dataset, for `overlap`."""

    @property
    def needs_labels(self) -> bool:
        return not {"conflicting_duplicates", "shortcut_auc"}.isdisjoint(self.limited)

    def is_fraction(self, figure: str) -> bool:
        return figure == "shortcut_auc"

    def figures(self, plan: Plan) -> Collection[str]:
        return ["duplicates", "conflicting_duplicates", "overlap", "shortcut_auc"]

    def fingerprinted(self) -> list[str]:
        return [self.dataset] if self.against is None else [self.dataset, self.against]

    def validate_in(self, plan: Plan) -> None:
        if self.against == self.dataset or ("overlap" in self.limited and self.against is None):
            raise ValueError("overlap needs `against`, naming another dataset")
        for dataset in self.fingerprinted():
            require_known("dataset", dataset, plan.datasets)
            require_images(plan, dataset)


def measure(study: Study, gate: Gate) -> Findings:
    labels = require_labels(study, gate.dataset) if gate.needs_labels else study.cases(gate.dataset).labels
    names = study.case_names(gate.dataset)
    findings = Findings(methods=[METHOD])
    _add_copies(findings, copies_within(study, gate.dataset), names, labels)
    _note_unchecked(study, [gate.dataset], findings.figures)
    if gate.against is not None:
        _add_overlap(study, gate.dataset, gate.against, findings)
    if blank := sum(not_fingerprinted(study, name) for name in gate.fingerprinted()):
        findings.answer += f" {blank} images have no fingerprint, and were not checked for near copies."
    if "shortcut_auc" in gate.limited or (gate.report_only and labels is not None):
        _add_shortcut(study, gate.dataset, findings)
    summary = [
        {"figure": f.metric, "value": display.cell(f) if gate.is_fraction(f.metric) else int(f.estimate or 0)}
        for f in findings.figures
    ]
    findings.tables.insert(0, display.records_table("Findings", summary))
    return findings


def _add_overlap(study: Study, dataset: str, other: str, findings: Findings) -> None:
    shared, names, others = shared_with(study, dataset, other), *map(study.case_names, (dataset, other))
    ways = ", ".join(f"{count} {how}" for how, count in Counter(entry.how for entry in shared).most_common())
    detail = f"{len(shared)} of its images occur in {other}" + (f" ({ways})" if ways else "")
    overlap = display.exact("overlap", len(shared), detail=f"{dataset}: {detail}")
    _note_unchecked(study, [dataset, other], [overlap])
    findings.figures.append(overlap)
    findings.answer += f" {detail}."
    rows = ([names[case], others[there], how] for case, there, how in shared[:MOST_LISTED])
    if table := display.listed_cases(f"Also in {other}", ["there", "how"], rows, len(shared)):
        findings.tables.append(table)


def _note_unchecked(study: Study, datasets: list[str], figures: list[Figure]) -> None:
    """A count proves little where the search could not see most of the images."""
    for name in datasets:
        blank, images = not_fingerprinted(study, name), len(study.cases(name))
        for figure in figures if 2 * blank > images else []:
            figure.doubt = (
                f"{blank} of the {images} images of {name} are too small or featureless to fingerprint, "
                "so they were not checked for near copies"
            )


def _add_copies(findings: Findings, pairs: np.ndarray, names: list[str], labels: np.ndarray | None) -> None:
    sets: dict[int, list[int]] = {}
    if len(pairs):
        linked = components(pairs, len(names))
        for case in np.unique(pairs).tolist():
            sets.setdefault(linked[case], []).append(case)
    surplus = sum(len(cases) - 1 for cases in sets.values())
    findings.answer = f"{surplus} of {len(names)} images are surplus copies."
    findings.figures.append(display.exact("duplicates", surplus, detail=f"sets of copies: {len(sets)}"))
    labelled = [[] if labels is None else sorted(set(labels[cases].tolist())) for cases in sets.values()]
    if labels is not None:
        findings.figures.append(
            display.exact("conflicting_duplicates", sum(len(own) > 1 for own in labelled))
        )
    conflicts_first = sorted(zip(sets.values(), labelled, strict=True), key=lambda pair: len(pair[1]) < 2)
    rows = ([names[cases[0]], len(cases), ", ".join(own)] for cases, own in conflicts_first[:MOST_LISTED])
    if table := display.listed_cases("Sets of copies", ["copies", "labels"], rows, len(sets)):
        findings.tables.append(table)


def _add_shortcut(study: Study, dataset: str, findings: Findings) -> None:
    cases = study.cases(dataset)
    graded = np.flatnonzero(~cases.ungradable)
    cohort = study.image_cohort(dataset, graded)
    labels = require_labels(study, dataset)[graded] if cases.positive is None else cohort.truth
    guess = study.observe(
        f"shortcut of {dataset}", lambda live: _guess_from_shape(live, dataset, cohort, labels)
    )
    findings.methods.append(SHORTCUT_METHOD)
    if "scores" not in guess:
        findings.figures.append(display.exact("shortcut_auc", guess["auc"], detail=guess["why"]))
        return
    area = auc(labels == guess["label"], np.array(guess["scores"]), study.sampling(cohort))
    figure = display.figure("shortcut_auc", area, basis="cross-validated", support=Support(cases=len(graded)))
    findings.figures.append(figure)
    findings.answer += (
        f" Size and format alone predict the label with an AUC of {display.number(area.value)}."
    )


def _guess_from_shape(live: LiveStudy, dataset: str, cohort: Cohort, labels: np.ndarray) -> dict[str, Any]:
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    done = live.whole_pass(dataset)
    width, height = done.sizes.T
    features = np.column_stack(
        [width, height, width / height, np.unique(done.formats, return_inverse=True)[1]]
    )
    features = features[cohort.first_case]
    kinds, counts = np.unique(labels, return_counts=True)
    if len(kinds) < 2:
        return {"auc": None, "why": "every image has the same label"}
    if (features == features[0]).all():
        return {"auc": 0.5, "why": "every image has one size and format, which can predict nothing"}
    try:
        folds = assign_folds(
            replace(cohort, truth=labels == kinds[counts.argmin()]), FOLDS, live.plan.visado.seed
        )
    except UndefinedError as error:
        return {"auc": None, "why": str(error)}
    # Unbalanced, each fold's tree leans against the labels held out of it, which would hide a weak shortcut.
    tree = DecisionTreeClassifier(
        min_samples_leaf=5, class_weight="balanced", random_state=live.plan.visado.seed
    )
    scores = cross_val_predict(tree, features, labels, cv=PredefinedSplit(folds), method="predict_proba")
    scores = scores.round(9)
    if (scores == scores[0]).all():
        return {"auc": 0.5, "why": "too few images differ in size or format to predict anything"}
    best = np.nanargmax([auc_value(labels == kind, own) for kind, own in zip(kinds, scores.T, strict=True)])
    return {"label": kinds[best], "scores": scores[:, best]}
