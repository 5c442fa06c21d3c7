"""Virtual time: it jumps from one callback to the next."""

from collections.abc import Callable
from math import inf

from eddl.errors import EddlError
from eddl.runtimes.agenda import Agenda, Needed


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._agenda = Agenda()

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._agenda.add(self.now + seconds, then, needed)

    def run(self, until: Callable[[], bool]) -> None:
        while not until():
            if self._agenda.next_at == inf:
                raise EddlError(f"The simulation is stuck at {self.now:.3f} s. This is a bug.")
            self.now = self._agenda.next_at
            self._agenda.pop()()
