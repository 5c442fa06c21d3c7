"""Parts as a user would write them, sound and unsound."""

import os

import numpy as np

from eddl.plugins import (
    Aggregator,
    Codec,
    Coordinator,
    LocalRule,
    Optimizer,
    OuterOptimizer,
    Protocol,
    Selector,
)


class Mean(Aggregator):
    def combine(self, weights, updates):
        return np.average([u.values for u in updates], 0, [u.samples for u in updates])


class Buffered(Aggregator):
    """It notes who was combined, and from which weights they had started."""

    def __init__(self, size=3):
        self.buffer, self.seen = size, []

    def combine(self, weights, updates):
        self.seen += [[len(updates), u.worker, u.staleness] for u in updates]
        return weights + np.mean([u.values - u.base for u in updates], axis=0)

    def state(self):
        return {"seen": np.array(self.seen)}

    def load(self, state):
        self.seen = state["seen"].tolist()


class Forgetful(Mean):
    """Its steps shrink, but it does not save how far."""

    def __init__(self):
        self.rounds = 0

    def combine(self, weights, updates):
        self.rounds += 1
        return weights + (super().combine(weights, updates) - weights) / self.rounds**0.25


class Mindful(Forgetful):
    def state(self):
        return {"rounds": np.array(self.rounds)}

    def load(self, state):
        self.rounds = int(state["rounds"])


class Unseeded(Mean):
    def combine(self, weights, updates):
        return super().combine(weights, updates) + 1e-4 * np.random.default_rng().normal()


class Echo(Mean):
    """With `Counting`: sends the round's number down, and checks what comes back."""

    def __init__(self):
        self.round = 0

    def extras(self):
        return {"round": np.array([self.round])}

    def combine(self, weights, updates):
        for update in updates:
            assert update.extras["round"] == self.round * update.workers
        self.round += 1
        return super().combine(weights, updates)


class Counting(LocalRule):
    """Its pull towards zero fades with the jobs that this node has done."""

    def __init__(self):
        self.jobs = 0

    def begin(self, weights, extras):
        self.extras = extras

    def adjust(self, gradient, weights):
        return gradient + weights / (1 + self.jobs)

    def end(self, weights):
        self.jobs += 1
        return dict(self.extras)

    def state(self):
        return {"jobs": np.array(self.jobs)}

    def load(self, state):
        self.jobs = int(state["jobs"])


class Even(Selector):
    def select(self, candidates, version):
        return [rank for rank in candidates if rank % 2 == 0]


class Nobody(Selector):
    def select(self, candidates, version):
        return []


class Scaled(OuterOptimizer):
    def __init__(self, rate):
        self.rate = rate

    def step(self, change):
        return self.rate * change


class Plain(Optimizer):
    def __init__(self, lr):
        self.lr = lr

    def step(self, weights, gradient):
        weights -= self.lr * gradient


class Half(Codec):
    def encode(self, values, budget):
        return values.astype("<f2").tobytes()

    def decode(self, patch):
        return np.frombuffer(patch, "<f2")


class Lazy:
    """It has none of the methods."""


def failing(base, method):
    """A sound part, until its `after`th call of the method."""

    class Failing(base):
        def __init__(self, how, after=1, **options):
            super().__init__(**options)
            self.how, self.calls_left = how, after

    def fail(self, *arguments):
        self.calls_left -= 1
        result = getattr(base, method)(self, *arguments)
        if self.calls_left > 0:
            return result
        if self.how == "raises":
            return 1 / 0
        return result[1:] if self.how == "shape" else result * np.nan

    setattr(Failing, method, fail)
    return Failing


class Unscaled(OuterOptimizer):
    def step(self, change):
        return change


BadAggregator = failing(Mean, "combine")
BadRule = failing(LocalRule, "adjust")
BadOuter = failing(Unscaled, "step")
BadCodec = failing(Half, "decode")
BadSelector = failing(Selector, "select")


class BadOptimizer(Optimizer):
    def step(self, weights, gradient):
        weights[0] = np.nan


class Idle(Protocol):
    def coordinator(self, node, run):
        return Coordinator(node, run)

    def roles(self, node):
        return []


class BadProtocol(Idle):
    def roles(self, node):
        node.after(0.1, lambda: 1 / 0)
        return []


if os.environ.get("OMPI_COMM_WORLD_RANK", os.environ.get("PMI_RANK")) != "2":
    NotOnRank2 = Counting
