import gzip
import io
import struct
import tarfile

import numpy as np
import pytest

from eddl.data import DataSettings
from eddl.data.load import load_dataset
from eddl.errors import BadInput

RNG = np.random.default_rng(0)
DIGITS = RNG.integers(256, size=(40, 28, 28), dtype=np.uint8)
PHOTOS = RNG.integers(256, size=(30, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(40, dtype=np.uint8) % 7
IMAGES_FILE, LABELS_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def load(path, name="file", **options):
    return load_dataset(DataSettings(name, str(path), **options))


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def batch(start, stop):
    return np.c_[LABELS[start:stop], PHOTOS[start:stop].reshape(-1, 3072)].tobytes()


BATCHES = {
    "data_batch_2.bin": batch(10, 20),
    "test_batch.bin": batch(20, 30),
    "data_batch_1.bin": batch(0, 10),
}


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"cifar/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def digits(tmp_path):
    (tmp_path / IMAGES_FILE).write_bytes(idx(DIGITS[:20]))
    (tmp_path / f"{IMAGES_FILE}.gz").write_bytes(gzip.compress(idx(DIGITS[:20])))
    (tmp_path / LABELS_FILE).write_bytes(idx(LABELS[:20]))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(DIGITS[20:]))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS[20:])))
    (tmp_path / "README").write_text("Digits")
    return tmp_path


@pytest.mark.parametrize("name", ["", IMAGES_FILE, LABELS_FILE])
def test_idx_keeps_its_official_split(digits, name):
    data = load(digits / name)
    assert np.array_equal(data.train.features, DIGITS[:20, None])
    assert np.array_equal(data.test.features, DIGITS[20:, None])
    assert np.array_equal(np.r_[data.train.labels, data.test.labels], LABELS)


def test_a_lone_idx_pair_is_split_whatever_its_names(tmp_path):
    (tmp_path / "x").write_bytes(idx(DIGITS))
    (tmp_path / "y").write_bytes(idx(LABELS + 1))
    data = load(tmp_path)
    assert (len(data.train), len(data.test)) == (33, 7)
    assert data.schema.classes == tuple("1234567")
    assert data.train.labels.max() == 6


def test_named_sets_name_their_classes_and_check_their_files(digits):
    assert load(digits, "fashion_mnist").schema.classes[1] == "Trouser"
    for name in ("cifar10", "naticusdroid"):
        with pytest.raises(BadInput, match=f"does not hold {name}"):
            load(digits, name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "labels that go with .* are missing"),
        (idx(LABELS[:20])[:-1], "truncated"),
        (idx(LABELS[:20])[:6], "truncated"),
        (gzip.compress(idx(LABELS[:20]))[:-4], "truncated"),
        (idx(LABELS[:19]), "20 images, but .* 19 labels"),
        (idx(LABELS[:20] * 0), "only one class"),
    ],
    ids=["empty", "cut", "cut header", "cut gzip", "too few", "one class"],
)
def test_bad_idx_labels(digits, content, message):
    (digits / LABELS_FILE).write_bytes(content)
    with pytest.raises(BadInput, match=message):
        load(digits)


@pytest.mark.parametrize("options", [{"label": "y"}, {"test_fraction": 0.5}, {"seed": 1}])
def test_settings_that_do_not_apply_to_images(digits, options):
    with pytest.raises(BadInput, match=f"data.{next(iter(options))}"):
        load(digits, **options)


@pytest.mark.parametrize("name", ["plain", "gzipped", "cifar", ""])
def test_cifar(tmp_path, name):
    (tmp_path / "plain").write_bytes(archive(BATCHES))
    (tmp_path / "gzipped").write_bytes(gzip.compress(archive(BATCHES)))
    (tmp_path / "cifar").mkdir()
    for file, content in BATCHES.items():
        (tmp_path / "cifar" / file).write_bytes(content)
    data = load(tmp_path / name)
    assert np.array_equal(data.train.features, PHOTOS[:20])
    assert np.array_equal(data.test.features, PHOTOS[20:])
    assert np.array_equal(data.train.labels, LABELS[:20])
    assert data.train.features.flags.c_contiguous and data.test.features.flags.c_contiguous


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive(BATCHES)[:40_000], "truncated"),
        (gzip.compress(archive(BATCHES))[:-4], "truncated"),
        (archive({"data_batch_1.bin": batch(0, 10)[:-1]}), "whole number of images"),
        (archive({"data_batch_1.bin": b"\x0a" * 3073}), "label 10"),
        (archive({"data_batch_1": b"anything"}), "binary version"),
    ],
    ids=["cut", "cut gzip", "cut batch", "bad label", "python version"],
)
def test_bad_cifar(tmp_path, content, message):
    (tmp_path / "archive").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        load(tmp_path / "archive")


def test_a_folder_without_data(tmp_path):
    with pytest.raises(BadInput, match=r"neither images.*data.loader"):
        load(tmp_path)
