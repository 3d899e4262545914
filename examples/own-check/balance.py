"""A check from outside visado: does every label have enough images?"""

import numpy as np

from visado.checks.check import Check, Slice
from visado.experiments.marks import judges


class BalanceCheck(Check):
    question = "Does every label have enough images?"
    needs_outputs = False
    can_release = False  # It says nothing of the model.

    count: str = "images"
    """Count "images", or distinct "groups"."""

    def figures(self, plan):
        return ["support"]

    def validate_in(self, plan):
        dataset = plan.datasets[self.dataset]
        if not dataset.positive:
            raise ValueError("this check needs a dataset with `positive` and `negative`")
        if self.count not in ("images", "groups") or (self.count == "groups" and not dataset.group):
            raise ValueError('`count` is "images", or "groups" for a dataset with a `group`')

    def slices(self, figure, store):
        dataset = store.plan.datasets[self.dataset]
        return [Slice(label) for label in (*dataset.negative, *dataset.positive)]

    def gather(self, runner):
        runner.cases(self.dataset)


@judges("support")
def test_label_is_well_represented(visado_store, visado_gate, visado_limit):
    cases = visado_store.cases(visado_gate.dataset)
    counted = cases.groups if visado_gate.count == "groups" else cases.rows
    assert visado_limit.met_by(len(np.unique(counted[cases.labels == visado_limit.part])))
