"""Predict a topology's throughput from measured links and speeds, and search for the best."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, log, nan
from statistics import harmonic_mean
from typing import NamedTuple

from eddl.algorithms.saturation import Reading
from eddl.algorithms.topology import Tree, even_tree, flat

AS_GOOD = 0.97  # within this share of the best, the simpler topology wins
INNER_FANS = (2, 3, 4, 6, 8, 12)
SHORTLIST = 24
REHEARSED_MEMBERS = 64


CYCLES = 24  # of each member, on average. The first third is for settling.


class Cycle(NamedTuple):
    """What one member of an async level goes through for each job."""

    batches: int  # in each of its jobs
    busy_seconds: float  # from having a job to having its update
    hop_seconds: float  # for one model between it and the leader, on idle links


def rehearse(members: Sequence[Cycle], link_seconds: float, half_duplex: bool) -> float:
    """Batches a second of an async level, when a model takes `link_seconds` on the leader's link.

    Near saturation, transfers collide and members fall into convoys. That costs up to a quarter of
    the throughput, by the members' exact cycles, so it is played through, not calculated.
    """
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


@dataclass(frozen=True)
class Links:
    """The cluster's links, as a survey has measured them."""

    model_seconds: Mapping[int, float]  # rank → time for one model to cross its link
    half_duplex: bool
    shared: bool  # all transfers cross one channel
    update_seconds: float = 0.0  # to aggregate one update. Sub-leaders are taken to be as fast.


