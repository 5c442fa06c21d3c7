"""Measure every node's link, which traffic through the leader alone cannot show."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from eddl.errors import EddlError
from eddl.node.membership import Membership
from eddl.node.messages import Message
from eddl.node.node import Node
from eddl.protocols.jobs.messages import Done, Fetch, Measure, Padding, Regroup
from eddl.protocols.jobs.planner import Links

# A node fetches from all others in its circle at once, so slow peers do not hide a fast link.
CIRCLE = 6
LEAST_BYTES = 100_000
CONTENDED = 1.4  # transfers that share a link take twice as long, and others no longer
DEADLINE_SECONDS = 120.0

Answers = dict[int, float]
# Yields a request for each of some ranks, and is sent their answers once all have come.
Dialogue = Generator[Mapping[int, Measure | Regroup], Answers, None]


class Prober:
    """The role by which every rank takes part in a survey."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._id, self._asker, self._peers, self._began = -1, 0, 0, 0.0
        self._arrivals: list[float] = []

    def receive(self, source: int, message: Message) -> None:
        match message:
            case Measure() if message.id > self._id:
                self._id, self._asker, self._peers = message.id, source, len(message.peers)
                self._began, self._arrivals = self._node.now(), []
                for peer in message.peers.tolist():
                    self._node.send(peer, Fetch(message.id, message.size // self._peers))
            case Fetch():
                self._node.send(source, Padding(message.id, np.zeros(message.size // 4, np.int32)))
            case Padding() if message.id == self._id:
                self._arrivals.append(self._node.now() - self._began)
                if len(self._arrivals) == self._peers:
                    # The best rate at any arrival is this link's. A later one waited for a peer.
                    each = min(at / parts for parts, at in enumerate(self._arrivals, 1))
                    self._node.send(self._asker, Done(self._id, each * self._peers))


class Requests:
    """A leader's dialogues with many ranks, each step under a deadline."""

    def __init__(self, node: Node, membership: Membership, ids: Iterator[int]) -> None:
        self.grace_seconds = 0.0
        self._node = node
        self._membership = membership
        self._ids = ids
        self._id = -1
        self._silent: set[int] = set()
        self._answers: Answers = {}
        self._proceed: Callable[[], None] = lambda: None

    @property
    def is_waiting(self) -> bool:
        return bool(self._silent)

    def run(self, dialogue: Dialogue, answers: Answers | None = None) -> None:
        try:
            requests = next(dialogue) if answers is None else dialogue.send(answers)
        except StopIteration:
            return
        silent = self._silent = set(requests)
        self._id, self._answers = next(self._ids), {}
        self._proceed = lambda: self.run(dialogue, self._answers)
        seconds = DEADLINE_SECONDS + self.grace_seconds
        self._node.after(seconds, lambda: self._expire(silent, seconds))
        # A rank may be waiting for any other, so all are called.
        self._membership.keep_calling(self._membership.present, lambda: bool(silent))
        for rank, request in requests.items():
            self._node.send(rank, replace(request, id=self._id))

    def _expire(self, silent: set[int], seconds: float) -> None:
        if silent:
            self._membership.lose_the_silent()  # which abandons the dialogue
        _require_answered(silent, seconds)

    def abandon(self) -> None:
        self._silent.clear()

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Done) and message.id == self._id and source in self._silent:
            self._silent.remove(source)
            self._answers[source] = message.seconds
            if not self._silent:
                self._proceed()


def _require_answered(silent: set[int], seconds: float) -> None:
    if silent:
        raise EddlError(
            f"Ranks {sorted(silent)} did not answer the leader within {seconds:.0f} s. Check "
            "that the workers can reach each other, then continue with resume=true."
        )


def survey(
    ranks: Sequence[int], model_bytes: int
) -> Generator[Mapping[int, Measure], Answers, Links]:
    """`ranks` starts with the leader, which is 0 in the result, as in a tree."""
    size = max(LEAST_BYTES, model_bytes // 3)

    def fetch(peers: Mapping[int, Sequence[int]]) -> dict[int, Measure]:
        return {rank: Measure(0, size, np.array(each, np.int32)) for rank, each in peers.items()}

    def slowed(seconds: Answers, pairs: Mapping[int, Sequence[int]]) -> bool:
        ratios = (seconds[a] / max(alone[a], alone[b], 1e-9) for a, (b,) in pairs.items())
        return median(ratios) > CONTENDED

    def in_turns(*circles: Sequence[int]) -> Generator[Mapping[int, Measure], Answers, Answers]:
        seconds: Answers = {}
        for turn in range(len(circles[0])):
            turns = {c[turn]: [*c[:turn], *c[turn + 1 :]] for c in circles if turn < len(c)}
            seconds |= yield fetch(turns)
        return seconds

    count = -(-len(ranks) // CIRCLE)
    alone = in_circles = yield from in_turns(*(ranks[first::count] for first in range(count)))
    by_rate = sorted(ranks, key=alone.__getitem__)
    if len(ranks) > 3 and alone[by_rate[-1]] > CONTENDED * alone[by_rate[0]]:
        # Slow peers hid a part of the fastest links, and the test of duplex needs their whole rate.
        alone = alone | (yield from in_turns(by_rate[:3]))
        by_rate[:3] = sorted(by_rate[:3], key=alone.__getitem__)
    # The slowest of these takes from one and gives to another. With the same peer both ways, MPI's
    # handshake would queue behind the data, and any link could seem half duplex.
    *faster, slowest = by_rate[:3]
    both_ways = {slowest: [faster[0]], faster[-1]: [slowest]}
    half_duplex = slowed((yield fetch(both_ways)), both_ways)
    disjoint = {a: [b] for a, b in zip(by_rate[::2], by_rate[1::2], strict=False)}
    shared = slowed((yield fetch(disjoint)), disjoint)
    # On one channel, the circles took turns on it too.
    measured = in_circles if shared else alone
    scale = model_bytes / size / (count if shared else 1)
    seconds = {rank: max(each * scale, 1e-9) for rank, each in measured.items()}
    seconds[0] = seconds.pop(ranks[0])
    return Links(seconds, half_duplex or shared, shared)
