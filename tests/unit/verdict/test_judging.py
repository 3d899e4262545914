"""From figures to statuses: limits, the basis, and what may vouch for an apparent figure."""

import tomllib

import pytest
from checking import add_synthetic, checked, counts

from visado.evidence.records import Result
from visado.exhibits.parts import Figure
from visado.verdict.statuses import status_of


@pytest.mark.parametrize(
    ("figure", "limits", "status"),
    [
        ((0.9, 0.8, 0.95), {"min": 0.8}, "PASS"),
        ((0.9, 0.8, 0.95), {"min": 0.85}, "INCONCLUSIVE"),
        ((0.9, 0.8, 0.95), {"min": 0.95}, "INCONCLUSIVE"),
        ((0.9, 0.8, 0.95), {"min": 0.96}, "FAIL"),
        ((0.9, 0.8, 0.95), {"min": 0.5, "max": 0.7}, "FAIL"),
        ((0.9, 0.8, 0.95), {"min": 0.9, "gate_on": "estimate"}, "PASS"),
        ((0.9, 0.8, None), {"max": 1e9}, "INCONCLUSIVE"),
        ((0.9, 0.8, None), {"max": 0.5}, "FAIL"),
        ((float("nan"), 0, 1), {"max": 1, "gate_on": "estimate"}, "INCONCLUSIVE"),
        ((float("inf"), 1, 1), {"min": 0}, "INCONCLUSIVE"),
    ],
)
def test_the_whole_interval_decides(figure, limits, status):
    figure = Figure(metric="mcc", **dict(zip(("estimate", "low", "high"), figure, strict=True)))
    assert status_of(Result(**dict(figure), gate="gate", status="INCOMPLETE", **limits)) == status


def test_only_the_same_question_at_as_strict_a_limit_vouches_for_an_apparent_figure(project):
    project.add_counts("seen", role="calibration")
    project.add_counts("seen too", tp=201, role="calibration")
    project.add_counts("unseen", tp=300)
    project.add_counts("small", tp=9, fn=0, fp=0, tn=9)
    others = {
        "same": ({}, "PASS"),
        "stricter": ({"min": {"mcc": 0.85}}, "PASS"),
        "looser": ({"min": {"mcc": 0.7}}, "INCONCLUSIVE"),
        "other figure": ({"min": {"f1": 0.9}}, "INCONCLUSIVE"),
        "other rule": ({"rule": "half"}, "INCONCLUSIVE"),
        "other prevalence": ({"prevalence": 0.5}, "INCONCLUSIVE"),
        "also apparent": ({"dataset": "seen too"}, "INCONCLUSIVE"),
        "unproven": ({"dataset": "small"}, "INCONCLUSIVE"),
        "on its estimate": ({"dataset": "small", "gate_on": "estimate"}, "INCONCLUSIVE"),
        "folds of a fixed rule": ({"dataset": "seen", "check": "cross_validation"}, "INCONCLUSIVE"),
    }
    for name, (change, _) in others.items():
        project.plan["rules"][name] = {"tau": 0.5}
        gate = {"dataset": "seen", "rule": name, "min": {"mcc": 0.8}}
        project.plan["gates"] |= {name: gate, f"voucher {name}": gate | {"dataset": "unseen"} | change}
    run = checked(project)
    assert {name: run.entry(name, "mcc")["status"] for name in others} == {
        n: s for n, (_, s) in others.items()
    }
    assert [run.entry(name, "mcc")["basis"] for name in ("same", "voucher same")] == ["apparent", "held-out"]
    assert checked(project, "-k", "same and not voucher").entry("same", "mcc")["status"] == "INCONCLUSIVE"


def test_a_screening_figure_does_not_vouch_for_its_namesake_by_class(project):
    project.plan["model"]["output"] = "probabilities"
    for name, role in {"seen": "calibration", "unseen": "test"}.items():
        scores = {str(grade): [0.8 if n % 3 == grade else 0.1 for n in range(90)] for grade in range(3)}
        project.add_scores(name, [0, 1, 2] * 30, scores, role=role)
    project.plan["gates"] = {
        "grading": {"dataset": "seen", "min": {"accuracy": 0.8, "kappa": 0.5}},
        "screening": {"dataset": "unseen", "min": {"accuracy": 0.8}},
    }
    assert list(checked(project).statuses().values()) == ["INCONCLUSIVE", "INCONCLUSIVE", "PASS"]


def test_operating_points_decide_alike_when_pasted_and_stay_apparent_on_their_data(project):
    add_synthetic(project, "eyes")
    add_synthetic(project, "later", seed=1)
    project.plan["rules"]["tuned"] = {"calibrate": {"on": "eyes", "method": "youden"}, "min_classes": 2}
    floor = {"rule": "tuned", "min": {"mcc": 0.2}}
    project.plan["gates"] = {
        "eyes": floor | {"dataset": "eyes"},
        "later": floor | {"dataset": "later", "min": {"mcc": 0.1}},
    }
    before = checked(project)
    project.plan["rules"] = tomllib.loads((project.reports / "operating_points.toml").read_text())["rules"]
    after = checked(project)
    for gate, basis, status in [("eyes", "apparent", "INCONCLUSIVE"), ("later", "held-out", "PASS")]:
        first, second = before.entry(gate, "mcc"), after.entry(gate, "mcc")
        assert (first["tau"], counts(first)) == (second["tau"], counts(second))
        assert (first["basis"], first["status"]) == (second["basis"], second["status"]) == (basis, status)
    project.plan["datasets"]["eyes"]["exclude"] = {f"eyes-eye-{n}": "dropped" for n in range(100)}
    assert checked(project).entry("eyes", "mcc")["basis"] == "apparent"


