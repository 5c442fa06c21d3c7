import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddl.node.ledger import Ledger, entries_of


@given(st.integers(1, 9), st.integers(1, 4), st.data())
def test_remaining_is_the_complement_of_applied(rows, epochs, data):
    done = data.draw(st.lists(st.integers(0, rows * epochs - 1), unique=True))
    ledger = Ledger(rows, epochs, [range(p, p + 1) for p in done])
    remaining = list(ledger.remaining())
    assert [p for span in remaining for p in span] == sorted(set(range(rows * epochs)) - set(done))
    assert ledger.complete == (len(done) == rows * epochs)


@pytest.mark.parametrize("again", [range(4, 8), range(7, 9), range(2, 5), range(0, 10)])
def test_nothing_is_applied_twice(again):
    with pytest.raises(AssertionError, match="twice"):
        Ledger(10, 1, [range(4, 8), again])


def test_each_epoch_is_another_permutation():
    first, second = (entries_of(range(50 * e, 50 * e + 50), 1, 50) for e in (0, 1))
    assert sorted(first) == sorted(second) == list(range(50))
    assert not np.array_equal(first, second)
    assert list(entries_of(range(45, 60), 1, 50)) == [*first[45:], *second[:10]]
