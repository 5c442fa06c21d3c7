"""How many local steps to take between aggregations (Wang et al., JSAC 2019, Algorithm 2).

Each node estimates ρ and β from the loss and the gradient at two points, on the same batch. δ is
the mean distance of the nodes' gradients from their mean, c is the slowest node's time for a step,
and b is the rest of a round. The first two rounds have τ = 1. After that, the next τ is the one
from 1 to γτ that minimises G, where A(τ) = (cτ + b) / ((R − c − b)·τ) for the budget R.
"""

from collections.abc import Sequence
from math import expm1, inf, isnan, log1p, sqrt, trunc
from typing import NamedTuple

import numpy as np

from eddl.algorithms.aggregation import weighted_mean
from eddl.config.method import TauSettings
from eddl.nn import Vector

SEARCH_FACTOR = 10  # γ
LEAST_BETA, LEAST_DISTANCE, LEAST_STEP_SECONDS = 1e-5, 1e-10, 1e-8
SVM_PHI, NETWORK_PHI = 0.025, 5e-5


class Estimates(NamedTuple):
    """What the nodes have found of the loss."""

    rho: float  # the loss's Lipschitz constant
    beta: float  # its smoothness
    delta: float  # how far the nodes' gradients lie from their mean


class Costs(NamedTuple):
    """What a round has cost."""

    step_seconds: float  # c
    aggregation_seconds: float  # b

    @classmethod
    def of(cls, round_seconds: float, slowest_local_seconds: float, tau: int) -> "Costs":
        step = max(slowest_local_seconds / tau, LEAST_STEP_SECONDS)
        return cls(step, max(0.0, round_seconds - slowest_local_seconds))


def drift(tau: int, estimates: Estimates, lr: float) -> float:
    """h(τ) = (δ/β)·((1 + ηβ)^τ − 1) − ηδτ, which bounds the gap to centralised descent."""
    _, beta, delta = estimates
    try:
        return max(0.0, delta / beta * expm1(tau * log1p(lr * beta)) - lr * delta * tau)
    except OverflowError:
        return inf if delta else 0.0


def bound(
    tau: int, estimates: Estimates, costs: Costs, lr: float, phi: float, budget: float
) -> float:
    """G(τ) = A/(2ηφ) + √(A²/(4η²φ²) + ρh/(ηφτ)) + ρh, where the budget R′ buys 1/A steps."""
    half = (costs.step_seconds * tau + costs.aggregation_seconds) / (budget * tau) / (2 * lr * phi)
    penalty = estimates.rho * drift(tau, estimates, lr) if estimates.rho else 0.0
    return half + sqrt(half**2 + penalty / (lr * phi * tau)) + penalty


def local_estimates(distance: float, gradient_gap: float, loss_gap: float) -> tuple[float, float]:
    """A node's ρ and β, from its last result and the average that replaced it."""
    if distance <= LEAST_DISTANCE:
        return 0.0, LEAST_BETA
    rho, beta = abs(loss_gap) / distance, gradient_gap / distance
    return 0.0 if isnan(rho) else rho, beta if beta >= LEAST_BETA else LEAST_BETA


def divergence(gradients: Sequence[Vector], shares: Sequence[float]) -> float:
    mean = weighted_mean(gradients, shares)
    return float(np.average([np.linalg.norm(each - mean) for each in gradients], weights=shares))


class Controller:
    """The choice of τ, and of whether the next round trains, is the last to, or only scores."""

    def __init__(self, settings: TauSettings, lr: float, phi: float, spent: float = 0.0) -> None:
        self.tau = settings.tau or 1
        self.stage = "training"  # then "last", "scoring" and "over"
        self.spent = spent
        self.estimates: Estimates | None = None
        self._settings = settings
        self._lr, self._phi = lr, phi
        self._earlier_costs: Costs | None = None

    def advance(self, costs: Costs, estimates: Estimates | None, diverged: bool = False) -> None:
        settings, (c, b) = self._settings, costs
        self.spent += c * self.tau + b
        if estimates:
            self._smooth(estimates)
        if self.stage != "training" or self.spent >= settings.budget_seconds:
            scoring = self.stage != "scoring" and settings.keep_best
            self.tau, self.stage = 1, "scoring" if scoring else "over"
            return
        wanted = 1 if diverged else settings.tau or self._search()
        # The best weights are known a round late, so one more round must fit.
        left = settings.budget_seconds - self.spent - b - (c + b) * settings.keep_best
        self._earlier_costs = costs
        if c * wanted < left:
            self.tau = wanted
        else:
            self.tau, self.stage = min(max(1, trunc(left / c)), wanted), "last"

    def _smooth(self, new: Estimates) -> None:
        share, old = self._settings.smoothing, self.estimates or new
        pairs = zip(old, new, strict=True)
        smoothed = Estimates(*(a if isnan(b) else share * a + (1 - share) * b for a, b in pairs))
        self.estimates = None if any(map(isnan, smoothed)) else smoothed

    def _search(self) -> int:
        estimates, costs, settings = self.estimates, self._earlier_costs, self._settings
        if not (estimates and costs):
            return 1
        budget = settings.budget_seconds - sum(costs) * settings.keep_best
        if budget <= 0:
            return 1
        taus = range(1, SEARCH_FACTOR * self.tau + 1)
        best = min(taus, key=lambda tau: bound(tau, estimates, costs, self._lr, self._phi, budget))
        return min(best, settings.max_tau)