def test_a_pasted_rule_knows_its_images_under_other_names(project):
    project.add_classifier("leaves", each=8, positive=["red"], negative=["green", "blue"])
    project.plan["rules"]["tuned"] = {"calibrate": {"on": "leaves", "method": "youden"}}
    project.plan["gates"]["floor"] = {"rule": "tuned", "min": {"accuracy": 0.5}}
    checked(project)
    project.plan["rules"] = tomllib.loads((project.reports / "operating_points.toml").read_text())["rules"]
    (project.path / "leaves" / "red" / "photo-0.png").unlink()
    (project.path / "leaves").rename(project.path / "renamed")
    keys = project.plan["datasets"].pop("leaves") | {"images": "renamed"}
    project.add_classifier("new", each=8, seed=1, positive=["red"], negative=["green", "blue"])
    project.plan["datasets"]["renamed"] = keys
    project.plan["gates"] = {
        name: project.plan["gates"]["floor"] | {"dataset": name} for name in ("renamed", "new")
    }
    assert [entry["basis"] for entry in checked(project).verdict["gates"]] == ["apparent", "held-out"]


@pytest.mark.parametrize(("each", "cause"), [(5, "a cut baked in"), (300, "a full list of 300")])
def test_a_tau_that_no_score_can_reach_is_a_limitation_with_its_cause(project, each, cause):
    project.add_counts(tp=30, fp=0, fn=0, tn=0)
    rows = [[f"eyes-eye-{n}", "lesion", 0.25 + rank / 1000] for n in range(30) for rank in range(each)]
    project.write_csv("eyes-scores.csv", ["id", "class", "score"], rows)
    project.plan["rules"]["low"] = {"tau": 0.1}
    project.plan["gates"]["floor"] = {"rule": "low", "min": {"sensitivity": 0.5}}
    *_, why, which = checked(project).verdict["limitations"]
    assert cause in why and "rule low has a tau below the lowest reachable score, 0.250" in which


def test_folds_on_another_dataset_neither_release_a_rule_nor_vouch_for_it(project):
    add_synthetic(project, "tuning", role="calibration")
    add_synthetic(project, "other", seed=1)
    project.plan["rules"]["tuned"] = {"calibrate": {"on": "tuning", "method": "youden"}}
    floor = {"rule": "tuned", "min": {"mcc": 0.2}}
    folds = floor | {"check": "cross_validation", "max": {"tau_cv": 0.9, "mcc_sd": 0.9}}
    project.plan["gates"] = {"seen": floor | {"dataset": "tuning"}, "folds": folds | {"dataset": "other"}}
    assert set(checked(project).statuses().values()) == {"INCONCLUSIVE"}
    project.plan["gates"]["folds"]["dataset"] = "tuning"
    assert set(checked(project).statuses().values()) == {"PASS"}


def test_a_value_that_the_plan_fits_or_sweeps_on_a_dataset_is_apparent_there(project):
    add_synthetic(project, "eyes")
    add_synthetic(project, "later", seed=1)
    project.plan["rules"] = {"tuned": {"calibrate": {"on": "eyes", "method": "youden"}}, "base": {"tau": 0.9}}
    sweep = {"check": "sweep", "dataset": "eyes", "rule": "base", "min": {"best_mcc": 0}}
    gates = project.plan["gates"] = {
        "tuned": {"dataset": "eyes", "rule": "tuned", "min": {"mcc": 0.2}},
        "sweep": sweep | {"vary": {"tau": [0.1, 0.5, 0.9]}},
        "counts": sweep | {"vary": {"tau": [0.2], "min_classes": [1, 2]}},
    }
    fitted = checked(project).entry("tuned", "mcc")["tau"]
    del gates["tuned"]
    rules = {
        "pasted": ({"tau": fitted}, "apparent"),
        "rounded": ({"tau": {"spot": round(fitted["spot"], 3), "bleed": 0.7}}, "apparent"),
        "best": ({"tau": 0.5}, "apparent"),
        "best count": ({"tau": 0.2, "min_classes": 2}, "apparent"),
        "not best": ({"tau": 0.1}, "held-out"),
    }
    for name, (rule, _) in rules.items():
        project.plan["rules"][name] = rule
        gates[name] = {"dataset": "eyes", "rule": name, "min": {"mcc": 0.2}}
    gates["elsewhere"] = {"dataset": "later", "rule": "pasted", "min": {"mcc": 0.1}}
    run = checked(project)
    assert [run.entry(name, "mcc")["basis"] for name in rules] == [basis for _, basis in rules.values()]
    assert [run.entry(name, "mcc")["status"] for name in ("pasted", "elsewhere")] == ["INCONCLUSIVE", "PASS"]
