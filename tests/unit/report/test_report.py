"""The document, its charts and its exports, drawn from synthetic evidence."""

import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from visado.evidence.records import (
    CaseFlow,
    Cause,
    Evidence,
    Experiment,
    History,
    ModelFile,
    Provenance,
    Result,
)
from visado.exhibits.parts import Chart, Exhibits, Interval, Picture, Series, Table
from visado.exhibits.text import spreadsheet_text
from visado.report import words
from visado.report.document import render_document, render_page
from visado.report.junit import junit_xml
from visado.report.markdown import summary_markdown
from visado.report.spreadsheets import table_csv

HOSTILE = "\"'><script>alert(1)</script></style></title><img src=x onerror=alert(1)>{{ 7*7 }}\x00\r\x1b"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def result(status="FAIL", estimate=0.672, **fields):
    around = {} if estimate is None else {"low": estimate - 0.04, "high": estimate + 0.03}
    defaults = {"gate": "screening", "metric": "sensitivity", "min": 0.96, "basis": "held-out", **around}
    return Result(status=status, estimate=estimate, **defaults | fields)


def chart(*series, **fields):
    defaults = {"title": "Title", "alt": "What it shows.", "x_label": "across", "y_label": "up"}
    return Chart(series=list(series), **defaults | fields)


def evidence(*gates, **fields):
    return Evidence(gates=list(gates), **{"verdict": "FAIL", "summary": "Why."} | fields)


def experiment(**fields):
    return Experiment(**{"gate": "screening", "check": "metrics", "question": "Is it good enough?"} | fields)


def everything(text):
    """Evidence with `text` in every field that holds any."""
    interval = Interval(estimate=0.5, low=0.4, high=0.6)
    table = Table(title=text, columns=[text, text, text], rows=[[text, text, interval]], note=text)
    matrix = Table(title=text, columns=[text, text], rows=[[text, 3]], matrix=True)
    labels = {"title": text, "alt": text, "x_label": text, "y_label": text, "marks": {text: 1}}
    charts = [
        chart(Series(name=text, x=[0, 1], y=[0, 1]), **labels),
        chart(Series(name=text, x=[text], y=[1]), kind="intervals", **labels),
    ]
    found = {"answer": text, "tables": [table, matrix], "charts": charts}
    named = ("gate", "check", "question", "dataset", "rule", "requirement", "rationale", "problem")
    counts = dict.fromkeys(("excluded", "labels", "image_rules"), {text: 1})  # noqa: RUF024
    flow = {"source": "images", "listed": 9, "ungradable": 1, "analysed": 7, "groups": 4, **counts}
    model = {"name": text, "sha256": text, "files": [text, text], "size_mb": 1.5, "settings": {text: text}}
    return evidence(
        result(gate=text, metric=text, slice=text, message=text, detail=text, counts={text: 1}),
        summary=text,
        title=text,
        problems=[f"{text}!"],
        causes=[Cause(gate=text, cause=text, shown_by=text, fix=text, toml=text)],
        datasets=[CaseFlow(dataset=text, role=text, unit=text, sha256=text, **flow)],
        overview=Exhibits(**found),
        experiments=[experiment(worst=table, **found, **dict.fromkeys(named, text))],
        statements={text: text, "intended_use": None},
        methods=[text],
        limitations=[text],
        history=History(title=text, started=text, verdict="PASS", weakened=[text], moved=table),
        provenance=Provenance(
            **dict.fromkeys(("started", "visado", "plan_sha256", "git_commit"), text),
            models=[ModelFile(role="candidate", **model), ModelFile(role=text, **model)],
            environment={text: text},
        ),
    )


def first_screen(record):
    return Page(render_document(record, {}).split("</header>")[0]).text


@pytest.mark.parametrize(
    ("verdict", "decision"),
    [
        ("PASS", "may ship"),
        ("FAIL", "must not ship"),
        ("INCONCLUSIVE", "Not proven"),
        ("INCOMPLETE", "Not fully measured"),
    ],
)
def test_a_bare_verdict_is_a_whole_page_that_says_what_it_means(verdict, decision):
    record = evidence(verdict=verdict)
    for text in (Page(render_page(record)).text, summary_markdown(record)):
        assert verdict in text and decision in text and "No model file was judged" in text
        assert ("may ship" in text) == (verdict == "PASS")
        assert "stored predictions" not in text


def test_the_first_screen_leads_with_the_worst_and_counts_the_rest():
    slices = [result(estimate=0.1 * n, slice=str(n), message=f"slice-{n}") for n in range(8, 0, -1)]
    gates = [result("INCONCLUSIVE", 0.95, message="unsure"), *slices, result(message="whole", detail="where")]
    text = first_screen(evidence(*gates))
    places = [text.index(message) for message in ("whole", "where", "slice-1", "slice-4")]
    assert places == sorted(places)
    assert "slice-5" not in text and "4 FAIL, 1 INCONCLUSIVE" in text


