from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from eddl.codecs.wire import DamagedFrame
from eddl.roles.messages import WIRE, Job, Message, Update

NUMBERS = {bool: st.booleans(), int: st.integers(-(2**63), 2**63 - 1), float: st.floats()}


def message_of(kind):
    values = {
        field.name: NUMBERS[field.type]
        if field.type in NUMBERS
        else arrays(field.metadata["dtype"], st.integers(0, 9))
        for field in fields(kind)
    }
    return st.builds(kind, **values)


messages = st.sampled_from(Message.__args__).flatmap(message_of)


@given(messages)
def test_round_trip(message):
    frame = WIRE.encode(message)
    decoded = WIRE.decode(frame)
    assert len(frame) == WIRE.size(message)
    assert type(decoded) is type(message)
    for field in fields(message):
        np.testing.assert_array_equal(getattr(decoded, field.name), getattr(message, field.name))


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
    assert WIRE.size(decoded) == len(frame)


def test_another_version_is_named():
    frame = WIRE.encode(Update.of(0, [], np.zeros(1, np.float32)))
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
