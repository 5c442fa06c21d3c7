"""What rank 0 can ask of a network that is shaped for it."""

from typing import Protocol

from eddl.config.net import RateChange


class Site(Protocol):
    def set_rate(self, change: RateChange) -> None: ...

    def counters(self) -> list[dict[str, int]]:
        """Each node's running totals, in rank order."""
