"""Is the file small enough, and does it behave as a model must?"""

from visado.checks.model import Inspection, ModelCheck
from visado.evidence.store import Store
from visado.experiments.limits import Limit
from visado.experiments.marks import judges


@judges("contract_faults")
def test_contract_holds(visado_store: Store, visado_gate: ModelCheck, visado_limit: Limit) -> None:
    """It loads, and its outputs are finite, as declared, varied, repeatable and the same in a batch.

    No tensor inside an fp16 graph is too large for fp16.
    """
    faults = visado_store.observed(Inspection, visado_gate.name).faults
    assert visado_limit.met_by(len(faults))


@judges()
def test_file_fits(visado_store: Store, visado_gate: ModelCheck, visado_limit: Limit) -> None:
    """Its size, opset, peak memory or fp16 headroom. One that could not be measured is undefined."""
    facts = visado_store.observed(Inspection, visado_gate.name).facts
    assert visado_limit.met_by(facts.get(visado_limit.metric))
