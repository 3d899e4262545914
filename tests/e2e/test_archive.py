import getpass
import hashlib
import json
import re
import shutil
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from archives import STORED, edit, members, rewrite
from kit import save_colour_classifier

from visado.cli import main
from visado.evidence import archive as package
from visado.session.verification import verify_archive


@pytest.fixture
def failing(project):
    project.add_counts(tp=150, fn=50)
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.96}}
    assert project.run().verdict["verdict"] == "FAIL"
    return project.reports / "evidence.zip"


def test_a_consistent_archive_verifies_whatever_its_verdict(failing, capsys):
    assert main(["verify", str(failing)]) == 0
    assert "Its verdict is FAIL" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("data/outputs-1.csv", ",0.1\n", ",0.9\n", "screening sensitivity > estimate"),
        ("data/outputs-1.csv", ",0.9\n", ",0.91\n", "sha256"),
        ("data/cases-1.csv", ",1,1,0", ",0,0,0", "screening sensitivity > estimate"),
        ("plan.toml", "sensitivity = 0.96", "sensitivity = 0.5", "verdict: it says 'FAIL'"),
        ("plan.toml", "tau = 0.5", "tau = 0.05", "verdict: it says 'FAIL'"),
        ("plan.toml", "[visado]", "[other]", "cannot be recomputed"),
        ("verdict.json", '"verdict": "FAIL"', '"verdict": "PASS"', "verdict: it says 'PASS'"),
        ("verdict.json", '"min": 0.96', '"min": 0.5', "screening sensitivity > min"),
        ("report.html", "below the floor", "above the floor", "report.html does not show"),
        ("report.html", "<body>", "<body><h1>Approved</h1>", "report.html does not show"),
        ("summary.md", "FAIL", "PASS", "summary.md does not show"),
        ("verdict.json", '"format": 1', '"format": 1, "approved": true', "approved: it says True"),
        ("verdict.json", '"visado": "', '"visado": "0.', "environment.json does not show"),
    ],
)
def test_an_edit_is_named_even_with_its_checksum_mended(failing, name, old, new, named):
    edit(failing, name, old, new)
    assert named in "\n".join(verify_archive(failing).faults)


def test_an_edit_without_its_checksum_names_the_file(failing, capsys):
    edit(failing, "data/outputs-1.csv", ",0.9\n", ",0.91\n", mend_manifest=False)
    assert main(["verify", str(failing)]) == 1
    assert "data/outputs-1.csv does not match its checksum" in capsys.readouterr().out


def test_added_and_removed_files_are_named(failing):
    files = members(failing)
    files["approval.txt"] = files.pop("junit.xml")
    rewrite(failing, files)
    assert {"approval.txt is not in the manifest", "junit.xml is missing"} <= set(
        verify_archive(failing).faults
    )


def test_an_added_file_is_named_even_if_the_manifest_lists_it(failing):
    rewrite(failing, members(failing) | {"tables/approval.csv": b"no"})
    edit(failing, "tables/approval.csv", "no", "yes")
    assert verify_archive(failing).faults == ["tables/approval.csv was not written by the run"]


def test_naming_another_release_does_not_let_the_report_show_another_verdict(failing, capsys):
    for name in ("verdict.json", "environment.json"):
        edit(failing, name, '"visado": "', '"visado": "0.')
    edit(failing, "verdict.json", '"summary": "', '"summary": "All is well. ')
    assert main(["verify", str(failing)]) == 0
    assert capsys.readouterr().out.endswith("Its verdict is FAIL.\n")
    edit(failing, "report.html", '"stamp">FAIL', '"stamp">PASS')
    assert verify_archive(failing).faults == ["report.html does not show what verdict.json says"]


def test_a_model_that_is_not_there_is_not_called_damaged(project, capsys):
    project.add_classifier()
    project.plan["gates"] = {"quality": {"min": {"accuracy": 0.9}}}
    project.run()
    assert main(["verify", "--model", "absent.onnx"]) == 1
    assert "absent.onnx does not exist." in capsys.readouterr().out


