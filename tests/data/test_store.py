import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from apps import PERMISSIONS, apps, json_lines
from hypothesis import given
from hypothesis import strategies as st
from launching import BIN

from eddl.data import DataSettings, Entries
from eddl.data.load import load_dataset, load_source
from eddl.data.splits import lasting
from eddl.data.store import contents_of


def write(name, content):
    Path(name).write_text(content)
    return name


def stored(path="entries.db", **options):
    return load_source(DataSettings("file", str(path), **options), one_class_will_do=True)


def test_a_store_gives_back_its_file_once(eddl, table):
    eddl("data", "import", table)
    twin = write("twin.csv", table.read_text().replace(",", "\t"))
    assert "375 entries were there already" in eddl("data", "import", twin)
    source, original = stored(), stored(table)
    assert source.schema == replace(original.schema, layout=())
    assert np.array_equal(source.entries.features, original.entries.features)
    assert np.array_equal(source.entries.labels, original.entries.labels)
    eddl("data", "import", twin, "--origin", "the north campus")
    origins = eddl.json("data", "inspect", "entries.db")["origins"]
    assert {each["origin"]: each["entries"] for each in origins} == {
        str(table): 375,
        "the north campus": 375,
    }
    assert stored(columns="f1..f2").entries.features.shape == (750, 2)


def test_later_files_are_matched_by_name(eddl):
    eddl("data", "import", write("a.csv", "CAMERA,NFC,kind\n1,0,Benign\n0,1,adware\n"))
    reordered = write("b.csv", "kind,extra,nfc,CAMERA\nbenign,7,0.5,1\n")
    listed = write("c.jsonl", '{"permissions": ["android.permission.NFC", "NEW"], "label": "x"}')
    eddl("data", "import", reordered, listed)
    assert "unknown: 'NEW'" in eddl.stderr
    source = stored()
    assert source.entries.features.tolist() == [[1, 0], [0, 1], [1, 0.5], [0, 1]]
    assert [source.schema.classes[c] for c in source.entries.labels] == [
        "Benign",
        "adware",
        "Benign",
        "x",
    ]


def test_a_store_of_lists_takes_in_new_permissions(eddl):
    for number, names in enumerate([[], ["NFC"], ["CAMERA", "android.permission.NFC"]]):
        eddl(
            "data",
            "import",
            write("a.jsonl", json_lines([{"permissions": names, "label": number}])),
        )
    assert stored().schema.feature_names == ("NFC", "CAMERA")
    assert stored().entries.features.tolist() == [[0, 0], [1, 0], [1, 1]]
    earlier = stored(first=2).schema
    assert (earlier.feature_names, earlier.classes) == (("NFC",), ("0", "1"))


def test_apps_with_the_same_permissions_are_told_apart_by_name(eddl):
    for name in ("one", "two", "one"):
        app = {"package": name, "permissions": ["NFC"], "label": "benign"}
        eddl("data", "import", write("a.jsonl", json_lines([app])))
    assert len(stored().entries) == 2


def test_what_does_not_belong_is_kept_out(eddl):
    eddl("data", "import", write("a.jsonl", json_lines(apps(4))))
    assert "not those of" in eddl.refuses(
        "data", "import", write("b.csv", "0,1,benign\n1,1,benign\n")
    )
    assert "mix numbers" in eddl.refuses("data", "import", write("c.csv", "CAMERA,label\n1,0\n"))
    eddl("data", "import", write("d.csv", "id,app,CAMERA,NFC,label\n7,torch,1,1,adware\n"))
    assert (
        "New features in the store: 'NFC'.\nnote: New classes in the store: 'adware'" in eddl.stderr
    )
    eddl("data", "import", write("e.csv", "a,b,label\n0,1,0\n1,0,1\n"), "--store", "t.db")
    assert "no label" in eddl.refuses(
        "data", "import", write("f.csv", "a,b,year\n0,1,2024\n"), "--store", "t.db"
    )


def test_a_rejected_file_stores_nothing(eddl, table):
    bad = write("bad.csv", table.read_text() + "1,2\n")
    eddl.refuses("data", "import", table, bad)
    assert not Path("entries.db").exists()
    eddl("data", "import", table)
    before = Path("entries.db").read_bytes()
    good = write("good.csv", table.read_text().replace("adware", "trojan"))
    long = write("long.csv", table.read_text().replace("adware", "x" * 600))
    assert "lacks 12 of the 12" in eddl.refuses(
        "data", "import", good, write("o.csv", "a,b\n1,x\n")
    )
    assert "500 characters" in eddl.refuses("data", "import", good, long)
    assert Path("entries.db").read_bytes() == before


