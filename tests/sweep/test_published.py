"""Provenance, publishing and verifying, in a small checkout of their own."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from launching import HANG_SECONDS

from eddl.sweep import load
from eddl.sweep.provenance import rounding
from eddl.sweep.published import compare_benchmark, compare_sweep, destination

ROOT = Path(__file__).parents[2]
SWEEP = """\
# Two methods
settings: {cluster: sim, model: mlp, model.hidden: [8], step_ms: 20, workers: 3, epochs: 3}
quick:
  accuracy: {grid: {method: [sync, async]}}
  time: {settings: {cluster.timing_only: true, net.mbps: 10}}
"""


class Checkout:
    def __init__(self, folder):
        self.folder, self.table = folder, folder / "results" / "two.csv"

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def run(self, script, *arguments, code=0):
        done = subprocess.run(
            [sys.executable, f"experiments/{script}.py", *arguments],
            cwd=self.folder,
            env=os.environ | ({"PYTHONPATH": str(self.folder)} if script == "run" else {}),
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert text.count(old) == 1
        (self.folder / name).write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("git is missing: apt install git")
    checkout = Checkout(tmp_path_factory.mktemp("checkout"))
    for name in ("eddl", "conf", "experiments"):
        shutil.copytree(ROOT / name, checkout.folder / name)
    shutil.copy(ROOT / ".gitignore", checkout.folder)
    (checkout.folder / "conf/sweep/two.yaml").write_text(SWEEP)
    (checkout.folder / "experiments/published.yaml").write_text(
        "two: {commands: [python experiments/run.py sweep=two]}"
    )
    checkout.git("init", "--quiet")
    checkout.git("add", ".")
    checkout.git("commit", "--quiet", "--message", "Code")
    checkout.run("publish")
    checkout.git("add", ".")
    checkout.git("commit", "--quiet", "--message", "Results")
    return checkout


@pytest.fixture
def checkout(published):
    yield published
    published.git("checkout", "--quiet", ".")


@pytest.mark.long
def test_a_published_table_names_its_commit_and_holds_until_the_code_or_a_row_changes(checkout):
    table = load(str(checkout.table))
    assert set(table.commit) == {checkout.git("rev-parse", "--short=12", "HEAD~")}
    assert table.clean.all()
    assert (datetime.now(UTC) - pd.to_datetime(table.date, utc=True)).dt.days.between(0, 1).all()
    assert table.cpu.str.endswith("cores").all()
    assert table.mpi.str.match(r".*MPI.* \d").all()
    assert "3 points were run again, and all hold" in checkout.run("verify")

    checkout.edit("eddl/algorithms/aggregation.py", "share * method.mixing", "0.95 * method.mixing")
    table.loc[table.part == "time", "train_seconds"] *= 1.01
    table.to_csv(checkout.table, index=False)
    output = checkout.run("verify", code=1)
    differing = [line for line in output.splitlines() if line.startswith("DIFFERS")]
    assert sorted("method=async" in line for line in differing) == [False, True]
    assert "early_loss is" in output
    assert "train_seconds is" in output

    checkout.edit("experiments/published.yaml", "{commands", "{rerun: false, commands")
    assert "not run again, as published.yaml says: two" in checkout.run("verify", code=2)

    table.assign(clean=False).to_csv(checkout.table, index=False)
    assert "uncommitted changes" in checkout.run("verify", code=1)


@pytest.mark.long
def test_a_loss_may_differ_a_little_only_from_a_machine_that_rounds_otherwise(checkout):
    table = load(str(checkout.table))
    assert set(table.rounding) == {rounding()}
    table["early_loss"] *= table.method.map({"sync": 1.005, "async": 1.1})
    for its_rounding, differing in (rounding(), 2), ("another", 1):
        table.assign(rounding=its_rounding).to_csv(checkout.table, index=False)
        output = checkout.run("verify", code=1)
        assert output.count("early_loss is") == differing
        assert ("rounds otherwise" in output) == (differing == 1)


@pytest.mark.long
def test_changed_code_cannot_publish_and_its_rerun_is_compared_with_the_table(checkout):
    before = checkout.table.read_bytes()
    checkout.edit("conf/sweep/two.yaml", "step_ms: 20", "step_ms: 30")
    assert "Commit them first" in checkout.run("publish", code=2)
    output = checkout.run("run", "sweep=two", "only=accuracy")
    assert "train_seconds, 2 rows: median +50.0%" in output
    assert "accuracy, 2 rows: median +0.0%" in output
    assert checkout.table.read_bytes() == before
    rerun = load("two.rerun", checkout.table.parent)
    assert not rerun.clean.any()
    assert "settings" not in rerun
    assert checkout.git("status", "--porcelain") == "M conf/sweep/two.yaml"


@pytest.fixture
def results(tmp_path):
    for name in ("experiments", "results"):
        (tmp_path / name).mkdir()
    (tmp_path / "experiments" / "published.yaml").write_text("two: {commands: []}")
    return tmp_path / "results"


def test_only_a_published_table_is_spared(results):
    others = [results / "two.mine.csv", results.parent / "two.csv"]
    assert destination(results / "two.csv") == results / "two.rerun.csv"
    assert [destination(each) for each in others] == others


def test_a_measured_rerun_is_compared_with_the_simulation_if_nothing_else_is_published(results):
    (results / "two.csv").write_text(
        "part,clock,workers,train_seconds\ntime,virtual,4,100\ntime,virtual,8,50\nwhole,wall,,1\n"
    )
    (results / "two.rerun.csv").write_text("part,clock,workers,train_seconds\ntime,wall,8,55\n")
    _, line = compare_sweep(results / "two.rerun.csv", [], results.parent)
    assert "measured, against published simulated train_seconds, 1 row: median +10.0%" in line


def test_a_benchmark_s_rows_are_matched_by_their_names(results):
    (results / "two.csv").write_text("model,ms,date\nlenet,10,2026-01-01\nmlp,2,2026-01-01\n")
    (results / "two.rerun.csv").write_text("model,ms,date\nmlp,1,2026-02-02\nsvm,1,2026-02-02\n")
    _, line = compare_benchmark(results / "two.rerun.csv", results.parent)
    assert "ms, 1 row: median -50.0%" in line


def test_a_benchmark_s_curves_are_matched_seed_by_seed(results):
    (results / "two.csv").write_text("system,seed,seconds\nours,2,1\nours,2,2\nours,3,5\n")
    (results / "two.rerun.csv").write_text("system,seed,seconds\nours,2,1\nours,3,5\n")
    _, line = compare_benchmark(results / "two.rerun.csv", results.parent)
    assert line == "  seconds, 2 rows: median +0.0%, from +0.0% to +0.0%"


def test_verifying_passes_over_a_cached_copy_that_would_be_downloaded_anew(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    monkeypatch.setenv("EDDL_CACHE", str(tmp_path / "cache"))
    from verify import NAMED_SETS, with_data

    (tmp_path / "data" / "mnist").mkdir(parents=True)
    (tmp_path / "cache" / "mnist").mkdir(parents=True)
    for file in NAMED_SETS["mnist"].files:
        (tmp_path / "cache" / "mnist" / file.name).write_text("another checksum")
    row = pd.Series({"settings": "data=mnist", "data": "mnist", "synthetic": False})
    assert with_data(row, []) is None
    assert with_data(row, [tmp_path / "data"])["data.path"] == str(tmp_path / "data" / "mnist")
