"""Can the images be trusted: no copies, no overlap, no shortcut to the label?"""

import numpy as np

from visado.checks.common.copies import SharedCases
from visado.checks.common.graders import votes
from visado.checks.common.shortcut import Shortcut, graded_labels
from visado.checks.data import DataCheck, sets_of_copies
from visado.evidence import views
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats.agreement import fleiss_kappa
from visado.stats.ranking import auc


@judges("duplicates")
def test_no_image_is_repeated(visado_store: Store, visado_gate: DataCheck, visado_limit: Limit) -> None:
    """Of each set of copies, all but one are surplus."""
    sets = sets_of_copies(visado_store, visado_gate.dataset)
    assert visado_limit.met_by(sum(len(copies.cases) - 1 for copies in sets))


@judges("conflicting_duplicates")
def test_copies_share_a_label(visado_store: Store, visado_gate: DataCheck, visado_limit: Limit) -> None:
    """One image has one truth."""
    sets = sets_of_copies(visado_store, visado_gate.dataset)
    assert visado_limit.met_by(sum(len(copies.labels) > 1 for copies in sets))


@judges("overlap")
def test_datasets_are_apart(visado_store: Store, visado_gate: DataCheck, visado_limit: Limit) -> None:
    """No image, and no image's group, also occurs in the other dataset."""
    shared = visado_store.observed(SharedCases, visado_gate.dataset, str(visado_gate.against))
    assert visado_limit.met_by(len(shared.cases))


@judges("shortcut_auc")
def test_shape_does_not_tell_the_label(
    visado_store: Store, visado_gate: DataCheck, visado_limit: Limit
) -> None:
    """A decision tree that sees only each image's size and format does no better than chance."""
    guess = visado_store.observed(Shortcut, visado_gate.dataset)
    cohort, labels = graded_labels(visado_store, visado_gate.dataset, guess.class_name)
    scores, sampling = np.array(guess.scores), views.sampling(visado_store, cohort)
    assert visado_limit.met_by(auc(labels == guess.label, scores, sampling) if guess.scores else guess.auc)


@judges("grader_kappa")
def test_graders_agree(visado_store: Store, visado_gate: DataCheck, visado_limit: Limit) -> None:
    """The people behind the labels agree well beyond chance."""
    counts, sampling = votes(visado_store, visado_gate.dataset, visado_limit.class_name)
    assert visado_limit.met_by(fleiss_kappa(counts, sampling))
