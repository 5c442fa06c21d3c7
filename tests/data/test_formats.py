"""Every format gives what the same table gives as CSV."""

import gzip
import io
import json
import shutil
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from apps import PERMISSIONS, apps, json_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eddl.data import DataSettings
from eddl.data.load import load_dataset, load_source
from eddl.errors import BadInput


def npz(**named):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **named)
    return buffer.getvalue()


def hdf5(**named):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for name, values in named.items():
            values = np.asarray(values)
            file[name] = np.char.encode(values) if values.dtype.kind == "U" else values
    return buffer.getvalue()


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def arff(names, values, labels, sparse=False):
    classes = list(dict.fromkeys(labels))
    lines = ["% Apps", "@RELATION apps", "", *(f"@attribute {quoted(n)} numeric" for n in names)]
    lines += [f"@attribute label {{{', '.join(map(quoted, classes))}}}", "@data"]
    for row, label in zip(values.tolist(), labels, strict=True):
        cells = [*map(str, row), quoted(label)]
        omitted = ["0.0"] * len(row) + [quoted(classes[0])]
        pairs = [f"{c} {cell}" for c, cell in enumerate(cells) if cell != omitted[c]]
        lines.append(f"{{{', '.join(pairs)}}}" if sparse else ",".join(cells))
    return "\n".join(lines)


def frame(names, values, labels):
    return pd.DataFrame(values, columns=names).assign(label=labels)


WRITERS = {
    "csv": lambda *table: frame(*table).to_csv(index=False),
    "arff": arff,
    "sparse arff": lambda *table: arff(*table, sparse=True),
    "json lines": lambda *table: frame(*table).to_json(orient="records", lines=True),
    "json": lambda *table: frame(*table).to_json(orient="records", indent=2),
    "npz": lambda names, values, labels: npz(X=values, y=labels, feature_names=names),
    "npz columns": lambda names, x, y: npz(**dict(zip(names, x.T, strict=True)), label=y),
    "hdf5": lambda names, values, labels: hdf5(features=values, labels=labels, columns=names),
}
NAMES = ["größe", "it's, quoted", "INTERNET", "a b"]
TABLE = NAMES, np.arange(48.0).reshape(12, 4) % 7 / 4, ["benign", "ad ware, {new}", "o'no"] * 4


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "data"

    def read(content, load=load_source, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(DataSettings("file", str(path), **options))

    return read


def labels_of(source):
    return [source.schema.classes[label] for label in source.everything().labels]


@settings(max_examples=150)
@given(
    writer=st.sampled_from(list(WRITERS)),
    values=arrays(float, (12, 4), elements=st.integers(-4000, 4000).map(lambda n: n / 16)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_every_format_gives_the_same(read, writer, values, encoding, newline, pack):
    content = WRITERS[writer](NAMES, values, TABLE[2])
    if isinstance(content, str):
        content = pack(content.replace("\n", newline).encode(encoding))
    source = read(content)
    assert source.schema.feature_names == tuple(NAMES)
    assert source.entries.features.tolist() == values.tolist()
    assert labels_of(source) == TABLE[2]


@settings(max_examples=400)
@given(
    writer=st.sampled_from([name for name in WRITERS if name != "hdf5"] + ["lists", "libsvm"]),
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 30), st.text("\n\"',:{}[] 09-e?@\\", max_size=4)),
        min_size=1,
        max_size=3,
    ),
)
def test_damage_gives_data_or_a_message(read, writer, edits):
    others = {"lists": json_lines(apps(12)), "libsvm": "+1 1:0.5 3:1\n-1 2:1\n" * 6}
    content = others.get(writer) or WRITERS[writer](*TABLE)
    content = content.encode() if isinstance(content, str) else content
    for share, length, replacement in edits:
        start = int(share * len(content))
        content = content[:start] + replacement.encode() + content[start + length :]
    with suppress(BadInput):
        data = read(content, load_dataset)
        assert np.isfinite(data.schema.inputs(data.train, np.arange(len(data.train)))).all()


