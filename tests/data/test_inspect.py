import argparse
import json

import pytest

from eddl.cli.data import add_commands
from eddl.data import DataSettings
from eddl.data.load import load_dataset
from eddl.errors import BadInput

PERMISSIONS = "--columns ACCEPT_HANDOVER..WRITE_VOICEMAIL"


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments):
        parser = argparse.ArgumentParser()
        add_commands(parser.add_subparsers())
        args = parser.parse_args(["data", "inspect", *map(str, arguments)])
        args.run(args)
        return capsys.readouterr().out

    return inspect


def test_text_and_messages_speak_of_options(inspect, tmp_path):
    path = tmp_path / "apps.csv"
    path.write_text("a,b,kind\n0,1,benign\n1,1,adware\n1,0,adware\n0,0,adware\n")
    lines = [" ".join(line.split()) for line in inspect(path).splitlines()]
    assert {"rows 4", "features 2", "label kind", "benign 1 25.0% (benign)"} <= set(lines)
    assert "--label COLUMN" in lines[-1]
    with pytest.raises(BadInput, match=r"--label: .* no column 'c'"):
        inspect(path, "--label", "c")


@pytest.mark.parametrize(
    ("arguments", "rows", "features", "label", "classes"),
    [
        ("permissions/naticusdroid.csv.gz", 20_531, 86, "Result", {"0": 10_270, "1": 10_261}),
        ("permissions/tuandromd.csv.gz", 4464, 241, "Label", {"goodware": 899, "malware": 3565}),
        ("permissions/drebin215.csv.gz", 15_036, 215, "class", {"B": 9476, "S": 5560}),
        (
            f"permissions/kronodroid-2019.csv.gz --label Categories {PERMISSIONS}",
            1622,
            166,
            "Categories",
            7,
        ),
        (
            f"permissions/kronodroid-2020.csv.gz --label Malware {PERMISSIONS}",
            1291,
            166,
            "Malware",
            {"0": 1041, "1": 250},
        ),
        ("as-saved/empty-row.csv", 893, 241, "Label", {"goodware": 180, "malware": 713}),
        ("as-saved/no-header.csv", 558, 241, "column_242", {"0": 447, "1": 111}),
        ("as-saved/question-marks.csv", 1008, 215, "class", {"B": 632, "S": 376}),
        ("as-saved/id-column.csv", 1027, 86, "Result", {"0": 522, "1": 505}),
        ("as-saved/unlabelled.csv", 220, 86, None, {}),
        ("mnist", 70_000, 784, "label", 10),
        ("cifar10", 12_000, 3072, "label", 10),
    ],
)
def test_real_files(inspect, real_data, arguments, rows, features, label, classes):
    file, *options = arguments.split()
    report = json.loads(inspect(real_data / file, *options, "--json"))
    assert (report["rows"], report["features"], report["label"]) == (rows, features, label)
    assert classes in (report["classes"], len(report["classes"]))


def test_only_the_named_set_knows_which_number_is_benign(real_data):
    path = str(real_data / "permissions" / "naticusdroid.csv.gz")
    named, file = (load_dataset(DataSettings(name, path)) for name in ("naticusdroid", "file"))
    assert (named.schema.benign, file.schema.benign) == (0, None)
    assert named.fingerprint() == file.fingerprint()


def test_mnist_keeps_its_official_split(real_data):
    data = load_dataset(DataSettings("mnist", str(real_data / "mnist")))
    assert (len(data.train), len(data.test)) == (60_000, 10_000)
    assert data.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
