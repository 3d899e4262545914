"""Whether an image's size and format alone give its label away."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from visado.datasets.cases import PRESENT, UNKNOWN
from visado.datasets.cohort import Cohort
from visado.datasets.folds import USUAL_FOLDS, assign_folds
from visado.errors import UndefinedError
from visado.evidence import views
from visado.evidence.runner import Runner
from visado.evidence.store import Observation, Store
from visado.stats.ranking import auc_value
from visado.tasks.question import require_labels


class Shortcut(Observation):
    """A decision tree's out-of-fold scores for the label that it tells best; or why there are none."""

    kind = "shortcut"
    label: bool | str | None = None
    class_name: str | None = None  # Where each class has its own truth.
    scores: list[float] = Field(default_factory=list)
    auc: float | None = None
    why: str | None = None


def graded_labels(store: Store, dataset: str, class_name: str | None) -> tuple[Cohort, np.ndarray]:
    cases = store.cases(dataset)
    if class_name in cases.findings:
        cells = cases.findings[class_name]
        cohort = views.cohort_of(store, dataset, np.flatnonzero(cells != UNKNOWN))
        return replace(cohort, findings=None, ungradable=np.zeros(len(cohort), bool)), cells[
            cohort.first_case
        ] == PRESENT
    cohort = views.cohort_of(store, dataset, np.flatnonzero(~cases.ungradable))
    if cases.positive is not None:
        return cohort, cohort.truth
    strata = store.task.strata(cases)
    return cohort, (require_labels(dataset, cases) if strata is None else strata)[cohort.first_case]


def guess_from_shape(runner: Runner, dataset: str) -> Shortcut:
    """Of the class that it tells best, or of one about which nothing can be said."""
    ranked = []
    for name in runner.store.task.screened:
        guess = _guess(runner, dataset, name)
        if name is not None:
            guess = guess.model_copy(update={"class_name": name, "why": guess.why and f"{name}: {guess.why}"})
        labels = graded_labels(runner.store, dataset, name)[1]
        area = auc_value(labels == guess.label, np.array(guess.scores)) if guess.scores else guess.auc
        ranked.append((np.inf if area is None else area, guess))
    return max(ranked, key=lambda pair: pair[0])[1]


def _guess(runner: Runner, dataset: str, class_name: str | None) -> Shortcut:
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    done = runner.whole_pass(dataset)
    cohort, labels = graded_labels(runner.store, dataset, class_name)
    width, height = done.sizes.T
    features = np.column_stack(
        [width, height, width / height, np.unique(done.formats, return_inverse=True)[1]]
    )
    features = features[cohort.first_case]
    kinds, counts = np.unique(labels, return_counts=True)
    if len(kinds) < 2:
        return Shortcut(auc=None, why="every image has the same label")
    if (features == features[0]).all():
        return Shortcut(auc=0.5, why="every image has one size and format, which can predict nothing")
    try:
        folds = assign_folds(
            replace(cohort, truth=labels == kinds[counts.argmin()]), USUAL_FOLDS, runner.plan.visado.seed
        )
    except UndefinedError as error:
        return Shortcut(auc=None, why=str(error))
    # Unbalanced, each fold's tree leans against the labels held out of it, which would hide a weak shortcut.
    tree = DecisionTreeClassifier(
        min_samples_leaf=5, class_weight="balanced", random_state=runner.plan.visado.seed
    )
    scores = cross_val_predict(tree, features, labels, cv=PredefinedSplit(folds), method="predict_proba")
    scores = scores.round(9)
    if (scores == scores[0]).all():
        return Shortcut(auc=0.5, why="too few images differ in size or format to predict anything")
    best = np.nanargmax([auc_value(labels == kind, own) for kind, own in zip(kinds, scores.T, strict=True)])
    return Shortcut(label=kinds[best].item(), scores=scores[:, best].tolist())