def test_other_files_are_left_alone(eddl, table):
    shutil.copy(table, "apps.csv")
    assert "not an entry store" in eddl.refuses("data", "import", table, "--store", "apps.csv")
    assert Path("apps.csv").read_bytes() == table.read_bytes()
    assert "Cannot open" in eddl.refuses("data", "import", table, "--store", "no/such.db")
    changes = {
        "PRAGMA application_id = 0": "not an entry store",
        "PRAGMA user_version = 3": "newer EDDL",
        "ALTER TABLE entries RENAME TO e; CREATE VIEW entries AS SELECT * FROM e": "changed",
        "UPDATE entries SET features = x'00' WHERE id = 9": "do not agree",
    }
    for number, (change, message) in enumerate(changes.items()):
        eddl("data", "import", table, "--store", f"{number}.db")
        with closing(sqlite3.connect(f"{number}.db")) as database:
            database.executescript(change)
        assert message in eddl.refuses("data", "inspect", f"{number}.db")


def test_names_stay_text(eddl):
    name = "x'); DROP TABLE entries; --"
    records = [{"permissions": [name], "label": name}, {"permissions": [], "label": "\x1b[2J"}]
    eddl("data", "import", write("a.jsonl", json_lines(records)), "--origin", name)
    assert stored().schema.feature_names == (name,)
    assert "\x1b" not in eddl("data", "inspect", "entries.db")


KILLED_MIDWAY = """
import os, sys
from pathlib import Path
from eddl.data import DataSettings
from eddl.data.load import load_source
from eddl.data.store import Batch, add_batches

def batches():
    source = load_source(DataSettings("file", sys.argv[1]))
    yield from (Batch(source, "doomed", str(number)) for number in range(200))
    os.kill(os.getpid(), 9)

add_batches(Path("entries.db"), batches())
"""


@pytest.mark.parametrize("before", [0, 375])
def test_a_kill_in_the_middle_of_a_write(eddl, table, before):
    if before:
        eddl("data", "import", table)
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, table]).returncode == -9
    assert Path("entries.db").stat().st_size > 1e6  # it had begun to write
    assert eddl.json("data", "import", table, "--origin", "again")["entries"] == before + 375
    assert len(stored().entries) == before + 375


def test_writers_at_once(eddl):
    files = [write(f"{seed}.jsonl", json_lines(apps(50, seed))) for seed in range(4)]
    command = [BIN / "eddl", "data", "import"]
    writers = [subprocess.Popen([*command, file], stdout=subprocess.DEVNULL) for file in files * 2]
    assert [writer.wait() for writer in writers] == [0] * 8
    assert stored().entries.features.shape == (200, 6)


@given(
    st.lists(st.integers(0, 2), min_size=60, max_size=200), st.integers(30, 60), st.integers(0, 9)
)
def test_an_entry_stays_in_its_split(labels, first, seed):
    entries = Entries(np.arange(len(labels)), np.array(labels, np.int32))
    earlier, later = (
        lasting(each, 0.2, seed)[1] for each in (entries.take(np.arange(first)), entries)
    )
    assert earlier.features.tolist() == [row for row in later.features if row < first]
    assert abs(len(later) - 0.2 * len(labels)) < 6


def test_format_1_opens_and_grows(eddl):
    shutil.copy(Path(__file__).parent / "format-1" / "entries.db", ".")
    flags = [[name in each["permissions"] for name in PERMISSIONS] for each in apps(20)]
    assert stored().entries.features.tolist() == flags
    again = write("again.jsonl", json_lines(apps(20)))
    assert "there already" in eddl("data", "import", again, "--origin", "made-up apps")
    eddl("data", "import", write("more.jsonl", json_lines(apps(20, seed=1))))
    assert load_dataset(DataSettings("file", "entries.db")).schema.classes == ("benign", "spyware")


def everything_in(store):
    source, contents = stored(store), contents_of(Path(store))
    features, labels = source.entries.features, source.entries.labels
    described = contents.entries, contents.schema, contents.sparse, source.schema
    return described, features.dtype, features.tolist(), labels.tolist()


def random_file(name, draw):
    """A table or lists, in columns, classes and spellings of its own."""
    names = draw.sample(["CAMERA", "NFC", "READ_SMS", "SEND_SMS"], draw.randint(2, 4))
    names = [draw.choice(["", "android.permission."]) + name for name in names]
    labels = draw.choices([draw.choice(["benign", "Benign"]), "adware", f"only {name}"], k=4)
    if draw.random() < 0.4:
        lists = [{"permissions": draw.sample(names, 2), "label": label} for label in labels]
        return write(name, json_lines(lists))
    cells = draw.choice([["0", "1"], ["0", "1", "2.5"]])
    rows = [[*draw.choices(cells, k=len(names)), label] for label in labels]
    header = [*names, draw.choice(["label", "class"])]
    return write(name, "".join(",".join(row) + "\n" for row in [header, *rows]))


