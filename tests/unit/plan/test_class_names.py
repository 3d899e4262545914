import pytest
from checking import checked

from visado.plan.class_names import read_names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffno\r\nsea lion \r\n\r\n"),
        ("a.txt", "0 no\n1 sea lion"),
        ("a.json", '["no", "sea lion"]'),
        ("a.json", '{"sea lion": 1, "no": 0}'),
        ("a.json", '{"1": ["n02", "sea lion"], "0": ["n01", "no"]}'),
        ("config.json", '{"size": 3, "id2label": {"1": "sea lion", "0": "no"}}'),
        ("a.yaml", "nc: 2\nnames: [no, sea lion]"),
        ("a.yml", "names:\n  0: no\n  1: sea lion"),
    ],
)
def test_every_file_gives_the_same_names(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_names(tmp_path / name) == ["no", "sea lion"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", "a\n\nb"), ("a.json", '{"a": 0, "b": 0}'), ("a.json", "[1,"), ("a.yaml", "nc: many")],
)
def test_a_file_that_leaves_the_order_in_doubt_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=name):
        read_names(tmp_path / name)


def test_names_may_repeat_and_only_an_ambiguous_label_is_refused(project):
    names = ["Cardigan", "crane", "cardigan", "crane"]
    (project.path / "names.txt").write_text("\n".join(names))
    scores = project.write_csv("p.csv", ["id", *names], [["a", 0, 0, 1, 0], ["b", 0, 0, 0, 1]])
    project.plan["model"] = {"output": "probabilities", "classes": "names.txt"}
    project.plan["datasets"]["d"] = {"labels": "y.csv", "predictions": scores}
    project.plan["gates"]["g"] = {"min": {"accuracy": 0.1}}
    project.write_csv("y.csv", ["id", "y"], [["a", "cardigan"], ["b", 3]])
    assert checked(project).entry("g", "accuracy")["estimate"] == 1
    project.write_csv("y.csv", ["id", "y"], [["a", "CARDIGAN"], ["b", "crane"]])
    output = project.run().output
    assert "'crane' could be any of 'crane (class 1)', 'crane (class 3)'" in output
    assert "'CARDIGAN' could be any of 'Cardigan', 'cardigan'" in output
