"""Change and read the links of the testbed that this process is in."""

import json
from typing import Any

from eddl.cluster import shaping
from eddl.cluster.testbed.iproute import batch
from eddl.cluster.testbed.nodes import INTERFACE, SWITCH, name_of
from eddl.cluster.testbed.wiring import port_of, queues_of
from eddl.config import Config
from eddl.config.net import RateChange


class Links:
    def __init__(self, config: Config) -> None:
        self._net = config.net
        self._nodes = range(config.schedule().last_rank + 1)

    def set_rate(self, change: RateChange) -> None:
        nodes = self._nodes if change.rank is None else [change.rank]
        devices = {device for node in nodes for device in queues_of(self._net, node)}
        batch("tc", SWITCH, (shaping.set_rate(device, change.mbps) for device in devices))

    def counters(self) -> list[dict[str, int]]:
        """Bytes are of whole Ethernet frames. A shared channel's drops count as node 0's."""
        switch = _root_queues(SWITCH)
        unclaimed_drops = {device: queue["drops"] for device, queue in switch.items()}
        counters = []
        for node in self._nodes:
            sent, received = _root_queues(name_of(node))[INTERFACE], switch[port_of(node)]
            devices = (port_of(node), *queues_of(self._net, node))
            drops = sum(unclaimed_drops.pop(device, 0) for device in devices)
            counters.append(
                {
                    "sent_bytes": sent["bytes"],
                    "received_bytes": received["bytes"],
                    "dropped_packets": sent["drops"] + drops,
                }
            )
        return counters


def _root_queues(namespace: str) -> dict[str, dict[str, Any]]:
    queues = json.loads(batch("tc", namespace, ["qdisc show"], "-statistics", "-json"))
    return {queue["dev"]: queue for queue in queues if queue.get("root")}
