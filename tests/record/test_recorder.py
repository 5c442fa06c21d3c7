from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np

from eddl.algorithms.aggregation import GlobalModel
from eddl.config import Config
from eddl.node.ledger import Ledger
from eddl.node.protocol import JobRecord
from eddl.record.hdf5 import Checkpoint, Identity
from eddl.record.journal import Journal
from eddl.record.recorder import Recorder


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


def test_a_full_backlog_is_scored_while_the_clock_stands_still(tmp_path):
    meter, weights = Meter(), np.zeros(1, np.float32)
    scorer = Mock(is_full=False, catch_up=Mock(side_effect=lambda: meter.set_clock(1000)))
    start = Checkpoint(Identity(""), weights), Journal(tmp_path)
    model = GlobalModel(weights, Mock(state=dict))
    recorder = Recorder(
        Config(), model, Ledger(8, 9), *start, meter, scorer, Mock(), Mock(), Mock()
    )
    for epoch in range(3):
        scorer.is_full = epoch == 1
        meter.seconds += 1
        recorder.applied([JobRecord(1, 8 * epoch, 8, 0, 1.0, 0, 0, 0, 0)])
    recorder.settle()
    assert (scorer.submit.call_count, scorer.catch_up.call_count) == (3, 1)
    assert recorder.progress.seconds == 3
