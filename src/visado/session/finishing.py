"""From what the tests measured to the whole evidence."""

import tomllib
from contextlib import suppress
from typing import Any

from visado.errors import VisadoError
from visado.evidence.live import LiveStudy
from visado.evidence.records import Evidence, Provenance
from visado.plan.load import redacted_toml
from visado.verdict import history
from visado.verdict.assemble import assemble, sure_failures
from visado.verdict.entries import Ledger, required_entries


def gather(
    study: LiveStudy, ledger: Ledger, provenance: Provenance, previous: tuple[Evidence, dict[str, Any]] | None
) -> Evidence:
    plan = study.plan
    for dataset in plan.datasets:
        if study.unseen(dataset) is not None:  # -x may have stopped at a test before the one that fails.
            ledger.measured.update(sure_failures(study, dataset))
    if whole := ledger.measured.issuperset(required_entries(study)):
        for rule in plan.rules.values():
            if rule.calibrate:  # It goes into operating_points.toml even if no gate uses it.
                with suppress(VisadoError):
                    study.outputs(rule.calibrate.on)
    # After Ctrl-C or -k, the overview must not set off passes that no test asked for.
    evidence = assemble(study if whole else study.as_it_stands(), ledger, provenance)
    refused = evidence.verdict in ("FAIL", "INCOMPLETE") and not ledger.problems
    if refused and plan.visado.diagnose and plan.model.path is not None:
        from visado.diagnosis.diagnose import diagnose

        evidence.causes = diagnose(study, evidence.gates)
    if previous is not None:
        evidence.history = history.compare(*previous, evidence, tomllib.loads(redacted_toml(plan)))
    if plan.visado.show_images and not ledger.problems:
        from visado.session.thumbnails import add_thumbnails

        with suppress(VisadoError):
            add_thumbnails(study, evidence.experiments)
    return evidence
