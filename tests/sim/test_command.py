import json
import subprocess
import sys

import h5py
import pytest

SMALL = ("model=mlp", "model.hidden=[32]", "epochs=2", "workers=4")
SIM = ("cluster=sim", "net.mbps=10", "net.duplex=half", "step_ms=100")


@pytest.fixture
def train(tmp_path):
    def run(out, *settings):
        command = [sys.executable, "-m", "eddl.cli.train", *settings, f"out={tmp_path / out}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / out / "summary.json").read_text()) | {"output": done.stdout}

    return run


def test_a_seed_fixes_times_and_weights(train):
    noisy = (*SMALL, *SIM, "method=async", "device.jitter=0.5")
    runs = [
        train(name, *noisy, f"seed={seed}") for name, seed in zip("abc", (1, 1, 2), strict=True)
    ]
    for key in ("weights_sha256", "train_seconds"):
        assert runs[0][key] == runs[1][key] != runs[2][key]


def test_sync_gives_the_weights_and_bytes_of_mpi(train):
    simulated, real = train("sim", *SMALL, *SIM), train("mpi", *SMALL, "threads=1")
    assert simulated["weights_sha256"] == real["weights_sha256"]
    assert simulated["leader_bytes"] == real["leader_bytes"]


def test_every_result_says_that_time_is_virtual(train, tmp_path):
    summary = train("run", *SMALL, *SIM, "net.changes=[{at:1,mbps:5}]")
    assert summary["clock"] == "virtual"
    assert "simulated seconds" in summary["output"]
    assert {"at": 1, "kind": "rate", "mbps": 5, "rank": None} in summary["events"]
    for name in ("run.h5", "model.h5"):
        with h5py.File(tmp_path / "run" / name) as file:
            assert file.attrs["clock"] == "virtual"
    lines = (tmp_path / "run" / "events.jsonl").read_text().splitlines()
    assert {json.loads(line)["clock"] for line in lines} == {"virtual"}


@pytest.mark.parametrize("method", ["sync", "async"])
def test_timing_only_keeps_the_times_and_reports_no_accuracy(train, tmp_path, method):
    settings = (*SMALL, *SIM, f"method={method}", "device.aggregate_ms_per_mb=100")
    full, hollow = train("full", *settings), train("hollow", *settings, "cluster.timing_only=true")
    for key in ("train_seconds", "leader_bytes", "jobs_per_worker"):
        assert hollow[key] == full[key]
    assert hollow["accuracy"] is hollow["weights_sha256"] is None
    assert not (tmp_path / "hollow" / "model.h5").exists()


@pytest.mark.long
def test_a_thousand_workers(train):
    settings = ("cluster.timing_only=true", "workers=1000", "batch_size=6", "epochs=1")
    summary = train("run", *SIM, *settings)
    assert len(summary["jobs_per_worker"]) == 1000
    assert min(summary["jobs_per_worker"]) == 1


def test_a_resumed_simulation_continues_its_clock(train):
    train("parts", *SMALL, *SIM, "epochs=1")
    resumed, whole = train("parts", "resume=true", "epochs=2"), train("whole", *SMALL, *SIM)
    assert resumed["weights_sha256"] == whole["weights_sha256"]
    assert resumed["train_seconds"] == pytest.approx(whole["train_seconds"])


def test_a_profile_from_a_file_sets_the_pace(train, tmp_path):
    (tmp_path / "my board.yaml").write_text("name: mine\nstep_ms: {mlp: 500}\n")
    summary = train("run", *SMALL, "cluster=sim", f"device={tmp_path / 'my board.yaml'}")
    assert summary["train_seconds"] == pytest.approx(2 * 13 * 0.5)


def test_real_ranks_keep_a_pace_or_warn(train, tmp_path):
    summary = train("run", *SMALL, "workers=2", "epochs=1", "step_ms=[20,0.0001]")
    with h5py.File(tmp_path / "run" / "run.h5") as file:
        paced = file["jobs/compute_seconds"][:][file["jobs/worker"][:] == 1]
    assert paced.min() >= 0.02
    assert summary["emulated_devices"]
    assert any("could not keep the pace" in warning for warning in summary["warnings"])
