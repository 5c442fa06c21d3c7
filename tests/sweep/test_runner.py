"""The sweep runner, on simulated points."""

import signal
import subprocess

import psutil
import pytest
from launching import BIN, EDDL_TRAIN, HANG_SECONDS, is_alive, wait_until

from eddl.figures import caption


@pytest.fixture
def grid(small):
    return ("--multirun", "name=mine", "cluster=sim", "step_ms=10", *small, "epochs=2")


def test_a_grid_gives_a_row_and_a_run_for_each_point_and_seed(lab, grid):
    output = lab(*grid, "workers=1,3", "method=sync,async", "seeds=2").stdout
    table = lab.load("multirun.mine")
    assert sorted(zip(table.workers, table.method, table.seed, strict=True)) == [
        (workers, method, seed)
        for workers in (1, 3)
        for method in ("async", "sync")
        for seed in (0, 1)
    ]
    assert all((lab.folder / "runs" / "cache" / run / "run.h5").exists() for run in table.run)
    assert table.accuracy.between(0.5, 1).all()
    assert output.index("8 to run, estimated time") < output.index("[1/8]") < output.index("[8/8]")
    assert str(lab.folder.parent) not in (lab.results / "multirun.mine.csv").read_text()


def test_runs_are_reused_until_a_setting_or_the_data_changes(lab, grid, table):
    copy = lab.folder / "copy é.csv"
    copy.write_bytes(table.read_bytes())
    lab(*grid, "workers=1,2")
    first = lab.finished()
    lab(*grid, "workers=2,3", f"data.path={copy}")
    assert len(lab.finished()) == 3
    assert first.items() < lab.finished().items()
    copy.write_text("".join(table.read_text().splitlines(keepends=True)[:-5]))
    lab(*grid, "workers=2", f"data.path={copy}")
    assert len(lab.finished()) == 4


def test_a_run_that_is_not_steady_gives_its_own_figures(lab, small):
    (own := lab.folder / "own.yaml").write_text("""
        settings: {cluster: sim, step_ms: 10, epochs: 50, stop_after_jobs: 3}
        quick:
          all:
            cases:
              budget: {method: adaptive_tau, method.tau: 10, method.budget_seconds: 0.2,
                       stop_after_jobs: null}
              rounds of tau: {method: adaptive_tau}
              gossip: {method: edgegossip, epochs: 2, step_ms: [10, 50], stop_after_jobs: null}
              local steps: {method: auto}
              slower later: {net.mbps: 100, net.changes: [{at: 0.5, mbps: 1}]}
              fault: {faults: [{kind: kill, rank: 2, at: 0.5}]}
              steady: {}
    """)
    lab(f"sweep={own}", "name=x", *small)
    table = lab.load("own.x").set_index("case")
    assert list(table.index[table.extrapolated]) == ["steady"]
    assert table.buc[["steady", "gossip"]].isna().all()  # neither waits for an exchange
    for row in table[~table.extrapolated].itertuples():
        run = lab.summary(row.run)
        epochs = run["samples_trained"] / run["train_rows"]
        assert (row.epochs, row.train_seconds, row.accuracy) == pytest.approx(
            (epochs, run["train_seconds"], run["accuracy"]), rel=1e-5
        )


def test_the_time_to_the_target_is_empty_if_it_was_missed(lab, small):
    (own := lab.folder / "own.yaml").write_text("""
        settings: {cluster: sim, step_ms: 10, target_accuracy: 0.7}
        quick:
          training: {cases: &cases {reached: {}, missed: {lr: 1.0e-9, epochs: 1}}}
          gossip: {procedure: gossip, settings: {method: gosgd}, cases: *cases}
    """)
    lab(f"sweep={own}", "name=x", *small)
    table = lab.load("own.x")
    assert list(table.reached) == list(table.case == "reached") == [True, False] * 2
    assert table.seconds_to_target[~table.reached].isna().all()
    assert caption.target(table) == "a test accuracy of 70%"
    for row in table[table.reached].itertuples():
        seconds = lab.summary(row.run)["seconds_to_target"]
        assert row.seconds_to_target == pytest.approx(seconds, rel=1e-5)


def test_a_run_s_warnings_reach_the_terminal_and_the_table(lab, small):
    (own := lab.folder / "own.yaml").write_text("""
        settings: {cluster: sim, step_ms: 10, epochs: 1, workers: 16, saturation.ramp: true}
        quick: {training: {}, timeline: {procedure: timeline}}
    """)
    for cached in (0, 1):
        output = lab(f"sweep={own}", "name=x", *small).stdout
        assert f"{cached} cached" in output
        (line,) = (each for each in output.splitlines() if "the ramp had measured" in each)
        assert line.startswith("warning: ") and line.endswith(", and 1 more)")
    assert lab.load("own.x").warnings.str.contains("the ramp had measured", na=False).all()


