"""What a label means for a classifier, from the plan to the verdict. The scores are synthetic."""

import pytest
from checking import checked, counts

LESIONS = ["melanoma", "nevus", "keratosis"]
SCREEN = {"min": {"sensitivity": 0.5, "specificity": 0.5}}


def plan(project, classes, header, rows, chosen, gate=SCREEN, **keys):
    """`chosen` is the model's class for each row."""
    scores = [[f"im{n}", *(int(name == own) for name in classes)] for n, own in enumerate(chosen)]
    project.plan["model"] = {"output": "probabilities", "classes": classes}
    project.plan["datasets"]["d"] = keys | {
        "labels": project.write_csv("y.csv", ["id", *header], ([f"im{n}", *r] for n, r in enumerate(rows))),
        "predictions": project.write_csv("p.csv", ["id", *classes], scores),
    }
    project.plan["gates"]["g"] = gate
    return project


def notes(run):
    return run.verdict["datasets"][0]["notes"]


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        (["Melanoma", "keratosis"], {"label": "melanoma"}),
        (["melanoma"], {}),
        (["is_melanoma"], {}),
        (["MEL"], {"label_map": {"MEL": "melanoma"}}),
    ],
)
def test_a_column_headed_by_a_class_is_yes_or_no(project, header, keys):
    rows = [row[: len(header)] for row in [[1.0, 0.0]] * 3 + [[0.0, 1.0]] * 2]
    chosen = ["nevus", "nevus", "melanoma", "keratosis", "melanoma"]
    run = checked(plan(project, LESIONS, header, rows, chosen, positive=[1], negative=[0], **keys))
    assert counts(run.entry("g", "sensitivity")) == (1, 1, 2, 1)
    assert notes(run) == {"label 1 read as melanoma": 3, "label 0 read as not melanoma": 2}


def test_no_does_not_say_which_other_class(project):
    gate = {"min": {"accuracy": 0.5}}
    run = checked(plan(project, LESIONS, ["melanoma"], [[1], [0]], LESIONS[:2], gate))
    assert run.code and "the label 0 does not say which class" in run.output


def test_a_row_of_zeros_is_the_class_without_a_column(project):
    rows, chosen = [[1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0]], ["melanoma", "nevus", "nevus", "nevus"]
    gate = {"min": {"accuracy": 0.1}}
    run = checked(plan(project, LESIONS, ["melanoma", " keratosis", "male"], rows, chosen, gate))
    assert run.entry("g", "accuracy")["estimate"] == 0.75
    assert run.verdict["datasets"][0]["labels"] == {"keratosis": 1, "melanoma": 1, "nevus": 2}


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        (["non_referable", "referable"], {}),
        (["refer", "keep"], {"label_map": {"2": "refer"}}),
        (["refer", "keep"], {"label_map": {"0": "keep", "1": "keep", "2": "refer", "3": "refer"}}),
    ],
)
def test_two_classes_on_grades(project, classes, keys):
    refer, keep = classes if keys else classes[::-1]
    rows, chosen = [[0], [1], [1], [2], [3], [4]], [keep, keep, refer, refer, refer, keep]
    plan(project, classes, ["level"], rows, chosen, positive=[2, 3, 4], negative=[0, 1], **keys)
    project.plan["gates"]["by grade"] = {"min": {"sensitivity": 0.1}, "by": "level"}
    project.plan["gates"]["classes"] = {"min": {"macro_f1": 0.1}}
    run = checked(project)
    assert counts(run.entry("g", "sensitivity")) == (2, 1, 1, 2)
    assert run.entry("by grade", "sensitivity", "4")["estimate"] == 0
    assert run.entry("classes", "macro_f1")["estimate"] == pytest.approx(2 / 3)


def test_two_classes_on_strings_of_findings(project):
    rows = [["Mass|Effusion"], ["Effusion"], ["Mass"], ["No Finding"], ["Mass | blur"]]
    chosen = ["effusion", "other", "other", "other", "other"]
    keys = {"positive": ["Effusion"], "negative": ["Mass", "No Finding"], "ungradable": ["blur"]}
    run = checked(plan(project, ["effusion", "other"], ["findings"], rows, chosen, separator="|", **keys))
    assert run.verdict["datasets"][0]["labels"] == {"Mass": 1, "No Finding": 1, "blur": 1, "effusion": 2}
    assert counts(run.entry("g", "sensitivity")) == (1, 0, 2, 2)  # The ungradable one as a miss.


BINARY = {"positive": [1], "negative": [0]}


@pytest.mark.parametrize(
    ("classes", "header", "rows", "keys", "message"),
    [
        (LESIONS, ["MEL"], [[1], [0]], BINARY, "could be no and yes"),
        (["a", "b"], ["y"], [[0], [2]], {"positive": [2], "negative": [0]}, 'label_map = { "2" = "CLASS" }'),
        (["a", "b"], ["y"], [["a|b"]], {"positive": ["a", "a|b"], "negative": ["b"]}, "names several"),
        (["a", "b"], ["y"], [[0]], BINARY | {"label_map": {"0": "a", "1": "a"}}, "cannot tell them apart"),
        (["a", "b"], ["y"], [[0]], BINARY | {"label_map": {"1": "bb"}}, "did you mean 'b'"),
        (LESIONS, LESIONS[:2], [[1, 1]], {}, "row 2: more than one of"),
        (LESIONS, LESIONS, [[1, 0, 0], [0, 0, 0]], {}, "row 3: none of"),
        (LESIONS, LESIONS[:2], [[1, 0], [0.4, 0]], {}, "row 3: the column 'melanoma' must hold 0 or 1"),
        (LESIONS, [*LESIONS[:2], "UNK"], [[1, 0, 0], [0, 0, 1]], {}, "row 3: unknown label 'UNK'"),
    ],
)
def test_a_doubt_is_put_to_the_user(project, classes, header, rows, keys, message):
    gate = SCREEN if "positive" in keys else {"min": {"accuracy": 0.5}}
    run = plan(project, classes, header, rows, classes[:1] * len(rows), gate, **keys).run()
    assert run.code and message in run.output


def test_class_folders_follow_the_map(project):
    project.add_classifier(each=3, label_map={"Crimson": "red"})
    (project.path / "leaves/red").rename(project.path / "leaves/crimson")
    project.plan["gates"]["g"] = {"min": {"macro_f1": 0.1}}
    run = checked(project)
    assert (run.entry("g", "macro_f1")["estimate"], notes(run)) == (1, {"label Crimson read as red": 3})


def test_an_ignored_class_counts_in_no_mean_but_choosing_it_is_an_error(project):
    from sklearn.metrics import f1_score

    truth, chosen = ["a"] * 6 + ["b"] * 4, ["a"] * 4 + ["none", "b"] + ["b"] * 4
    gate = {"min": {"macro_f1": 0.1, "balanced_accuracy": 0.1, "recall": 0.1}}
    plan(project, ["none", "a", "b"], ["y"], [[label] for label in truth], chosen, gate)
    assert checked(project).entry("g", "macro_f1")["estimate"] is None
    project.plan["model"]["ignore"] = ["none"]
    run = checked(project)
    expected = f1_score(truth, chosen, labels=["a", "b"], average="macro")
    assert run.entry("g", "macro_f1")["estimate"] == pytest.approx(expected)
    assert run.entry("g", "balanced_accuracy")["estimate"] == pytest.approx((4 / 6 + 1) / 2)
    assert {part for _, metric, part in run.statuses() if metric == "recall"} == {"a", "b"}
    assert run.code == 0 and any("mean over classes: none" in line for line in run.verdict["limitations"])
