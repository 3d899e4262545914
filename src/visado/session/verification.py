"""Recomputes an archive's figures and verdict from its per-case data, and names what disagrees."""

import json
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from visado.errors import VisadoError
from visado.evidence.records import Evidence, Provenance
from visado.evidence.store_files import read_study
from visado.plan.load import parse_plan
from visado.session.package import MANIFEST, Archive, covered, derived_files
from visado.verdict.assemble import assemble
from visado.verdict.registry import gate_type
from visado.versions import release

TOLERANCE = 1e-7
MOST_FAULTS = 30
OWN_FILES = (MANIFEST, "verdict.json", "plan.toml", "pictures.json")
NOT_RECOMPUTED = {"causes", "history", "provenance"}
# Later releases may word and draw things differently, but these must always come out the same.
FIGURES = {
    "gate",
    "metric",
    "slice",
    "status",
    "estimate",
    "low",
    "high",
    "min",
    "max",
    "basis",
    "counts",
    "tau",
}
ACROSS_RELEASES: dict[str, Any] = {
    "verdict": True,
    "gates": {"__all__": FIGURES},
    "datasets": {"__all__": {"dataset", "listed", "excluded", "ungradable", "analysed", "sha256"}},
}


class Verification(NamedTuple):
    evidence: Evidence
    faults: list[str]  # Empty when the archive is consistent.
    same_release: bool  # Only then are the report, tables and figures drawn again and compared.


def verify_archive(path: Path, model: Path | None = None) -> Verification:
    with Archive(path) as archive:
        faults, stored = archive.checksum_faults(), archive.evidence()
        if stored.provenance is None:
            raise VisadoError(f"{path}: verdict.json has no provenance")
        same_release = stored.provenance.visado == release()
        try:
            faults += islice(_recompute(archive, stored, stored.provenance, same_release), MOST_FAULTS)
            faults += islice((_redraw if same_release else _glance)(archive, stored), MOST_FAULTS)
        except Exception as error:  # Edited data can break the checks in any way.
            faults.append(f"the figures cannot be recomputed from plan.toml and data/: {error}")
    if model is not None:
        faults += _model_faults(stored.provenance, model)
    return Verification(stored, faults, same_release)


def _recompute(
    archive: Archive, stored: Evidence, provenance: Provenance, same_release: bool
) -> Iterator[str]:
    study, ledger = read_study(parse_plan(archive.plan(), gate_type), archive.read)
    for part, expected in covered(study, stored).items():
        if archive.manifest.get(part) != expected:
            yield f"the manifest's {part} are not those that were judged"
    again = assemble(study, ledger, provenance)
    only: dict[str, Any] = {"exclude": NOT_RECOMPUTED} if same_release else {"include": ACROSS_RELEASES}
    for where, said, found in _differences(stored.model_dump(**only), again.model_dump(**only), ()):
        yield f"verdict.json, {' > '.join(where)}: it says {said}, but the plan and the data give {found}"


def _redraw(archive: Archive, stored: Evidence) -> Iterator[str]:
    derived = derived_files(stored, archive.pictures())
    for name, content in derived.items():
        if name not in archive.names or archive.read(name) != content.encode():
            yield f"{name} does not show what verdict.json says"
    for name in archive.names:
        if name not in (*derived, *OWN_FILES) and not name.startswith("data/"):
            yield f"{name} was not written by the run"
    written = json.loads(archive.read("verdict.json"))
    for where, said, _ in _differences(written, stored.model_dump(mode="json"), ()):
        yield f"verdict.json, {' > '.join(where)}: {said} was not written by the run"


def _glance(archive: Archive, stored: Evidence) -> Iterator[str]:
    """What holds in every release, so that naming another one does not switch the checks off."""
    shown = {
        "report.html": f'<p class="stamp">{stored.verdict}</p>',
        "summary.md": f"## {stored.verdict}: ",
        "environment.json": json.dumps(stored.provenance and stored.provenance.visado),
    }
    for name, text in shown.items():
        if text.encode() not in archive.read(name):
            yield f"{name} does not show what verdict.json says"


def _differences(said: Any, found: Any, where: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(said, dict) and isinstance(found, dict):
        for key in said | found:
            yield from _differences(said.get(key), found.get(key), (*where, key))
    elif isinstance(said, list) and isinstance(found, list):
        if len(said) != len(found):
            yield where, f"{len(said)} entries", len(found)
            return
        for number, (one, other) in enumerate(zip(said, found, strict=True), 1):
            yield from _differences(one, other, (*where, _name(one) or str(number)))
    elif isinstance(said, float) and isinstance(found, float):
        if not math.isclose(said, found, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 100):
            yield where, said, found
    elif said != found:
        yield where, repr(said)[:200], repr(found)[:200]


def _name(record: Any) -> str:
    keys = ("gate", "metric", "slice", "title") if isinstance(record, dict) else ()
    return " ".join(record[key] for key in keys if record.get(key))


def _model_faults(provenance: Provenance, model: Path) -> list[str]:
    from visado.models.metadata import file_hashes

    judged = next((entry for entry in provenance.models if entry.role == "candidate"), None)
    if judged is None:
        return [f"{model} was not judged: the verdict rests on stored predictions"]
    return (
        []
        if file_hashes(model) == judged.files
        else [f"{model} is not the file that was judged ({judged.sha256})"]
    )
