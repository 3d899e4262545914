import zipfile

import pytest
from checking import checked, counts, refused


@pytest.fixture
def clinic(project):
    """Two eyes a patient. The model misses the positives aged 60 or more, of whom one is 97."""
    ages = [97, 97] + [60] * 38 + [40] * 80 + [39.5] * 80
    columns = {
        "age": ages,
        "sex": ["f", "f", "f", "f", "m", "m", "m", "m"] * 25,
        "patient": [f"person-{n // 2}" for n in range(200)],
    }
    labels = [1, 1, 0, 0] * 50
    scores = [0.9 if label and age < 60 else 0.1 for label, age in zip(labels, ages, strict=True)]
    project.add_scores("eyes", labels, {"lesion": scores}, columns, group="patient")
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["fair"] = {"rule": "half", "by": "age", "min": {"sensitivity": 0.5}}
    return project


def population(run):
    table = run.verdict["datasets"][0]["population"]
    return {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}


def everything_shared(project):
    with zipfile.ZipFile(project.reports / "evidence.zip") as archive:
        return archive.read("data/cases-1.csv").decode()


def test_a_number_is_split_into_bands_and_an_empty_band_cannot_pass(clinic):
    clinic.plan["datasets"]["eyes"] |= {"bands": {"Age": [40, 60, 100]}, "subgroups": ["sex", "age"]}
    run = checked(clinic)
    assert {key[2]: status for key, status in run.statuses().items()} == {
        "under 40": "PASS",
        "40 to under 60": "PASS",
        "60 to under 100": "FAIL",
        "100 or more": "INCONCLUSIVE",
    }
    assert next(iter(run.table("fair", "By age"))) == "under 40"
    row = run.table("fair", "By age")["60 to under 100"]
    assert (row["images"], row["patients"], row["positive images"]) == (40, 20, 20)
    assert {name: row["patients"] for name, row in population(run).items()} == {
        "all": 100,
        "sex: f": 50,
        "sex: m": 50,
        "age: under 40": 40,
        "age: 40 to under 60": 40,
        "age: 60 to under 100": 20,
        "age: 100 or more": 0,
    }
    assert "age: 40 to under 60" in (clinic.reports / "report.html").read_text()
    assert "39.5" not in everything_shared(clinic)


def test_columns_are_crossed(clinic):
    clinic.plan["datasets"]["eyes"]["bands"] = {"age": [60]}
    clinic.plan["gates"]["fair"]["by"] = ["sex", "age"]
    run = checked(clinic)
    assert {key[2]: counts(run.entry(*key)) for key in run.statuses()} == {
        "f & 60 or more": (0, 0, 10, 10),
        "m & 60 or more": (0, 0, 10, 10),
        "f & under 60": (40, 0, 0, 40),
        "m & under 60": (40, 0, 0, 40),
    }


def test_an_ungradable_image_counts_against_each_label_of_its_own_site(project):
    sites = {"site": ["north"] * 25 + ["south"] * 20}
    labels = [9] * 5 + [1, 2] * 20
    project.add_scores("eyes", labels, {"lesion": [0.1] * 5 + [0.9] * 40}, sites, ungradable=[9])
    project.plan["rules"]["half"] = {"tau": 0.5}
    project.plan["gates"]["fair"] = {"rule": "half", "by": ["grade", "site"], "min": {"sensitivity": 0.5}}
    run = checked(project)
    missed = {key[2]: run.entry(*key)["counts"]["fn"] for key in run.statuses()}
    assert missed == {"1 & north": 5, "2 & north": 5, "1 & south": 0, "2 & south": 0}


def test_a_rare_value_keeps_its_slice_but_is_never_printed(clinic):
    clinic.plan["datasets"]["eyes"]["subgroups"] = ["age"]
    run = checked(clinic)
    assert {key[2] for key in run.statuses()} == {"(rare, as in row 2)", "60", "40", "39.5"}
    assert run.entry("fair", "sensitivity", "(rare, as in row 2)")["status"] != "PASS"
    assert population(run)["age: (rare values)"]["images"] == 2
    assert ",97\r" not in everything_shared(clinic)


def test_a_column_of_ids_is_not_printed_even_where_the_plan_does_not_name_it(clinic):
    clinic.plan["datasets"]["eyes"]["subgroups"] = ["id"]
    assert "eyes-eye" not in str(checked(clinic).verdict) + everything_shared(clinic)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"subgroups": ["Patient"]}, "would print ids"),
        ({"bands": {"age": [60, 40]}}, "must rise"),
        ({"bands": {"weight": [60]}}, "`bands` splits weight, which neither"),
    ],
)
def test_a_plan_that_cannot_be_honoured_is_refused(clinic, keys, message):
    clinic.plan["datasets"]["eyes"] |= keys
    assert message in refused(clinic)


def test_text_in_a_column_of_bands_is_named(clinic):
    clinic.plan["datasets"]["eyes"] |= {"subgroups": ["sex"], "bands": {"sex": [1]}}
    run = clinic.run()
    assert run.code
    assert "'sex' is split into `bands`, but holds 'f'" in run.output
