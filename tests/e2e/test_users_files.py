"""A run removes or replaces only what visado wrote, and keeps the last finished run."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from archives import STORED

from visado import api
from visado.cli import main
from visado.errors import VisadoError
from visado.session.publish import OUTPUTS


@pytest.fixture
def screening(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.plan["visado"]["title"] = "first"
    project.save()
    return project


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".visado"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def previous_title(project):
    return json.loads((project.reports / "previous/verdict.json").read_text())["title"]


def run_titled(project, title, *arguments):
    project.plan["visado"]["title"] = title
    return project.run(*arguments)


@pytest.mark.parametrize("name", [*OUTPUTS, "private"])
def test_a_file_in_the_way_stops_the_run_before_anything_is_touched(screening, name):
    put(screening.path / name)
    before = set(screening.path.rglob("*")), contents(screening.path)
    run = screening.run("--visado-reports=.", "-p", "no:cacheprovider")
    assert (run.code, f"{name} is in the way" in run.output) == (4, True), run.output
    assert (set(screening.path.rglob("*")), contents(screening.path)) == before


def test_the_current_folder_can_hold_the_reports(screening):
    names = ["README.md", "tables/mine.csv", "private/.gitignore", "previous/notes.md", ".x.partial"]
    own = [put(screening.path / name) for name in names]
    assert [screening.run("--visado-reports=.").code for _ in range(3)] == [0, 0, 0]
    assert {path.read_text() for path in own} == {"mine"}


@pytest.mark.parametrize("pattern", ["summary.md", "tables/*.csv", "private/cases.csv"])
def test_an_edited_output_is_the_users_and_the_older_pass_still_goes(screening, pattern):
    screening.run()
    edited = put(next(screening.reports.glob(pattern)))
    run = screening.run()
    assert (run.code != 0, run.verdict["verdict"], edited.read_text()) == (True, "INCOMPLETE", "mine")
    assert f"{edited} is in the way" in run.output
    edited.unlink()
    assert screening.run().code == 0


def test_a_cache_folder_may_hold_the_users_databases(project):
    project.add_classifier(each=2)
    project.plan["visado"]["input_cache_mb"] = 1
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.1}}
    own = [put(project.path / "data" / name) for name in ("outputs.sqlite", "inputs.sqlite")]
    assert project.run("--visado-cache=data").code == 0
    assert [path.read_bytes() for path in own] == [b"mine"] * 2


def test_a_link_is_not_visados(screening):
    screening.run()
    kept = (screening.reports / "summary.md").rename(screening.path / "kept.md")
    (screening.reports / "summary.md").symlink_to(kept)
    assert screening.run().code == 4
    assert (screening.reports / "summary.md").is_symlink()


@pytest.mark.parametrize("written_by_visado", [False, True])
def test_the_plans_own_table_is_never_touched(screening, written_by_visado):
    table = screening.reports / "private/cases.csv"
    screening.run() if written_by_visado else put(table, (screening.path / "eyes.csv").read_text())
    before = table.read_bytes()
    screening.plan["datasets"]["eyes"]["labels"] = "reports/private/cases.csv"
    for _ in range(2):
        run = screening.run()
        assert (run.code, table.read_bytes()) == (4, before)
        assert "is read by the plan" in run.output
        assert run.verdict is None or run.verdict["verdict"] == "INCOMPLETE"


@pytest.mark.parametrize("name", ["evidence.zip", "previous/evidence.zip"])
def test_an_archive_that_an_option_reads_is_never_touched(screening, name):
    screening.run(), screening.run()
    before = (screening.reports / name).read_bytes()
    run = screening.run(f"--visado-previous=reports/{name}")
    assert (run.code, (screening.reports / name).read_bytes()) == (4, before)
    assert "is read by the plan or an option" in run.output


def test_the_last_finished_run_is_kept_whole_and_its_names_stay_private(screening):
    run_titled(screening, "oldest")
    screening.plan["gates"] = {"renamed": screening.plan["gates"]["screening"]}
    run_titled(screening, "first")
    first = {name: data for name, data in contents(screening.reports).items() if "previous/" not in name}
    run_titled(screening, "second")
    private = {name.removeprefix("private/"): data for name, data in first.items() if "private/" in name}
    del private[".gitignore"]
    assert contents(screening.reports / "private/previous") == private
    public = {name: data for name, data in first.items() if not name.startswith("private/")}
    assert contents(screening.reports / "previous") == public
    assert main(["verify", "reports/previous/evidence.zip"]) == 0


@pytest.mark.parametrize(
    ("argument", "source"),
    [
        ("--visado-modle=new.onnx", ""),
        ("--visado-model=absent.onnx", ""),
        ("thresholds.toml::nothing", ""),
        ("-q", "def test_mine(): raise KeyboardInterrupt"),
        ("-q", "import no_such_module"),
    ],
)
def test_no_aborted_run_replaces_the_previous_one(screening, argument, source):
    screening.run()
    archive = (screening.reports / "evidence.zip").read_bytes()
    screening.pytester.makepyfile(test_user=source)
    for _ in range(2):
        assert run_titled(screening, "aborted", argument).code in (2, 4)
    assert run_titled(screening, "next", "thresholds.toml").code == 0
    assert (screening.reports / "previous/evidence.zip").read_bytes() == archive


def test_an_edited_file_of_the_previous_run_is_not_replaced(screening):
    screening.run(), screening.run()
    put(screening.reports / "previous/report.html")
    before = contents(screening.reports)
    run = screening.run()
    assert (run.code, contents(screening.reports)) == (4, before)
    assert "that of an earlier run" in run.output


def test_a_kill_at_any_step_leaves_no_mixed_pass_and_loses_no_run(screening, monkeypatch):
    """The folder is copied before each change to it, as a kill at that moment would leave it."""
    run_titled(screening, "oldest"), run_titled(screening, "first")
    archive, moments, replace = (screening.reports / "evidence.zip").read_bytes(), [], os.replace

    def watched(source, target):
        if Path(target).is_relative_to(screening.reports):
            moments.append(shutil.copytree(screening.reports, screening.path / f".kill-{len(moments)}"))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched)
        assert run_titled(screening, "second").code == 0
    assert len(moments) > 2 * len(OUTPUTS)
    for folder in moments:
        left = contents(folder)
        shown = b"".join(left.get(name, b"") for name in ("report.html", "summary.md", "junit.xml"))
        if b'"verdict": "PASS"' in left.get("verdict.json", b""):
            assert "evidence.zip" in left
        else:
            assert b"PASS" not in shown, folder
        assert screening.run(f"--visado-reports={folder}", "--no-such-option").code == 4
        assert (folder / "previous/evidence.zip").read_bytes() == archive
        assert {path.name for path in folder.glob("*.*") if path.name[0] != "."} <= {"verdict.json"}


def released_reports(folder):
    """What release 0.1.0 left, which kept no record of its files."""
    with zipfile.ZipFile(STORED / "format-1-classifier.zip") as archive:
        tables = [name for name in archive.namelist() if name.startswith("tables/")]
        archive.extractall(folder, ["verdict.json", "summary.md", "junit.xml", *tables])
        put(folder / "report.html", f"<title>pytest-html</title>{archive.read('report.html').decode()}")
    shutil.copy(STORED / "format-1-classifier.zip", folder / "evidence.zip")
    put(folder / "tables/.written", "\n".join(tables))
    put(folder / "private/cases.csv", "dataset,case,row,id,group,label\r\n")


@pytest.mark.parametrize("archive_taken_away", [False, True])
def test_the_files_of_the_first_release_are_known_by_their_content(screening, archive_taken_away):
    released_reports(screening.reports)
    if archive_taken_away:
        (screening.reports / "evidence.zip").unlink()
    public = {name: data for name, data in contents(screening.reports).items() if "private" not in name}
    assert screening.run().code == 0
    assert contents(screening.reports / "previous") == public


def test_an_edited_file_of_the_first_release_is_the_users(screening):
    released_reports(screening.reports)
    summary = screening.reports / "summary.md"
    put(summary, summary.read_text() + "Approved.")
    assert screening.run().code == 4
    assert summary.read_text().endswith("Approved.")


@pytest.mark.parametrize(
    ("floor", "chosen", "verdict"),
    [(0.9, "", "PASS"), (0.9999, "", "FAIL"), (0.99, "", "INCONCLUSIVE"), (0.9, "nothing", "INCOMPLETE")],
)
def test_reports_restored_without_their_hidden_files(screening, floor, chosen, verdict):
    screening.plan["gates"]["screening"]["min"]["sensitivity"] = floor
    for title in ("oldest", "first"):
        assert run_titled(screening, title, "-k", chosen).verdict["verdict"] == verdict
    (screening.reports / ".visado-written").unlink()
    assert run_titled(screening, "second").verdict["title"] == "second"
    assert previous_title(screening) == "first"


@pytest.mark.parametrize("limit", [{"sensitivity": 0.9}, {"coverage": 0.9}])
def test_every_file_of_a_run_is_known_without_the_record(screening, limit):
    screening.plan["rules"]["fitted"] = {"calibrate": {"on": "eyes", "method": "youden"}}
    screening.plan["gates"]["screening"]["min"] = limit
    assert run_titled(screening, "first").code == 0
    assert (screening.reports / "operating_points.toml").exists()
    (screening.reports / ".visado-written").unlink()
    assert run_titled(screening, "second").code == 0


def test_the_api_and_compare_keep_the_same_rule(project, capsys):
    project.add_classifier(each=2)
    project.plan["gates"]["right"] = {"min": {"accuracy": 0.1}}
    project.save()
    put(project.reports / "summary.md")
    with pytest.raises(VisadoError):
        api.run()
    assert main(["compare", "model.onnx", "model.onnx", "--images", "leaves"]) == 4
    assert "summary.md is in the way" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in project.reports.iterdir()} == {"summary.md": "mine"}


def test_the_api_keeps_the_last_finished_run(screening):
    screening.run()
    for _ in range(2):
        assert api.run(pytest_args=["--help"]).verdict == "INCOMPLETE"
    assert previous_title(screening) == "first"
