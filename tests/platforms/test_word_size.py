"""Numbers past 2³¹. These can fail only on a 32-bit Python, as under `make test-i386`."""

import numpy as np
import pytest

from eddl.codecs.wire import DamagedFrame, WireFormat
from eddl.data.community import scaled
from eddl.protocols.jobs.messages import Padding


def test_large_groups_keep_their_proportions():
    assert scaled({"a": 300_000, "b": 100_000}, 200_000) == {"a": 150_000, "b": 50_000}


def test_a_frame_that_claims_billions_of_values_is_refused():
    wire = WireFormat([Padding])
    frame = wire.encode(Padding(1, np.zeros(4, np.int32)))
    frame[11:15] = 255  # the length, after the head, the id and the type
    with pytest.raises(DamagedFrame):
        wire.decode(frame)
