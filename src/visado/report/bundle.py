"""The files that follow from the evidence alone, and their names."""

import re
from collections.abc import Iterator, Mapping, Sequence

from visado.evidence.records import Evidence
from visado.exhibits.parts import Chart, Picture, Table
from visado.report.charts import render_chart
from visado.report.document import render_page
from visado.report.junit import junit_xml
from visado.report.markdown import summary_markdown
from visado.report.operating_points import operating_points
from visado.report.spreadsheets import table_csv


def derived_files(evidence: Evidence, pictures: Mapping[str, Sequence[Picture]]) -> dict[str, str]:
    files = {
        "report.html": render_page(evidence, pictures),
        "summary.md": summary_markdown(evidence),
        "junit.xml": junit_xml(evidence),
    }
    for name, exhibit in exhibits(evidence):
        if isinstance(exhibit, Chart):
            files[f"figures/{name}.svg"] = render_chart(exhibit)
        else:
            files[f"tables/{name}.csv"] = table_csv(exhibit)
    if points := operating_points(evidence):
        files["operating_points.toml"] = points
    if evidence.provenance:
        files["environment.json"] = evidence.provenance.model_dump_json(indent=1)
    return files


def exhibits(evidence: Evidence) -> Iterator[tuple[str, Table | Chart]]:
    """Every table and chart, with the name of its file less the folder and the suffix."""
    parts = [("overview", evidence.overview), *((part.gate, part) for part in evidence.experiments)]
    for number, (gate, part) in enumerate(parts):
        tables = [*part.tables, *([part.worst] if part.worst else [])]
        numbered: list[tuple[int, Table | Chart]] = [*enumerate(tables, 1), *enumerate(part.charts, 1)]
        for at, exhibit in numbered:
            yield f"{number:02}-{_slug(gate)}-{at}-{_slug(exhibit.title)}", exhibit
    for cause in evidence.causes:
        yield from ((f"cause-{_slug(shown.title)}", shown) for shown in (cause.table, cause.chart) if shown)
    if evidence.history:
        yield "history", evidence.history.moved


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40]