class Planner:
    """A model of each topology's throughput, for given links and speeds."""

    def __init__(self, links: Links, batch_seconds: Mapping[int, float], in_rounds: bool) -> None:
        """`in_rounds` says whether the top level is synchronous. Groups are taken to be."""
        self._links = links
        self._link = links.model_seconds
        self._batch_seconds = batch_seconds
        self._in_rounds = in_rounds
        self._directions = 2 if links.half_duplex else 1

    def best(self) -> Tree:
        """Ceilings are cheap, so they choose which candidates are worth a rehearsal."""
        candidates = list(dict.fromkeys(self._candidates()))
        ceilings = sorted(enumerate(map(self._ceiling, candidates)), key=lambda each: -each[1])
        scores = {0: self.batches_per_second(candidates[0])}
        for index, ceiling in ceilings[:SHORTLIST]:
            if ceiling >= AS_GOOD * max(scores.values()):
                scores[index] = self.batches_per_second(candidates[index])
        good = AS_GOOD * max(scores.values())
        return candidates[min(index for index, score in scores.items() if score >= good)]

    def batches_per_second(self, root: Tree) -> float:
        if self._in_rounds or self._links.shared or len(root.children) > REHEARSED_MEMBERS:
            return self._ceiling(root)
        rehearsed = rehearse(self._members(root), self._link[root.rank], self._links.half_duplex)
        return min(rehearsed, self._ceiling(root))

    def flat_reading(self) -> Reading:
        """What the leader would read if the cluster were flat."""
        workers = len(self._batch_seconds)
        rate = self._ceiling(flat(list(self._batch_seconds)))
        compute = (max if self._in_rounds else harmonic_mean)(self._batch_seconds.values())
        return Reading(workers, compute, workers / rate - compute, samples_per_second=nan)

    def _ceiling(self, root: Tree) -> float:
        """The throughput if no transfers collided."""
        workers = len(root.ranks) - 1
        rate = workers / self._round_seconds(root) if self._in_rounds else self._async_rate(root)
        if self._links.shared:
            # Each worker's batch costs the channel one exchange, whoever its leader is.
            return min(rate, 1 / (2 * min(self._link.values())))
        return rate

    def _members(self, root: Tree) -> list[Cycle]:
        return [
            Cycle(len(child.ranks), self._round_seconds(child), self._hop_seconds(root, child))
            for child in root.children
        ]

    def _hop_seconds(self, parent: Tree, child: Tree) -> float:
        return max(self._link[parent.rank], self._link[child.rank])

    def _round_seconds(self, node: Tree) -> float:
        """From having the parameters to having every update, sending one model at a time."""
        sent, ready = 0.0, []
        for child in node.children:
            hop = self._hop_seconds(node, child)
            sent += hop
            ready.append((sent + self._round_seconds(child), hop))
        # Uploads queue for the node's link. Under half duplex the downloads used it too.
        link, done = self._link[node.rank], 0.0
        for at, hop in sorted(ready):
            done = max(done + max(link, self._links.update_seconds), at + hop)
        done += self._links.update_seconds * bool(ready)
        carried = self._directions * link * len(ready)
        return max(done, carried, self._batch_seconds.get(node.rank, 0.0))

    def _async_rate(self, root: Tree) -> float:
        """Every child cycles freely, plus the common wait that keeps the leader's link ≤ 100%."""
        link = max(self._directions * self._link[root.rank], self._links.update_seconds)
        children = [(n, busy + 2 * hop, max(hop, link)) for n, busy, hop in self._members(root)]
        low, high = 0.0, sum(demand for _, _, demand in children)
        for _ in range(20):
            wait = (low + high) / 2
            if sum(demand / (cycle + wait) for _, cycle, demand in children) > 1:
                low = wait
            else:
                high = wait
        return sum(batches / (cycle + high) for batches, cycle, _ in children)

    def _candidates(self) -> Iterator[Tree]:
        """Simplest first: flat, then two levels with the most groups, then deeper trees."""
        workers = sorted(self._batch_seconds, key=self._link.__getitem__)
        yield flat(sorted(workers))
        if self._links.shared:
            return
        counts = _group_counts(len(workers))
        for groups in counts:
            for by_link in (False, True):
                teams = self._teams(workers, groups, by_link)
                yield Tree(0, tuple(even_tree(team, []) for team in teams))
            if 2 * groups > len(workers):
                yield self._pairs(workers, len(workers) - groups)
        for fan in reversed(INNER_FANS):
            for groups in counts:
                size = len(workers) / groups
                if size > 2 * fan:
                    teams = self._teams(workers, groups, by_link=False)
                    for depth in range(1, ceil(log(size, fan))):
                        yield Tree(0, tuple(self._deep(team, [fan] * depth) for team in teams))

    def _teams(self, workers: Sequence[int], groups: int, by_link: bool) -> list[list[int]]:
        """The best-connected workers lead. A team waits for its slowest, so like goes with like."""
        heads = workers[:groups]
        rest = sorted(workers[groups:], key=lambda w: self._batch_seconds[w] + 2 * self._link[w])
        weights = [1 / self._link[head] if by_link else 1 for head in heads]
        teams, taken, weight, total = [], 0, 0.0, sum(weights)
        for head, share in zip(heads, weights, strict=True):
            weight += share
            stop = round(len(rest) * weight / total)
            teams.append([head, *reversed(rest[taken:stop])])  # the slowest is served first
            taken = stop
        return teams

    def _pairs(self, workers: Sequence[int], pairs: int) -> Tree:
        """The best-connected workers pair up among themselves, and the others stay alone."""
        teams = [workers[head : 2 * pairs : pairs] for head in range(pairs)]
        return Tree(0, (*(even_tree(team, []) for team in teams), *map(Tree, workers[2 * pairs :])))

    def _deep(self, team: Sequence[int], fans: Sequence[int]) -> Tree:
        """An even tree whose upper places go to the best-connected ranks."""
        shape = even_tree(range(len(team)), fans)
        places = sorted(shape.nodes(), key=lambda node: -len(node.ranks))
        ranks = sorted(team, key=self._link.__getitem__)
        rank_at = {place.rank: rank for place, rank in zip(places, ranks, strict=True)}
        return Tree.from_edges([rank_at[place] for place in shape.edges()], ranks[0])


def _group_counts(workers: int) -> list[int]:
    """Every count up to 32, and steps of a tenth above that, largest first."""
    counts, count = [], 1
    while count < workers:
        counts.append(count)
        count = count + 1 if count < 32 else round(count * 1.1)
    return counts[::-1]
