import numpy as np
import openpyxl
import pytest
from scipy.special import softmax

from visado.datasets import grids, predictions
from visado.datasets.cases import Cases
from visado.datasets.reading import read_cases
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.tasks.classification.stored_scores import read_probabilities
from visado.tasks.detection.stored_boxes import read_detections
from visado.tasks.registry import task_of

DETECTOR = ModelSpec(classes=["disc", "exudate", "bleed"], ignore=["disc"])
LOGITS = ModelSpec(output="logits", classes=["well", "sick"])
PROBABILITIES = ModelSpec(output="probabilities", classes=["well", "sick"])
LONG = "id,class,score\nNA,bleed,0.5\n007,1,0.75\n1e2,-1,0\n007,2,0.05\n007,1,0.049\n"
BOXES = "image_id,gt_grade,class_idx,score,x1,y1,x2,y2,img_w,img_h\n"


def cases_of(ids):
    return Cases(list(ids), np.arange(len(ids)), None, None, None, np.zeros(len(ids), bool))


@pytest.fixture
def read(tmp_path):
    def read(text, model=DETECTOR, ids=("007", "1e2", "NA"), excluded=()):
        (tmp_path / "p.csv").write_bytes(text.encode())
        reader = read_probabilities if model in (LOGITS, PROBABILITIES) else read_detections
        return reader(tmp_path / "p.csv", cases_of(ids), model, excluded)

    return read


def triples(found):
    return list(zip(found.case.tolist(), found.label.tolist(), found.score.tolist(), strict=True))


FORMS = {
    "long": LONG,
    "no id header": LONG.removeprefix("id"),
    "no id header cell": LONG.removeprefix("id,"),
    "row numbers": "".join(f"{n - 1 if n else ''},{row}\n" for n, row in enumerate(LONG.splitlines())),
    "decimal commas": LONG.replace(",", ";").replace(".", ","),
    "quoted decimal commas": LONG.replace("0.75", '"0,75"'),
    "windows": "\ufeffsep=,\r\nRun 4\r\n\r\n" + LONG.upper().replace("1E2", "1e2").replace("\n", ",\r\n"),
    "padding": LONG.replace(",", " , ") + "\n,,\n",
    "no last line break": LONG.rstrip(),
    "extensions and folders": LONG.replace("007", "eyes\\007.PNG"),
    "any score for no detection": LONG.replace("-1,0", "-1.0,nan"),
    "other images": LONG + "7,bleed,0.9\nother,what,nan\n",
    "joined files": LONG.replace("007", "id,class,score\n007", 1),
    "a long table's names": "id_code,gt_grade,class,score\n007,2,exudate,0.75\n007,2,bleed,0.05\n"
    "1e2,0,-1,\nNA,1,bleed,0.5\n",
    "a long note": LONG.replace("score", "score,note").replace("0.75", f'0.75,"{"1, " * 400_000}\nseen"'),
    "joined files with no id header": LONG.removeprefix("id").replace("007", ",class,score\n007", 1),
    "wide": ",Bleed,exudate,gt\nNA,0.5,0,1\n007,0.05,0.75,1\n1e2,0.049,0.0,0\nother,,,\n",
}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG + LONG, "row 7: the header is repeated, and 3 images"),
        (LONG + LONG.partition("\n")[2], "every row of 3 images is repeated"),
        (LONG + "".join(line for line in LONG.splitlines(True) if "007" in line), "every row of 1 images"),
        ("id,class,score\nNA,1,0.5\n007,1,0.7\n1e2,-1,0\nNA,1,0.5\n", "rows 2, 5: every row"),
    ],
)
def test_predictions_that_were_appended_again_are_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_a_single_row_may_repeat(read):
    assert (
        len(read("id,class,score\nNA,1,0.5\nNA,1,0.5\n007,1,0.7\n007,2,0.6\n007,1,0.7\n1e2,-1,0\n").case) == 5
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_detections(read, form):
    found = read(FORMS[form])
    assert triples(found) == [(0, 1, 0.75), (0, 2, 0.05), (2, 2, 0.5)]
    assert (found.cases, found.top_only, found.box) == (3, form == "wide", None)
    assert (found.case.dtype, found.label.dtype, found.score.dtype) == (np.int32, np.int32, np.float64)


def test_ids_stay_text_when_all_of_them_look_like_numbers(read):
    found = read("id,class,score\n7,1,0.5\n007,2,0.6\n", ids=["007", "7"])
    assert triples(found) == [(0, 2, 0.6), (1, 1, 0.5)]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "class", "score"], ["007", 1, 0.1 + 0.7], [12, -1, None]]:
        book.active.append(row)
    book.save(tmp_path / "p.xlsx")
    assert triples(read_detections(tmp_path / "p.xlsx", cases_of(["12", "007"]), DETECTOR)) == [
        (1, 1, 0.1 + 0.7)
    ]


