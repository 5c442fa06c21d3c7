"""Sum-weight gossip (Blot et al., 2016).

With the messages in flight counted in, Σα stays 1 and gossip never changes Σαx.
"""

from dataclasses import dataclass
from math import ceil, log2

from eddl.nn import Vector

LEAST_WEIGHT = 1e-200  # halving on would end in 0/0


@dataclass(frozen=True, eq=False)
class Stake:
    weights: Vector  # x, never changed
    alpha: float

    def halved(self) -> "Stake":
        """What the sender keeps, and also what it sends."""
        return Stake(self.weights, self.alpha / 2)

    def merged(self, other: "Stake") -> "Stake":
        alpha = self.alpha + other.alpha
        weights = other.weights - self.weights
        weights *= other.alpha / alpha
        weights += self.weights
        return Stake(weights, alpha)


def settle_rounds(peers: int) -> int:
    return 2 * ceil(log2(peers))


def settling_partner(place: int, peers: int, turn: int) -> int:
    """1, 2, 4 and so on places ahead. If `peers` is a power of 2, one such cycle is exact."""
    return int(place + 2 ** (turn % max(1, ceil(log2(peers))))) % peers
