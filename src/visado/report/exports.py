"""The evidence for other programs: Markdown for a pull request, JUnit XML for CI, CSV for spreadsheets."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

import tomli_w

from visado.evidence.records import Cause, Evidence, Result, RuleUsed
from visado.exhibits.numbers import UNDEFINED, number
from visado.exhibits.parts import Cell, Interval, Table
from visado.exhibits.text import spreadsheet_text
from visado.report import selection, words

# With the length of each line, these keep the summary inside a GitHub comment's 65,536 characters.
SUMMARY_ENTRIES = 40
SUMMARY_ITEMS = 8
SUMMARY_CODE = 1500

OPERATING_POINTS = "# Calibrated rules at full precision. Do not round a tau: that changes decisions.\n"
PASTED_POINTS = (
    "# Paste one into a plan with its fitted_on, which keeps it apparent on the data it came from.\n"
)
ARCHIVED_POINTS = "# A plan refuses this copy, which lacks fitted_on. Paste from the one beside the report.\n"

# An underscore inside a word is no markup, so metric names stay as typed.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, references and links after it has undone escapes: only a break stops them.
_LINK_START = re.compile(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_JUNIT_TAGS = {"FAIL": "failure", "INCONCLUSIVE": "failure", "INCOMPLETE": "error"}


def summary_markdown(evidence: Evidence) -> str:
    """The report's first screen and gate table, for a CI job summary or a pull request."""
    decision, _ = words.meaning(evidence)
    shortfalls = [result for result in selection.worst_first(evidence.gates) if result.status != "PASS"]
    blocks = [
        f"## {evidence.verdict}: {markdown_text(evidence.title)}",
        f"**{decision}.** {markdown_text(evidence.summary)}",
        _list("What this PASS rests on", evidence.rests_on),
        _model_line(evidence),
        *(_rule_line(rule) for rule in [rule for rule in evidence.rules if rule.released][:SUMMARY_ITEMS]),
        markdown_text(words.lock(evidence)) if evidence.provenance or evidence.lock else "",
        _list("Problems with this run", evidence.problems),
        _list(
            "What did not pass",
            [". ".join(filter(None, (r.message.rstrip("."), r.detail))) for r in shortfalls],
        ),
        _list("Causes found", [f"{cause.gate}: {cause.cause} {cause.fix}" for cause in evidence.causes]),
        *(_snippet(cause) for cause in evidence.causes[:SUMMARY_ITEMS]),
        _list("Weakened since the last release", evidence.history.weakened if evidence.history else []),
        _gate_table(evidence),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_text(text: str, length: int = 600) -> str:
    line = words.clip(words.printable(" ".join(text.split())), length)
    line = _LINK_START.sub("\\g<0>\N{ZERO WIDTH SPACE}", line)
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))


def _model_line(evidence: Evidence) -> str:
    if model := evidence.candidate:
        return f"Model: {markdown_text(model.name)}, SHA-256 {markdown_text(model.sha256)}"
    stored = any(flow.source == "stored predictions" for flow in evidence.datasets)
    return words.NO_MODEL + (": the figures come from stored predictions." if stored else ".")


def _rule_line(rule: RuleUsed) -> str:
    tau = ", ".join(f"{name} {number(value)}" for name, value in rule.tau.items())
    return markdown_text(f"Rule: {rule.name}. {rule.in_words} Thresholds: {tau or 'none could be set'}.")


def _list(heading: str, items: Sequence[str]) -> str:
    lines = [f"- {markdown_text(item)}" for item in items[:SUMMARY_ITEMS]]
    if len(items) > SUMMARY_ITEMS:
        lines.append(f"- and {len(items) - SUMMARY_ITEMS:,} more, in verdict.json")
    return "\n".join([f"### {heading}", "", *lines]) if lines else ""


def _snippet(cause: Cause) -> str:
    """Indented, since no text can close such a block as it can a fence. Half a list would mislead."""
    if not (code := (cause.python or cause.toml or "").strip()):
        return ""
    lead = f"For {markdown_text(cause.gate, 80)}"
    block = "\n".join(f"    {words.printable(line)}" for line in code.splitlines())
    if len(block) > SUMMARY_CODE:
        return f"{lead}, the lines to paste are in report.html and verdict.json."
    return f"{lead}:\n\n{block}"