def test_what_is_not_an_archive_gets_one_message(failing, capsys, monkeypatch):
    whole = failing.read_bytes()
    failing.write_bytes(whole[:500])
    assert main(["verify", str(failing)]) == 1
    assert "is not an evidence archive" in capsys.readouterr().out
    failing.write_bytes(whole)
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 1000)
    assert main(["verify", str(failing)]) == 1
    assert "unpacks to more than" in capsys.readouterr().out


def test_the_model_is_confirmed_by_its_hash_and_every_image_is_covered(project):
    project.add_classifier()
    project.plan["gates"] = {
        "quality": {"min": {"accuracy": 0.9}},
        "speed": {"check": "latency", "max": {"mean_ms": 500}},
    }
    assert project.run().code == 0
    archive, other = project.reports / "evidence.zip", project.path / "other.onnx"
    save_colour_classifier(other, [[1, 0, 0], [0, 1, 0], [0, 0, 1]])
    assert verify_archive(archive, project.path / "model.onnx").faults == []
    assert "is not the file that was judged" in verify_archive(archive, other).faults[0]
    on_disk = {hashlib.sha256(path.read_bytes()).hexdigest() for path in project.path.glob("leaves/*/*.png")}
    assert set(json.loads(members(archive)["manifest.json"])["images"]["leaves"]) == on_disk
    edit(archive, "data/observations.json", '"ms":[', '"ms":[900,')
    assert "speed mean_ms" in "\n".join(verify_archive(archive).faults)


def test_two_runs_give_the_same_figures(project, failing):
    first = json.loads((project.reports / "verdict.json").read_text())
    assert project.run().verdict | {"provenance": None} == first | {"provenance": None}


def test_an_incomplete_run_verifies_as_incomplete(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9, "mcc": 0.8}}
    project.run("-k", "mcc")
    checked = verify_archive(project.reports / "evidence.zip")
    assert (checked.evidence.verdict, checked.faults) == ("INCOMPLETE", [])


def test_users_text_survives_and_stays_text(project):
    sites = ["=1+1", "'quoted", "<blink>&", "a,b\nc"] * 20
    project.add_scores("eyes", [0, 1, 1, 0, 1] * 16, {"<i>": [0.1, 0.9, 0.9, 0.1, 0.9] * 16}, {"site": sites})
    project.plan["visado"]["title"] = "</title><script>alert(1)</script>"
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["<script>"] = {"rule": "half", "by": "site", "min": {"sensitivity": 0.5}}
    assert project.run().code == 0
    files = members(project.reports / "evidence.zip")
    assert verify_archive(project.reports / "evidence.zip").faults == []
    for page in (files["report.html"], (project.reports / "report.html").read_bytes()):
        assert not re.search(rb"<script>alert|<blink>|\[<script>|&lt;script&gt;-", page)
    assert not any(
        re.search(rb"(?m)(^|,)=1", content) for name, content in files.items() if name.endswith(".csv")
    )
    assert ElementTree.fromstring(files["junit.xml"]).find(".//property") is not None


@pytest.mark.parametrize("broken", [False, True])
def test_nothing_private_reaches_what_is_shared(project, monkeypatch, broken):
    monkeypatch.setenv("BUILD_NUMBER", "1")  # pytest-metadata copies a CI server's variables into the page.
    monkeypatch.setenv("NODE_NAME", "ward-seven")
    project.add_classifier()
    images = sorted(project.path.glob("leaves/*/*.png"))
    rows = [
        (path.relative_to(project.path / "leaves"), "red", f"smith{n // 2}") for n, path in enumerate(images)
    ]
    labels = project.write_csv("labels.csv", ["file", "colour", "patient"], rows)
    exclude = {"red/photo-1.png": "the same leaf as red/photo-2.png"}
    project.plan["datasets"]["leaves"] |= {
        "labels": labels,
        "label": "colour",
        "group": "patient",
        "exclude": exclude,
    }
    project.plan["gates"] = {
        "quality": {"min": {"accuracy": 0.9}},
        "copies": {"check": "data", "max": {"duplicates": 0}},
    }
    images[1].write_bytes(b"not an image" if broken else images[0].read_bytes())
    project.pytester.makepyfile(
        test_user="""
        import pytest
        @pytest.mark.parametrize("name", ["photo-3.png"])
        def test_own(name):
            print(name, __file__)
            assert not name
        """
    )
    run = project.run()
    assert "photo-1" in run.output
    assert "smith0" in (project.reports / "private" / "cases.csv").read_text()
    shared = members(project.reports / "evidence.zip")
    shared |= {path: path.read_bytes() for path in project.reports.glob("*.*") if path.suffix != ".zip"}
    names = [
        re.escape(text) for text in (str(project.path), f"/{getpass.getuser()}/", f">{socket.gethostname()}<")
    ]
    private = re.compile(
        "|".join([r"photo-\d", r"smith\d", "ward-seven", "image/jpeg;base64,/9j", *names]).encode()
    )
    assert {name: found[0] for name, content in shared.items() if (found := private.search(content))} == {}


