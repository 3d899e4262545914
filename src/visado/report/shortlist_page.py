"""One table of several judged files: as a page, as Markdown, as JUnit XML and for the terminal."""

from collections.abc import Iterator, Mapping

from visado.evidence.records import Evidence
from visado.exhibits.parts import Table
from visado.report import selection, words
from visado.report.junit import junit_xml
from visado.report.markdown import markdown_text
from visado.report.templating import render


def shortlist_files(
    overall: Evidence, judged: Mapping[str, Evidence], folders: Mapping[str, str]
) -> dict[str, str]:
    values = {
        "evidence": overall,
        "judged": judged,
        "folders": folders,
        "words": words,
        "selection": selection,
    }
    return {
        "report.html": render("shortlist.html", **values),
        "summary.md": _markdown(overall, judged, folders),
        "junit.xml": junit_xml(overall),
    }


def terminal_lines(overall: Evidence) -> Iterator[str]:
    rows = _rows(overall.overview.tables[0], with_bounds=False)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _rows(table: Table, with_bounds: bool) -> list[list[str]]:
    shown = slice(None if with_bounds else 1)
    body = ([" ".join(words.cell_text(cell)[shown]).strip() for cell in row] for row in table.rows)
    return [table.columns, *body]


def _markdown(overall: Evidence, judged: Mapping[str, Evidence], folders: Mapping[str, str]) -> str:
    (table,) = overall.overview.tables
    header, *body = ([markdown_text(cell) for cell in row] for row in _rows(table, with_bounds=True))
    lines = [f"## {overall.verdict}: {markdown_text(overall.title)}", "", overall.summary, ""]
    lines += [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]]
    lines += ["", markdown_text(table.note or ""), ""]
    for name, evidence in judged.items():
        said = [evidence.summary, *(f"Likely cause: {cause.cause}" for cause in evidence.causes)]
        lines.append(f"- {markdown_text(f'{name}: ' + ' '.join(said))} See `{folders[name]}/`.")
    return "\n".join(lines) + "\n"
