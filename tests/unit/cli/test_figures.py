"""`visado figures`, on archives of synthetic charts."""

import json
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from visado.cli import main
from visado.evidence.records import FORMAT, Evidence, Experiment
from visado.exhibits.parts import Chart, Series

FIRST, SECOND = Path("figures/01-my-gate-1-roc.png"), Path("figures/01-my-gate-2-up.png")


def archive(height=1, titles=("ROC", "../../up")):
    series = [Series(name="model", x=[0, 1], y=[0, height])]
    charts = [Chart(title=title, alt="", x_label="x", y_label="y", series=series) for title in titles]
    experiment = Experiment(gate="My gate", check="metrics", question="?", charts=charts)
    evidence = Evidence(verdict="FAIL", summary="", experiments=[experiment])
    with zipfile.ZipFile("reports/evidence.zip", "w") as file:
        file.writestr("verdict.json", evidence.model_dump_json())
        file.writestr("manifest.json", json.dumps({"format": FORMAT, "files": {}}))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("reports").mkdir()
    archive()


def test_each_chart_is_a_300_dpi_png_one_column_wide(capsys):
    assert main(["figures"]) == 0
    assert capsys.readouterr().out.split() == [str(FIRST), str(SECOND)]
    with Image.open(FIRST) as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert image.width / 300 * 25.4 == pytest.approx(89, abs=3)


def test_a_pdf_has_real_fonts_and_no_date():
    assert main(["figures", "reports/evidence.zip", "--format", "pdf", "--out", "paper/plots"]) == 0
    pdf = Path("paper/plots/01-my-gate-1-roc.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"CreationDate" not in pdf


def test_its_own_files_are_replaced():
    main(["figures"])
    before = FIRST.read_bytes()
    archive(height=2)
    assert main(["figures"]) == 0 and FIRST.read_bytes() != before


@pytest.mark.parametrize("edited", [False, True], ids=["the user's own", "edited since"])
def test_no_other_file_is_replaced_and_then_nothing_is_written(edited, capsys):
    SECOND.parent.mkdir()
    if edited:
        main(["figures"])
        FIRST.unlink()
    SECOND.write_bytes(b"mine")
    assert main(["figures"]) == 4 and str(SECOND) in capsys.readouterr().err
    assert SECOND.read_bytes() == b"mine" and not FIRST.exists()


@pytest.mark.parametrize("arguments", [["absent.zip"], ["--out", "reports/evidence.zip"]])
def test_a_bad_path_is_named(arguments, capsys):
    assert main(["figures", *arguments]) == 4 and arguments[-1] in capsys.readouterr().err


def test_an_archive_without_charts_says_so(capsys):
    archive(titles=())
    assert main(["figures"]) == 0 and "no charts" in capsys.readouterr().out
    assert not Path("figures").exists()
