"""Which device should lead, from the hardware and load that each reports."""

from collections.abc import Mapping
from typing import NamedTuple

CLEARLY_MORE = 1.5
FIRST_POLLS = 3


class Resources(NamedTuple):
    speed: float
    load: float
    mbps: float  # 0 if unknown


class Election:
    def __init__(self) -> None:
        self._streak, self._needed = 0, FIRST_POLLS

    def poll(self, leader: int, devices: Mapping[int, Resources]) -> int:
        """A move takes several polls in a row, and twice as many after each move."""
        best = challenger(leader, devices)
        self._streak = self._streak + 1 if best != leader else 0
        if self._streak < self._needed:
            return leader
        self._streak, self._needed = 0, 2 * self._needed
        return best


def challenger(leader: int, devices: Mapping[int, Resources]) -> int:
    """The device with clearly the most to spare, or else the leader.

    The leader's link is the cluster's bottleneck, so a slower one is never worth it.
    """
    known = all(device.mbps for device in devices.values())
    links = {rank: device.mbps if known else 1.0 for rank, device in devices.items()}
    spare = {
        rank: device.speed * (1 - device.load) * links[rank]
        for rank, device in devices.items()
        if links[rank] >= links[leader]
    }
    best = max(sorted(spare), key=spare.__getitem__)
    return best if spare[best] > CLEARLY_MORE * spare[leader] else leader
