"""`topology=auto`: when to measure the links, and whether a plan is worth adopting."""

from collections.abc import Callable
from statistics import harmonic_mean
from typing import Any

from eddl.policies.planner import AS_GOOD, Links, Planner
from eddl.policies.saturation import Reading
from eddl.policies.topology import Tree
from eddl.roles.records import JobRecord, Observer

WORTH_CHANGING = 1.05  # just after a survey
WORTH_CHANGING_FOR_SPEEDS = 1.15  # speeds are noisier, and regrouping costs a pause
SPEED_CHANGE = 1.3
READINGS_TO_JUDGE = 3
FAR_OFF = 1.8


class Splitter:
    """Plans only when links or speeds have changed, so a steady cluster keeps its topology."""

    def __init__(self, observer: Observer, mean_batch_size: Callable[[], float]) -> None:
        self.links: Links | None = None
        self._observer = observer
        self._mean_batch_size = mean_batch_size
        self._expected = 0.0  # samples a second
        self._doubted = False
        self._planned_for: dict[int, float] = {}
        self._decision: dict[str, Any] = {}
        self._rates: list[float] = []

    def forget(self) -> None:
        """The workers have changed, so the survey and the last decision are of another cluster."""
        self.links, self._decision, self._planned_for = None, {}, {}

    @staticmethod
    def may_saturate(scout: JobRecord, workers: int) -> bool:
        """From one job that had the link to itself. A full first round could take minutes."""
        return workers * scout.sync_seconds > scout.compute_seconds + scout.sync_seconds

    def follow_up(self, reading: Reading) -> None:
        """Log what the last decision achieved, and doubt the survey if it was far off."""
        if len(self._rates) > READINGS_TO_JUDGE:
            return
        self._rates.append(reading.samples_per_second)
        if not self.links or len(self._rates) != READINGS_TO_JUDGE:
            return
        achieved = harmonic_mean(self._rates)
        if self._decision:
            self._observer.event(
                "gain",
                **self._decision,
                achieved_gain=achieved / self._decision["samples_per_second_before"],
                achieved_samples_per_second=achieved,
            )
        # The links may have changed before the first reading. If a second survey does no
        # better, the prediction is at fault, and a third would not help.
        far_off = max(achieved / self._expected, self._expected / achieved) > FAR_OFF
        if far_off and not self._doubted:
            self.links = None
        self._doubted = far_off

    def speeds_changed(self, batch_seconds: dict[int, float]) -> bool:
        settled = len(self._rates) >= READINGS_TO_JUDGE
        ratios = (batch_seconds[worker] / old for worker, old in self._planned_for.items())
        return settled and any(max(ratio, 1 / ratio) > SPEED_CHANGE for ratio in ratios)

    def decide(
        self,
        current: Tree,
        batch_seconds: dict[int, float],
        in_rounds: bool,
        reading: Reading | None,
        margin: float,
    ) -> Tree:
        assert self.links
        planner = Planner(self.links, batch_seconds, in_rounds)
        best = planner.best()
        before, after = (
            planner.batches_per_second(t) * self._mean_batch_size() for t in (current, best)
        )
        merging = best.is_flat and not current.is_flat and after >= AS_GOOD * before
        self._planned_for, self._rates = batch_seconds, []
        if after < margin * before and not merging:
            self._decision, self._expected = {}, before
            self._observer.event(
                "keep",
                topology=current.name,
                predicted_gain=after / before,
                shared=self.links.shared,
            )
            return current
        self._expected = after
        self._decision = {
            "topology": best.name,
            "predicted_gain": after / before,
            "predicted_samples_per_second": after,
            "samples_per_second_before": reading.samples_per_second if reading else before,
            "before": "measured" if reading else "predicted",
        }
        kind = "split" if current.is_flat else "merge" if merging else "regroup"
        groups = [list(child.ranks) for child in best.children if child.children]
        self._observer.event(kind, **self._decision, groups=groups)
        return best
