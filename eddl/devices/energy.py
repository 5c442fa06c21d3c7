"""A cluster's modelled energy: every board idles all the time, and is loaded while it works.

That overstates a leader that loads only one core. Switches and access points are left out.
"""

from collections.abc import Mapping

from eddl.config import Config


def cluster_watts(config: Config, busy_shares: Mapping[int, float]) -> float | None:
    """The mean over a run, from each rank's share of it at work, if all devices give watts."""
    total = 0.0
    for rank, share in busy_shares.items():
        device = config.device.of(rank)
        if not (device.idle_watts and device.loaded_watts):
            return None
        total += device.idle_watts + share * (device.loaded_watts - device.idle_watts)
    return total
