"""A quick version of `python -m benchmarks.false_passes`, and the proof that it leaves no figure out."""

from pkgutil import resolve_name

import numpy as np
import pytest

from benchmarks.false_passes import table
from benchmarks.false_passes.population import Chance, Design, Figure, Population
from benchmarks.false_passes.populations import POPULATIONS
from benchmarks.false_passes.simulation import allowed, simulate
from visado.checks.shipped import SHIPPED
from visado.experiments.marks import mark_of, module_of
from visado.stats import looks
from visado.stats.estimate import Sampling
from visado.stats.metric import DROP
from visado.stats.proportions import proportion
from visado.tasks.registry import TASKS

STUDIES = 100
FIGURES = [(name, figure) for each in POPULATIONS.values() for name, figure in each.figures.items()]
# These describe the sample or the file itself, and have no interval.
EXACT = {
    "conflicting_duplicates",
    "contract_faults",
    "duplicates",
    "max_score_diff",
    "mcc_sd",
    "overlap",
    "size_mb",
    "tau_cv",
    "tau_shift",
}


def test_every_metric_and_drop_of_every_task_has_a_population():
    simulated = [(name, figure.metric) for name, figure in FIGURES]
    missing = [
        f"{task.name}: {name}"
        for task in TASKS
        for question in task.questions
        for metric in question.metrics.values()
        for name in [metric.name, *([metric.name + DROP] if metric.drops else [])]
        if (name, getattr(metric, "of_one", metric)) not in simulated
    ]
    assert not missing, "add a module to benchmarks/false_passes/populations"


def test_every_figure_that_an_experiment_names_has_a_population_or_no_interval():
    tests = [test for check in SHIPPED.values() for test in vars(module_of(resolve_name(check))).values()]
    named = {figure for test in tests if (mark := mark_of(test)) for figure in getattr(mark, "figures", ())}
    assert "p95_ms" in named
    assert named - EXACT - dict(FIGURES).keys() == set()


def test_every_metric_says_how_its_intervals_are_made():
    metrics = [figure.metric for _, figure in FIGURES if figure.metric]
    assert [m.name for m in metrics if not m.method or (m.drops and not m.drop_method)] == []


@pytest.mark.parametrize(
    ("family", "scenario"),
    [(family, name) for family, each in POPULATIONS.items() for name in each.scenarios],
)
def test_a_model_on_its_limit_seldom_passes(family, scenario):
    small = [design for design in POPULATIONS[family].designs if design.cases < 200]
    for design in small[::2]:
        found = simulate(family, scenario, design, STUDIES)
        # So few studies only raise a suspicion, which more of them then settle.
        if high := [name for name, outcome in found.items() if outcome.false_passes > 0.05]:
            found = simulate(family, scenario, design, 5 * STUDIES, high)
            assert {name: x for name, x in found.items() if x.false_passes > allowed(x.studies)} == {}


@pytest.mark.parametrize("family", POPULATIONS)
def test_more_cases_let_a_model_nearer_to_its_limit_pass(family):
    """So that no method meets the target by never passing."""
    scenario, largest = POPULATIONS[family].easiest
    smallest = min(POPULATIONS[family].designs, key=lambda design: design.cases)
    few, many = (simulate(family, scenario, design, STUDIES // 2) for design in (smallest, largest))
    assert {name: x.gap for name, x in many.items() if not x.gap < few[name].gap / 2} == {}


@pytest.mark.parametrize(
    ("family", "part", "flag"),
    [(name, "figures", "") for name in POPULATIONS]
    + [(name, "sequential", "--sequential ") for name, each in POPULATIONS.items() if each.can_end_early],
)
def test_the_stored_results_are_of_todays_methods_and_within_the_target(family, part, flag):
    rows, figures = table.load(family)[part], POPULATIONS[family].figures
    stored = {name: row["version"] for name, row in rows.items()}
    today = {name: figure.version for name, figure in figures.items()}
    assert stored == today, f"run: python -m benchmarks.false_passes {flag}{family}"
    assert {name: row for name, row in rows.items() if row["false_passes"] > allowed(row["studies"])} == {}


def test_looks_that_do_not_share_the_error_rate_are_caught(monkeypatch):
    def false_passes():
        return simulate("shares", "ordinary", Design(2000), 1500, ["flip_rate"], sequential=True)[
            "flip_rate"
        ][2]

    assert false_passes() < allowed(1500)
    monkeypatch.setattr(looks, "levels", lambda confidence, early: [confidence] * (early + 1))
    assert false_passes() > allowed(1500)


def test_the_docs_show_the_stored_results():
    page = table.DOCS.read_text(encoding="utf-8")
    assert table.HEAD in page
    assert table.LIMITS_HEAD in page
    assert page == table.documented(), "run: python -m benchmarks.false_passes"


def test_an_interval_that_ignores_groups_is_caught(monkeypatch):
    careless = Figure(lambda hits: [proportion(hits, Sampling())], higher_is_better=True)
    population = Population({"share": careless}, lambda chance: chance.uniform() < 0.8, {"ordinary": {}})
    monkeypatch.setitem(POPULATIONS, "careless", population)
    apart, grouped = (
        simulate("careless", "ordinary", Design(100, groups), 500)["share"]
        for groups in ("independent", "uneven")
    )
    assert apart.false_passes < allowed(500) < grouped.false_passes


def test_paired_cases_are_correlated_unless_drawn_alone():
    chance = Chance(Design(20_000, "paired"), np.random.default_rng(0))
    together, alone = (np.corrcoef(chance.uniform(x).reshape(-1, 2).T)[0, 1] for x in (False, True))
    assert (together, alone) == pytest.approx((0.7, 0), abs=0.03)
