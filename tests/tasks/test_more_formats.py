"""Formats that are one library call, folders, and layouts that other programs write."""

import bz2
import io
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from eddl import BadInput, Classifier
from eddl.data import DataSettings
from eddl.data.load import load_dataset, load_source

TABLE = pd.DataFrame(
    {
        "size": np.arange(24) / 4 - 2,
        "count": pd.array([None, *range(23)], "Int64"),
        "link": pd.Categorical(["wire", "radio", "光"] * 8),
        "seen": pd.date_range("2024-01-01", periods=24),
        "label": ["a", "b"] * 12,
    }
)
CSV = TABLE.to_csv(index=False)


def read(path, **settings):
    return load_source(DataSettings("file", str(path), **settings))


def workbook(path):
    with pd.ExcelWriter(path, "openpyxl") as book:
        TABLE[:3].to_excel(book, sheet_name="cover")
        pd.DataFrame([["Readings"]]).to_excel(book, header=False, index=False)
        TABLE.to_excel(book, index=False, startrow=2)


SAVERS = {
    "parquet": ("pyarrow", TABLE.to_parquet),
    "xlsx": ("openpyxl", workbook),
    "bz2": ("bz2", lambda path: path.write_bytes(bz2.compress(CSV.encode()))),
    "xz": ("lzma", lambda path: path.write_bytes(lzma.compress(CSV.encode()))),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_it_reads_as_the_csv_does_and_says_when_it_is_cut(tmp_path, suffix):
    library, save = SAVERS[suffix]
    pytest.importorskip(library)
    (tmp_path / "table.csv").write_text(CSV, "utf-8")
    save(path := tmp_path / f"table.{suffix}")
    source, expected = read(path), read(tmp_path / "table.csv")
    assert source.schema == expected.schema and source.schema.columns == ("size", "count", "link")
    np.testing.assert_array_equal(source.entries.features, expected.entries.features)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BadInput, match="truncated"):
        read(path)


def test_an_encoding_can_be_named(tmp_path):
    (path := tmp_path / "table.csv").write_bytes(CSV.encode("shift_jis"))
    assert "link=光" in read(path, encoding="shift_jis").schema.feature_names
    assert "data.encoding" in " ".join(read(path).notes)
    with pytest.raises(BadInput, match="not all utf-8"):
        read(path, encoding="utf-8")
    with pytest.raises(BadInput, match="is unknown"):
        read(path, encoding="klingon")


