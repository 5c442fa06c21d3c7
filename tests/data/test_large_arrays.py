"""A large file of arrays is read whole and right, without being held twice."""

import tracemalloc

import h5py
import numpy as np
import pytest

from eddl.data import DataSettings
from eddl.data.load import load_dataset
from eddl.data.splits import stratified_rows
from eddl.errors import BadInput

ROWS = 6000
KINDS = {
    "table": ((400,), "float32"),
    "signals": ((128, 3), "float32"),
    "images": ((32, 16, 3), "uint8"),
}


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("eddl.data.table.blocks.BLOCK_CELLS", 40_000)
    monkeypatch.setattr("eddl.data.dataset._BLOCK_VALUES", 40_000)
    monkeypatch.setattr("eddl.data.scaling._TENSOR_VALUES", 40_000)
    monkeypatch.setattr("eddl.data.doubts._SAMPLE_CELLS", 40_000)


def made(kind, rows=ROWS):
    shape, dtype = KINDS[kind]
    random = np.random.default_rng(0)
    low = 0 if dtype == "uint8" else -255
    return random.uniform(low, 255, (rows, *shape)).astype(dtype), random.integers(3, size=rows)


def load(path):
    return load_dataset(DataSettings("file", str(path)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("save", "is_split"), [(np.savez, False), (np.savez_compressed, True), (hdf5, True)]
)
def test_it_is_held_once(tmp_path, kind, save, is_split):
    (x, y), path, settings = made(kind), tmp_path / "data.npz", DataSettings()
    train, test = stratified_rows(y, settings.test_fraction, settings.seed)
    parts = {"x_train": x[train], "y_train": y[train], "x_test": x[test], "y_test": y[test]}
    save(path, **(parts if is_split else {"x": x, "y": y}))
    np.savez(tmp_path / "first.npz", *made(kind, 50))
    load(tmp_path / "first.npz")  # for what is imported on the way

    tracemalloc.start()
    try:
        dataset = load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * x.nbytes
    stored = x.transpose(0, 3, 1, 2) if kind == "images" else x
    for entries, rows in (dataset.train, train), (dataset.test, test):
        assert np.array_equal(entries.features, stored[rows])
        assert np.array_equal(entries.labels, y[rows])


@pytest.mark.parametrize("kind", KINDS)
def test_a_flipped_bit_far_into_an_archive_is_found(tmp_path, kind):
    np.savez(path := tmp_path / "data.npz", *made(kind))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(BadInput, match=r"truncated or damaged \(Bad CRC"):
        load(path)


def test_arrays_in_fortrans_order_or_big_endian_give_the_same(tmp_path):
    x, y = made("table", 500)
    for name, values in {"c": x, "f": np.asfortranarray(x), "big": x.astype(">f4")}.items():
        np.savez(tmp_path / f"{name}.npz", x=values, y=y)
    assert len({load(path).fingerprint() for path in tmp_path.iterdir()}) == 1
