"""The history is appended, so nothing that a run holds or rewrites grows with its length."""

import json
import shutil

import h5py
import numpy as np
import pytest
from bench import Bench
from hypothesis import given
from hypothesis import strategies as st
from launching import FOREVER, Results

from eddl.node.protocol import JobRecord
from eddl.record import copy, journal
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import read_checkpoint, read_table, write_history
from eddl.record.journal import Events, Journal, Score
from eddl.runtimes.clock import LEAST_PRUNED

ABOUT = {"clock": "wall", "data": {"synthetic": True}}


@given(st.lists(st.tuples(st.sampled_from(["append", "flush", "keep"]), st.integers(0, 12))))
def test_a_table_behaves_as_a_list(tmp_path_factory, moves):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "BLOCK_ROWS", 5)
        table, rows = Journal(tmp_path_factory.mktemp("history")).curve, []
        for turn, (move, count) in enumerate(moves):
            if move == "append":
                added = [
                    Score(turn, row, 0, 0.5, 1.0, test_loss=0.4, r2=0.0) for row in range(count)
                ]
                table.append(*added)
                rows += added
            elif move == "keep":
                table.keep(count)
                del rows[count:]
            else:
                table.flush()
            assert [row for block in table.blocks(count) for row in block.tolist()] == rows[count:]
            assert len(table) == len(rows)


@pytest.mark.parametrize("whole", [True, False])
def test_counts_beyond_32_bits_are_stored_alike_on_every_machine(tmp_path, whole):
    history = Journal(tmp_path / "history")
    history.jobs.append(JobRecord(1, 2**40, 8, 0, 1.0, 0, 0, 0, 0))
    history.curve.append(Score(1.0, 2**33, 2**41, 0.5, 0.5))
    for table in history.tables.values():
        table.sync()
    write_history(tmp_path / "run.h5", history, {"jobs": 1, "curve": 1}, [], ABOUT, whole)
    with h5py.File(tmp_path / "run.h5") as file:
        assert file["curve/leader_bytes"][0] == 2**41 and file["jobs/position"][0] == 2**40
        assert {column.dtype.str for column in file["jobs"].values()} == {"<i8", "<f8"}


def test_only_the_latest_events_of_a_kind_are_held():
    events = Events([{"kind": "loss"}, *({"kind": "stale", "at": at} for at in range(5000))])
    events.append({"kind": "join"})
    held = list(events)
    assert [event["kind"] for event in held] == ["loss", *["stale"] * 1000, "join"]
    assert held[-2]["at"] == 4999 and Events(held, events.counts).counts["stale"] == 5000


def test_what_a_checkpoint_rewrites_does_not_grow(simulated, small):
    short, long = (simulated(*small, "model.hidden=[4]", f"epochs={n}") for n in (2, 60))
    assert len(Results(long).trained_each_entry_once().table("curve")["seconds"]) == 60
    assert (long / "checkpoint.h5").stat().st_size == (short / "checkpoint.h5").stat().st_size


@pytest.mark.parametrize(
    "method",
    [
        {"aggregation": "async"},
        {"protocol": "tau", "tau": 1, "budget_seconds": 10},
        {"protocol": "gossip"},
    ],
    ids=["jobs", "tau", "gossip"],
)
def test_timeouts_that_never_matter_do_not_pile_up(method):
    """All of this takes under a virtual second, so none would expire."""
    bench = Bench(32, method=method, epochs=10**6, step_ms=0.001)
    turns = iter(range(20_000))
    bench.supervisor.run(until=lambda: next(turns, None) is None)
    assert len(bench.jobs) > 1000 and len(bench.clock._agenda._heap) <= 2 * LEAST_PRUNED


def test_a_killed_run_s_history_opens_where_it_is_and_where_it_is_moved(train, small, tmp_path):
    run = train(*small, FOREVER, "cluster=sim", "checkpoint_seconds=0.05").until_checkpoint()
    run.kill()
    positions = run.positions()
    assert 0 < len(positions) <= run.checkpoint_samples
    assert positions == list(range(len(positions)))
    moved = run.path.rename(tmp_path / "moved")
    assert read_table(moved / "run.h5", "jobs")["samples"].sum() == len(positions)
    epochs = Results(moved).checkpoint_samples // 300 + 2
    train("resume=true", f"epochs={epochs}", out="moved").succeeds().trained_each_entry_once()


def test_a_run_resumes_without_its_history_and_says_so(train, simulated, small, tmp_path):
    shutil.copytree(simulated(*small, "epochs=2"), tmp_path / "run")
    (tmp_path / "run" / "history" / "jobs.loss").write_bytes(bytes(8 * 5 + 3))
    run = train("resume=true", "epochs=3").succeeds()
    assert "had only 5 of the checkpoint's 38 jobs" in run.stdout
    assert len(run.table("jobs")["loss"]) == 5 + 19
    np.testing.assert_array_equal(run.weights, Results(simulated(*small, "epochs=3")).weights)


def test_a_second_host_gets_each_part_of_the_history_once(simulated, small, tmp_path, monkeypatch):
    monkeypatch.setattr(copy, "MOST_BYTES", 200)
    source, ends, sent = RunFolder(simulated(*small, "epochs=3")), {}, 0
    while "checkpoint.h5" not in ends:
        assert not (tmp_path / "copy.zip").exists()
        content, earlier = source.bundle(ends), ends.get("history/jobs.loss", 0)
        copy.keep(tmp_path, content)
        ends = copy.ends_of(content)
        assert ends["history/jobs.loss"] - earlier <= 200
        sent += 1
    second = RunFolder(tmp_path)
    second.recover()
    assert sent == 3 and second.events.read_bytes() == source.events.read_bytes()
    for path in source.journal.iterdir():
        assert (second.journal / path.name).read_bytes() == path.read_bytes()
    assert read_checkpoint(second.checkpoint).progress.jobs == 57


def test_the_peak_memory_includes_the_last_save(train, small, tmp_path):
    run = train(*small, "model.hidden=[2000,2000]", "batch_size=300", "epochs=1", "workers=1")
    run.until((run.path / "events.jsonl").exists, "training")
    leader, seen = run.rank(0), 0
    while run.process.poll() is None:
        try:
            with open(f"/proc/{leader.pid}/status") as status:  # noqa: PTH123
                seen = int(status.read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        except (OSError, IndexError):
            break
    summary = json.loads((run.succeeds().path / "summary.json").read_text())
    assert summary["ranks"][0]["peak_memory_mb"] == pytest.approx(seen, rel=0.03)
