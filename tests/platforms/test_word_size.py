"""Numbers past 2³¹. Most of these can fail only on a 32-bit Python, as under `make test-i386`."""

import h5py
import numpy as np
import pytest

from eddl.codecs.wire import DamagedFrame
from eddl.data import Entries
from eddl.data.scenarios import scaled
from eddl.data.schema import Schema
from eddl.roles.messages import WIRE, Padding


def test_a_batch_may_be_named_by_64_bit_indexes():
    entries = Entries(np.arange(4, dtype=np.uint8)[:, None], np.zeros(4, np.int32))
    batch = Schema((1,), ("x",), "y", ("a",)).inputs(entries, np.array([3, 1], np.int64))
    assert batch.tolist() == [[3], [1]]


def test_large_groups_keep_their_proportions():
    assert scaled({"a": 300_000, "b": 100_000}, 200_000) == {"a": 150_000, "b": 50_000}


def test_a_frame_that_claims_billions_of_values_is_refused():
    frame = WIRE.encode(Padding(1, np.zeros(4, np.int32)))
    frame[11:15] = 255  # the length, after the head, the id and the type
    with pytest.raises(DamagedFrame):
        WIRE.decode(frame)


@pytest.mark.parametrize("side", [2**16, 2**32])
def test_an_hdf5_file_whose_size_wraps_around_is_past_the_limit(eddl, side):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("X", (side, side), np.uint8, chunks=(1, 1))
    assert "limit of 2,000,000,000 bytes" in eddl.refuses("data", "inspect", "huge.h5")
