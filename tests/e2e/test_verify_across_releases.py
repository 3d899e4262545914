"""An archive stays intact, is reproduced while its methods stand, and is reassessed once they change."""

import json
import shutil
import zipfile
from dataclasses import replace

import pytest
from archives import STORED, edit, members

from visado import api
from visado.cli import main
from visado.session.verification import verify_archive
from visado.stats.estimate import Estimate
from visado.tasks.detection.detector import FLAGGING
from visado.versions import release


@pytest.fixture
def earlier(project):
    """A PASS, as an earlier release wrote it."""
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.96, "specificity": 0.9}}
    assert project.run().verdict["verdict"] == "PASS"
    for name in ("verdict.json", "environment.json"):
        edit(project.reports / "evidence.zip", name, release(), "0.0.1+00000000")
    return project.reports / "evidence.zip"


def widen_sensitivity(monkeypatch, versions_on):
    today = FLAGGING.metrics["sensitivity"]
    wider = replace(
        today,
        intervals=lambda sample: {("sensitivity", None): Estimate(today.estimate(sample).value, 0.5, 1)},
        version=today.version + versions_on,
    )
    monkeypatch.setitem(FLAGGING.metrics, "sensitivity", wider)


def test_a_changed_method_is_reassessed_and_forges_nothing(earlier, monkeypatch, capsys):
    widen_sensitivity(monkeypatch, versions_on=1)
    assert main(["verify", str(earlier)]) == 0
    said = capsys.readouterr().out
    assert "Intact: yes" in said and "Reproduced: yes, for the 1 " in said
    assert "sensitivity was PASS" in said and "today is INCONCLUSIVE" in said
    assert "THAT PASS NO LONGER HOLDS: today's release gives INCONCLUSIVE" in said


def test_the_same_method_must_give_the_same_figures(earlier, monkeypatch):
    widen_sensitivity(monkeypatch, versions_on=0)
    checked = verify_archive(earlier)
    assert checked.not_intact == [] and "sensitivity > low" in checked.not_reproduced[0]


def test_an_edited_prediction_is_caught_in_another_release(earlier):
    edit(earlier, "data/outputs-1.csv", ",0.9\n", ",0.2\n")
    assert any("sensitivity > estimate" in fault for fault in verify_archive(earlier).not_reproduced)


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("verdict.json", '"min": 0.96', '"min": 0.999', "it says PASS, but its bounds give"),
        ("plan.toml", "sensitivity = 0.96", "sensitivity = 0.999", "its limit is not that of plan.toml"),
        ("plan.toml", "sensitivity = 0.96", "sensitivity = 0.96\nmcc = 0.5", "no entry for the limit on mcc"),
        ("verdict.json", '"problems": []', '"problems": ["Stopped."]', "its statuses give INCOMPLETE"),
    ],
)
def test_a_verdict_that_does_not_follow_is_not_intact(earlier, name, old, new, named):
    edit(earlier, name, old, new)
    assert named in "\n".join(verify_archive(earlier).not_intact)


def test_a_file_added_under_data_is_named(earlier):
    with zipfile.ZipFile(earlier, "a") as archive:
        archive.writestr("data/outputs-9.csv", "case\n")
    assert "data/outputs-9.csv was not written by the run" in verify_archive(earlier).not_intact


def test_the_report_to_sign_is_the_one_that_is_verified(earlier):
    report = earlier.with_name("report.html")
    assert report.read_bytes() == members(earlier)["report.html"]
    assert main(["verify", "--report", str(report)]) == 0
    report.write_text(report.read_text().replace("0.96", "0.99"))
    assert main(["verify", "--report", str(report)]) == 1


def test_nothing_that_an_archive_names_is_imported(earlier, project):
    project.pytester.syspathinsert()
    project.pytester.makepyfile(planted="open('ran', 'w').close()")
    edit(earlier, "plan.toml", 'check = "metrics"', 'check = "planted:Check"')
    checked = verify_archive(earlier)
    assert not (project.path / "ran").exists() and checked.faults


def holds_all(kept, written):
    if isinstance(written, dict):
        return all(key in kept and holds_all(kept[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(kept) == len(written) and all(map(holds_all, kept, written))
    return kept == written


def assert_opens_whole(archive):
    assert holds_all(
        api.verify(archive).model_dump(mode="json"), json.loads(members(archive)["verdict.json"])
    )


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.zip")), ids=lambda path: path.name)
def test_a_released_archive_opens_whole_and_shows_an_edited_output(archive, tmp_path):
    assert_opens_whole(archive)
    copy = shutil.copy(archive, tmp_path)
    edit(copy, "data/outputs-1.csv", ",0.", ",0.0")
    assert verify_archive(copy).not_reproduced


@pytest.mark.real
def test_the_released_archives_of_real_plans_open_whole(real_data):
    archives = sorted((real_data / "archives").glob("*.zip"))
    assert archives
    for archive in archives:
        assert_opens_whole(archive)
