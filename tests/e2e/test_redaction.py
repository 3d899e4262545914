"""Ids, groups and paths that a plan's free text names reach neither the report nor the archive."""

import zipfile

import pytest

from visado.session.opening import open_plan


@pytest.fixture
def eyes(project):
    project.add_counts(tp=20, tn=20)
    rows = [("CAL_007", 1, "MRN7003"), ("left eye 9.png", 0, "90210"), ("12", 0, "12"), ("2024", 0, "a")]
    project.plan["datasets"]["unread"] = {
        "labels": project.write_csv("unread.csv", ["id", "grade", "patient"], rows),
        "predictions": "eyes-scores.csv",
        "label": "grade",
        "group": "patient",
    }
    project.plan["gates"]["right"] = {"dataset": "eyes", "rule": "half", "min": {"sensitivity": 0.5}}
    return project


def opened(project):
    project.save()
    return open_plan(project.path / "thresholds.toml")


def test_nothing_private_is_published(eyes):
    text = "same eye as CAL_007 (patient MRN7003), see /home/x/a.xlsx"
    eyes.plan["datasets"]["eyes"]["exclude"] = {"eyes-eye-0": text}
    eyes.plan["visado"]["title"] = text
    eyes.plan["evidence"] = {"known_limitations": text}
    eyes.plan["gates"]["right"] |= {"requirement": text, "rationale": text}
    run = eyes.run()
    assert run.code == 0, run.output
    assert run.verdict["datasets"][0]["excluded"] == {"same eye as [image] (patient [group]), see [path]": 1}
    with zipfile.ZipFile(eyes.reports / "evidence.zip") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    contents += [path.read_bytes() for path in eyes.reports.iterdir() if path.is_file()]
    assert [word for word in (b"CAL_007", b"MRN7003", b"/home/x") if word in b"".join(contents)] == []


@pytest.mark.parametrize(
    ("reason", "printed"),
    [
        ("copy of cal_007.", "copy of [image]."),
        ("see x/cal_007.PNG and left  eye 9", "see [image] and [image]"),
        ("Mrn7003's consent, ID90210", "[group]'s consent, ID[group]"),
        ("CAL_0070 has 12 spots", "CAL_0070 has 12 spots"),
        ("same as 12.png, of 90210", "same as [image], of [group]"),
        (r"in C:\Users\Jane Doe\Roe notes.xlsx, row 3", "in [path], row 3"),
        (r"on \\nas\eyes, and ~/roe.", "on [path], and [path]."),
        ("see notes/roe.xlsx or s3://eyes/roe", "see [path] or [path]"),
        ("path:/data/roe; https://example.org/roe.", "path:[path]; [path]."),
        ("left/right swapped, 1/2 dark / blurred", "left/right swapped, 1/2 dark / blurred"),
    ],
)
def test_a_reason(eyes, reason, printed):
    eyes.plan["datasets"]["eyes"]["exclude"] = {"eyes-eye-0": reason}
    assert opened(eyes).datasets["eyes"].exclude == {"eyes-eye-0": printed}


def test_prose_keeps_its_words_years_lines_and_references(eyes):
    text = "Set in 2024 by a panel.\n\nSee docs/risks.md and https://example.org/a/b.pdf."
    eyes.plan["gates"]["right"]["rationale"] = text
    assert opened(eyes).gates["right"].rationale == text


def test_reasons_are_withheld_where_a_dataset_cannot_be_listed(eyes):
    eyes.plan["datasets"]["unread"]["group"] = "misspelt"
    eyes.plan["datasets"]["eyes"]["exclude"] = {"eyes-eye-0": "as MRN7003"}
    assert opened(eyes).datasets["eyes"].exclude["eyes-eye-0"].startswith("[withheld: datasets.unread")


def test_a_group_that_a_pattern_finds_is_masked(project):
    project.add_counts("MRN7003", group_pattern=r"(MRN\d+)", exclude={"MRN7003-eye-1": "MRN7003 withdrew"})
    project.plan["datasets"] = {"eyes": project.plan["datasets"]["MRN7003"]}
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    assert project.run().verdict["datasets"][0]["excluded"] == {"[group] withdrew": 1}