@pytest.mark.parametrize("writer", WRITERS)
def test_columns_are_chosen_and_gaps_filled_alike(read, writer):
    values = TABLE[1].copy()
    values[0, 0] = np.nan
    source = read(WRITERS[writer](NAMES, values, TABLE[2]), columns="gr*,INTERNET..a b", drop="a?b")
    assert source.schema.feature_names == ("größe", "INTERNET")
    assert source.entries.features[0, 0] == np.nanmedian(values[:, 0])
    assert "1 in all" in " ".join(source.notes)


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_names_features_by_their_index(read, first):
    source = read(f"# apps\n+1 qid:3 {first}:0.5 3:1e1\n-1\n\n1 2:1 # last\n")
    assert source.schema.feature_names == tuple(map(str, range(first, 4)))
    assert source.entries.features[:, [0, -2, -1]].tolist() == [[0.5, 0, 10], [0, 0, 0], [0, 1, 0]]
    assert labels_of(source) == ["1", "-1", "1"]


@given(st.permutations(apps(20)), st.booleans())
def test_lists_of_permissions_are_a_table(read, records, as_array):
    source = read(json.dumps({"entries": records}) if as_array else json_lines(records))
    assert source.schema.feature_names == tuple(PERMISSIONS)
    flags = [[name in each["permissions"] for name in PERMISSIONS] for each in records]
    assert source.entries.features.tolist() == flags
    assert labels_of(source) == [each["label"] for each in records]


def test_a_permission_has_one_column_however_it_is_written(read):
    lists = [["CAMERA", "android.permission.CAMERA", "com.x.CAMERA"], "CAMERA, NFC", []]
    source = read(json_lines({"Permissions": p, "class": n % 2} for n, p in enumerate(lists)))
    assert source.schema.feature_names == ("NFC", "android.permission.CAMERA", "com.x.CAMERA")
    assert source.entries.features.tolist() == [[0, 1, 1], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("kind", ["bool", "float16", "float32", ">f8"])
def test_pixels_from_0_to_1_of_any_type(read, kind):
    images = np.arange(6 * 16).reshape(6, 1, 4, 4) % 2
    source = read(npz(X=images.astype(kind), y=[0, 1] * 3))
    assert source.entries.features.tolist() == (255 * images).tolist()


def test_arrays_as_other_libraries_save_them(read):
    images, digits = np.arange(6 * 48).reshape(6, 4, 4, 3) % 256, np.array([0, 1] * 3)
    keras = read(npz(x_train=images[:4], y_train=digits[:4], x_test=images[4:], y_test=digits[4:]))
    assert (keras.schema.shape, len(keras.entries), len(keras.test)) == ((3, 4, 4), 4, 2)
    scaled = read(npz(images=images / 255, labels=np.eye(2)[digits], classes=["cat", "dog"]))
    assert np.array_equal(scaled.entries.features, keras.everything().features)
    assert labels_of(scaled) == ["cat", "dog"] * 3
    table = TABLE[1][:6]
    grouped = {
        "train/x": table[:4],
        "train/y": digits[:4],
        "test/x": table[4:],
        "test/y": digits[4:],
    }
    assert read(hdf5(**grouped)).test.features.tolist() == table[4:].tolist()
    matrix = np.column_stack([digits, table])
    assert read(npz(arr_0=matrix), label="1").entries.features.tolist() == table.tolist()
    records = np.rec.fromarrays([table[:, 0], digits], names="size,class")
    assert read(hdf5(apps=records)).schema.feature_names == ("size",)


def test_arrays_of_labels_by_other_names(read):
    values = TABLE[1][:4]
    assert labels_of(read(npz(features=values, classes=[1, 0, 1, 1]))) == ["1", "0", "1", "1"]
    assert labels_of(read(npz(X=values, y=[1, 2, 1, 2], classes=[1, 2, 3]))) == ["1", "2"] * 2
    images = {
        "train_set_x": np.ones((2, 5, 5), int),
        "train_set_y": [1, 0],
        "list_classes": ["a", "b"],
    }
    assert labels_of(read(hdf5(**images))) == ["b", "a"]


def test_what_pandas_writes_beside_the_features(read):
    table, width = frame(*TABLE), len(NAMES)
    tagged = table.assign(tags=[["android", "apk"]] * 12).to_json(orient="records")
    sampled = table.set_axis(range(90, 6, -7)).to_csv()
    unnamed = pd.DataFrame(TABLE[1]).assign(kind=TABLE[2]).to_csv(index=False)
    for content in (tagged, sampled, unnamed):
        assert read(content).entries.features.shape == (12, width)


def test_nominal_attributes(read):
    head = (
        "@relation r\n@attribute name string\n@attribute sms {t,f}\n@attribute kind {x,y}\n@data\n"
    )
    source = read(head + "'an app',t,x\nother,f,y\n\"third\",?,x\n")
    assert source.entries.features.tolist() == [[1], [0], [0]]
    assert "text: 'name'" in " ".join(source.notes)


def external_hdf5():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.create_dataset("X", (4, 2), "u1", external=[("elsewhere.bin", 0, 8)])
    return buffer.getvalue()


def hollow_hdf5():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.create_dataset("X", (10**9, 400), "u1", chunks=True)
    return buffer.getvalue()


def lying_npz():
    header, buffer = io.BytesIO(), io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 400)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    return buffer.getvalue()


