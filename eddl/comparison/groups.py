"""Runs that differ only in their seeds, and their means and spreads."""

from dataclasses import dataclass, field
from math import inf, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from eddl.comparison.labels import labels
from eddl.comparison.runs import COSTS, Run

MOST_POINTS = 300  # of a curve


class Target(NamedTuple):
    """A score to reach: an accuracy or R² from below, or a loss from above."""

    score: str
    value: float

    def __str__(self) -> str:
        if self.score == "accuracy":
            return f"{100 * self.value:g}%"
        return f"{'R²' if self.score == 'r2' else 'loss'} {self.value:g}"


@dataclass
class Group:
    """The runs of one set of settings."""

    label: str
    runs: list[Run]
    _bands: dict[tuple[str, str], pd.DataFrame] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, str]:
        return self.runs[0].settings

    @property
    def is_simulated(self) -> bool:
        return self.runs[0].is_simulated

    def warnings(self) -> list[str]:
        """Its runs', and one if it seems to mix two versions of a method."""
        found = [warning for run in self.runs for warning in run.warnings]
        if self.is_simulated and len({run.seeds for run in self.runs}) < len(self.runs):
            found.append("Simulated runs with one seed differ, so their code may differ too.")
        return list(dict.fromkeys(found))

    def finals(self) -> pd.DataFrame:
        return pd.DataFrame([run.final for run in self.runs])

    def costs_to(self, target: Target | None) -> pd.DataFrame:
        """A row for each run, which is infinite if it missed the target, and NaN if unknown."""
        return pd.DataFrame([_costs_to(run, target) for run in self.runs], columns=list(COSTS))

    def band(self, score: str, cost: str) -> pd.DataFrame:
        """The `mean` and `sd` of a score by cost, from where every run has been scored.

        Each run is interpolated between its scores, and keeps its last one once it has ended.
        """
        if (score, cost) not in self._bands:
            self._bands[score, cost] = self._band(score, cost)
        return self._bands[score, cost]

    def _band(self, score: str, cost: str) -> pd.DataFrame:
        curves = [np.column_stack([run.curve[cost], run.curve[score]]) for run in self.runs]
        curves = [curve[np.isfinite(curve).all(axis=1)] for curve in curves]
        curves = [curve for curve in curves if len(curve)]
        if not curves or not any(curve[-1, 0] for curve in curves):  # such as no bytes at all
            return pd.DataFrame(columns=["mean", "sd"])
        places = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
        places = places[places >= max(curve[0, 0] for curve in curves)]
        kept = np.linspace(0, len(places) - 1, min(MOST_POINTS, len(places))).round().astype(int)
        values = np.array([np.interp(places[kept], *curve.T) for curve in curves])
        sd = values.std(axis=0, ddof=1) if len(curves) > 1 else nan
        return pd.DataFrame({"mean": values.mean(axis=0), "sd": sd}, places[kept])


def grouped(runs: list[Run]) -> list[Group]:
    by_settings: dict[frozenset[tuple[str, str]], list[Run]] = {}
    for run in runs:
        by_settings.setdefault(frozenset(run.settings.items()), []).append(run)
    members = list(by_settings.values())
    return list(map(Group, labels([each[0].settings for each in members]), members))


def _costs_to(run: Run, target: Target | None) -> list[float]:
    if target is None:
        return [run.seconds_to_target, nan, nan, nan]
    scores = run.curve[target.score].to_numpy()
    if not run.has_whole_curve or np.isnan(scores).all():
        return [nan] * len(COSTS)
    reached = scores <= target.value if target.score == "test_loss" else scores >= target.value
    if not reached.any():
        return [inf] * len(COSTS)
    return [float(run.curve[cost].iloc[reached.argmax()]) for cost in COSTS]
