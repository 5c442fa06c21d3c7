"""How long a job may take to start. Nothing else ends one in which a rank has frozen by then."""

from collections.abc import Mapping
from typing import Any

FIRST_WORD_SECONDS = 60.0  # and one more for each rank
LEAST_SECONDS = 10.0
FACTOR = 4


class StartWatch:
    def __init__(self) -> None:
        self._patience = 1  # doubles whenever it has run out, in case the hosts were only slow
        self._took: dict[str, float] = {}  # at the first start that got so far

    def is_overdue(self, seconds: float, heard: bool, state: Mapping[str, Any], ranks: int) -> bool:
        stages = {"heard": heard, "gathered": "gathered" in state, "training": "training" in state}
        awaited = None
        for stage, reached in reversed(stages.items()):
            if reached:
                self._took.setdefault(stage, seconds)
            else:
                awaited = stage
        overdue = awaited is not None and seconds > self._patience * self._limit(awaited, ranks)
        self._patience *= 2 if overdue else 1
        return overdue

    def _limit(self, stage: str, ranks: int) -> float:
        if stage in self._took:
            return LEAST_SECONDS + FACTOR * self._took[stage]
        if stage == "gathered":  # the other ranks load what rank 0 has loaded
            return 2 * LEAST_SECONDS + ranks / 2 + FACTOR * self._took["heard"]
        # Rank 0 may be downloading the data, and minds the rest of a first start itself.
        return FIRST_WORD_SECONDS + ranks if stage == "heard" else float("inf")