ARFF = "@relation r\n@attribute a numeric\n@attribute class {x,y}\n@data\n1,x\n0,y\n"
BAD = {
    "arff cell": (lambda: ARFF + "oops,x\n", "row 7, column 'a'"),
    "arff width": (lambda: ARFF + "1\n", "row 7: expected 2 cells"),
    "arff index": (lambda: ARFF + "{5 1}\n", "row 7: expected {index"),
    "arff without data": (lambda: ARFF.partition("@data")[0], "no entries"),
    "libsvm pair": (lambda: "1 1:1\n0 2:1\n" * 20 + "1 2:\n", "line 41"),
    "libsvm width": (lambda: "1 1:1\n0 999999999999:1\n", "100,000 columns"),
    "libsvm huge": (lambda: "1 1:1\n0 2:1e99\n", "row 2, column '2'"),
    "very sparse": (lambda: "0 1:1 99999:1\n1 2:1\n" * 1000, "zeros for each other value"),
    "arff undeclared": (
        lambda: ARFF + "1,z\n",
        "row 7, column 'class': the label 'z' is not declared",
    ),
    "by user": (
        lambda: '{"users": ["a"], "user_data": {"a": {"x": [[1]], "y": [0]}}}',
        "data.loader",
    ),
    "zeek": (lambda: "#separator \\x09\n#fields\tts\tlabel\n1\tx\n2\ty\n", "data.loader"),
    "cut json": (lambda: json_lines(apps(3))[:-9], "line 3: not valid JSON"),
    "title above json": (lambda: "# Apps\n" + json_lines(apps(3)), "text above its JSON"),
    "pandas by index": (lambda: frame(*TABLE).to_json(orient="index"), 'orient="records"'),
    "pandas split": (lambda: frame(*TABLE).to_json(orient="split"), 'orient="records"'),
    "two labels": (lambda: '{"permissions": [], "label": ["a", "b"]}', "must be one class"),
    "arff weights": (lambda: ARFF + "1,x,{2}\n", "does not weight"),
    "deep json": (lambda: "[" * 100_000, "not valid JSON"),
    "half a character": (lambda: '{"permissions": ["\\ud800"], "label": "x"}', "not valid JSON"),
    "no list": (lambda: json_lines([*apps(2), {"label": "x"}]), "entry 3: 'permissions' must"),
    "no label": (lambda: '{"app": "a", "permissions": ["NFC"]}', "has no label"),
    "pickle": (lambda: npz(X=np.eye(2), y=np.array(["a", None])), "can run code"),
    "lengths": (lambda: npz(X=np.eye(3), y=[0, 1]), "3 entries, but 2 labels"),
    "two matrices": (lambda: npz(a=np.eye(3), b=np.eye(3)), "features as X"),
    "cut npz": (lambda: npz(X=np.eye(3), y=[0, 1, 0])[:-40], "truncated"),
    "lying npz": (lying_npz, "shorter than its header"),
    "cut hdf5": (lambda: hdf5(X=np.eye(30), y=[0, 1] * 15)[:-40], "truncated"),
    "external hdf5": (external_hdf5, "in other files"),
    "hollow hdf5": (hollow_hdf5, "2,000,000,000 bytes"),
    "wide": (lambda: ("0," * 200_000 + "1\n") * 2, "separators in a line"),
    "one long line": (lambda: "a" * 17_000_000, "characters in a line"),
    "bomb": (lambda: gzip.compress(b"0,1\n" * 5_000_000), "250 times its packed size"),
    "image bomb": (lambda: gzip.compress(b"\0\0\x08\x03" + bytes(20_000_000)), "250 times|labels"),
}


