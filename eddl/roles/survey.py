"""Measure every node's link, which traffic through the leader alone cannot show."""

from collections.abc import Callable, Generator, Mapping, Sequence
from statistics import median

import numpy as np

from eddl.errors import EddlError
from eddl.policies.planner import Links
from eddl.roles.messages import Done, Fetch, Measure, Message, Padding
from eddl.roles.port import Port

# A node fetches from all others in its circle at once, so slow peers do not hide a fast link.
CIRCLE = 6
LEAST_BYTES = 100_000
CONTENDED = 1.4  # transfers that share a link take twice as long, and others no longer
DEADLINE_SECONDS = 120.0

Answers = dict[int, float]
# Yields a request for each of some ranks, and is sent their answers once all have come.
Inquiry = Generator[Mapping[int, Message], Answers, None]


class Prober:
    """Every rank's part in a survey."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._asker, self._peers, self._began = 0, 0, 0.0
        self._arrivals: list[float] = []

    def receive(self, source: int, message: Message) -> None:
        match message:
            case Measure():
                self._asker, self._peers = source, len(message.peers)
                self._began, self._arrivals = self._port.now(), []
                for peer in message.peers.tolist():
                    self._port.send(peer, Fetch(message.size // self._peers))
            case Fetch():
                self._port.send(source, Padding(np.zeros(message.size // 4, np.int32)))
            case Padding():
                self._arrivals.append(self._port.now() - self._began)
                if len(self._arrivals) == self._peers:
                    # The best rate at any arrival is this link's. A later one waited for a peer.
                    each = min(at / parts for parts, at in enumerate(self._arrivals, 1))
                    self._port.send(self._asker, Done(each * self._peers))


class Inquirer:
    """Runs the leader's inquiries, each step under a deadline."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self.grace_seconds = 0.0
        self._silent: set[int] = set()
        self._answers: Answers = {}
        self._proceed: Callable[[], None] = lambda: None

    def run(self, inquiry: Inquiry, answers: Answers | None = None) -> None:
        try:
            requests = next(inquiry) if answers is None else inquiry.send(answers)
        except StopIteration:
            return
        silent = self._silent = set(requests)
        self._answers = {}
        self._proceed = lambda: self.run(inquiry, self._answers)
        seconds = DEADLINE_SECONDS + self.grace_seconds
        self._port.after(seconds, lambda: _require_answered(silent, seconds))
        for rank, request in requests.items():
            self._port.send(rank, request)

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Done):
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
) -> Generator[Mapping[int, Message], Answers, Links]:
    size = max(LEAST_BYTES, model_bytes // 3)

    def fetch(peers: Mapping[int, Sequence[int]]) -> dict[int, Message]:
        return {rank: Measure(size, np.array(others, np.int32)) for rank, others in peers.items()}

    def slowed(seconds: Answers, pairs: Mapping[int, Sequence[int]]) -> bool:
        ratios = (seconds[a] / max(alone[a], alone[b], 1e-9) for a, (b,) in pairs.items())
        return median(ratios) > CONTENDED

    count = -(-len(ranks) // CIRCLE)
    circles = [ranks[first::count] for first in range(count)]
    alone: Answers = {}
    for turn in range(len(circles[0])):
        turns = {c[turn]: [*c[:turn], *c[turn + 1 :]] for c in circles if turn < len(c)}
        alone |= yield fetch(turns)

    by_rate = sorted(ranks, key=alone.__getitem__)
    partner = next(rank for rank in by_rate if rank != ranks[0])
    both_ways = {ranks[0]: [partner], partner: [ranks[0]]}
    half_duplex = slowed((yield fetch(both_ways)), both_ways)
    disjoint = {a: [b] for a, b in zip(by_rate[::2], by_rate[1::2], strict=False)}
    shared = slowed((yield fetch(disjoint)), disjoint)
    # On one channel, the circles took turns on it too.
    scale = model_bytes / size / (count if shared else 1)
    seconds = {rank: max(each * scale, 1e-9) for rank, each in alone.items()}
    return Links(seconds, half_duplex or shared, shared)
