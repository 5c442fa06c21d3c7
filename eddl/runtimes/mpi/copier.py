"""Copy checkpoints to a rank on another host, in pieces and seldom enough not to hold up jobs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path

from eddl.errors import EddlError
from eddl.record.copy import CHECKPOINT, DAMAGE, ends_of, keep
from eddl.runtimes.mpi.port import MpiPort, Notice

PIECE_BYTES = 1 << 18
LINK_SHARE = 0.1  # of the time, that copying may take
PIECE_SECONDS = 10.0  # then the next host is tried


class Copier:
    """The sender of rank 0's checkpoints to a second host."""

    def __init__(
        self,
        port: MpiPort,
        bundle: Callable[[Mapping[str, int]], bytes],
        ranks: Sequence[int],
        lost: Callable[[], set[int]],
        on_copied: Callable[[int], None],
    ) -> None:
        """The first of `ranks` that is not lost gets the copy."""
        self._port = port
        self._bundle = bundle
        self._ranks = list(ranks)
        self._lost = lost
        self._on_copied = on_copied
        self._reader = ThreadPoolExecutor(1, "copy")
        self._content = b""
        self._ends: dict[str, int] = {}  # of the files that the target has
        self._piece = 0  # counts on through all copies
        self._target = self._sent = 0
        self._began, self._free_at = 0.0, -inf
        self._wanted = False

    def offer(self) -> None:
        """There is a new checkpoint."""
        targets = [rank for rank in self._ranks if rank not in self._lost()]
        self._wanted = not (targets and self._port.now() >= self._free_at)
        if not self._wanted:
            self._ends = self._ends if targets[0] == self._target else {}
            self._free_at, self._target = inf, targets[0]
            reading = self._reader.submit(self._bundle, self._ends)
            reading.add_done_callback(lambda done: self._port.soon(partial(self._begin, done)))

    def noticed(self, notice: Notice) -> None:
        if notice["copied"] != self._piece:
            return
        if notice["failed"]:
            self._pass_over(self._piece)
        elif self._sent < len(self._content):
            self._send_piece()
        else:
            self._ends = ends_of(self._content)
            if CHECKPOINT in self._ends:
                self._on_copied(self._target)
            else:
                self._wanted = True
            self._rest((self._port.now() - self._began) * (1 / LINK_SHARE - 1))

    def _begin(self, reading: Future[bytes]) -> None:
        if reading.exception():  # the run's own files say what is wrong with the disk
            self._rest(PIECE_SECONDS)
            return
        self._content, self._sent, self._began = reading.result(), 0, self._port.now()
        self._send_piece()

    def _send_piece(self) -> None:
        self._piece += 1
        piece = self._content[self._sent : self._sent + PIECE_BYTES]
        place = {"offset": self._sent, "total": len(self._content)}
        self._port.notify(self._target, piece, copy=self._piece, **place)
        self._sent += len(piece)
        self._port.after(PIECE_SECONDS, partial(self._pass_over, self._piece))

    def _pass_over(self, piece: int) -> None:
        if piece == self._piece:
            self._ranks.sort(key=lambda rank: rank == self._target)
            self._wanted, self._ends = True, {}
            self._rest(PIECE_SECONDS)

    def _rest(self, seconds: float) -> None:
        self._content, self._free_at = b"", self._port.now() + seconds
        self._piece += 1
        self._port.after(seconds + 1e-3, lambda: self.offer() if self._wanted else None)


class CheckpointReplica:
    """The copies that rank 0 sends, as a worker's host keeps them."""

    def __init__(self, port: MpiPort, out: str) -> None:
        self._port = port
        self._out = Path(out)
        self._content = bytearray()
        self._writer = ThreadPoolExecutor(1, "copy")

    def noticed(self, notice: Notice) -> None:
        self._content[notice["offset"] :] = notice["payload"]
        answer = partial(self._port.notify, 0, copied=notice["copy"])
        if len(self._content) < notice["total"]:
            answer(failed=False)
            return
        content, self._content = self._content, bytearray()
        writing = self._writer.submit(self._write, content)
        writing.add_done_callback(
            lambda done: self._port.soon(partial(answer, failed=not done.result()))
        )

    def settle(self) -> None:
        self._writer.shutdown()

    def _write(self, content: bytearray) -> bool:
        with suppress(*DAMAGE, EddlError):
            keep(self._out, bytes(content))
            return True
        return False