@pytest.mark.parametrize(("make", "message"), BAD.values(), ids=BAD)
def test_bad_files(read, make, message):
    with pytest.raises(BadInput, match=message):
        read(make())


def test_limits_can_be_lifted(read, monkeypatch):
    monkeypatch.setenv("EDDL_NO_LIMITS", "1")
    assert read("1 1:1\n0 100001:1\n").schema.shape == (100_001,)


def test_a_column_that_gives_the_label_away(read):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=300)
    honest = labels ^ (random.random(300) < 0.1)
    table = pd.DataFrame({"honest": honest, "verdicts": labels * random.integers(1, 60, 300)})
    notes = " ".join(read(table.assign(label=labels).to_csv(index=False)).notes)
    assert "data.drop=verdicts." in notes
    assert "honest" not in notes


def test_only_kronodroid_gives_its_label_away(real_data):
    def warned(name, **options):
        source = load_source(DataSettings("file", str(real_data / "permissions" / name), **options))
        return " ".join(note for note in source.notes if "each alone" in note)

    krono = warned("kronodroid-2020.csv.gz", label="Categories")
    assert "'Malware'" in krono
    assert "'Detection_Ratio'" in krono
    assert not warned("tuandromd.csv.gz")


@pytest.mark.parametrize("name", ["empty-row", "no-header", "question-marks", "id-column"])
def test_real_tables_saved_again(read, real_data, name):
    source = read((real_data / "as-saved" / f"{name}.csv").read_bytes())
    table = list(source.schema.feature_names), source.entries.features, labels_of(source)
    excel = frame(*table).to_csv(sep=";", lineterminator="\r\n").encode("utf-8-sig")
    for content in (excel, *(WRITERS[each](*table) for each in ("arff", "json lines", "hdf5"))):
        twin = read(content)
        assert (list(twin.schema.feature_names), labels_of(twin)) == (table[0], table[2])
        assert np.array_equal(twin.entries.features, table[1])


FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")


def build_apk(path, *permissions):
    """A manifest and no code."""
    pytest.importorskip("androguard")
    if not (shutil.which("aapt") and FRAMEWORK.exists()):
        pytest.skip("apt install aapt android-framework-res")
    path.parent.mkdir(parents=True, exist_ok=True)
    manifest = path.with_name("AndroidManifest.xml")
    manifest.write_text(
        '<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.x">'
        '<permission android:name="org.example.DECLARED"/>'
        + "".join(f'<uses-permission android:name="{name}"/>' for name in permissions)
        + "</manifest>"
    )
    subprocess.run(["aapt", "package", "-M", manifest, "-I", FRAMEWORK, "-F", path], check=True)
    return path


def test_apks(eddl, simulated, tmp_path):
    camera, _, contacts, read_sms, send_sms, vibrate = PERMISSIONS
    torch = build_apk(tmp_path / "apks" / "benign" / "torch.apk", camera, vibrate)
    build_apk(tmp_path / "apks" / "benign" / "clock.apk")
    build_apk(tmp_path / "apks" / "spyware" / "chat.apk", contacts, read_sms, send_sms)
    report = eddl.json("data", "inspect", "apks")
    assert (report["features"], report["classes"]) == (5, {"benign": 2, "spyware": 1})
    assert "one folder a class" in eddl.refuses("data", "import", torch)
    assert eddl.json("data", "import", torch, "--class", "benign")["entries"] == 1
    build_apk(tmp_path / "apks" / "benign" / "old" / "LAMP.APK", vibrate, camera)
    assert "3 entries added, 1 entries were" in eddl(
        "data", "import", "apks", "--origin", "a shelf"
    )

    (tmp_path / "apps.jsonl").write_text(json_lines(apps(400)))
    run = simulated("data=file", f"data.path={tmp_path}/apps.jsonl", "model=svm", "lr=0.1")
    predicted = {each["id"]: each["class"] for each in eddl.json("predict", run, "apks")}
    assert (predicted["benign/torch.apk"], predicted["spyware/chat.apk"]) == ("benign", "spyware")
    with zipfile.ZipFile(tmp_path / "broken.apk", "w") as archive:
        archive.writestr("AndroidManifest.xml", b"\3\0\x08\0" + bytes(40))
    assert "manifest is unreadable" in eddl.refuses("predict", run, "broken.apk")