def _gate_table(evidence: Evidence) -> str:
    shown, rest = selection.entries(evidence.entries, SUMMARY_ENTRIES)
    if not shown:
        return ""
    value = f"Value ({words.levels(evidence)} interval)"
    rows = [["Result", "Gate", "Figure", value, "Limit", "Basis"], ["---"] * 6, *map(_gate_row, shown)]
    lines = ["### Gates", "", *(f"| {' | '.join(row)} |" for row in rows)]
    if rest:
        lines += ["", f"Not shown: {selection.tally_text(rest)}. Every entry is in verdict.json."]
    return "\n".join(lines)


def _gate_row(result: Result) -> list[str]:
    notes = (
        result.basis,
        result.gate_on == "estimate" and "judged on the estimate",
        result.best_case and "best case",
        result.confidence and f"{words.percent(result.confidence)} interval",
    )
    return [
        "PASS" if words.outcome(result) == "PASS" else f"**{words.outcome(result)}**",
        markdown_text(result.gate, 80),
        markdown_text(result.name, 120),
        " ".join(words.measured(result)).strip(),
        words.limit(result),
        ", ".join(note for note in notes if note),
    ]


def junit_xml(evidence: Evidence, after: str = "<testsuites/>") -> str:
    """After the suites of `after`: a case per entry, and one for the verdict, which can fail alone."""
    suite = ElementTree.Element("testsuite", name=evidence.title)
    properties = ElementTree.SubElement(suite, "properties")  # The schema gives a test case none.
    for result in evidence.gates:
        fields = {"status", "estimate", "low", "high", "min", "max", "basis", "gate_on", "more_cases"}
        figures = result.model_dump(include=fields, exclude_none=True) | (result.counts or {})
        for key, value in figures.items():
            name = f"{result.gate}.{result.name}.{key}"
            ElementTree.SubElement(properties, "property", name=name, value=str(value))
        case = ElementTree.SubElement(suite, "testcase", classname=f"visado.{result.gate}", name=result.name)
        _mark(case, result.status, result.message, result.detail or "")
    ElementTree.SubElement(properties, "property", name="verdict", value=evidence.verdict)
    case = ElementTree.SubElement(suite, "testcase", classname="visado", name="verdict")
    _mark(case, evidence.verdict, evidence.summary, "\n".join(evidence.problems))
    root = ElementTree.fromstring(after)
    root.append(suite)
    root.attrib.setdefault("name", evidence.title)
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        for element in (suite, root):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return (
        f'<?xml version="1.0" encoding="utf-8"?>\n{words.printable(ElementTree.tostring(root, "unicode"))}\n'
    )


def _mark(case: ElementTree.Element, status: str, message: str, detail: str) -> None:
    if status != "PASS":
        ElementTree.SubElement(case, _JUNIT_TAGS[status], type=status, message=message).text = detail


def operating_points(evidence: Evidence, fitted_on: Mapping[str, str] | None = None) -> str:
    """Empty without a calibrated rule. `fitted_on` may derive from ids, so an archive's copy has none."""
    sections = []
    for rule in (rule for rule in evidence.rules if rule.calibrated and rule.tau):
        source = "withheld" if fitted_on is None else fitted_on[rule.name]
        table = {"rules": {rule.name: rule.other_keys | {"tau": rule.tau, "fitted_on": source}}}
        sections.append(f"\n# {' '.join(words.printable(rule.origin).split())}\n{tomli_w.dumps(table)}")
    advice = ARCHIVED_POINTS if fitted_on is None else PASTED_POINTS
    return OPERATING_POINTS + advice + "".join(sections) if sections else ""


def table_csv(table: Table) -> str:
    """The whole table, unrounded. A column that holds intervals becomes three."""
    wide = {at for row in table.rows for at, value in enumerate(row) if isinstance(value, Interval)}
    header: list[Cell] = []
    for at, name in enumerate(table.columns):
        header += [name, f"{name} low", f"{name} high"] if at in wide else [name]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_cell, header))
    for row in table.rows:
        parts = (part for at, value in enumerate(row) for part in (_three(value) if at in wide else [value]))
        writer.writerow(map(_csv_cell, parts))
    return out.getvalue()


def _three(value: Cell) -> list[Cell]:
    if not isinstance(value, Interval):
        return [value, "", ""]
    return [value.estimate, *("" if bound is None else bound for bound in (value.low, value.high))]


def _csv_cell(value: Cell) -> Cell:
    if isinstance(value, str):
        return spreadsheet_text(words.printable(value))
    return UNDEFINED if value is None else value
