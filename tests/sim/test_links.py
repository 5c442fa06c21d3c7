from types import SimpleNamespace

import pytest
from bench import PERNET_BYTES, Bench
from hypothesis import given
from hypothesis import strategies as st

from eddl.config.net import NetSettings, RateChange
from eddl.node.port import Outbox
from eddl.runtimes.clock import Clock
from eddl.runtimes.sim.network import WIRE_BYTES_PER_BYTE, Network

SECOND_AT_100 = round(100e6 / 8 / WIRE_BYTES_PER_BYTE)


def arrivals(flows, change=None, **settings):
    clock, times = Clock(), {}
    network = Network(NetSettings(**{"mbps": 100, **settings}), 4, clock)
    for index, (source, target, seconds) in enumerate(flows):
        size = round(seconds * SECOND_AT_100)
        network.transfer(source, target, size, lambda i=index: times.update({i: clock.now}))
    if change:
        clock.after(change.at, lambda: network.set_rate(change))
    clock.run(lambda: len(times) == len(flows))
    return [times[index] for index in range(len(flows))]


@pytest.mark.parametrize(
    ("flows", "settings", "expected"),
    [
        ([(0, 1, 1), (1, 0, 1)], {}, [1, 1]),
        ([(0, 1, 1), (1, 0, 1)], {"duplex": "half"}, [2, 2]),
        ([(0, 1, 1), (2, 3, 1)], {"duplex": "half"}, [1, 1]),
        ([(0, 1, 1), (2, 3, 1)], {"medium": "shared"}, [2, 2]),
        ([(1, 0, 1), (2, 0, 3)], {}, [2, 4]),
        # What a slow sender cannot use goes to the other.
        ([(1, 0, 1), (2, 0, 0.9)], {"mbps": [100, 10, 100, 100]}, [10, 1]),
        ([(0, 1, 1)], {"latency_ms": 250}, [1.25]),
        ([(0, 1, 1)], {"mbps": None, "latency_ms": 250}, [0.25]),
        ([(0, 1, 1)], {"change": RateChange(0.5, 10, rank=1)}, [5.5]),
        ([(0, 1, 1)], {"change": RateChange(0.5, 10, rank=2)}, [1]),
    ],
)
def test_worked_examples(flows, settings, expected):
    assert arrivals(flows, **settings) == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(2, 3), st.floats(0.001, 5)), min_size=1))
def test_a_shared_channel_is_never_idle_or_overbooked(flows):
    total = sum(seconds for _, _, seconds in flows)
    assert max(arrivals(flows, medium="shared")) == pytest.approx(total, rel=1e-3)


def test_one_workers_compute_overlaps_anothers_transfer():
    transfer = PERNET_BYTES / SECOND_AT_100
    bench = Bench(4 * 128, workers=4, batch_size=128, epochs=1, net={"mbps": 100}).run()
    assert bench.clock.now == pytest.approx(4 * transfer + 1 + transfer, rel=0.01)


def test_concurrent_sends_keep_the_workers_in_lockstep():
    transfer, net = PERNET_BYTES / SECOND_AT_100, {"mbps": 100, "sends": "concurrent"}
    bench = Bench(4 * 128, workers=4, batch_size=128, epochs=1, net=net).run()
    assert bench.clock.now == pytest.approx(4 * transfer + 1 + 4 * transfer, rel=0.01)


def test_an_outbox_passes_over_a_stalled_receiver_but_keeps_its_order():
    clock, sent = Clock(), []
    port = SimpleNamespace(now=lambda: clock.now, after=clock.after)
    outbox = Outbox(port, lambda to, message: sent.append(message))
    for to, message in [(1, "first"), (1, "second"), (2, "third")]:
        outbox.put(to, message, 1_000_000)
    outbox.put(3, "small", 10)
    assert sent == ["first", "small"]
    clock.run(lambda: len(sent) == 3)
    assert sent[-1] == "third"
    outbox.receipt(1)
    assert len(sent) == 3
    outbox.receipt(2)
    assert sent[-1] == "second"
