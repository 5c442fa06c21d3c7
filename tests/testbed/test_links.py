"""A busy machine only slows a transfer, so these bound rates from above and compare flows."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from launching import HANG_SECONDS

FRAMING = 1514 / 1448
SIZE = 500_000


def attempt(flows, changes=(), **net):
    nodes = 1 + max(max(sender, receiver) for sender, receiver, _ in flows)
    plan = json.dumps({"nodes": nodes, "net": net, "flows": flows, "changes": changes})
    command = [sys.executable, Path(__file__).with_name("traffic.py"), plan]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)


def send(flows, changes=(), **net):
    result = attempt(flows, changes, **net)
    assert (result.returncode, result.stderr) == (0, "")
    outcome = json.loads(result.stdout)
    return outcome["seconds"], outcome["counters"]


def wire_seconds(size, mbps):
    return size * 8 / mbps / 1e6


@pytest.mark.parametrize(
    "net",
    [{}, {"mbps": 100}, {"mbps": 100, "duplex": "half"}, {"mbps": 100, "medium": "shared"}],
    ids=str,
)
def test_counters_account_for_each_nodes_bytes(net):
    _, counters = send([(0, 1, 4 * SIZE), (2, 0, 2 * SIZE)], **net)
    for node, payloads in zip(counters, [(4, 2), (0, 4), (2, 0)], strict=True):
        for name, payload in zip(("sent_bytes", "received_bytes"), payloads, strict=True):
            # The rest is ACKs, and what TCP sends again when a busy host keeps one waiting.
            assert 0 < node[name] - payload * SIZE * FRAMING < 0.4 * SIZE
        assert node["dropped_packets"] == 0


@pytest.mark.parametrize("mbps", [10, 100, 1000])
def test_a_link_is_no_faster_than_its_rate(mbps):
    size = mbps * 30_000
    [seconds], _ = send([(0, 1, size)], mbps=mbps)
    assert seconds > wire_seconds(size, mbps)


@pytest.mark.parametrize(
    ("net", "flows"),
    [
        pytest.param({"mbps": [20, 1000, 1000]}, [(0, 1), (0, 2)], id="sending"),
        pytest.param({"mbps": [1000, 1000, 20]}, [(0, 2), (1, 2)], id="receiving"),
        pytest.param({"mbps": 20, "duplex": "half"}, [(0, 1), (2, 0)], id="half duplex"),
        pytest.param({"mbps": 20, "medium": "shared"}, [(0, 1), (2, 3)], id="shared medium"),
    ],
)
def test_flows_share_one_rate(net, flows):
    seconds, _ = send([(*pair, SIZE) for pair in flows], **net)
    assert max(seconds) > wire_seconds(2 * SIZE, 20)


@pytest.mark.parametrize(
    ("net", "flows"),
    [
        pytest.param({}, [(0, 1), (1, 0)], id="full duplex has a rate each way"),
        pytest.param({"duplex": "half"}, [(0, 1), (2, 3)], id="a switch keeps pairs apart"),
        pytest.param({"medium": "shared"}, [(0, 1)], id="a byte crosses the channel once"),
    ],
)
def test_nothing_is_charged_twice(net, flows):
    """The kernel moves the queued bytes at this low rate, however busy the processes are."""
    seconds, _ = send([(*pair, SIZE) for pair in flows], mbps=2, **net)
    assert max(seconds) < 1.9 * wire_seconds(SIZE, 2)


def test_sixteen_senders_lose_nothing_and_a_short_message_passes_them():
    flows = [(node, 0, SIZE) for node in range(1, 17)]
    seconds, counters = send([*flows, (17, 0, 100)], mbps=20, duplex="half")
    *bulk, short = seconds
    assert short < min(bulk) / 2
    assert min(bulk) > 0.6 * max(bulk)
    assert sum(node["dropped_packets"] for node in counters) == 0


@pytest.mark.parametrize("duplex", ["full", "half"])
def test_a_rate_changes_under_a_flow_and_on_one_node_only(duplex):
    flows = [(0, 1, 20 * SIZE), (2, 3, 2 * SIZE)]
    (raised, kept), _ = send(
        flows, [{"mbps": 1000, "rank": 0}], mbps=[4, 1000, 4, 1000], duplex=duplex
    )
    assert raised < wire_seconds(20 * SIZE, 4) / 2
    assert kept > wire_seconds(2 * SIZE, 4)


def test_forty_nodes_reach_each_other():
    flows = [(node, (node + 1) % 40, 1000) for node in range(40)]
    _, counters = send(flows, mbps=100)
    assert [node["received_bytes"] > 1000 for node in counters] == [True] * 40


@pytest.mark.parametrize("impairment", [{"latency_ms": 100}, {"loss": 0.1}], ids=str)
def test_latency_and_loss_are_applied_or_refused(impairment):
    result = attempt([(0, 1, SIZE)], mbps=100, **impairment)
    if result.returncode:
        assert (result.returncode, result.stdout) == (2, "")
        assert result.stderr.count("\n") == 1
        assert "kind is unknown" in result.stderr
        assert "modprobe sch_netem" in result.stderr
    elif "loss" in impairment:
        assert json.loads(result.stdout)["counters"][0]["dropped_packets"] > 0
    else:
        assert json.loads(result.stdout)["seconds"][0] > 0.1
