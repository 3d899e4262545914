"""Figures that a user's own tests record."""

import pytest

from visado.cli import main

RECORD = "gate.record('own', 'score', {})"
GOOD = RECORD.format("0.9")


@pytest.fixture
def run_test(project):
    project.add_counts(tp=3, fp=1, fn=1, tn=3)
    project.plan["gates"]["own"] = {"check": "custom", "min": {"score": 0.8}}

    def run(*lines, above="", arguments=()):
        header = f"import numpy as np, pytest\n{above}\ndef test_mine(gate, visado_predictions, request):"
        (project.path / "test_user.py").write_text("\n    ".join([header, *lines]))
        return project.run(*arguments)

    return run


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ("0.9", "PASS"),
        ("np.float32(0.9), np.float64(0.85), 1", "PASS"),
        ("0.7", "FAIL"),
        ("0.9, 0.7, 0.95", "INCONCLUSIVE"),
        ("0.9, high=0.95", "INCONCLUSIVE"),
        ("0.9, np.nan, np.nan", "INCONCLUSIVE"),
        ("np.nan", "INCONCLUSIVE"),
        ("np.nan, 0.9, 1", "INCONCLUSIVE"),
        ("np.inf", "INCONCLUSIVE"),
        ("None", "INCONCLUSIVE"),
        ("0.7, 0.85, 0.95", "INCOMPLETE"),
    ],
)
def test_a_recorded_figure_is_judged_and_archived(run_test, values, verdict):
    run = run_test(RECORD.format(values))
    assert (run.code, run.verdict["verdict"]) == (int(verdict != "PASS"), verdict), run.output
    assert main(["verify"]) == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["pass"],
        [GOOD, "pytest.skip()"],
        [GOOD, "pytest.xfail()"],
        [GOOD, "raise RuntimeError"],
        [GOOD, GOOD],
        [GOOD, "request.addfinalizer(pytest.skip)"],
        [GOOD, "request.applymarker(pytest.mark.xfail)", "assert False"],
        [GOOD, "with request.getfixturevalue('subtests').test(): pass", "pytest.skip()"],
    ],
)
def test_a_figure_counts_only_from_a_test_that_ends_well(run_test, lines):
    run = run_test(*lines)
    assert (run.code, run.entry("own", "score")["status"]) == (1, "INCOMPLETE")
    assert main(["verify"]) == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["request.applymarker(pytest.mark.xfail)", RECORD.format(0.1)],
        [f"with pytest.raises(pytest.fail.Exception): {RECORD.format(0.1)}"],
    ],
)
def test_a_failing_figure_cannot_be_excused(run_test, lines):
    run = run_test(*lines)
    assert (run.code, run.verdict["verdict"]) == (1, "FAIL")


@pytest.mark.parametrize("names", ["'onw', 'score'", "'own', 'scores'"])
def test_a_misspelt_name_gets_a_suggestion(run_test, names):
    run = run_test(f"gate.record({names}, 0.9)")
    assert run.verdict["verdict"] == "INCOMPLETE"
    assert "did you mean" in run.output


def test_without_the_plan_such_a_test_is_skipped(run_test):
    run = run_test(GOOD, arguments=["test_user.py"])
    assert "1 skipped" in run.output
    assert run.verdict is None


def test_predictions_of_a_detector(run_test):
    run = run_test(
        "table = visado_predictions('eyes')",
        "assert list(table.columns) == ['id', 'label', 'positive', 'class', 'score']",
        RECORD.format("(table.score >= 0.5).eq(table.positive).mean()"),
    )
    assert run.entry("own", "score")["estimate"] == 6 / 8, run.output


def test_predictions_of_a_classifier(run_test, project):
    project.plan |= {"datasets": {}, "rules": {}}
    project.add_classifier(each=3)
    run = run_test(
        "table = visado_predictions('leaves')",
        RECORD.format("table[['red', 'green', 'blue']].idxmax(axis=1).eq(table.label).sum()"),
        above="pytestmark = pytest.mark.filterwarnings('error')",
    )
    assert (run.code, run.entry("own", "score")["estimate"]) == (0, 9), run.output
