from contextlib import contextmanager
from unittest.mock import Mock

from small_table import TRAIN_ROWS

from eddl.cli.compose import configure
from eddl.errors import EddlError
from eddl.node.protocol import JobRecord
from eddl.record.recorder import Recorder
from eddl.record.run import Run


class Meter:
    traffic_bytes = bytes_up = bytes_down = seconds = 0

    def now(self):
        return self.seconds

    def set_clock(self, seconds):
        self.seconds = seconds

    @contextmanager
    def clock_stopped(self):
        seconds = self.seconds
        yield
        self.seconds = seconds


def test_a_full_backlog_is_scored_while_the_clock_stands_still(small, tmp_path):
    meter, run = Meter(), Run(configure([*small, f"out={tmp_path}"]), columns=None)
    run.about["clock"] = "wall"
    catch_up = Mock(side_effect=lambda: meter.set_clock(1000))
    scorer = run.scorer = Mock(reached=None, latest=None, catch_up=catch_up)
    recorder = Recorder(run, meter, seconds=0)
    for epoch in range(3):
        scorer.is_full = epoch == 1
        meter.seconds += 1
        recorder.applied([JobRecord(1, TRAIN_ROWS * epoch, TRAIN_ROWS, 0, 1.0, 0, 0, 0, 0)])
    recorder.conclude(EddlError("Enough."))
    assert (scorer.submit.call_count, scorer.catch_up.call_count) == (3, 1)
    assert recorder.progress.seconds == 3
