import csv
import gzip
import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddl.data import DataSettings
from eddl.data.load import load_dataset, load_source
from eddl.errors import BadInput

NAMES = ["INTERNET", "größe", "score", "label"]
VALUES = [[i % 2, 900 + 37 * i * i, (i - 5) / 4] for i in range(20)]
LABELS = ["benign" if i % 3 else "malware" for i in range(20)]
BODY = [[*map(str, row), label] for row, label in zip(VALUES, LABELS, strict=True)]


def text(rows, separator=",", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def edited(column, change, rows=range(20)):
    body = [list(row) for row in BODY]
    for row in rows:
        body[row][column] = change(body[row][column])
    return [NAMES, *body]


def with_cell(cell, column=2):
    """The cell lands in the file's fifth row."""
    return text(edited(column, lambda _: cell, [3]))


def with_column(name, cells):
    return text([[name, *NAMES], *([cell, *row] for cell, row in zip(cells, BODY, strict=True))])


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


CLEAN = text([NAMES, *BODY])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, load=load_source, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(DataSettings("file", str(path), **options))

    return read


def assert_clean(source):
    assert source.entries.features.tolist() == VALUES
    assert [source.schema.classes[label] for label in source.entries.labels] == LABELS


@given(
    separator=st.sampled_from(",;\t| "),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Apps"]], [["Apps", "", "", ""], []], [["Saved", "today"]]]),
    decimal=st.sampled_from(".,"),
    header=st.booleans(),
    pack=st.sampled_from([bytes, gzip.compress, lambda content: zipped({"data.csv": content})]),
)
def test_any_way_of_saving_gives_the_same(
    read, separator, encoding, newline, quoting, title, decimal, header, pack
):
    rows = edited(2, lambda cell: cell.replace(".", decimal))
    rows = [*title, *rows] if header else rows[1:]
    content = text(rows, separator, lineterminator=newline, quoting=quoting)
    source = read(pack(content.encode(encoding)))
    assert_clean(source)
    assert source.schema.label == ("label" if header else "column_4")
    assert source.schema.feature_names[1] == ("größe" if header else "column_2")


TWINS = {
    "empty rows": (CLEAN.replace("malware\n", "malware\n\n,,,\n"), None),
    "no last newline": (CLEAN.rstrip(), None),
    "padding": (CLEAN.replace(",", " , "), None),
    "closing separators": (CLEAN.replace("\n", ",\n"), None),
    "yes and no": (text(edited(0, {"0": "No", "1": "yes"}.get)), None),
    "thousands": (text(edited(1, lambda cell: f"{int(cell):,}")), None),
    "full-width digits": (with_cell("－０．５"), None),
    "label first": (text([row[-1:] + row[:-1] for row in [NAMES, *BODY]]), "by its name"),
    "numbered header": (text([range(4), *BODY]), "'3', the last column"),
    "empty for no": (text(edited(0, lambda cell: cell.strip("0"))), "10 in all"),
    "label spelling": (text(edited(3, lambda _: "Benign.", [1])), "as one class"),
    "padded label": (text(edited(3, "{}\0".format, [1])), None),
    "id": (with_column("app_id", range(900, 0, -45)), "ids: 'app_id'"),
    "unnamed index": (with_column("", range(20)), "ids: 'column_1'"),
    "text": (with_column("package", [f"com.app{i}\n" for i in range(20)]), "text: 'package'"),
    "dates": (with_column("seen", ["25.03.2024"] * 20), "text: 'seen'"),
    "empty column": (with_column("remarks", [""] * 20), "empty: 'remarks'"),
    "joined files": (text([NAMES, *BODY[:9], NAMES, *BODY[9:]]), "repeat the header"),
    "totals": (CLEAN + "Total,10,20,\n", "no label: 1, first row 22"),
    "zip with a readme": (zipped({"README.md": "Apps", "a/b.csv": CLEAN, "a/._b.csv": ""}), None),
}


@pytest.mark.parametrize(("content", "note"), TWINS.values(), ids=TWINS)
def test_twins_of_a_clean_file(read, content, note):
    source = read(content)
    assert_clean(source)
    assert note is None or note in " ".join(source.notes)


BAD = {
    "text": (with_cell("oops"), "row 5, column 'score': 'oops' is not"),
    "huge": (with_cell("1e39"), "row 5, column 'score': '1e.39' is too large"),
    "trailing minus": (text(edited(1, "{}-".format, range(14))), "row 2, column 'größe'"),
    "underscore": (with_cell("1_0"), "row 5, column 'score'"),
    "units": (text(edited(1, "{} kB".format)), "row 2, column 'größe'.*data.drop=größe"),
    "mostly text": (text(edited(2, lambda _: "x", range(15))), "row 2, column 'score'"),
    "no header": (text(edited(2, lambda _: "x", [0])[1:]), "row 1, column 'column_3'"),
    "1,234": (text(edited(2, lambda _: "1,234"), ";"), r"could be 1\.234 or 1234"),
    "text label": (CLEAN.replace("benign", "0").replace("malware", "1") + "0,1,2,x\n", "row 22"),
    "short row": (text([NAMES, *BODY[:3], BODY[3][1:], *BODY]), "row 5: expected 4 cells, found 3"),
    "long row": (text([NAMES, [*BODY[0], "1"], *BODY]), "row 2: expected 4 cells, found 5"),
    "totals": (with_column("id", range(20)) + "Total,10,9,9,benign\n", "row 22: 'Total' sums"),
    "open quote": (CLEAN.replace("benign", '"benign', 1), "row 3: a quotation mark"),
    "cut in a row": (CLEAN[:-10], "row 21.*truncated"),
    "cut in the label": (CLEAN[:-3], "truncated.*row 21"),
    "cut before the label": (CLEAN[:-7], "truncated.*row 21"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "truncated"),
    "cut zip": (zipped({"a.csv": CLEAN})[:-30], "truncated"),
    "two tables": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "2 files"),
    "workbook": (zipped({"[Content_Types].xml": ""}), "Save the table as CSV"),
    "binary": (bytes(range(128)), "is not CSV"),
    "no text": (bytes(range(256)), "not all utf-8. Set data.encoding"),
    "web page": ("<!DOCTYPE html>\n<p>Not found, sorry", "web page"),
    "empty": ("", "is empty"),
    "blank": ("\n\n", "is empty"),
    "header only": (text([NAMES]), "only a header"),
    "one column": ("a\n1\n2\n", "only one column"),
    "one class": (CLEAN.replace("malware", "benign"), "only one class"),
    "continuous": (text(row[:3] for row in [NAMES, *BODY]), "measurement.*data.label"),
    "unique": (text(row[:2] for row in [NAMES, *BODY]), "an id.*data.label"),
    "two labels": (with_column("Class", LABELS), "'Class', 'label' could be the label"),
    "too few rows": (text([NAMES, *BODY[:3]]), "too few to split"),
}


