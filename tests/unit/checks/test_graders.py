import numpy as np
import pytest
from checking import checked, refused
from statsmodels.stats import inter_rater


def kappa(answers):
    return inter_rater.fleiss_kappa(inter_rater.aggregate_raters(np.transpose(answers).astype(int))[0])


def add_graders(project, name, grades):
    """Each table has its own order of rows, and a row for an image that is not in the dataset."""
    tables = []
    for at, own in enumerate(grades):
        rows = [(f"{name}-eye-{n}", own[n]) for n in np.random.default_rng(at).permutation(len(own))]
        tables.append(project.write_csv(f"grader-{at}.csv", ["image", "opinion"], [("other", own[0]), *rows]))
    project.plan["datasets"][name]["graders"] = tables
    project.plan["gates"]["standard"] = {"check": "data", "min": {"grader_kappa": 0.3}}


def noisy(truth, wrong, kinds=3):
    random = np.random.default_rng(0)
    shape = 3, len(truth)
    return np.where(random.random(shape) < wrong, random.integers(kinds, size=shape), truth)


@pytest.mark.parametrize(("wrong", "verdict"), [(0.15, "PASS"), (0.9, "FAIL")])
def test_screening_has_one_kappa_of_the_grades_sides(project, wrong, verdict):
    grades = noisy(truth := np.arange(300) % 3, wrong)
    project.add_scores("eyes", truth, {"lesion": truth / 3})
    add_graders(project, "eyes", grades)
    run = checked(project)
    assert run.verdict["verdict"] == verdict
    assert run.entry("standard", "grader_kappa")["estimate"] == pytest.approx(kappa(grades > 0))
    assert (
        run.table("standard", "Agreement")["positive"]["all agree"]
        == (np.ptp(1 * (grades > 0), 0) == 0).sum()
    )


def test_each_class_is_set_against_the_rest(project):
    names, grades = np.array(["rust", "blight", "healthy"]), noisy(truth := np.arange(300) % 3, 0.2)
    project.add_scores("leaves", names[truth], dict(zip(names.tolist(), np.eye(3)[truth].T, strict=True)))
    project.plan["model"]["output"] = "probabilities"
    project.plan["datasets"]["leaves"] |= {"positive": [], "negative": []}
    add_graders(project, "leaves", names[grades])
    run = checked(project)
    for at, name in enumerate(names):
        assert run.entry("standard", "grader_kappa", name)["estimate"] == pytest.approx(kappa(grades == at))


def test_a_grader_who_skipped_images_is_named(project):
    project.add_counts(tp=20, fp=0, fn=0, tn=20)
    add_graders(project, "eyes", [[1] * 20 + [0] * 20, [1] * 20 + [0] * 19])
    run = project.run()
    assert run.verdict["verdict"] == "INCOMPLETE"
    assert "grader-1.csv has no answer for 1 of the 40 images of eyes: eyes-eye-39" in run.output


def test_graders_and_their_gate_need_each_other(project):
    project.add_counts(tp=20, fp=0, fn=0, tn=20)
    add_graders(project, "eyes", [[1] * 40])
    assert "two or more `graders`" in refused(project)
    project.plan["gates"] = {"screening": {"rule": "half", "min": {"sensitivity": 0.5}}}
    assert 'need a gate with check = "data"' in refused(project)
