"""A limit for one class, grade or site."""

import numpy as np
import pytest
from checking import checked, refused
from kit import save_colour_classifier

from visado.cli import main
from visado.evidence.archive import Archive
from visado.session.integrity import integrity_faults
from visado.session.opening import read_archive


@pytest.fixture
def leaves(project):
    """100 images of healthy and of rust, of which 1 and 20 are taken for scab. No image is of scab."""
    names = ["healthy", "rust", "scab"]
    scores = np.eye(3)[[2] + [0] * 99 + [2] * 20 + [1] * 80]
    sites = {"site": ["north"] * 100 + ["south"] * 100}
    project.add_scores(
        "d", ["healthy"] * 100 + ["rust"] * 100, dict(zip(names, scores.T, strict=True)), sites
    )
    del project.plan["datasets"]["d"]["positive"], project.plan["datasets"]["d"]["negative"]
    project.plan["model"]["output"] = "probabilities"
    project.plan["gates"]["each"] = {"min": {"recall": {"healthy": 0.9, "rust": 0.7}}}
    return project


def limits(run):
    return {e["slice"]: (e["min"], e["max"], e["status"]) for e in run.verdict["gates"]}


def test_a_table_makes_its_own_entries_only(leaves):
    assert limits(checked(leaves)) == {"healthy": (0.9, None, "PASS"), "rust": (0.7, None, "PASS")}


def test_a_number_on_the_other_side_holds_for_all_and_a_slice_without_cases_cannot_pass(leaves):
    leaves.plan["gates"]["each"] = {"min": {"recall": {"rust": 0.95, "scab": 0}}, "max": {"recall": 1}}
    assert limits(checked(leaves)) == {
        "healthy": (None, 1, "PASS"),
        "rust": (0.95, 1, "FAIL"),
        "scab": (0, 1, "INCONCLUSIVE"),
    }


def test_a_site_and_a_class_within_it(leaves):
    floors = {"accuracy": {"north": 0.9}, "recall": {"south / rust": 0.9}}
    leaves.plan["gates"]["each"] = {"by": "site", "min": floors}
    assert limits(checked(leaves)) == {"north": (0.9, None, "PASS"), "south / rust": (0.9, None, "FAIL")}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"min": {"recall": {"rusty": 0.5}}}, "recall: unknown slice 'rusty'; did you mean 'rust'?"),
        ({"min": {"accuracy": {"rust": 0.5}}}, "accuracy has no slices here"),
        ({"min": {"recall": {}}}, "an empty table limits nothing"),
        ({"min": {"recall": {"rust": 70}}}, "write 2% as 0.02"),
        ({"min": {"recall": {"rust": "high"}}}, "min.recall.rust: should be a valid number"),
        ({"min": {"recall": {"rust": 0.7}}, "max": {"recall": 0.6}}, "recall [rust] is above its `max`"),
    ],
)
def test_a_wrong_table_is_a_plan_error(leaves, keys, said):
    leaves.plan["gates"]["each"] = keys
    assert said in refused(leaves)


@pytest.mark.parametrize(("other", "status"), [({"1": 0.9}, "PASS"), ({"1": 0.8, "2": 0.9}, "INCONCLUSIVE")])
def test_only_the_same_slice_at_the_same_limit_vouches(project, other, status):
    for name, role in (("tuning", "calibration"), ("held", "test")):
        score = [0.9 + len(name) / 1000] * 200 + [0.1] * 50
        project.add_scores(name, [1, 2] * 100 + [0] * 50, {"lesion": score}, role=role)
        floors = {"sensitivity": other if role == "test" else {"1": 0.9}}
        project.plan["gates"][name] = {"dataset": name, "rule": "half", "by": "grade", "min": floors}
    project.plan["rules"]["half"] = {"tau": 0.5}
    assert checked(project).entry("tuning", "sensitivity", "1")["status"] == status


def test_the_archive_holds_each_entry_to_its_own_limit(leaves):
    leaves.run()
    path = leaves.reports / "evidence.zip"
    stored = read_archive(path, "archive")[0]
    stored.gates[0].min = 0.7
    del stored.gates[1]
    faults = "\n".join(integrity_faults(Archive(path), stored))
    assert "recall [healthy]: its limit is not that of plan.toml" in faults
    assert "no entry for the limit on recall [rust]" in faults


@pytest.mark.parametrize(
    ("then", "now", "said"),
    [
        ({"rust": 0.7}, {"rust": 0.6}, ["each: the floor on recall [rust] was loosened from 0.7 to 0.6."]),
        ({"rust": 0.7}, {"healthy": 0.7}, ["each: the floor 0.7 on recall [rust] was removed."]),
        ({"rust": 0.7}, 0.7, []),
        (0.7, {"rust": 0.7}, ["each: the floor 0.7 on recall now holds only for rust."]),
    ],
)
def test_history_tells_of_a_weaker_table(leaves, then, now, said):
    leaves.plan["gates"]["each"] = {"min": {"recall": then}}
    leaves.run()
    (leaves.reports / "evidence.zip").rename(leaves.path / "last.zip")
    leaves.plan["gates"]["each"] = {"min": {"recall": now}}
    weakened = leaves.run("--visado-previous", "last.zip").verdict["history"]["weakened"]
    assert [line for line in weakened if "no longer" not in line] == said


def test_the_lock_holds_a_table(leaves):
    leaves.save()
    assert main(["lock"]) == 0
    assert leaves.run().code == 0
    leaves.plan["gates"]["each"]["min"]["recall"]["rust"] = 0.6
    assert leaves.run().verdict["verdict"] == "INCOMPLETE"


def test_each_slice_is_sized_at_its_own_limit_and_expectation(leaves, capsys):
    leaves.save()
    assert main(["size", "--expect", "recall=0.97", "--expect", "recall [rust]=0.8"]) == 0
    healthy, rust = capsys.readouterr().out.splitlines()[:2]
    assert "recall [healthy] at least 0.9, expecting 0.970" in healthy and healthy.endswith(
        "images in healthy."
    )
    assert "recall [rust] at least 0.7, expecting 0.800" in rust


def test_a_custom_gate_records_by_slice(leaves):
    leaves.plan["gates"]["own"] = {"check": "custom", "min": {"found": {"disc": 0.5, "fovea": 0.9}}}
    leaves.pytester.makepyfile(
        test_own="def test_it(gate):\n    gate.record('own', 'found', 0.6, slice='disc')"
    )
    statuses = leaves.run().statuses()
    assert (statuses["own", "found", "disc"], statuses["own", "found", "fovea"]) == ("PASS", "INCOMPLETE")


@pytest.mark.parametrize(("floors", "is_cut_short"), [({"red": 0.9}, True), ({"green": 0.9}, False)])
def test_only_a_named_slice_refuses_early(project, floors, is_cut_short):
    project.add_classifier(each=60)
    save_colour_classifier(project.path / "model.onnx", [[0, 0, 12], [0, 12, 0], [12, 0, 0]])
    project.plan["gates"]["each"] = {"min": {"recall": floors}}
    (entry,) = project.run("-x").verdict["gates"]
    assert (entry["best_case"], entry["status"]) == (is_cut_short, "FAIL" if is_cut_short else "PASS")
