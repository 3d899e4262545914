"""Writes a finished run's files. verdict.json comes last, so a PASS there means that all the rest exists."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import tomli_w

from visado.analysis import screening
from visado.analysis.copies import sketch
from visado.analysis.thresholds import describe_rule
from visado.evidence.live import LiveStudy
from visado.evidence.records import Evidence
from visado.evidence.store_files import study_files
from visado.plan.load import redacted_toml
from visado.report.exports import spreadsheet_text
from visado.screening.rules import shipped
from visado.session.folder import TABLE_LIST, replacing, write_texts
from visado.session.package import PICTURES, covered, derived_files, write_archive
from visado.verdict.entries import Ledger
from visado.verdict.overview import usable_rules

OPERATING_POINTS = """\
# Calibrated rules at full precision. Paste one into a plan, or load it in an application.
# Do not round a tau: that changes decisions. fitted_on keeps a rule apparent on the data it came from.
"""


def publish(folder: Path, study: LiveStudy, ledger: Ledger, evidence: Evidence) -> None:
    """report.html is already there."""
    derived = derived_files(evidence, study.pictures)
    verdict = evidence.model_dump_json(indent=1)
    texts = {"verdict.json": verdict, "plan.toml": redacted_toml(study.plan), **derived}
    members: dict[str, Iterable[bytes]] = {name: [text.encode()] for name, text in texts.items()}
    if study.pictures:
        members["pictures.json"] = [PICTURES.dump_json(study.pictures)]
    with replacing(folder / "evidence.zip") as file:
        write_archive(file, members | study_files(study, ledger), covered(study, evidence))

    tables = {name: text for name, text in derived.items() if name.startswith("tables/")}
    files = {
        TABLE_LIST: "\n".join(tables),
        **tables,
        **{name: derived[name] for name in ("summary.md", "junit.xml")},
    }
    if points := _operating_points(study):
        files["operating_points.toml"] = OPERATING_POINTS + points
    files |= {"private/.gitignore": "*\n", "private/cases.csv": _private_cases(study)}
    write_texts(folder, files | {"verdict.json": verdict})


def _operating_points(study: LiveStudy) -> str:
    sections = []
    for name in usable_rules(study):
        rule = study.plan.rules[name]
        if rule.calibrate is None:
            continue
        tau = shipped(screening.thresholds(study, rule).tau).tolist()
        table = rule.model_dump(exclude={"calibrate"}) | {
            "tau": dict(zip(study.plan.model.findings, tau, strict=True)),
            "fitted_on": sketch(study, rule.calibrate.on),
        }
        sections.append(
            f"\n# {' '.join(describe_rule(rule).split())}\n{tomli_w.dumps({'rules': {name: table}})}"
        )
    return "".join(sections)


def _private_cases(study: LiveStudy) -> str:
    """The key from the report's case names to the real ones. It stays out of the archive."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["dataset", "case", "row", "id", "group", "label"])
    for dataset, cases in study.known_cases.items():
        blank = [""] * len(cases)
        named = dataset in study.known_digests or cases.paths is None
        groups, labels = (
            blank if column is None else column.tolist() for column in (cases.groups, cases.labels)
        )
        texts = (map(spreadsheet_text, column) for column in (cases.ids, groups, labels))
        names = study.case_names(dataset) if named else blank
        writer.writerows(
            zip([spreadsheet_text(dataset)] * len(cases), names, cases.rows.tolist(), *texts, strict=True)
        )
    return buffer.getvalue()
