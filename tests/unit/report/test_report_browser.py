"""The report of a real pytest run on synthetic stored predictions, as Chromium shows and prints it."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=document.title='ran'><script>document.title='ran'</script>"
LONG = "a_name_with_no_place_to_break" * 4
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}
A4_TEXT = {"width": 680, "height": 990}
DECISIONS = {"PASS": "may ship", "FAIL": "must not ship", "INCOMPLETE": "Not fully measured"}

PLAN = f"""
[visado]
title = {json.dumps(HOSTILE)}

[model]
output = "yolo-end2end"
classes = ["lesion"]

[datasets.synthetic]
labels = "labels.csv"
predictions = "scores.csv"
id = "id"
label = "grade"
positive = [1]
negative = [0]

[rules.production]
tau = 0.5

[gates.screening]
rule = "production"
by = "site"
requirement = {json.dumps(HOSTILE)}
rationale = "{LONG}"
min = {{ sensitivity = FLOOR, specificity = 0.5 }}

[evidence]
intended_use = {json.dumps(HOSTILE + LONG)}
"""


def run(folder, floor, *options):
    """A model that is right on nine images in ten."""
    labels = [f"case{n},{n % 2},{(HOSTILE, LONG)[n // 200]}" for n in range(400)]
    scores = [f"case{n},{0.1 + n / 2000 + 0.5 * ((n % 2 == 1) == (n % 20 > 1))}" for n in range(400)]
    (folder / "labels.csv").write_text("\n".join(["id,grade,site", *labels]))
    (folder / "scores.csv").write_text("\n".join(["id,lesion", *scores]))
    (folder / "thresholds.toml").write_text(PLAN.replace("FLOOR", str(floor)))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    with zipfile.ZipFile(folder / "reports" / "evidence.zip") as archive:
        archive.extract("report.html", folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    runs = {"PASS": [0.5], "FAIL": [0.99], "INCOMPLETE": [0.5, "-k", "specificity"]}
    return {verdict: run(tmp_path_factory.mktemp("report"), *how) for verdict, how in runs.items()}


@pytest.fixture
def visit(browser):
    def visit(report, **options):
        page = browser.new_page(**options)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: requests.append(error))
        page.goto(report.as_uri())
        return page, requests

    yield visit
    for context in browser.contexts:
        context.close()


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize("scripts", [False, True], ids=["static", "scripted"])
@pytest.mark.parametrize("verdict", DECISIONS)
def test_the_verdict_is_on_the_first_screen_and_the_page_stands_alone(visit, reports, verdict, scripts):
    page, requests = visit(reports[verdict], java_script_enabled=scripts, viewport=DESKTOP)
    assert page.inner_text("body").lower().startswith("model release report")
    assert verdict in page.inner_text("#verdict") and DECISIONS[verdict] in page.inner_text("#verdict")
    assert "No model file was judged" in page.inner_text(".facts")
    assert bottom(page.locator(".leading li, .headline").first) <= DESKTOP["height"]
    assert page.locator(".chart svg").first.is_visible()
    assert overflow(page) == 0

    assert page.inner_text("main h1") == HOSTILE
    assert page.locator("img[onerror]").count() == 0 and page.title() != "ran"
    assert requests == [reports[verdict].as_uri()]

    page.set_viewport_size(PHONE)
    assert bottom(page.locator(".decision")) <= PHONE["height"]
    assert overflow(page) == 0


def test_pytest_htmls_page_shows_the_verdict_and_its_own_table(visit, tmp_path):
    run(tmp_path, 0.99, "--html=mine.html", "--self-contained-html")
    page, _ = visit(tmp_path / "mine.html", viewport=DESKTOP)
    assert DECISIONS["FAIL"] in page.inner_text("#verdict") and page.locator("#results-table").is_visible()
    assert overflow(page) == 0


def test_a_phone_lays_the_page_out_at_its_own_width(visit, reports):
    page, _ = visit(reports["FAIL"], viewport=PHONE, is_mobile=True)
    assert page.evaluate("innerWidth") == PHONE["width"]


def test_it_prints_on_a4_with_nothing_cut_off_and_legible_charts(visit, reports):
    page, _ = visit(reports["FAIL"], viewport=A4_TEXT)
    page.emulate_media(media="print")
    assert overflow(page) == 0
    assert page.locator("#signature").is_visible()
    points = "text => 0.75 * parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
    assert (
        min(page.locator(".chart text:not([transform*='-90'])").evaluate_all(f"all => all.map({points})"))
        >= 8
    )
    sizes = re.findall(rb"/MediaBox \[0 0 (\S+) (\S+)\]", page.pdf(prefer_css_page_size=True))
    assert 2 <= len(sizes) <= 12
    assert [float(points) for points in sizes[0]] == pytest.approx([595, 842], abs=1)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_every_printed_page_has_its_number_the_title_and_the_plans_hash(visit, reports):
    page, _ = visit(reports["FAIL"])
    plan = json.loads((reports["FAIL"].parent / "reports" / "verdict.json").read_text())["provenance"]
    pdf = page.pdf(prefer_css_page_size=True)
    done = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True)
    pages = done.stdout.decode().split("\f")[:-1]
    assert len(pages) > 1
    for at, text in enumerate(pages, 1):
        assert f"Page {at} of {len(pages)}" in text and HOSTILE[:40] in text
        assert plan["plan_sha256"][:12] in text
