"""Charts of synthetic values."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visado.evidence.records import Evidence
from visado.exhibits.parts import Chart, Exhibits, Series
from visado.report import plotting
from visado.report.bundle import derived_files
from visado.report.charts import chart_file, render_chart
from visado.report.plotting import round_ticks

SVG = "{http://www.w3.org/2000/svg}"
pytestmark = pytest.mark.filterwarnings("error")


def chart(*series, **fields):
    defaults = {"title": "Title", "alt": "What it shows.", "x_label": "across", "y_label": "up"}
    return Chart(series=list(series), **defaults | fields)


def texts(svg):
    return {text.text: text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")}


def first_pen(svg, tag):
    groups = ElementTree.fromstring(svg).iter(f"{SVG}g")
    return [shape for group in groups if "#0072b2" in group.get("style") for shape in group.iter(SVG + tag)]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.0, 1.0], "0.0 0.2 0.4 0.6 0.8 1.0"),
        ([0.91, 0.987], "0.90 0.92 0.94 0.96 0.98 1.00"),
        ([1.0, 2.0, 3.0], "1 2 3"),
        ([-30.0, 4100.0], "-1,000 0 1,000 2,000 3,000 4,000 5,000"),
    ],
)
def test_ticks_are_round(values, labels):
    assert list(round_ticks(values).values()) == labels.split()


numbers = st.floats(-1e12, 1e12)
columns = st.lists(st.none() | numbers, max_size=6)
any_series = st.builds(
    Series,
    name=st.text(),
    x=st.lists(st.none() | numbers | st.text(), max_size=7),
    y=columns,
    low=st.none() | columns,
    high=st.none() | columns,
    style=st.sampled_from(["line", "marked", "points", "steps"]),
)


@pytest.mark.parametrize("kind", ["xy", "intervals"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(any_series, max_size=3), st.dictionaries(st.text(), st.floats(), max_size=3), st.booleans())
def test_any_chart_is_valid_svg_with_its_text_on_the_sheet(kind, series, marks, square):
    svg = render_chart(chart(*series, kind=kind, marks=marks, unit_square=square, diagonal=True))
    root = ElementTree.fromstring(svg)
    assert (root.findtext(f"{SVG}title"), root.findtext(f"{SVG}desc")) == ("Title", "What it shows.")
    assert not any(word in path.get("d", "") for path in root.iter(f"{SVG}path") for word in ("nan", "inf"))
    _, _, width, height = map(float, root.get("viewBox").split())
    for text in texts(svg).values():
        assert 0 <= float(text.get("x")) <= width and 0 <= float(text.get("y")) <= height


def test_an_undefined_value_is_a_gap_and_a_lone_point_is_marked():
    svg = render_chart(chart(Series(name="", x=[0, 1, 2, 3], y=[0, 1, None, 1])))
    assert first_pen(svg, "path")[0].get("d").count("L") == 1
    assert [marker.get("x") for marker in first_pen(svg, "use")] == [texts(svg)["3"].get("x")]


def test_a_histogram_rises_from_the_ground_in_proportion():
    svg = render_chart(chart(Series(name="", x=[0, 1, 2], y=[2, 4], style="steps")))
    ground, *heights = map(float, re.findall(r"[\d.]+", first_pen(svg, "path")[-1].get("d"))[1::2])
    assert [ground - height for height in heights] == pytest.approx([60, 60, 120, 120, 0])


def test_an_interval_lies_in_its_row_between_its_bounds():
    rows = Series(name="", x=["a", "b"], y=[None, 0.4], low=[None, 0.2], high=[None, 0.8])
    svg = render_chart(chart(rows, kind="intervals", unit_square=True))
    shown, markers = texts(svg), first_pen(svg, "use")
    assert [one.get("x") for one in markers] == [shown[tick].get("x") for tick in ("0.2", "0.8", "0.4")]
    assert float(markers[-1].get("y")) == pytest.approx(float(shown["b"].get("y")), abs=4)
    assert shown["undefined"].get("y") == shown["a"].get("y")


def test_a_distant_mark_is_written_instead_of_drawn():
    svg = render_chart(chart(Series(name="", x=[4, 5], y=[1, 2]), marks={"p95": 4.9, "limit": 300}))
    assert ">p95<" in svg and "limit at 300" in svg


@pytest.mark.parametrize("name", [r"$\bad{$ & <b>", "_hidden", "玉米 मक्का"])
def test_users_text_stays_as_typed(name):
    named = chart(Series(name=name, x=[0, 1], y=[0, 1]))
    assert name in texts(render_chart(named))
    assert chart_file(named, "png").startswith(b"\x89PNG") and chart_file(named, "pdf").startswith(b"%PDF")


def test_a_chart_is_drawn_once_for_the_page_and_its_file(monkeypatch):
    drawn, plot = [], plotting.plot
    monkeypatch.setattr(plotting, "plot", lambda *arguments: drawn.append(arguments) or plot(*arguments))
    overview = Exhibits(charts=[chart(Series(name="", x=[0, 1], y=[0, 1]), title="Only here")])
    files = derived_files(Evidence(verdict="FAIL", summary="", overview=overview), {})
    assert len(drawn) == 1 and files["figures/00-overview-1-only-here.svg"] in files["report.html"]


def test_the_callers_settings_are_neither_used_nor_changed():
    one = chart(Series(name="a", x=[0, 1], y=[0, 1], style="marked"))
    plain = chart_file(one, "svg")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "figure.facecolor": "red"}):
        assert chart_file(one, "svg") == plain and matplotlib.rcParams["font.size"] == 30


def test_another_process_draws_the_same_bytes_and_leaves_nothing_behind(tmp_path):
    one = chart(Series(name="a", x=[0, 1], y=[0, 1], style="marked"))
    (tmp_path / "matplotlibrc").write_text("figure.facecolor: red\nlines.linewidth: 9\n")
    program = """
import sys
from visado.evidence.records import Evidence
from visado.exhibits.parts import Chart
from visado.report.bundle import derived_files, render_chart
derived_files(Evidence(verdict="FAIL", summary=""), {})
assert "matplotlib" not in sys.modules
print(render_chart(Chart.model_validate_json(sys.argv[1])), end="")
assert "matplotlib.pyplot" not in sys.modules
"""
    folders = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    done = subprocess.run(
        [sys.executable, "-c", program, one.model_dump_json()],
        env=os.environ | folders | {"MPLBACKEND": "not installed"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.stderr, done.stdout) == ("", render_chart(one))
    assert [path.name for path in tmp_path.iterdir()] == ["matplotlibrc"]