def test_the_first_screen_warns_of_a_weaker_plan_only_when_it_is_weaker():
    record = everything("text")
    assert "The plan is weaker" in first_screen(record)
    record.history.weakened = []
    assert "The plan is weaker" not in first_screen(record)


def test_what_qualifies_a_pass_is_shown_beside_it():
    record = evidence(
        result("PASS", 0.97, gate_on="estimate"),
        left_out=[result("INCONCLUSIVE", None, at_floor=True)],
        experiments=[experiment(gate="sweep", report_only=True)],
    )
    for text in (Page(render_page(record)).text, summary_markdown(record)):
        assert "judged on the estimate" in text and "NOT JUDGED" in text and "INCONCLUSIVE" not in text
    assert "REPORT ONLY" in render_page(record)


@pytest.mark.parametrize(("limit", "allowed"), [({}, (50, 100)), ({"min": None, "max": 0.96}, (0, 50))])
def test_an_interval_is_drawn_on_its_side_of_the_limit(limit, allowed):
    lines = Page(render_page(evidence(result(**limit)))).all("line")
    _, zone, mark, bar = [(float(line.get("x1", "0%")[:-1]), float(line["x2"][:-1])) for line in lines[:4]]
    assert zone == allowed and mark == (50, 50)
    assert 0 < bar[0] < bar[1] < 50


def test_users_text_adds_no_markup_to_the_document():
    def page(text):
        return Page(render_document(everything(text), {text: [Picture(caption=text, jpeg=text)]}))

    def structure(page):  # A chart's text wraps to as many lines as it needs.
        return [(tag, set(attributes)) for tag, attributes in page.tags if tag not in ("text", "g")]

    hostile = page(HOSTILE)
    assert structure(hostile) == structure(page("plain"))
    assert "<script>alert(1)</script>" in hostile.text and "\x00" not in hostile.text
    assert "not supplied" in hostile.text


def test_gates_with_the_same_errors_share_one_table():
    cases = {"a": "row 1", "b": "row 2", "c": "row 1"}
    tables = {gate: Table(title="Errors", columns=["case"], rows=[[case]]) for gate, case in cases.items()}
    html = render_page(evidence(experiments=[experiment(gate=gate, worst=tables[gate]) for gate in tables]))
    assert "a, c: Errors" in html and "b: Errors" in html and html.count("row 1") == 1


def test_a_table_that_two_gates_give_is_shown_once_unless_their_data_differ():
    table = Table(title="Counts", columns=["n"], rows=[["the same row"]])
    datasets = {"a": "one", "b": "one", "c": "two"}
    parts = [experiment(gate=gate, dataset=name, tables=[table]) for gate, name in datasets.items()]
    text = Page(render_page(evidence(experiments=parts))).text
    assert text.count("the same row") == 2 and "that it shares are under a" in text


def test_a_hostile_title_stays_inside_the_printed_header():
    (header,) = re.findall(r'@top-left { content: "(.*)"; }', render_page(evidence(title=HOSTILE)))
    assert re.fullmatch(r"[\w \\]+", header)


def test_every_link_leads_to_a_place_in_the_document():
    page = Page(render_page(everything("text")))
    ids = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    links = {link["href"] for link in page.all("a") + page.all("use")}
    assert len(ids) == len(set(ids)) > 14
    assert links == {f"#{name}" for name in ids} - {"#verdict"}


def test_stored_evidence_renders_to_the_same_bytes():
    record = everything(HOSTILE)
    stored = Evidence.model_validate_json(record.model_dump_json())
    for render in (render_page, summary_markdown, junit_xml):
        assert render(stored) == render(record)
        assert "\r" not in render(record)


def test_a_huge_run_stays_small_and_says_what_it_left_out():
    names = [f"class_{n}" for n in range(1000)]
    matrix = Table.model_construct(
        title="Confusion", columns=["true", *names], rows=[[name, *[7] * 1000] for name in names], matrix=True
    )
    values = [n * 7919 % 1000 for n in range(100_000)]
    cloud = chart(Series(name="cases", x=range(100_000), y=values, style="points"))
    forest = chart(Series(name="recall", x=names, y=values[:1000]), kind="intervals")
    curves = chart(*[Series(name=name, x=[0, 1], y=[0, 1]) for name in names])
    gates = [result("PASS", 0.97, slice=name) for name in names[:-1]] + [result(slice="the_last")]
    record = evidence(
        *gates, experiments=[experiment(tables=[matrix], charts=[cloud, forest, curves] + [forest] * 20)]
    )
    html = render_document(record, {"screening": [Picture(caption="case", jpeg="A" * 100_000)] * 100})
    assert len(html.encode()) < 3_500_000
    for line in ("20 of 1,000 rows", "CSV", "40 of 1,000 rows", "12 of 1,000 series", "25 of 100 pictures"):
        assert line in html
    assert "970 PASS" in html and "sensitivity [the_last]" in html and "12 of 22 charts" in html
    assert len(summary_markdown(record)) < 65_536 and "the_last" in summary_markdown(record)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "undefined"),
        (0.67232, "0.672"),
        (-0.0, "0.000"),
        (0, "0"),
        (1.0, "1.000"),
        (0.99996, "0.99996"),
        (0.0000123, "0.000012"),
        (0.000000123, "1.2e-07"),
        (12.3456, "12.35"),
        (1234.56, "1,235"),
        (17.0, "17"),
        (100000, "100,000"),
        (True, "yes"),
        (Interval(estimate=0.5, low=0.4, high=0.6), "0.500 (0.400\N{EN DASH}0.600)"),
        (Interval(estimate=0, low=-0.1, high=0.1), "0.000 (-0.100 to 0.100)"),
    ],
)
def test_cells(value, text):
    assert " ".join(words.cell_text(value)).strip() == text


