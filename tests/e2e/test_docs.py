"""The manual's links, its generated pages, and the README's plan and commands."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from kit import COLOURS
from markdown_it import MarkdownIt

from visado.cli import main
from visado.cli.json_schema import plan_schema

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "examples/*/*.md", "fixtures/*.md", "reports/README.md")
    for page in ROOT.glob(pattern)
)


def parse(page):
    return MarkdownIt("js-default").parse(page.read_text("utf-8"))


def links(page):
    inline = (token for block in parse(page) for token in block.children or [])
    return [target for token in inline if (target := token.attrGet("href") or token.attrGet("src"))]


def anchors(page):
    """As GitHub derives them from headings."""
    blocks = parse(page)
    headings = (blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return bool(parts.scheme) or (
        target.exists() and (not parts.fragment or parts.fragment in anchors(target))
    )


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_resolves(page):
    assert [link for link in links(ROOT / page) if not resolves(ROOT / page, link)] == []


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(links(ROOT / "README.md"))


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["generated"]().items():
        assert path.read_text("utf-8") == text, "run: python docs/generate.py"


def test_the_reference_names_every_key_and_figure():
    """A key without a docstring would be left out."""
    page, definitions = (ROOT / "docs/plan.md").read_text("utf-8"), plan_schema()["$defs"]
    keys = [table.get("properties", {}) for table in definitions.values()]
    figures = {name for own in keys for name in own.get("min", {}).get("properties", ())}
    names = {name.removesuffix("_drop") for name in figures.union(*keys)} - {"preprocess"}
    assert sorted(name for name in names if f"`{name}`" not in page) == []


@pytest.fixture
def leaves(project):
    """The README's plan as it is printed, beside a stand-in model and synthetic images of its classes."""
    (text,) = (block.content for block in parse(ROOT / "README.md") if block.info == "toml")
    plan = tomllib.loads(text)
    (dataset,) = plan["datasets"].values()
    project.add_classifier(dataset["images"])
    (project.path / "model.onnx").rename(plan["model"]["path"])
    for colour, name in zip(COLOURS, plan["model"]["classes"], strict=True):
        Path(dataset["images"], colour).rename(Path(dataset["images"], name))
    (project.path / "thresholds.toml").write_text(text)
    return plan


def test_the_readmes_plan_passes_and_its_archive_verifies(project, leaves, capsys):
    run = project.run(save=False)
    assert (run.code, run.verdict["verdict"]) == (0, "PASS"), run.output
    limits = {
        (name, figure)
        for name, gate in leaves["gates"].items()
        for figure in gate.get("min", {}) | gate.get("max", {})
    }
    assert {(gate, figure) for gate, figure, _ in run.statuses()} == limits

    (command,) = re.findall(r"`visado (verify [^`]+)`", (ROOT / "README.md").read_text("utf-8"))
    assert main(shlex.split(command)) == 0
    assert "is consistent. Its verdict is PASS" in capsys.readouterr().out


def test_the_readmes_plan_fails_once_two_classes_are_swapped(project, leaves):
    (dataset,) = leaves["datasets"].values()
    first, second, _ = (Path(dataset["images"], name) for name in leaves["model"]["classes"])
    for old, new in ((first, "spare"), (second, first), ("spare", second)):
        shutil.move(old, new)
    run = project.run(save=False)
    assert (run.code, run.verdict["verdict"]) == (1, "FAIL"), run.output
