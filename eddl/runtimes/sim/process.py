"""What a simulated process does with a callback: run it, put it off while frozen, or nothing."""

from collections.abc import Callable


class Process:
    def __init__(self) -> None:
        self.is_dead = False
        self.freezes = 0
        self._put_off: list[Callable[[], None]] = []

    def run(self, callback: Callable[[], None]) -> None:
        if self.freezes:
            self._put_off.append(callback)
        elif not self.is_dead:
            callback()

    def thaw(self) -> None:
        self.freezes -= 1
        put_off, self._put_off = self._put_off, []
        for callback in put_off:
            self.run(callback)
