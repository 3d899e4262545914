"""The review page of runs on synthetic data, as Chromium shows it."""

import shutil

import pytest
import reviewed
from reviewed import HOSTILE, SPOT, WIDTH, add_detector

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, project):
    page, faults = browser.new_page(), []
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url)
    )
    page.on("pageerror", lambda error: faults.append(error))

    def visit(before=lambda: None):
        project.run()
        before()
        page.goto((project.reports / "private/review.html").as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


def names(page):
    return page.locator("#cards h2").all_inner_texts()


def slide(page, steps):
    page.locator("#tau").fill(str(steps))


def test_boxes_lie_on_what_they_mark_and_users_text_stays_text(project, visit):
    add_detector(project)
    page = visit()
    assert names(page) == ["faint", "alarm"]
    card = page.locator("#cards article").first
    card.locator("rect.rejected").wait_for()
    image, box = card.locator("img").bounding_box(), card.locator("rect.rejected").bounding_box()
    middle = [
        (box[side] + box[size] / 2 - image[side]) * WIDTH / image["width"]
        for side, size in [("x", "width"), ("y", "height")]
    ]
    assert middle == pytest.approx([(SPOT[0] + SPOT[2]) / 2, (SPOT[1] + SPOT[3]) / 2], abs=1)
    assert (
        card.locator("rect.accepted").count() == 0
        and "spot 0.200" in card.locator("text").all_text_contents()
    )
    assert HOSTILE in card.inner_text() and page.title() != "ran"
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_filters_sorts_and_enlarges(project, visit):
    add_detector(project)
    page = visit()
    for name, value, left in [
        ("Kind", "missed", "faint"),
        ("Class", "bleed", "alarm"),
        ("site", HOSTILE, "faint"),
    ]:
        page.select_option(f"[data-filter={name}]", value)
        assert names(page) == [left]
        page.select_option(f"[data-filter={name}]", "")
    page.fill("#from", "0.5")
    assert names(page) == ["alarm"]
    page.fill("#from", "")
    page.select_option("#order", "high")
    assert names(page) == ["alarm", "faint"]
    page.locator("#cards .window").first.click()
    assert page.locator("#one img").bounding_box()["height"] > 400
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#one h2") == "faint" and "below tau 0.500" in page.inner_text("#one ul")


def test_the_slider_shows_what_another_tau_would_change(project, visit):
    add_detector(project)
    page = visit()
    assert "exploring on test data" in page.inner_text("#explore")
    slide(page, 250)
    assert "tau 0.750: 2 of 5 positives missed, 0 of 2 negatives flagged" in page.inner_text("#effect")
    shown = dict(zip(names(page), page.locator("#cards .kind").all_inner_texts(), strict=True))
    assert shown == {"alarm": "would be right", "loose": "would be missed", "faint": "missed"}
    slide(page, -300)
    page.locator("#cards article", has_text="faint").locator("rect.accepted").wait_for()
    page.click("#reset")
    assert names(page) == ["faint", "alarm"]


def test_an_image_that_has_gone_is_said_to_be_so(project, visit):
    add_detector(project)
    page = visit((project.path / "images/faint.png").unlink)
    page.get_by_text("faint.png cannot be opened").wait_for()


@pytest.mark.parametrize(
    "add", [reviewed.add_comparison, reviewed.add_findings, reviewed.add_values, reviewed.add_masks]
)
def test_every_task_shows_its_pictures(project, visit, add):
    add(project)
    page = visit()
    assert page.locator("#cards img").count() >= len(names(page)) > 1
    page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth > 0)")


def test_five_thousand_errors_are_all_there_but_few_are_drawn_at_once(project, visit):
    project.add_counts(tp=50, fp=2500, fn=2500, tn=50)
    project.plan["gates"]["g"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    page = visit()
    assert "2,500 missed, 2,500 false alarm" in page.inner_text("#count")
    assert len(names(page)) <= 120
    page.locator("#rest").scroll_into_view_if_needed()
    page.locator("#cards article").nth(60).wait_for()
    page.fill("#search", "eye-5049")
    assert names(page) == ["eyes-eye-5049"]