@pytest.mark.parametrize(("content", "message"), BAD.values(), ids=BAD)
def test_bad_files(read, content, message):
    with pytest.raises(BadInput, match=message):
        read(content, load_dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "lable"}, "data.label: .* no column 'lable'. Did you mean 'label'"),
        ({"drop": "score,age"}, "data.drop: .* no column 'age'"),
        ({"drop": "label", "label": "label"}, "which is the label"),
        ({"drop": "INTERNET..score"}, "no column of numbers"),
        ({"benign": "good"}, "data.benign=good is not a class"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(BadInput, match=message):
        read(CLEAN, **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(BadInput, match=r"absent\.csv: No such file"):
        load_dataset(DataSettings("file", str(tmp_path / "absent.csv")))


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 99), st.text('\n",;0.x ?'))))
def test_damage_gives_data_or_a_message(read, edits):
    content = CLEAN
    for start, length, replacement in edits:
        content = content[:start] + replacement + content[start + length :]
    with suppress(BadInput):
        data = read(content, load_dataset)
        assert np.isfinite(data.schema.inputs(data.train, np.arange(len(data.train)))).all()


def test_choosing_columns(read):
    assert read(CLEAN, columns="größe..score").schema.feature_names == ("größe", "score")
    assert read(CLEAN, drop="1, SCORE").schema.feature_names == ("größe",)
    numbered = with_column("index", range(20))
    assert read(numbered, columns="index,score").schema.feature_names == ("index", "score")
    assert "READ_ID" in read(with_column("READ_ID", [0, 1] * 10)).schema.feature_names


def test_a_gap_takes_the_median(read):
    source = read(with_cell("?"))
    assert source.entries.features[3, 2] == np.median(np.delete(np.array(VALUES)[:, 2], 3))
    assert "1 in all" in source.notes[-1]


def test_numeric_labels_are_in_order_and_none_is_taken_for_benign(read):
    content = "a,y\n" + "0,10\n1,-1\n0,2.0\n1,2\n" * 5
    assert read(content).schema.classes == ("-1", "2", "10")
    assert read(content).schema.benign is None
    assert read(content, benign="2").schema.benign == 1
    assert read(CLEAN.replace("benign", "Goodware")).schema.benign == 0


def test_rows_far_below_the_sample(read):
    start = "a,b,label\n" + "0,1,x\n1,0,y\n" * 30_000
    assert read(start).entries.features.dtype == np.uint8
    features = read(start + "0.5,?,x\n").entries.features
    assert features[[0, 1, -1]].tolist() == [[0, 1], [1, 0], [0.5, 0]]
    assert read(start.encode() + "0,0,é\n".encode("cp1252")).schema.classes == ("x", "y", "é")
    with pytest.raises(BadInput, match="row 60002, column 'b'"):
        read(start + "0,x,x\n")
