"""The short cut for tables of true and false changes no result."""

import io
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from eddl.data import DataSettings
from eddl.data.load import load_source
from eddl.data.table.cells import Notation
from eddl.data.table.delimited import Rows, Spelling
from eddl.data.table.header import Row
from eddl.errors import BadInput

CELLS = ["0.0", "1.0"] * 8 + ["1.0.0", "", "?", "7", '"', '"a,b"', '"a', 'b"', '"1.0"', " 0.0"]


def spelling(*rows, features=(1, 2), separator=","):
    sample = [Row(1, row.split("|")) for row in rows]
    return Spelling.of(sample, list(features), separator, Notation(".", "").number)


def meaning(content, rewrite):
    rows = Rows(io.BytesIO(content.encode()), "utf-8", Path("table"))
    rows.separator, rows.rewrite, digits = ",", rewrite, {"0.0": "0", "1.0": "1"}
    try:
        return [
            (number, [digits.get(c, c) if place in (1, 2) else c for place, c in enumerate(cells)])
            for number, cells in rows
        ]
    except BadInput as error:
        return str(error)


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=5), max_size=4))
@example([['"a'], ["7", "0.0", "1.0", "7"], ['b"']])
@example([['"a', "0.0", "1.0", 'b"']])
@example([["7", "1.0.0", "1.0", "7"]])
def test_a_shortened_line_means_the_same(rows):
    content = "".join(",".join(row) + "\n" for row in rows)
    assert meaning(content, spelling("id|0.0|1.0|x").shorten) == meaning(content, str)


def test_only_the_features_are_shortened():
    shorten = spelling("id|true|false|x").shorten
    assert shorten('"id",false,true,true\n') == '"id",0,1,true\n'


@pytest.mark.parametrize("flags", ["0|1", "0.0|2.0", "true|yes", "true|?", "0,0|1,0", "on|off"])
def test_other_words_are_left_alone(flags):
    assert spelling(f"id|{flags}|x") is None


def test_rows_below_the_sample_give_the_same_entries(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b,label\n" + "false,true,true\ntrue,false,false\n" * 600 + "?,true,false")
    source = load_source(DataSettings("file", str(path)))
    assert source.entries.features.tolist() == [[0, 1], [1, 0]] * 600 + [[0, 1]]
    assert source.schema.classes == ("false", "true")
