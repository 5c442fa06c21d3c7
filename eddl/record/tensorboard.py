"""A run's learning curve as an event file of TensorBoard's."""

import io
import time
from math import isfinite
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from eddl.record.files import write_at, writing
from eddl.record.journal import Table

TAGS = {
    "accuracy": "test/accuracy",
    "r2": "test/r2",
    "test_loss": "test/loss",
    "train_loss": "train/loss",
    **{name: f"cost/{name}" for name in ("seconds", "leader_bytes", "bytes_up", "bytes_down")},
    "rounds": "cost/rounds",
}
PREFIX = "events.out.tfevents."


class TensorBoardLog:
    """A copy of the curve, with the samples trained as its steps, and the run's clock as its time.

    After a restart the scores of undone work are gone, so a new file replaces the old one.
    """

    def __init__(self, folder: Path, curve: Table, has_rounds: bool) -> None:
        self._folder, self._curve = folder, curve
        self._tags = {name: tag for name, tag in TAGS.items() if has_rounds or name != "rounds"}
        self._origin = time.time()
        self._file: Path | None = None
        self._rows = self._bytes = 0

    def write(self, rows: int) -> None:
        """Bring the file up to the curve's first `rows` rows."""
        content = io.BytesIO()
        records = RecordWriter(content)
        if not self._file or rows < self._rows:
            with writing(self._folder):
                for old in self._folder.glob(f"{PREFIX}*"):
                    old.unlink()
            self._file, self._rows, self._bytes = self._folder / f"{PREFIX}{time.time():.6f}", 0, 0
            header = Event(wall_time=self._origin, file_version="brain.Event:2")
            records.write(header.SerializeToString())
        for block in self._curve.blocks(self._rows, rows):
            for score in block:
                event = Event(wall_time=self._origin + score["seconds"], step=int(score["samples"]))
                for name, tag in self._tags.items():
                    if isfinite(score[name]):
                        event.summary.value.add(tag=tag, simple_value=float(score[name]))
                records.write(event.SerializeToString())
        write_at(self._file, self._bytes, content.getvalue())
        self._rows, self._bytes = rows, self._bytes + content.tell()