@pytest.mark.parametrize("seed", range(8))
def test_after_withdrawals_it_is_as_if_the_batches_had_never_come(eddl, seed):
    draw = random.Random(seed)
    files = [random_file(f"file{number}", draw) for number in range(8)]
    kept = dict(enumerate((each for each in files if eddl.run("data", "import", each) == 0), 1))
    compared = 0
    while len(kept) > 1:
        number = draw.choice([min(kept), *kept])
        del kept[number]
        assert eddl.json("data", "withdraw", number)["total"] == 4 * len(kept)
        assert [each["batch"] for each in eddl.json("data", "batches")["batches"]] == list(kept)
        assert eddl.json("data", "import", *kept.values())["entries"] == 4 * len(kept)
        fresh = f"without {number}.db"
        if eddl.run("data", "import", *kept.values(), "--store", fresh) == 0:
            assert everything_in("entries.db") == everything_in(fresh)
            compared += 1
    assert compared


def test_withdrawing_a_trial_frees_the_columns_and_its_key_but_not_its_number(eddl, table):
    trial = write("trial.csv", "a,b,kind\n1,0,x\n0,1,y\n")
    eddl("data", "import", trial, trial)
    eddl.refuses("data", "import", table)
    assert "trial.csv" in eddl("data", "batches")
    assert "Withdrew 2 entries. entries.db holds 0." in eddl("data", "withdraw", 1)
    eddl("data", "import", table)
    assert stored().schema == replace(stored(table).schema, layout=())
    before = Path("entries.db").read_bytes()
    assert "no batch 1 in" in eddl.refuses("data", "withdraw", 2, 1)
    assert Path("entries.db").read_bytes() == before
    eddl("data", "withdraw", 2)
    assert "2 entries added" in eddl("data", "import", trial)
    assert "no store at" in eddl.refuses("data", "withdraw", 1, "--store", "absent.db")
    assert not Path("absent.db").exists()


def test_a_table_that_only_the_withdrawn_batch_let_in_stays(eddl):
    files = {"0": "a,b,label\n1,2,x\n", "1": "a,b,c,label\n3,4,5,x\n", "2": "b,a,label\n7,6,y\n"}
    eddl("data", "import", *(write(*each) for each in files.items()))
    eddl("data", "withdraw", 1)
    assert stored().entries.features.tolist() == [[3, 4], [6, 7]]
    eddl("data", "withdraw", 3)
    assert stored().entries.features.tolist() == [[3, 4, 5]]


def test_images_are_withdrawn_too(eddl):
    images = np.random.default_rng(0).integers(0, 256, (3, 4, 1, 12, 12), np.uint8)
    for number, each in enumerate(images):
        np.savez(f"{number}.npz", X=each, y=[0, 1, 0, number + 2])
    eddl("data", "import", "0.npz", "1.npz", "2.npz")
    eddl("data", "import", "1.npz", "2.npz", "--store", "fresh.db")
    eddl("data", "withdraw", 1)
    assert everything_in("entries.db") == everything_in("fresh.db")


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("kind", ["lists", "tables"])
def test_format_1_has_its_batches_withdrawn(eddl, kind, number):
    folder = Path(__file__).parent / "format-1"
    shutil.copy(folder / f"{kind}.db", "entries.db")
    assert len(eddl.json("data", "batches")["batches"]) == 3
    assert Path("entries.db").read_bytes() == (folder / f"{kind}.db").read_bytes()
    eddl("data", "withdraw", number)
    files = three_files(kind)
    del files[number - 1]
    eddl("data", "import", *files, "--store", "fresh.db")
    assert everything_in("entries.db") == everything_in("fresh.db")


def three_files(kind):
    """What the stored lists.db and tables.db were made of."""
    if kind == "tables":
        rows = ["1,0,a\n0,1,b\n", "0.5,9,c\n1,1,a\n", "0,0,b\n2,1,a\n"]
        return [write(f"{n}.csv", f"x,y,label\n{each}") for n, each in enumerate(rows)]
    lists = [{"a": ["NFC", "VIBRATE"]}, {"b": ["ODD", "NFC"]}, {"a": ["CAMERA"], "c": ["VIBRATE"]}]
    return [
        write(f"{n}.jsonl", json_lines({"permissions": v, "label": k} for k, v in each.items()))
        for n, each in enumerate(lists)
    ]


def test_format_2_opens_and_gives_back_the_columns_that_it_left_out(eddl):
    shutil.copy(Path(__file__).parent / "format-2" / "entries.db", ".")
    assert stored().entries.features.tolist() == [[1, 0], [0, 1], [3, 4]]
    eddl("data", "withdraw", 1)
    assert stored().entries.features.tolist() == [[3, 4, 5.5]]


def test_a_wrong_label_or_a_flood_of_permissions_is_refused(eddl):
    eddl("data", "import", write("a.jsonl", json_lines(apps(4))))
    many = write("many.jsonl", json_lines(apps(30, seed=1)))
    assert "add 30 classes in 30 rows" in eddl.refuses("data", "import", many, "--label", "package")
    flood = {"permissions": [f"P{n}" for n in range(50_000)], "label": "benign"}
    assert "5,000 new" in eddl.refuses("data", "import", write("f.jsonl", json_lines([flood])))
    assert len(stored().entries) == 4
