import unicodedata
from collections import Counter

import pytest

from visado.datasets.listing import list_folder
from visado.datasets.reading import read_cases
from visado.errors import DataError
from visado.plan.dataset_spec import Dataset
from visado.plan.model_spec import ModelSpec
from visado.tasks.registry import task_of

DETECTOR = ModelSpec(classes=["lesion"])
CLASSIFIER = ModelSpec(output="logits", classes=["rust", "Healthy", "blight"])
BINARY = {"positive": [1, 2], "negative": [0]}


@pytest.fixture
def read(tmp_path):
    def read(table=None, files=None, model=DETECTOR, columns=(), labelled=True, **keys):
        if table is not None:
            keys["labels"] = tmp_path / "labels.csv"
            keys["labels"].write_text(table, encoding="utf-8")
        if files is None:
            keys["predictions"] = tmp_path
        else:
            keys["images"] = touch(tmp_path / "test", files)
        return task_of(model).read_cases("d", Dataset(**keys), columns, labelled)

    return read


def touch(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_listing_skips_clutter_and_follows_links_without_looping(tmp_path):
    clutter = ["Thumbs.db", "._a.jpg", ".git/x.png", "__MACOSX/a.jpg", "notes.txt"]
    folder = touch(tmp_path / "images", ["b.JPG", "a/c.dcm", *clutter])
    (folder / "a/loop").symlink_to(folder)
    (folder / "linked").symlink_to(touch(tmp_path / "elsewhere", ["d.webp"]))
    assert list_folder(folder).ids == ["a/c.dcm", "b.JPG", "linked/d.webp"]


@pytest.mark.parametrize(
    ("image", "file"),
    [
        ("007", "007.png"),
        ("a.jpg", "a.JPG"),
        ("IMG", "img.png"),
        ("1.2.840", "1.2.840.dcm"),
        ("a.jpg", "a.jpg.png"),
        ("a", "site/day/a.png"),
        ("site\\a.png", "site/a.png"),
        ("./test/a.png", "a.png"),
        ("C:\\data\\test\\site\\a", "site/a.png"),
        ("ojo ñ", unicodedata.normalize("NFD", "ojo ñ.png")),
    ],
)
def test_an_id_finds_its_file(read, tmp_path, image, file):
    cases = read(f"id,grade\n{image},1\n", [file, "7.png", "1.2.png", "007.gif"], **BINARY)
    assert cases.paths == [tmp_path / "test" / file]


@pytest.mark.parametrize("image", ["train/a.png", "a.jpg", "7"])
def test_an_id_does_not_take_another_images_file(read, image):
    with pytest.raises(DataError, match="lacks 1 of the 1 images"):
        read(f"id,grade\n{image},1\n", ["a.png", "007.png"], **BINARY)


def test_all_missing_images_are_named_at_once(read):
    with pytest.raises(DataError, match="lacks 150 of the 151") as caught:
        read("id,grade\n" + "".join(f"eye{n},1\n" for n in range(151)), ["eye0.png"], **BINARY)
    assert all(f"eye{n} (row {n + 2})" in str(caught.value) for n in range(1, 151))
    assert "eye" not in caught.value.public


def test_labels_take_the_plans_spelling(read):
    cases = read("id;grade\na;2,0\nb; 0 \n\nc;1.0\nd;POOR\n", ungradable=["Poor"], **BINARY)
    assert cases.labels.tolist() == ["2", "0", "1", "Poor"]
    assert cases.positive.tolist() == [True, False, True, False]
    assert cases.ungradable.tolist() == [False, False, False, True]
    assert cases.rows.tolist() == [2, 3, 5, 6]
    assert cases.paths is None


def test_a_classifiers_labels_are_names_or_indexes(read):
    cases = read("a,HEALTHY\nb,2\nc,0.0\n", model=CLASSIFIER, positive=["Rust", 2], negative=["healthy"])
    assert cases.labels.tolist() == ["Healthy", "blight", "rust"]
    assert cases.positive.tolist() == [False, True, True]


def test_numbers_are_names_where_a_class_is_named_by_one(read):
    model = ModelSpec(output="logits", classes=[2, 1, "other"])
    assert read("id,y\na,1\nb,2.0\n", model=model).labels.tolist() == ["1", "2"]
    with pytest.raises(DataError, match="row 2: unknown label '0'"):
        read("id,y\na,0\n", model=model)


def test_a_class_outside_positive_and_negative_is_refused(read):
    with pytest.raises(DataError, match="unknown label 'blight'"):
        read("id,y\na,blight\n", model=CLASSIFIER, positive=["rust"], negative=["healthy"])


def test_groups_and_columns_have_one_spelling(read):
    table = "id,Grade,patient,site\na,1.0,P1 ,Site A \nb,0,p1,site  a\nc,2,7.0,\nd,0,7,B\ne,0,007,b\n"
    cases = read(table, columns=["SITE", "grade"], label="grade", group="patient", **BINARY)
    assert cases.groups.tolist() == ["p1", "p1", "7", "7", "007"]
    assert cases.columns["SITE"].tolist() == ["Site A", "Site A", "(blank)", "B", "B"]
    assert cases.columns["grade"].tolist() == cases.labels.tolist() == ["1", "0", "2", "0", "0"]


@pytest.mark.parametrize(
    ("table", "files", "keys", "message"),
    [
        ("id,y\na,1\nb,5\nc,5\n", None, {}, "rows 3, 4: unknown label '5'"),
        ("id,y\na,1\nb,0\na,1\n", None, {}, r"more than once: a \(rows 2, 4\)"),
        ("id,y\na,1\na.png,0\n", None, {}, "rows 2, 3"),
        ("id,y\na,1\nx/a,0\n", ["x/a.png"], {}, "rows 2, 3"),
        ("id,y\na,1\n", ["a.png", "a.jpg"], {}, r"a \(row 2: a.jpg, a.png\)"),
        ("id,y\na,1\n", ["x/a.png", "y/a.png"], {}, "more than one file"),
        ("id,y\na,1\n", ["a.heic"], {}, "not read: a.heic"),
        ("id,y\na,1\n,0\n", None, {}, "row 3: the id is empty"),
        ("id,y\na,1\nb,\n", None, {}, "row 3: the label is empty"),
        ("id,y,p\na,1,\n", None, {"label": "y", "group": "p"}, "row 2: the group is empty"),
        ("id,y,p\na,1,2\n", None, {}, "say which column"),
        ("id,grade\na,1\n", None, {"label": "grad"}, "did you mean 'grade'"),
        (",name,y\n0,1,1\n1,0,0\n", None, {"label": "y"}, "row numbers"),
        ("a,one\nb,0\n", ["a.png", "b.png"], {}, "taken for a header"),
        ("a,1\nid,y\nz,0\n", None, {"label": "y"}, "above the header"),
        ("id,y\na," + "1" * 300, None, {}, "past the limit"),
        ("id,y\na,1\n", None, {"ungradable": [2.0]}, "2 is in two of"),
        ("id,y\n1.23450E+11,1\n", None, {}, "row 2: the id 1.23450E.11 is a long number"),
        ("id,y,p\na,1,1E+12\n", None, {"label": "y", "group": "p"}, "the group 1E.12 is a long number"),
        ("id,y\n", None, {}, "is empty"),
        ("id,y\na,1\n", None, {"exclude": {"a": "dark"}}, "every image is excluded"),
        ("id,y\na,1\n", None, {"exclude": {"b": "dark"}}, "names b, which"),
        (None, [], {}, "is empty"),
        (None, ["a.png"], {}, "no class folders"),
        (None, ["0/a.png", "b.png"], {}, "in no class folder: b.png"),
        (None, ["0/a.png", "3/b.png"], {}, "3/b.png: unknown class folder '3'"),
        (None, ["0/a.png", "1/b.HEIC", "1/c.gif", "1/IM0001"], {}, "1/IM0001, 1/b.HEIC, 1/c.gif"),
        (None, ["0/a.png", "1/a.png"], {"exclude": {"a": "dark"}}, "could be any of"),
    ],
)
def test_faults_are_named(read, table, files, keys, message):
    with pytest.raises(DataError, match=message):
        read(table, files, **BINARY, **keys)


def test_class_folders_match_by_name_though_one_is_absent(read):
    cases = read(files=["healthy/a.png", "Blight/day 1/a.png", "README", "healthy/x.txt"], model=CLASSIFIER)
    assert cases.ids == ["Blight/day 1/a.png", "healthy/a.png"]
    assert cases.labels.tolist() == ["blight", "Healthy"]
    assert cases.rows.tolist() == [1, 2]
    assert cases.positive is None


@pytest.mark.parametrize(("files", "labelled"), [(["a.png", "b.png"], True), (["x/a.png", "b.png"], False)])
def test_an_unlabelled_folder(read, files, labelled):
    cases = read(files=files, model=CLASSIFIER, labelled=labelled)
    assert (len(cases), cases.labels, cases.positive) == (2, None, None)


def test_excluded_images_need_no_label_and_no_file(read):
    cases = read("id,y\na,?\nb,1\nc,\n", ["b.png"], exclude={"a.png": "dark", "c": "lost"}, **BINARY)
    assert (cases.ids, cases.rows.tolist(), cases.excluded) == (["b"], [3], ["dark", "lost"])


@pytest.mark.real
@pytest.mark.parametrize(("part", "total", "positives"), [("train", 413, 279), ("test", 103, 69)])
def test_idrid(real_data, part, total, positives):
    folder = real_data / "idrid/grading" / part
    keys = {"label": "Retinopathy grade", "positive": [1, 2, 3, 4], "negative": [0]}
    cases = read_cases("d", Dataset(images=folder, labels=folder.with_suffix(".csv"), **keys), DETECTOR)
    assert (len(cases), cases.positive.sum()) == (total, positives)
    assert [path.stem for path in cases.paths] == cases.ids


@pytest.mark.real
def test_maize(real_data):
    counts = {"common_rust": 120, "gray_leaf_spot": 50, "healthy": 120, "northern_corn_leaf_blight": 120}
    model = ModelSpec(output="logits", classes=list(counts))
    assert Counter(task_of(model).read_cases("d", Dataset(images=real_data / "maize/test")).labels) == counts