def test_a_failed_point_is_reported_and_the_others_run(lab, grid):
    error = lab(*grid, "lr=1e30,0.01", code=1).stderr
    assert error.startswith("eddl: 1 failed")
    table = lab.load("multirun.mine").set_index("lr")
    assert table.status.to_dict() == {1e30: "failed", 0.01: "finished"}
    assert table.error[1e30] in error
    assert "1 cached, 1 to run" in lab(*grid, "lr=1e30,0.01", code=1).stdout


def test_a_damaged_run_fails_once_and_is_then_run_again(lab, grid):
    lab(*grid)
    before = lab.load("multirun.mine")
    (lab.folder / "runs" / "cache" / before.run[0] / "run.h5").write_bytes(b"torn")
    assert "run.h5" in lab(*grid, code=1).stderr
    lab(*grid)
    assert lab.load("multirun.mine").equals(before)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_leaves_no_process_and_keeps_its_finished_points(lab, grid, how):
    process = psutil.Popen(lab.command(*grid, "epochs=1,1000000"), stderr=subprocess.PIPE)
    try:
        wait_until(lambda: lab.finished() and process.children(), "the first point")
        children = process.children(recursive=True)
        process.send_signal(how)
        wait_until(lambda: not any(map(is_alive, [process, *children])), "the sweep to end")
    finally:
        if is_alive(process):
            process.kill()
        process.communicate()
    first = lab.finished()
    assert "1 cached, 1 to run" in lab(*grid, "epochs=1,2").stdout
    assert first.items() < lab.finished().items()


def test_eddl_train_serves_multirun(lab, grid):
    command = [EDDL_TRAIN, *grid, "workers=range(1,4)"]
    subprocess.run(command, cwd=lab.folder, check=True, timeout=HANG_SECONDS)
    assert list(lab.load("multirun.mine").workers) == [1, 2, 3]


@pytest.mark.long
def test_overrides_rerun_a_sweep_on_other_work_and_spare_the_published_table(lab, small):
    lab(
        "sweep=sync_async", "scale=paper", *small, "step_ms=9", "workers=1,2", "epochs=6", "seeds=1"
    )
    (path,) = lab.results.glob("*.csv")
    assert path.name != "sync_async.csv"
    table = lab.load(str(path))
    assert set(table.epochs[table.part != "to_accuracy"]) == {2, 4, 6}
    assert set(zip(table.data, table.synthetic, strict=True)) == {("apps.csv", False)}
    assert (lab.results / "figures" / f"{path.stem}.png").exists()


def test_a_part_or_scale_that_is_run_alone_keeps_the_rows_of_the_others(lab):
    own = lab.folder / "own.yaml"
    own.write_text(
        "settings: {cluster: sim, cluster.timing_only: true, step_ms: 10, epochs: 1}\n"
        "quick: {a: {grid: {workers: [1]}}, b: {grid: {workers: [2]}}}\n"
        "paper: {a: {grid: {workers: [3]}}}\n"
    )
    for options in (["only=a"], ["scale=paper"], ["only=b"], ["only=a"]):
        lab(f"sweep={own}", *options)
    assert sorted(lab.load("own").workers) == [1, 2, 3]


@pytest.mark.parametrize("name", ["overhead", pytest.param("all", marks=pytest.mark.long)])
def test_a_missing_program_is_reported_before_anything_runs(plan, monkeypatch, name):
    monkeypatch.setenv("PATH", str(BIN))
    assert "apt install" in plan(f"sweep={name}", "scale=toy", code=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sweep=lsr", "sweep=lsr is unknown. Choose from "),
        ("sweep=lrs scale=huge", "Choose from quick, paper"),
        ("sweep=lrs only=nothing", "only=nothing is unknown"),
        ("sweep=lrs wrokers=3", "Did you mean workers?"),
        ("sweep=lrs seeds=0", "from 1 to 999"),
        ("sweep=lrs name=../x", "letters, digits"),
        ("sweep=lrs out=x", "takes no out"),
        ("sweep=lrs data=file data.path=/no/such.csv", "such.csv"),
        ("sweep=static_dynamic stragglers=9", "from 0 to workers=8"),
        ("sweep=overhead cluster=sim", "Use cluster=testbed"),
        ("sweep=overhead step_ms=100", "a paced device sleeps"),
        ("sweep=overhead seconds=0", "1 or more"),
        ("workers=1", "Name a sweep"),
        ("--multirun workers=range(1,9999)", "1 to 1000 values"),
    ],
)
def test_bad_input_gets_one_error_and_runs_nothing(plan, arguments, message):
    (line,) = plan(*arguments.split(), code=2).err.splitlines()
    assert message in line


def test_a_point_does_not_wait_for_threads_that_only_the_runner_has(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    pytest.importorskip("torch")
    (lab.folder / "threaded.py").write_text(
        "import torch\n"
        "def load():\n"
        "    torch.set_num_threads(2)\n"
        "    x = torch.linspace(-1, 1, 400_000).reshape(400, -1).double()\n"
        "    return x.numpy(), (x[:, 0] > 0).int().numpy()\n"
    )
    settings = "cluster=sim", "model=svm", "data.loader=threaded:load", "epochs=1"
    lab("--multirun", "name=mine", *settings)
    assert len(lab.finished()) == 1
