import csv
import io
import json
import re
import zipfile
from unittest import mock

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visado.datasets import grids
from visado.datasets.sheets import Sheet, naming
from visado.errors import DataError

IDS = ["007", "0709652336e2", "NA"]
CLEAN = "id,grade\n007,0\n0709652336e2,2\nNA,1\n"


def column_names(path):
    table = Sheet(path)
    return [table.name(at) for at in table.used()]


def column_values(path, name):
    table = Sheet(path, naming([name]))
    return table.values(table.column(name))


def saved(folder, text, name="labels.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def workbook(folder, **named_sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in named_sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "labels.xlsx")
    return folder / "labels.xlsx"


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Grading of March\n\n" + CLEAN,
    "padded title": "Grading,\n,\n" + CLEAN,
    "comment": "# by site, by day\n" + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "quotes": '"id","grade"\n"007", "0"\n"0709652336e2","2"\n"NA","1"',
    "empty rows and columns": ",id,,grade,,\n,007,,0,,\n,,,,,\n\n,0709652336e2,,2,,\n,NA,,1,,\n",
    "joined files": CLEAN.replace("NA", "id,grade\nNA"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, form):
    path = saved(tmp_path, SAVED_FORMS[form])
    assert column_names(path) == ["id", "grade"]
    assert column_values(path, "ID") == IDS
    assert column_values(path, " Grade ") == ["0", "2", "1"]


def test_decimal_commas_do_not_pass_for_the_separator(tmp_path):
    path = saved(tmp_path, "id;size, mm\na;1,5\nb;2,5\n")
    assert column_values(path, "size, mm") == ["1,5", "2,5"]


def test_inch_marks_do_not_hide_the_separator(tmp_path):
    path = saved(tmp_path, 'Title\nid\tgrade\tsize\na\t0\t5"\nb\t1\t6"\n', "t.txt")
    assert column_values(path, "size") == ['5"', '6"']


def test_rows_keep_their_line_numbers(tmp_path):
    path = saved(tmp_path, 'Title\n\nid,grade,note\na,0,"two\nlines"\n\nb,1,"x, y"\n')
    table = Sheet(path)
    assert table.whole.lines.tolist() == [4, 7]
    assert table.values(2) == ["two\nlines", "x, y"]


def test_a_text_list_may_have_spaces_in_paths_and_labels(tmp_path):
    path = saved(tmp_path, "my leaves/a 1.JPG common rust\nb, c.png   healthy\nd 3\n", "val.txt")
    assert column_names(path) == ["path", "label"]
    assert column_values(path, "path") == ["my leaves/a 1.JPG", "b, c.png", "d"]
    assert column_values(path, "label") == ["common rust", "healthy", "3"]


@pytest.mark.parametrize("text", ["a.png,sick\nb.png,well\n", "a,1\nb,0\n", "a,\nb,0\n"])
def test_the_first_row_of_a_table_without_a_header_is_kept(tmp_path, text):
    assert Sheet(saved(tmp_path, text)).whole.lines.tolist() == [1, 2]


def test_a_workbook_gives_text(tmp_path):
    rows = [["Grading"], [], [None, "id", "grade"], [None, "007", 2.0], [None, 20051020, 0]]
    table = Sheet(workbook(tmp_path, notes=[["By", "site"]], data=rows), naming(["grade"]))
    assert table.values(table.column("id")) == ["007", "20051020"]
    assert table.values(table.column("grade")) == ["2", "0"]
    assert table.whole.lines.tolist() == [4, 5]


def test_two_sheets_that_fit_are_refused(tmp_path):
    rows = [["id", "grade"], ["a", 1]]
    with pytest.raises(DataError, match="sheets train, test"):
        column_values(workbook(tmp_path, train=rows, test=rows), "grade")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,grade\nñ,1\n".encode("cp1252"), "t.csv", "Save it as UTF-8"),
        (CLEAN.encode("utf-16"), "t.csv", "Save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "t.csv", "Save it as UTF-8"),
        ("\n \n", "t.csv", "is empty"),
        ("id,grde\na,1\n", "t.csv", "did you mean 'grde'"),
        ("id,grade,GRADE,grade\na,1,2,3\n", "t.csv", "2 columns named"),
        ("id,grade\na,1\nb,2,5\nc,1\n", "t.csv", "row 3: more cells"),
        ("id,grade,site\na,1,x\nb,1", "t.csv", "truncated"),
        ('id,grade,note\na,1,"5 inch\nb,0,x\nc,1,6"\n', "t.csv", "row 2.*quote"),
        ('id,grade\na,"\nb,"\nc,1\n', "t.csv", "row 2.*quote"),
        ('id,grade\na,"1\nb,0\n', "t.csv", "malformed from row 2.*quote"),
        ('id,grade,note\na,1,"5 inch\nb,0,6"\nc,1,x', "t.csv", "row 2.*quote"),
        ("a.png,1\nid,grade\nz.png,0\n", "t.csv", "row 1: data above the header"),
        (CLEAN, "t.xlsx", "not a readable workbook"),
        (CLEAN, "t.xls", "Save it as CSV or xlsx"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, content, name, message):
    with pytest.raises(DataError, match=message):
        column_values(saved(tmp_path, content, name), "grade")


@pytest.mark.parametrize("limits", [grids.LABELS._replace(rows=3), grids.LABELS._replace(cells=7)])
def test_limits(tmp_path, limits):
    with pytest.raises(DataError, match="past the limit"):
        Sheet(saved(tmp_path, CLEAN), limits=limits)


def test_a_row_has_limits(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="50,000 columns"):
        Sheet(saved(tmp_path, "a," * 60_000))
    monkeypatch.setattr(grids, "BLOCK", 10)
    monkeypatch.setattr(grids, "MAX_ROW", 10)
    with pytest.raises(DataError, match="a row past the limit"):
        Sheet(saved(tmp_path, "id,grade\n" + "a" * 30 + ",1\n"))


def test_a_workbook_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "WORKBOOK", grids.WORKBOOK._replace(mb=1))
    path = workbook(tmp_path, data=[["id", "grade"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 2_000_000)
    assert path.stat().st_size < 20_000
    with pytest.raises(DataError, match="the limit is 1 MB"):
        Sheet(path)


@given(st.lists(st.text('a1ñ ,;|"', min_size=1).map("x{}x".format), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, ids, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "grade"), *((name, 1) for name in ids)])
    assert column_values(saved(tmp_path_factory.mktemp("t"), text.getvalue()), "id") == ids


@pytest.mark.real
def test_the_idrid_table_loses_its_empty_columns_and_padding(real_data):
    path = real_data / "idrid/grading/train.csv"
    assert column_names(path) == ["Image name", "Retinopathy grade", "Risk of macular edema"]
    assert len(column_values(path, "Risk of macular edema")) == 413


def test_a_far_cell_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path, data=[["id", "grade"], ["a", "#N/A"]]))
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert column_values(path, "grade") == ["#N/A"]
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(DataError, match="past the limit"):
        Sheet(path)


