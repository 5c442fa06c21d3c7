from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from eddl.codecs.wire import DamagedFrame, Doubles, Frame, Indexes, WireFormat
from eddl.nn import Vector
from eddl.node.messages import COMMON_MESSAGES
from eddl.parts import Arrays
from eddl.protocols.gossip.peer import Gossip
from eddl.protocols.jobs.coordinator import Jobs
from eddl.protocols.jobs.messages import Job, Result
from eddl.protocols.tau.coordinator import AdaptiveTau

NUMBERS = {bool: st.booleans(), int: st.integers(-(2**63), 2**63 - 1), float: st.floats()}


KINDS = [*COMMON_MESSAGES, *Jobs.messages, *AdaptiveTau.messages, *Gossip.messages]
WIRE = WireFormat(KINDS)
NAMED = arrays(st.sampled_from(["<f4", "<i8", "?"]), array_shapes(min_dims=0, min_side=0))
VALUES = (
    NUMBERS
    | {Arrays: st.dictionaries(st.text(max_size=3), NAMED, max_size=2)}
    | {
        kind: arrays(code, st.integers(0, 9))
        for kind, code in {Vector: "<f4", Indexes: "<i4", Doubles: "<f8", Frame: "u1"}.items()
    }
)


def message_of(kind):
    return st.builds(kind, **{field.name: VALUES[field.type] for field in fields(kind)})


messages = st.sampled_from(KINDS).flatmap(message_of)


@given(messages)
def test_round_trip(message):
    frame = WIRE.encode(message)
    decoded = WIRE.decode(frame)
    assert len(frame) == WIRE.size(message)
    assert type(decoded) is type(message)
    for field in fields(message):
        np.testing.assert_equal(getattr(decoded, field.name), getattr(message, field.name))


@given(messages, st.data())
def test_a_cut_or_padded_frame_is_refused(message, data):
    frame = WIRE.encode(message)
    with pytest.raises(DamagedFrame):
        WIRE.decode(frame[: data.draw(st.integers(0, len(frame) - 1))])
    with pytest.raises(DamagedFrame):
        WIRE.decode(np.append(frame, np.uint8(0)))


@given(messages, st.data())
def test_a_changed_byte_gives_a_message_of_that_size_or_is_refused(message, data):
    frame = WIRE.encode(message)
    frame[data.draw(st.integers(0, len(frame) - 1))] = data.draw(st.integers(0, 255))
    try:
        decoded = WIRE.decode(frame)
    except DamagedFrame:
        return
    # Optional fields, and arrays of zeros, take no room when they are encoded again.
    is_plain = not any(each.metadata or each.type == Arrays for each in fields(decoded))
    assert WIRE.size(decoded) == len(frame) or not is_plain


def test_another_version_is_named():
    frame = WIRE.encode(Result.of(0, [], np.zeros(1, np.float32), {}))
    frame[0] = 9
    with pytest.raises(DamagedFrame, match="wire format 9"):
        WIRE.decode(frame)


def test_weights_arrive_aligned_and_uncopied():
    frame = WIRE.encode(
        Job(0, True, False, np.arange(3, dtype=np.int32), np.ones(1000, np.float32))
    )
    weights = WIRE.decode(frame).weights
    assert np.shares_memory(weights, frame)
    assert weights.ctypes.data % 16 == 0
    assert not weights.flags.writeable