def test_rounding_never_carries_a_value_onto_its_limit():
    assert words.measured(result(estimate=0.97, low=0.95996))[1].startswith("(0.95996")
    assert words.measured(result(estimate=0.63344, min=0.6334))[0] == "0.63344"


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "a|b\n\n# c",
        "[x](http://x.test) ![y](z) `c` *d* _e_ ~~f~~ &amp; \\",
        "1. one",
        "- two",
        "---",
    ],
)
def test_users_text_adds_no_markup_to_the_summary(text):
    def page(text):
        return Page(
            MarkdownIt().enable(["table", "strikethrough"]).render(summary_markdown(everything(text)))
        )

    assert page(text).tags == page("plain").tags
    assert words.printable(" ".join(text.split())) in page(text).text.replace("\N{ZERO WIDTH SPACE}", "")


def test_the_summary_mentions_and_links_nothing_and_keeps_metric_names():
    text = summary_markdown(everything("@team #12 https://x.test www.x.test macro_f1_drop"))
    prose = "".join(block.content for block in MarkdownIt().parse(text) if block.type != "code_block")
    assert not any(live in prose for live in ("@team", "#12", "://", "www."))
    assert "macro_f1_drop" in prose


@pytest.mark.parametrize("key", ["python", "toml"])
def test_the_summary_gives_the_lines_to_paste_whole_or_says_where_they_are(key):
    def summary(code):
        cause = Cause(gate="g", cause="Why.", shown_by="How.", fix="Paste this.", **{key: code})
        return summary_markdown(evidence(causes=[cause]))

    code = 'nodes_to_exclude = [\n    "/head/Conv_1",\n    "```"\n]\n'
    assert [block.content for block in MarkdownIt().parse(summary(code)) if block.tag == "code"] == [code]
    assert "report.html" in summary(code * 100) and "Conv_1" not in summary(code * 100)


def test_junit_has_a_case_per_entry_and_one_for_the_verdict():
    gates = [result(status, 0.123456789, counts={"tp": 3}) for status in words.MEANING]
    suite = ElementTree.fromstring(junit_xml(evidence(*gates)))[0]
    assert [suite.get(total) for total in ("tests", "failures", "errors")] == ["5", "3", "1"]
    # As in the junit-10 schema, which pytest follows: only a suite has properties.
    figures, *cases = suite
    marks = [[child.tag for child in case] for case in cases]
    assert marks == [[], ["failure"], ["failure"], ["error"], ["failure"]]
    assert all(case.attrib.keys() == {"classname", "name"} for case in cases)
    properties = {one.get("name"): one.get("value") for one in figures}
    entry = f"{gates[0].gate}.{gates[0].name}"
    assert (properties[f"{entry}.estimate"], properties[f"{entry}.tp"]) == ("0.123456789", "3")


def test_junit_fails_on_the_verdict_alone_and_survives_control_characters():
    record = evidence(result("PASS", gate=HOSTILE), verdict="INCOMPLETE", summary="\ufffe\x07")
    assert ElementTree.fromstring(junit_xml(record)).get("errors") == "1"


def test_csv_is_unrounded_and_runs_no_formula():
    rows = [
        ["=1+1", Interval(estimate=1 / 3, low=-0.25, high=0.5), -2],
        ['a,"b"\nc', None, " @SUM(A1)"],
        ["-1", "", "-1+2"],
    ]
    text = table_csv(Table(title="", columns=["+name", "mcc", "n"], rows=rows))
    assert list(csv.reader(io.StringIO(text))) == [
        ["'+name", "mcc", "mcc low", "mcc high", "n"],
        ["'=1+1", repr(1 / 3), "-0.25", "0.5", "-2"],
        ['a,"b"\nc', "undefined", "", "", "' @SUM(A1)"],
        ["-1", "", "", "", "'-1+2"],
    ]


@given(st.text("'=-1a \t\r\x00", max_size=4))
def test_the_formula_guard_can_be_undone(text):
    assert spreadsheet_text(text).removeprefix("'") == text
