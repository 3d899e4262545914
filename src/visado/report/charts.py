"""A chart as a file: compact SVG for the report, PNG or PDF for a paper."""

import os
import re
import sys
import tempfile
from contextlib import suppress
from xml.etree import ElementTree

from visado.exhibits.parts import Chart
from visado.report.words import printable

_drawn: dict[str, str] = {}


def render_chart(chart: Chart) -> str:
    """The chart as an SVG document, which is also valid inside HTML. Each chart is drawn once."""
    key = chart.model_dump_json()
    if key not in _drawn:
        _drawn[key] = _compact(chart_file(chart, "svg").decode(), chart)
    return _drawn[key]


def chart_file(chart: Chart, kind: str) -> bytes:
    """`kind` is "svg", "png" or "pdf"."""
    if "matplotlib" not in sys.modules:
        _import_matplotlib()
    from visado.report.plotting import plot

    return plot(chart, kind)


def with_own_ids(svg: str, number: int) -> str:
    """Charts share the ids of their markers, and a page may hold each id once."""
    return re.sub(r'<path id="|<use href="#', rf"\g<0>chart{number}-", svg)


def _import_matplotlib() -> None:
    """Left to itself, it scans the system's fonts, writes to the home folder and trips on a bad backend."""
    with tempfile.TemporaryDirectory() as folder:
        ours = {"MPLCONFIGDIR": folder, "MPL_IGNORE_SYSTEM_FONTS": "1", "MPLBACKEND": ""}
        theirs = {name: os.environ[name] for name in ours if name in os.environ}
        os.environ.update(ours)
        try:
            import matplotlib.font_manager
            import matplotlib.style
        finally:
            for name in ours:
                del os.environ[name]
            os.environ.update(theirs)
    with suppress(KeyError, ValueError):  # A notebook needs its backend for its own plots.
        matplotlib.rcParams["backend"] = theirs["MPLBACKEND"]


def _compact(svg: str, chart: Chart) -> str:
    """Without matplotlib's groups, its long decimals, and a style sheet that would leak into the page."""
    source = ElementTree.fromstring(svg.replace(' xmlns="http://www.w3.org/2000/svg"', "", 1))
    root = ElementTree.Element("svg", {name: source.attrib[name] for name in ("viewBox", "width", "height")})
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "stroke-linejoin": "round"}
    root.set("font-family", "Helvetica, Arial, sans-serif")
    ElementTree.SubElement(root, "title").text = chart.title
    ElementTree.SubElement(root, "desc").text = chart.alt
    shapes = group = ElementTree.SubElement(root, "defs")
    for element in source.iter():
        if element.tag not in ("path", "text", "use"):
            continue
        style = re.sub(r"font-family:[^;]*;?|(?<=[:;]) ", "", element.attrib.pop("style", ""))
        link = element.attrib.pop("{http://www.w3.org/1999/xlink}href", None)
        if "id" in element.attrib:
            parent = shapes
        elif group.get("style") == style:
            parent = group
        else:
            parent = group = ElementTree.SubElement(root, "g", style=style)
        attributes = {name: _short(value) for name, value in element.items()}
        copy = ElementTree.SubElement(parent, element.tag, ({"href": link} if link else {}) | attributes)
        copy.text = element.text
    return printable(ElementTree.tostring(root, "unicode"))


def _short(value: str) -> str:
    value = re.sub(r"\d+\.\d+", lambda number: f"{round(float(number[0]), 1):g}", value)
    return re.sub(r"\s*([MLCz])\s*", r"\1", value).strip()
