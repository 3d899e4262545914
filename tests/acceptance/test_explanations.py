"""What does the model look at, and can the explanation be believed?"""

import numpy as np

from visado.checks.explanations.explaining import ExplanationsCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges
from visado.stats import samples
from visado.stats.estimate import UNDEFINED
from visado.stats.proportions import proportion


@judges("pointing")
def test_map_points_at_the_truth(
    visado_store: Store, visado_gate: ExplanationsCheck, visado_limit: Limit
) -> None:
    """The map's peak lies on a labelled box."""
    hits, flat, sampling = visado_gate.per_image(visado_store, "pointing")
    assert visado_limit.met_by(UNDEFINED if flat.all() else proportion(hits > 0, sampling))


@judges("stability", "faithfulness", "agreement")
def test_map_describes_the_model(
    visado_store: Store, visado_gate: ExplanationsCheck, visado_limit: Limit
) -> None:
    """A flat map counts as the worst value: leaving it out would let the other images pass for it."""
    values, flat, sampling = visado_gate.per_image(visado_store, visado_limit.metric)
    mean = samples.mean(np.where(flat, -1, values), sampling, bounds=(-1, 1))
    assert visado_limit.met_by(UNDEFINED if flat.all() else mean)