def test_a_strict_workbook_with_a_chart_sheet(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path, data=[["id", "grade"], ["a", 1]]))
    book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    book.save(path)
    with zipfile.ZipFile(path) as usual, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in usual.namelist():
            spaces = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
            strict.writestr(name, re.sub(spaces, rb"purl.oclc.org/ooxml/\1", usual.read(name)))
    assert column_values(tmp_path / "strict.xlsx", "grade") == ["1"]


@pytest.mark.parametrize(
    "note",
    ["1," * 1_000_000, json.dumps([[1, 2]] * 50_000, indent=1), "a, b, c\nd"],
    ids=["one line", "json", "prose"],
)
def test_a_note_may_be_large(tmp_path, monkeypatch, note):
    monkeypatch.setattr(grids, "BLOCK", 300_000)
    table = Sheet(saved(tmp_path, f'id,grade,note\na,1,"{note}"\nb,0,\n'))
    assert (table.values(1), table.values(2)) == (["1", "0"], [note, ""])
    assert table.whole.lines.tolist() == [2, 3 + note.count("\n")]


@given(st.lists(st.integers(0, 12), max_size=60), st.integers(1, 300))
def test_short_rows_and_blocks_lose_nothing(tmp_path_factory, widths, block):
    rows = [list("abcdefghijkl"), *([str(n)] * width for n, width in enumerate(widths))]
    path = saved(tmp_path_factory.mktemp("t"), "".join(",".join(row) + "\n" for row in rows))
    with mock.patch.object(grids, "BLOCK", block):
        table = Sheet(path, naming("ab"))
        assert table.values(0) == [row[0] for row in rows[1:] if row]
    assert table.whole.lines.tolist() == [line for line, width in enumerate(widths, 2) if width]
