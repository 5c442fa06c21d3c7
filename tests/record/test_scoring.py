"""A score belongs to the moment of its snapshot, however late it is worked out."""

import pytest
from launching import wait_until

from eddl.data import DataSettings
from eddl.data.load import load_dataset
from eddl.nn import ModelSettings, build_model
from eddl.record.hdf5 import Progress
from eddl.record.journal import Journal
from eddl.record.scoring import BACKLOG_SNAPSHOTS, Scorer, Snapshot


@pytest.fixture
def scoring(table, tmp_path):
    dataset = load_dataset(DataSettings("file", str(table)))
    curve = Journal(tmp_path).curve

    def build():
        return build_model(ModelSettings("mlp", [4]), (12,), 3)

    scorer = Scorer(build, dataset, curve, lambda *_: False)
    for step in range(BACKLOG_SNAPSHOTS):
        assert not scorer.is_full
        scorer.submit(Snapshot(build().initial_weights(step), Progress(step / 2, step), 0.0))
    assert scorer.is_full and not curve
    return scorer, curve


@pytest.mark.parametrize("threads", ["background", "own", "both"])
def test_each_snapshot_is_scored_once_in_order(scoring, threads):
    scorer, curve = scoring
    if threads != "own":
        scorer.work_in_background()
    if threads != "background":
        scorer.catch_up()
    wait_until(lambda: len(curve) >= BACKLOG_SNAPSHOTS, "the scores")
    [scores] = curve.blocks()
    assert scores["seconds"].tolist() == [step / 2 for step in range(BACKLOG_SNAPSHOTS)]
    assert len(set(scores["accuracy"])) > 1