def test_the_way_to_a_plan_elsewhere_stays_out_of_the_page(project):
    project.add_counts()
    project.plan["gates"]["screening"] = {"rule": "half", "min": {"sensitivity": 0.9}}
    project.run(f"--rootdir={project.path.anchor}", "-p", "no:cacheprovider")
    page = (project.reports / "report.html").read_text()
    assert "screening" in page
    assert project.path.name not in page


@pytest.mark.parametrize("flags", [(), ("-p", "no:html")])
def test_images_are_shown_only_on_request(project, flags):
    project.add_classifier()
    save_colour_classifier(project.path / "model.onnx", [[9, 9, 0], [0, 0, 0], [0, 0, 9]])
    project.plan["gates"]["quality"] = {"min": {"accuracy": 0.3}}
    project.plan["visado"]["show_images"] = True
    project.run(*flags)
    assert 0 < (project.reports / "report.html").read_text().count("image/jpeg;base64,/9j") <= 24
    assert "/9j/" not in (project.reports / "verdict.json").read_text()
    assert verify_archive(project.reports / "evidence.zip").faults == []


def test_history_names_every_weakened_gate(project):
    project.add_counts()
    project.plan["gates"] = {
        "screening": {"rule": "half", "min": {"sensitivity": 0.96, "mcc": 0.9, "auc": 0.5}},
        "alarms": {"rule": "half", "min": {"specificity": 0.9}},
    }
    project.run()
    released = (project.reports / "evidence.zip").rename(project.path / "released.zip")
    project.add_counts(tp=190, fn=11)
    project.plan["visado"]["confidence"] = 0.9
    project.plan["gates"] = {
        "screening": {"rule": "half", "gate_on": "estimate", "min": {"sensitivity": 0.9, "auc": 0.6}}
    }
    history = project.run(f"--visado-previous={released}").verdict["history"]
    assert history["weakened"] == [
        "The confidence level was lowered from 0.95 to 0.9.",
        "screening: the floor on sensitivity was loosened from 0.96 to 0.9.",
        "screening: the floor 0.9 on mcc was removed.",
        "screening: it is now judged on the estimate, no longer on the bound.",
        "Gate alarms was removed.",
    ]
    assert history["moved"]["rows"][0][3] == pytest.approx(-10 / 201)
    assert b"alarms: specificity" in members(project.reports / "evidence.zip")["tables/history.csv"]
    assert "Gate alarms was removed." in (project.reports / "report.html").read_text()
    assert verify_archive(project.reports / "evidence.zip").faults == []


def test_the_previous_archive_is_never_overwritten(project, failing):
    before = failing.read_bytes()
    run = project.run("--visado-previous=reports/evidence.zip")
    assert (run.code, failing.read_bytes()) == (4, before)


@pytest.mark.parametrize("archive", sorted(path.name for path in STORED.glob("*.zip")))
def test_archives_of_every_released_format_still_verify(archive):
    checked = verify_archive(STORED / archive)
    assert (checked.evidence.verdict, checked.faults) == ("PASS", [])


@pytest.mark.skipif(shutil.which("ssh-keygen") is None, reason="needs OpenSSH")
def test_the_signing_commands_of_the_manual_work(project, failing, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "evidence.md").read_text()
    sign, allow, check = re.search(r"## Signing.*?```sh\n(.*?)```", page, re.S)[1].splitlines()
    make_key = "ssh-keygen -q -t ed25519 -N '' -f release_key"
    subprocess.run(" && ".join([make_key, sign, allow, check]), shell=True, check=True)
    edit(failing, "verdict.json", "FAIL", "PASS")
    assert subprocess.run(check, shell=True).returncode != 0
