"""A sweep that is spread over machines which share no folder."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddl import compare
from eddl.cli import sweep
from eddl.sweep import load
from eddl.sweep.shards import Shard, Shards


@given(st.lists(st.integers(1, 30), min_size=1, max_size=4), st.integers(1, 40))
def test_the_shards_have_each_point_once_and_share_each_part_evenly(sizes, total):
    points = [SimpleNamespace(part=p, n=n) for p, size in enumerate(sizes) for n in range(size)]
    shares = [Shard(number, total).of(points) for number in range(1, total + 1)]
    assert sorted(id(point) for share in shares for point in share) == sorted(map(id, points))
    for part in range(len(sizes)):
        counts = [sum(point.part == part for point in share) for share in shares]
        assert max(counts) - min(counts) <= 1


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "/4", "a/b"])
def test_a_bad_shard_is_refused(plan, text):
    assert "must be like 2/4" in plan("lrs", f"shard={text}", code=2).err


@pytest.mark.long
def test_copied_shards_give_the_table_of_one_machine(table, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sweep, "interrupt_on_stop", lambda: None)  # pytest keeps its signals
    monkeypatch.setattr(sweep, "_draw", lambda plan: None)

    def on(machine, *more, code=0):
        (home := tmp_path / machine).mkdir(exist_ok=True)
        monkeypatch.chdir(home)
        data = "data=file", f"data.path={shutil.copy(table, home)}", "model=svm", "epochs=1"
        grid = "cluster=sim", "step_ms=10", "workers=1,2", "seeds=2", "name=x"
        assert sweep.main([*data, *grid, *more], Path()) == code
        return "".join(capsys.readouterr())

    assert "has no shard" in on("a", "gather=true", code=2)
    assert "2 of 4 points are not in" in on("a", "shard=1/2")
    on("b", "shard=2/2", "lr=0.5")
    shutil.copytree(tmp_path / "b/results", tmp_path / "a/results", dirs_exist_ok=True)
    assert "2 of 4 points are not in" in on("a", "gather=true", code=2)
    assert not list(tmp_path.glob("*/results/*.csv"))

    on("b", "shard=2/2")
    shutil.copytree(tmp_path / "b/results", tmp_path / "a/results", dirs_exist_ok=True)
    on("a", "gather=true")
    on("whole")
    gathered, whole = (tmp_path / each / "results" for each in ("a", "whole"))
    assert (gathered / "multirun.x.csv").read_text() == (whole / "multirun.x.csv").read_text()
    assert len((gathered / "multirun.x.runs.jsonl").read_text().splitlines()) == 4

    (gathered / "shards" / "multirun.x.2-of-2.json").write_text('{"format_ver')
    assert "2-of-2.json is damaged" in on("a", "gather=true", code=2)


def test_stored_records_and_shards_still_open():
    table = Path(__file__).parent / "format-1" / "multirun.x.csv"
    comparison, rows = compare(table), load(str(table))
    assert comparison.table.accuracy_mean.tolist() == pytest.approx(rows.accuracy.tolist())
    assert comparison.left_out == [
        "The plots against rounds lack 'method=async', with no such curve."
    ]
    stored = [each.rows[0]["run"] for each in Shards(table).stored().values()]
    assert sorted(stored) == sorted(rows.run)
