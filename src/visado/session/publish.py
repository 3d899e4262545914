"""What a finished run writes to the reports folder. A new file needs adding only here."""

import csv
import io
from collections.abc import Iterable
from functools import partial

from visado.checks.common.copies import sketch
from visado.evidence import views
from visado.evidence.archive import PICTURES, write_archive
from visado.evidence.records import Evidence
from visado.evidence.runner import Runner
from visado.evidence.store import Store
from visado.evidence.store_files import store_files
from visado.exhibits.text import spreadsheet_text
from visado.plan.load import redacted_toml
from visado.report.bundle import derived_files
from visado.report.operating_points import operating_points
from visado.review.page import review_page
from visado.review.prediction_rows import predictions_table
from visado.review.sections import sections_of
from visado.session.folder import Content
from visado.verdict.ledger import Ledger

# Room is checked for these before any inference. Tables are named later, and checked when they are written.
OUTPUTS = (
    "operating_points.toml",
    "private/cases.csv",
    "private/predictions.csv",
    "private/review.html",
    "evidence.zip",
    "verdict.json",
    "report.html",
    "summary.md",
    "junit.xml",
)


def run_files(runner: Runner, ledger: Ledger, evidence: Evidence) -> dict[str, Content]:
    """In order: verdict.json never appears before its archive, nor a page before verdict.json."""
    store = runner.store
    derived = derived_files(evidence, store.pictures)
    verdict = evidence.model_dump_json(indent=1)
    texts = {"verdict.json": verdict, "plan.toml": redacted_toml(store.plan), **derived}
    members: dict[str, Iterable[bytes]] = {name: [text.encode()] for name, text in texts.items()}
    if store.pictures:
        members["pictures.json"] = [PICTURES.dump_json(store.pictures)]
    measured = sorted((entry.key for entry in ledger.results), key=str)
    data = store_files(store, {"measured": measured, "errors": ledger.errors, "problems": ledger.problems})
    models = {model.role: model.files for model in evidence.models}
    outside = {"models": models, "images": store.known_digests}

    files: dict[str, Content] = {"private/cases.csv": _private_cases(store)}
    if derived.pop("operating_points.toml", None):
        files["operating_points.toml"] = operating_points(evidence, _fitted_on(runner, evidence))
    files["evidence.zip"] = partial(write_archive, files=members | data, outside=outside)
    files["verdict.json"] = verdict
    sections = sections_of(store, evidence)
    files["private/predictions.csv"] = predictions_table(store, sections)
    page = review_page(runner, sections, evidence.verdict)
    files["private/review.html"] = lambda file: file.writelines(map(str.encode, page))
    return files | {
        name: text for name, text in derived.items() if name in OUTPUTS or name.startswith("tables/")
    }


def _fitted_on(runner: Runner, evidence: Evidence) -> dict[str, str]:
    targets = ((rule.name, runner.plan.rules[rule.name].calibrate) for rule in evidence.rules if rule.tau)
    return {name: sketch(runner, target.on) for name, target in targets if target}


def _private_cases(store: Store) -> str:
    """The key from the report's case names to the real ones. It stays out of the archive."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["dataset", "case", "row", "id", "group", "label"])
    for dataset in store.known_cases:
        cases = store.cases(dataset)
        blank = [""] * len(cases)
        named = dataset in store.known_digests or cases.paths is None
        groups, labels = (
            blank if column is None else column.tolist() for column in (cases.groups, cases.labels)
        )
        texts = (map(spreadsheet_text, column) for column in (cases.ids, groups, labels))
        names = views.case_names(store, dataset) if named else blank
        writer.writerows(
            zip([spreadsheet_text(dataset)] * len(cases), names, cases.rows.tolist(), *texts, strict=True)
        )
    return buffer.getvalue()