@pytest.mark.parametrize("mark", ".,")
def test_scores_come_back_exactly_across_chunks(read, monkeypatch, mark):
    monkeypatch.setattr(grids, "BLOCK", 2000)
    scores = np.random.default_rng(0).uniform(0.05, 1, 1000).tolist()
    rows = "".join(f"e{n // 7};1;{score!r}\n\n" for n, score in enumerate(scores)).replace(".", mark)
    found = read("id;class;score\n" + rows, ids=[f"e{n}" for n in range(143)])
    assert triples(found) == [(n // 7, 1, score) for n, score in enumerate(scores)]


def test_boxes_and_sizes_follow_their_rows(read):
    rows = "NA,1,2,0.5,1,2,3,4,64,48\n1e2,0,-1,0,,,,,32,24\n007,2,1,0.7,5.5,6,7,8,640,480\n"
    found = read(BOXES + rows)
    assert found.box.tolist() == [[5.5, 6, 7, 8], [1, 2, 3, 4]]
    assert found.sizes.tolist() == [[640, 480], [32, 24], [64, 48]]
    assert read(BOXES + rows.replace("32,24", "0,0")).sizes is None


def test_class_idx_is_a_position_even_where_names_are_numbers(read):
    model = ModelSpec(classes=[1, 2])
    assert triples(read("id,class_idx,score\na,1,0.5\n", model, ["a"])) == [(0, 1, 0.5)]
    assert triples(read("id,class,score\na,1,0.5\n", model, ["a"])) == [(0, 0, 0.5)]


def test_zero_is_no_detection_in_a_wide_table(read):
    assert triples(read("id,a,b\nx,0,0.01\n", ModelSpec(classes=["a", "b"], min_score=0), ["x"])) == [
        (0, 1, 0.01)
    ]


def test_an_excluded_image_keeps_its_own_rows(read):
    text = "id,class,score\na.png,-1,0\nold/a.png,1,0.9\n"
    assert triples(read(text, ids=["a.png"], excluded=["old/a.png"])) == []
    with pytest.raises(DataError, match="both"):
        read(text, ids=["a.png"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((LONG.replace("0.75", bad), "row 3: a score is empty") for bad in ("nan", "", "high", "75%")),
        *((LONG.replace("0.75", bad), "row 3: a score is outside") for bad in ("1.01", "-0.1", "inf")),
        ("id,class,score\n007,1,True\n1e2,1,False\nNA,1,False\n", "rows 2, 3, 4: a score"),
        (LONG.replace("bleed", "bled"), "row 2: unknown class 'bled'; did you mean 'bleed'"),
        (LONG.replace("007,2", "007,3"), "row 5: unknown class '3'"),
        (LONG.replace("1e2,-1,0", "1e2,,"), "row 4: the class is empty"),
        (LONG.replace("1e2,-1,0\n", ""), "no row for 1 of the 3 images: 1e2"),
        (LONG.replace("007,2", ",2"), "row 5: the id is empty"),
        (LONG.replace("007,2", "007.png,2"), "both '007' and '007.png'"),
        (LONG.replace("0.75", "0,75"), "row 3: more cells"),
        (LONG + "007,1,0.5\n" * 300 + "007,1,0,75\n", "row 307: more cells"),
        (LONG + "007,1,0.5\n" * 300 + "007,1,0,,,75\n", "row 307: more cells"),
        (LONG + "00", "truncated"),
        (LONG + "007,1\nNA,1,0.5\n", "row 7: a score is empty"),
        (LONG + "007,1,0.5\n" * 300 + '"NA,1,0.5\n"NA,1,0.5\n', "stray quote"),
        (LONG + "007,1,0.5\n" * 300 + '"NA,1,0.5\n', "truncated or malformed"),
        (LONG + "007,1,0.5\n" * 300 + "\0" * 20 + "\n", "zero bytes"),
        ("id,class,score\n", "no row for 3"),
        ("class,score,id\n1,0.5,007\n", "first column"),
        ("id,class,score,x1,y1\n007,1,0.5,1,2\n", "lacks the column x2, y2"),
        ("id,exudate\n007,0\n", "lacks bleed"),
        ("id,exudate,bleed\n007,0,0\n1e2,0,\nNA,0,0\n", "row 3: a score is empty"),
        ("id,exudate,bleed\n007,0,0\n1e2,0,0\nNA,0,0\n007,0,1\n", "rows 2, 5: an image has more than one"),
    ],
    ids=lambda value: value[-24:].replace("\0", ""),
)
def test_a_fault_is_never_a_healthy_image(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,1,0.5,10,10,5,20,64,48\n", "row 2: the box is inverted"),
        ("a,0,1,0.5,10,10,20,nan,64,48\n", "row 2: a corner"),
        ('a,0,1,0.5,1.5,10,"1,020",20,64,48\n', "row 2: a corner"),
        ("a,0,1,0.5,0.1,0.1,0.5,0.5,64,48\n", "pixels"),
        ("a,0,1,0.5,1,1,5,5,64\n", "row 2: img_w or img_h"),
        ("a,0,1,0.5,1,1,5,5,64,48\na,0,1,0.5,1,1,5,5,64,40\n", "rows 2, 3: img_w or img_h differs"),
    ],
)
def test_bad_boxes(read, rows, message):
    with pytest.raises(DataError, match=message):
        read(BOXES + rows, ids=["a"])


def test_too_many_rows(read, monkeypatch):
    monkeypatch.setattr(predictions, "LIMITS", predictions.LIMITS._replace(rows=4))
    with pytest.raises(DataError, match="past the limit"):
        read(LONG)


@pytest.mark.parametrize(
    "text",
    [
        "id,sick,well\nb,1000,999\na,-1,2.5\n",
        "id,class,score\nb,sick,1000\na,0,2.5\nb,well,999\nz,0,1\na,1,-1\n",
    ],
)
def test_logits_are_matched_by_name_and_become_probabilities(read, text):
    np.testing.assert_allclose(
        read(text, LOGITS, ["a", "b"]).values, softmax([[2.5, -1], [999, 1000]], axis=1)
    )


@pytest.mark.parametrize("header", ["Sick", "score", "logit"])
def test_a_lone_score_speaks_for_the_second_of_two_classes(read, header):
    logits = read(f"id,{header}\na,2.5\nb,-1\n", LOGITS, ["a", "b"]).values
    np.testing.assert_allclose(logits, softmax([[0, 2.5], [0, -1]], axis=1))
    assert read(f"id,{header}\na,0.75\n", PROBABILITIES, ["a"]).values.tolist() == [[0.25, 0.75]]


def test_a_first_row_of_labels_is_not_lost_as_a_header(tmp_path):
    labels, stored = tmp_path / "labels.csv", tmp_path / "p.csv"
    labels.write_text("a,sikc\nb,well\n")
    stored.write_text("id,well,sick\na.png,1,0\nb.png,1,0\n")
    cases = task_of(PROBABILITIES).read_cases("d", Dataset(labels=labels, predictions=stored))
    with pytest.raises(DataError, match="taken for a header, but 'a' is an image"):
        read_probabilities(stored, cases, PROBABILITIES)


def test_probabilities_are_kept_exactly_unless_rounded(read):
    values = read("id,well,sick\na,0.30000001,0.7\nb,0.33,0.66\n", PROBABILITIES, ["a", "b"]).values
    assert values[0].tolist() == [0.30000001, 0.7]
    np.testing.assert_allclose(values[1], [1 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        ("id,well,sick\na,0.2,0.8\n", LOGITS, "not logits"),
        ("id,sick\na,0.8\n", LOGITS, "not logits"),
        ("id,sick\na,2\n", PROBABILITIES, "not probabilities"),
        ("id,wel,sick\na,3,2\n", LOGITS, "lacks well"),
        ("id,predicted,score\na,well,0.9\n", PROBABILITIES, "lacks well, sick"),
        ("id,well,sick\na,-1,2\n", PROBABILITIES, "row 2: the scores are not probabilities"),
        ("id,well,sick\na,0.2,0.3\n", PROBABILITIES, "sum to 1"),
        ("id,well,sick\na,nan,2\n", LOGITS, "row 2: a score"),
        ("id,class,score\na,sick,1\n", PROBABILITIES, "row 2: a classifier needs a score for each"),
        ("id,class,score\na,sick,0.5\na,1,0.5\n", PROBABILITIES, "rows 2, 3: an image has two scores"),
        ("id,class,score\na,-1,0\n", PROBABILITIES, "unknown class"),
    ],
)
def test_a_classifiers_values_are_checked(read, text, model, message):
    with pytest.raises(DataError, match=message):
        read(text, model, ["a"])


@pytest.mark.real
def test_aptos_gives_the_published_counts(real_data):
    model, stored = ModelSpec(classes=["lesion"], min_score=0.25), real_data / "aptos/detections.csv"
    dataset = Dataset(
        labels=real_data / "aptos/train.csv", predictions=stored, positive=[1, 2, 3, 4], negative=[0]
    )
    cases = read_cases("aptos", dataset, model)
    flagged = np.bincount(read_detections(stored, cases, model).case, minlength=len(cases)) >= 5
    assert (len(cases), flagged[cases.positive].sum(), flagged[~cases.positive].sum()) == (3662, 1631, 150)


@pytest.mark.real
def test_messidor_gives_the_calibrated_counts(real_data):
    tau = {"hard_exudate": 0.66134024, "hemorrhage": 0.052259177}
    tau |= {"cotton_wool_spot": 0.33129805, "microhemorrhages": 0.49398476}
    model, stored = ModelSpec(classes=list(tau)), real_data / "messidor/scores.csv"
    keys = {"label": "diagnosis", "positive": [1, 2, 3, 4], "negative": [0]}
    cases = read_cases(
        "m", Dataset(labels=real_data / "messidor/grades.csv", predictions=stored, **keys), model
    )
    found = read_detections(stored, cases, model)
    flagged = np.unique(found.case[found.score >= np.array(list(tau.values()))[found.label]])
    assert (cases.positive[flagged].sum(), (~cases.positive[flagged]).sum()) == (320, 30)
