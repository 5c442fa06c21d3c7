"""Play an async level forward on paper.

Near saturation, transfers collide and members fall into convoys. That costs up to a quarter of
the throughput, and how much depends on the members' exact cycles, so no formula predicts it.
"""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

CYCLES = 24  # of each member, on average. The first third is for settling.


class Member(NamedTuple):
    batches: int  # in each of its jobs
    busy_seconds: float  # from having a job to having its update
    hop_seconds: float  # for one model between it and the leader, on idle links


def rehearse(members: Sequence[Member], link_seconds: float, half_duplex: bool) -> float:
    """Batches a second, when a model takes `link_seconds` on the leader's link."""
    queue = deque(range(len(members)))
    download: dict[int, float] = {}  # member → the share of a model still to go
    uploads: dict[int, float] = {}
    busy: dict[int, float] = {}  # member → the seconds still to go
    now, ended = 0.0, list[tuple[float, int]]()
    while len(ended) < CYCLES * len(members):
        if queue and not download:
            download[queue.popleft()] = 1.0
        speeds = dict.fromkeys(busy, 1.0)
        for flows in [download | uploads] if half_duplex else [download, uploads]:
            spare = 1 / link_seconds
            slowest_first = sorted(flows, key=lambda member: -members[member].hop_seconds)
            for done, member in enumerate(slowest_first):
                speeds[member] = min(1 / members[member].hop_seconds, spare / (len(flows) - done))
                spare -= speeds[member]
        left = download | busy | uploads
        step = min((left[member] / speeds[member] for member in left), default=inf)
        now += step
        for member in left:
            stage = download if member in download else busy if member in busy else uploads
            stage[member] -= step * speeds[member]
            if stage[member] > 1e-9:
                continue
            del stage[member]
            if stage is download:
                busy[member] = members[member].busy_seconds
            elif stage is busy:
                uploads[member] = 1.0
            else:
                queue.append(member)
                ended.append((now, members[member].batches))
    settled = ended[len(ended) // 3 :]
    return sum(batches for _, batches in settled[1:]) / (now - settled[0][0])