def test_the_encoding_follows_the_first_text_that_is_not_ascii(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        text = "a,label\n" + "0,x\n1,y\n" * 200_000 + "0,é\n"
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        assert read(path).schema.classes == ("x", "y", "é")


HEAD = "@relation r\n@attribute a real\n"
LAYOUTS = {
    "R's row names": '"a" "b" "label"\n'
    + "".join(f'"{n + 1}" {n}.5 7 {n % 2}\n' for n in range(12)),
    "ARFF comments": f"{HEAD}@attribute b real % late\n@attribute label {{0,1}}\n@data\n"
    + "".join(f"{n}.5,7,{n % 2} % 50% sure\n" for n in range(12)),
    "ARFF with spaces": f"{HEAD}@attribute b real\n@attribute label {{0 1}}\n@data\n"
    + "".join(f"{n}.5 7 {n % 2}\n" for n in range(12)),
    "ARFF, label in the middle": f"{HEAD}@attribute verdict {{0,1}}\n@attribute b integer\n@data\n"
    + "".join(f"{n}.5,{n % 2},7\n" for n in range(12)),
    "ARFF, untyped": f"{HEAD}@attribute class\n@attribute b real\n@data\n"
    + "".join(f"{n}.5,{n % 2},7\n" for n in range(12)),
    "closing semicolons": "a,label,b\n" + "".join(f"{n}.5,{n % 2},7;\n" for n in range(12)),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, text):
    (path := tmp_path / "table").write_text(text)
    source = read(path)
    assert (source.schema.feature_names, source.schema.classes) == (("a", "b"), ("0", "1"))
    assert source.entries.features.tolist() == [[n + 0.5, 7] for n in range(12)]
    assert source.entries.labels.tolist() == [0, 1] * 6


def test_an_npy_has_no_label_and_serves_for_prediction(trained, tmp_path):
    np.save(path := tmp_path / "features.npy", TABLE[["size"]].assign(other=1).to_numpy())
    with pytest.raises(BadInput, match="has no label"):
        read(path)
    model = trained(TABLE[["size", "count", "label"]], "model=svm", "epochs=1").model()
    assert len(model.predict(path).predicted) == 24


def test_a_file_for_each_class(tmp_path):
    for name, rows in TABLE.groupby("label"):
        rows.drop(columns="label").to_csv(tmp_path / f"{name}.csv", index=False)
    source = read(tmp_path)
    assert (source.schema.classes, source.entries.labels.tolist()) == (
        ("a", "b"),
        [0] * 12 + [1] * 12,
    )
    (tmp_path / "y_train.txt").write_text("1\n2\n")
    with pytest.raises(BadInput, match=r"data\.loader"):
        read(tmp_path)


def picture(path, level, size=(14, 12), mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, level).convert(mode).save(path)


def test_image_folders(simulated, tmp_path):
    for number in range(10):
        split = tmp_path / "all" / ("train" if number < 8 else "val")
        picture(split / "dark" / f"{number}.png", number)
        picture(
            split / "bright" / f"{number}.JPG",
            250 - number,
            *([(30, 30), "L"] if number == 3 else []),
        )
    (tmp_path / "all/train/dark/cut.png").write_bytes(
        (tmp_path / "all/train/dark/0.png").read_bytes()[:50]
    )
    data = load_dataset(DataSettings("file", str(tmp_path / "all")))
    assert (data.schema.shape, data.schema.classes) == ((3, 12, 14), ("bright", "dark"))
    assert (len(data.train), len(data.test), data.train.features[-1].max()) == (16, 4, 7)
    assert data.notes == (
        "Left out 1 damaged images: 'train/dark/cut.png'.",
        "Resized 1 images to 14×12.",
    )
    assert read(tmp_path / "all", image_size=5).schema.shape == (3, 5, 5)

    model = Classifier(
        simulated("data=file", f"data.path={tmp_path / 'all'}", "model=svm", "epochs=40")
    )
    picture(tmp_path / "new" / "large.png", 240, (99, 50), "L")
    for given in (tmp_path / "new", tmp_path / "new" / "large.png"):
        assert model.predict(given).to_frame().iloc[0, :2].tolist() == ["large.png", "bright"]
    with pytest.raises(BadInput, match="Nothing says which class"):
        read(tmp_path / "new")


@pytest.mark.parametrize("shape", [(40, 3), (3, 40), (2, 5, 4, 6)])
def test_float_tensors_are_scaled_by_channel(simulated, tmp_path, shape):
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    axis = 1 + int(np.argmin(shape))
    windows = random.normal(size=(200, *shape)).swapaxes(axis, -1)
    windows[..., 0] = (
        windows[..., 0].T + 2 * labels
    ).T / 1000  # the signal is in the least channel
    windows[..., 1] = 500 * windows[..., 1] - 3000
    windows = windows.swapaxes(axis, -1)
    np.savez(path := tmp_path / "windows.npz", x=windows, y=labels)
    model = Classifier(simulated("data=file", f"data.path={path}", "model=svm"))
    assert np.mean(np.array(model.predict(windows).predicted, int) == labels) > 0.97
    assert len(model.predict(np.abs(windows[0]) / 1e5).predicted) == 1  # these could be pixels
    windows[3, 0, 0] = np.nan
    np.savez(path, x=windows, y=labels)
    with pytest.raises(BadInput, match=r"Entry 4 of .* has a NaN"):
        read(path)


def test_scaling_none_leaves_tensors_as_they_are(tmp_path):
    windows = np.random.default_rng(0).random((20, 3, 9), np.float32)
    np.savez(buffer := io.BytesIO(), x=windows, y=np.arange(20) % 2)
    (path := tmp_path / "windows.npz").write_bytes(buffer.getvalue())
    data = load_dataset(DataSettings("file", str(path), scaling="none"))
    assert data.schema.inputs(data.train, [0])[0].tobytes() in {each.tobytes() for each in windows}


def test_folders_and_files_of_splits_are_not_classes(tmp_path):
    for split in ("Training", "seg_test", "unlabeled"):
        for name in ("cat", "dog"):
            picture(tmp_path / "images" / split / name / "0.png", 0)
        TABLE.rename(columns={"label": "kind"}).to_csv(tmp_path / f"{split}.csv", index=False)
    source = read(tmp_path / "images")
    assert (source.schema.classes, len(source.entries), len(source.test)) == (("cat", "dog"), 2, 2)
    shutil.rmtree(tmp_path / "images")
    with pytest.raises(BadInput, match=r"data\.test_path"):
        read(tmp_path)
    for day, file in enumerate(sorted(tmp_path.iterdir())):
        file.rename(tmp_path / f"day{day}.csv")
    assert "'kind' could be the label" in read(tmp_path).warnings[0]


def test_parquet_keeps_a_named_index(tmp_path):
    pytest.importorskip("pyarrow")
    TABLE.set_index("label").to_parquet(tmp_path / "table.parquet")
    assert read(tmp_path / "table.parquet").schema.classes == ("a", "b")
