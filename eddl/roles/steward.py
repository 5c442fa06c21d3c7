"""Rank 0 under any method whose data stays on its node: it keeps track, and keeps the record."""

from collections.abc import Collection, Sequence
from functools import partial

from eddl.config import Config
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.roles.courier import Courier
from eddl.roles.manager import Chronicle, no_worker_left
from eddl.roles.roster import Roster


class Steward:
    """The ledger only counts here, since rank 0 knows no entry."""

    def __init__(
        self,
        port: Courier,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        chronicle: Chronicle,
        model_bytes: int,
        workers: Sequence[int],
        absent: Collection[int] = (),
    ) -> None:
        self.gave_up: str | None = None
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._chronicle = chronicle
        self._workers = workers
        schedule = config.schedule()
        absent = {*absent, *(rank for rank in workers if schedule.is_away(rank, port.now()))}
        self._roster = Roster(port, workers, absent, self._patience, self._changed)
        self._exchange_seconds = 0.0
        self._changes = 0
        self._busy = self._stopping = False

    def start(self) -> None:
        self._chronicle.expect(self._roster.present)
        self._roster.call_absent()
        self._wait_if_alone()

    def stop(self) -> None:
        self._stopping = True

    @property
    def done(self) -> bool:
        return self._stopping and not self._busy

    @property
    def lost(self) -> set[int]:
        return self._roster.lost

    def _count(self, entries: int) -> int:
        """Where these come in the stream of all that have been trained."""
        position = self._ledger.frontier
        if entries:
            self._ledger.apply(range(position, position + entries))
        return position

    def _finish(self) -> None:
        self._chronicle.finish()
        self.stop()

    def _patience(self, rank: int) -> float:
        delay = 2 * self._config.net.delay_ms / 1000
        return self._config.recovery.silence_seconds + max(delay, self._exchange_seconds)

    def _changed(self, kind: str, rank: int) -> None:
        if not self._stopping:
            self._chronicle.event(kind, rank=rank, workers=len(self._roster.present))
            self._wait_if_alone()

    def _wait_if_alone(self) -> None:
        self._changes += 1
        if not self._roster.present:
            seconds = self._config.recovery.wait_seconds
            self._chronicle.event("waiting", seconds=seconds)
            self._port.after(seconds, partial(self._give_up, self._changes))

    def _give_up(self, changes: int) -> None:
        if changes == self._changes and not self._stopping:
            self.gave_up = no_worker_left(self._config)
            self.stop()
