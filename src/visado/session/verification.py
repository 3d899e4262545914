"""Three answers about an archive: is it intact, is it reproduced, and what do today's methods give?"""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from visado.errors import VisadoError
from visado.evidence.archive import Archive
from visado.evidence.records import Evidence, ModelFile
from visado.models.metadata import file_hashes
from visado.session.integrity import integrity_faults
from visado.session.reproduction import Reproduction

MOST_FAULTS = 30


@dataclass
class Verification:
    evidence: Evidence
    not_intact: list[str]
    not_reproduced: list[str]
    replay: Reproduction

    @property
    def faults(self) -> list[str]:
        return self.not_intact + self.not_reproduced


def verify_archive(path: Path, model: Path | None = None, report: Path | None = None) -> Verification:
    with Archive(path) as archive:
        stored = archive.evidence()
        if stored.provenance is None:
            raise VisadoError(f"{path}: verdict.json has no provenance")
        checked = Verification(stored, archive.checksum_faults(), [], Reproduction(archive, stored))
        for faults, found in (
            (checked.not_intact, integrity_faults(archive, stored)),
            (checked.not_reproduced, checked.replay.faults()),
        ):
            try:
                faults += islice(found, MOST_FAULTS)
            except Exception as error:  # Edited data can break the experiments in any way.
                faults.append(f"the figures cannot be recomputed from plan.toml and data/: {error}")
        if report is not None and not (
            report.is_file() and report.read_bytes() == archive.read("report.html")
        ):
            checked.not_intact.append(f"{report} is not the archive's report.html")
    if model is not None:
        checked.not_intact += _model_faults(stored.candidate, model)
    return checked


def _model_faults(judged: ModelFile | None, model: Path) -> list[str]:
    if judged is None:
        return [f"{model} was not judged: the verdict rests on stored predictions"]
    if file_hashes(model) != judged.files:
        return [f"{model} is not the file that was judged ({judged.sha256})"]
    if not judged.is_code:
        return []
    why = (
        f"verify runs no code. Run the plan again, and compare the model's SHA-256 with {judged.sha256}"
        if judged.weights
        else "only the source was hashed. Judge an exported file instead"
    )
    return [f"{model} has the source that was judged, but the weights it loads cannot be confirmed: {why}"]
