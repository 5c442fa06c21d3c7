"""A device's own work: sysbench on its core and its memory, and iperf3 on its link."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from eddl.errors import EddlError


class Workload(NamedTuple):
    command: str  # with {seconds} and {peer} to fill in
    unit: str
    parse: Callable[[str], float]

    def rate(self, output: str) -> float:
        try:
            if (rate := self.parse(output)) > 0:
                return rate
        except (ValueError, LookupError):
            pass
        said = " ".join(output.split())[-200:]
        raise EddlError(f"{self.command.split()[0]} reported no rate. Its last words: {said}")


WORKLOADS = {
    "cpu": Workload(
        "sysbench cpu --threads=1 --time={seconds} run",
        "events/s",
        lambda output: float(re.findall(r"events per second:\s*([\d.]+)", output)[0]),
    ),
    # The default block, 1 KiB, never leaves the cache, and the default total ends the test early.
    "memory": Workload(
        "sysbench memory --threads=1 --time={seconds} "
        "--memory-block-size=64M --memory-total-size=0 run",
        "MiB/s",
        lambda output: float(re.findall(r"\(([\d.]+) MiB/sec\)", output)[0]),
    ),
    # The sender's own count includes what is still in its socket.
    "network": Workload(
        "iperf3 --client {peer} --time {seconds} --interval 0 --json",
        "Mbps",
        lambda output: json.loads(output)["end"]["sum_received"]["bits_per_second"] / 1e6,
    ),
}
