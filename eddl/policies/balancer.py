"""What share of its data each platform trains next (Han et al., TPDS 2021, Algorithm 1)."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Capacity(NamedTuple):
    rows: int
    throughput: float  # predicted samples a second, or 0 for one that is lost


def kept_ratios(
    platforms: Sequence[Capacity], least: float, most_failed: float
) -> list[float] | None:
    """All then take as long as the quickest. None if too many have failed."""
    seconds = [
        each.rows / each.throughput if each.throughput >= max(least, 1e-300) else None
        for each in platforms
    ]
    sound = [each for each in seconds if each is not None]
    if not sound or (len(seconds) - len(sound)) / len(seconds) > most_failed:
        return None
    return [0.0 if each is None else min(sound) / each for each in seconds]


def quotas(
    nodes: Mapping[int, Capacity], groups: Sequence[Sequence[int]], least: float, most_failed: float
) -> dict[int, int] | None:
    """Each node's entries. A platform's throughput is its nodes' sum, and they share by theirs."""
    grouped = {rank for group in groups for rank in group}
    members = [[rank for rank in group if rank in nodes] for group in groups]
    members = [*filter(None, members), *([rank] for rank in nodes if rank not in grouped)]
    platforms = [
        Capacity(sum(nodes[rank].rows for rank in own), sum(nodes[rank].throughput for rank in own))
        for own in members
    ]
    if (ratios := kept_ratios(platforms, least, most_failed)) is None:
        return None
    shares: dict[int, int] = {}
    for own, platform, ratio in zip(members, platforms, ratios, strict=True):
        seconds = ratio and ratio * platform.rows / platform.throughput
        shares |= {
            rank: min(nodes[rank].rows, round(seconds * nodes[rank].throughput)) for rank in own
        }
    return shares
