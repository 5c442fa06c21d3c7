"""What may be done with a folder that holds a run, and with its files."""

import gc
import json
import shutil
from contextlib import closing
from pathlib import Path

import h5py
import pytest
from launching import Results, Trainer
from small_table import TRAIN_ROWS, write_table

from eddl.cli.compose import configure
from eddl.errors import BadInput
from eddl.record.folder import RunFolder
from eddl.record.run import Run
from eddl.runtimes.sim.simulation import simulate


@pytest.fixture(scope="module")
def original(small, tmp_path_factory):
    with closing(Trainer(tmp_path_factory.mktemp("original"))) as train:
        return train(*small, "epochs=2").succeeds()


@pytest.fixture
def finished(original, tmp_path):
    return Results(shutil.copytree(original.path, tmp_path / "run"))


def assert_refused(run, settings, message):
    before = run.files()
    with pytest.raises(BadInput, match=message):
        Run(configure([f"out={run.path}", *settings]), columns=None)
    assert run.files() == before


def test_a_finished_run_is_never_overwritten(train, small, finished):
    before = finished.files()
    train(*small).fails(2, "already holds a run")
    assert "Nothing is left to resume" in train("resume=true").succeeds().stdout
    assert finished.files() == before


def test_more_epochs_with_other_workers(train, finished):
    earlier = finished.summary
    run = train("resume=true", "epochs=3", "workers=1").succeeds()
    assert run.summary["samples_trained"] == 3 * TRAIN_ROWS
    first, second = earlier["jobs_per_worker"]
    assert run.summary["jobs_per_worker"] == [first + 19, second]
    assert run.summary["train_seconds"] > earlier["train_seconds"]
    assert run.summary["leader_bytes"] == pytest.approx(1.5 * earlier["leader_bytes"])
    assert run.table("curve")["samples"].tolist() == [300, 600, 900]
    log = [json.loads(line) for line in (run.path / "events.jsonl").read_text().splitlines()]
    kinds = ["started", "finished", "started", "resumed", "finished"]
    assert [event["kind"] for event in log] == kinds


@pytest.mark.parametrize("lost", ["model.h5", "summary.json"])
def test_resuming_restores_a_lost_result(train, original, finished, lost):
    (finished.path / lost).unlink()
    run = train("resume=true").succeeds()
    assert (run.weights == original.weights).all()
    assert run.summary["accuracy"] == original.summary["accuracy"]


def test_the_first_command_with_resume_added_keeps_the_stored_settings(small, finished):
    config = configure([*small, "lr=0.5", "resume=true", f"out={finished.path}"])
    assert (config.epochs, config.model.hidden, config.lr) == (2, [128, 64], 0.5)


@pytest.mark.parametrize(
    "setting",
    ["model=svm", "model.hidden=[4]", "optimizer=adam", "method=async", "seed=1", "batch_size=8"],
)
def test_some_settings_cannot_change(finished, setting):
    assert_refused(finished, ["resume=true", setting], "cannot change")


def test_epochs_cannot_go_back(finished):
    assert_refused(finished, ["resume=true", "epochs=1"], "already past")


def test_the_data_cannot_change(finished, tmp_path):
    other = write_table(tmp_path / "other.csv", seed=1)
    assert_refused(finished, ["resume=true", f"data.path={other}"], "data differs")


def test_a_finished_run_without_its_checkpoint_is_not_started_over(finished):
    (finished.path / "checkpoint.h5").unlink()
    assert_refused(finished, ["resume=true", "epochs=3"], "checkpoint.h5 is missing")


def test_a_folder_of_another_origin(tmp_path):
    assert_refused(Results(tmp_path), ["resume=true"], "holds no run")
    (tmp_path / "config.yaml").write_text("theme: dark\n")
    assert_refused(Results(tmp_path), [], "would be overwritten")
    assert_refused(Results(tmp_path), ["resume=true"], "not the config of an EDDL run")


def test_out_is_a_file(tmp_path):
    (tmp_path / "run").touch()
    with pytest.raises(BadInput, match="Cannot make the folder"):
        RunFolder.claim(str(tmp_path / "run"), resume=False)


def test_every_file_carries_its_format_version(finished):
    for name, content in finished.files().items():
        if name.endswith(".h5"):
            with h5py.File(finished.path / name) as file:
                assert file.attrs["format_version"] == (1 if name == "run.h5" else 2)
        elif not name.startswith("history/"):  # the checkpoint's version covers those
            assert b"format_version: 1" in content.replace(b'"', b"")


@pytest.mark.parametrize("name", ["checkpoint.h5", "config.yaml", "summary.json"])
def test_a_newer_format_is_refused(finished, name):
    path = finished.path / name
    if name.endswith(".h5"):
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 3
    else:
        newer = path.read_text().replace("format_version: 1", "format_version: 3")
        path.write_text(newer.replace('"format_version": 1', '"format_version": 3'))
    assert_refused(finished, ["resume=true"], f"{name} has format version 3.*Upgrade")


def test_a_truncated_checkpoint(train, finished):
    path = finished.path / "checkpoint.h5"
    path.write_bytes(path.read_bytes()[:-2000])
    train("resume=true", "epochs=3").fails(2, "checkpoint.h5 is missing, truncated or damaged")


def test_a_flipped_bit_in_the_weights(finished):
    path = finished.path / "checkpoint.h5"
    content = bytearray(path.read_bytes())
    content[content.index(finished.weights[:8].tobytes())] ^= 1
    path.write_bytes(content)
    assert_refused(finished, ["resume=true", "epochs=3"], "damaged")


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format_version": "one"}'])
def test_a_damaged_summary_does_not_stop_a_resume(finished, content):
    (finished.path / "summary.json").write_text(content)
    assert not Run(configure([f"out={finished.path}", "resume=true"]), columns=None).is_finished


def test_the_log_goes_on_after_a_torn_line(tmp_path):
    folder = RunFolder(tmp_path)
    folder.events.write_text('{"at": 1.5, "ki')
    folder.log({"at": 2, "kind": "started"})
    assert json.loads(folder.events.read_text().splitlines()[1])["kind"] == "started"


PROTOCOLS = {
    "jobs": ("epochs=2",),
    "gossip": ("epochs=2", "method=gosgd"),
    "gossip to a target": ("epochs=50", "method=gosgd", "target_accuracy=0.6"),
    "tau": ("method=adaptive_tau", "method.budget_seconds=0.5"),
}


@pytest.fixture
def stored(simulated, small, tmp_path):
    def stored(protocol):
        original = simulated(*small, *PROTOCOLS[protocol])
        return Results(shutil.copytree(original, tmp_path / "run"))

    return stored


def simulate_again(run, *settings):
    assert simulate(configure([f"out={run.path}", "resume=true", *settings])) == 0
    return run.summary


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_resuming_a_finished_simulation_changes_nothing(stored, protocol, capsys):
    run = stored(protocol)
    before = run.files()
    simulate_again(run, "lr=0.5", "init=nowhere.h5")
    assert run.files() == before
    said = capsys.readouterr().out
    assert "lr=0.5 had no effect" in said and "init=nowhere.h5 has no effect" in said


@pytest.mark.parametrize(
    ("protocol", "less"),
    [("jobs", "epochs=1"), ("gossip", "epochs=1"), ("tau", "method.budget_seconds=0.2")],
)
def test_no_protocol_can_go_back(stored, protocol, less):
    assert_refused(stored(protocol), ["resume=true", less], f"already past {less}")


@pytest.mark.parametrize("protocol", ["jobs", "gossip"])
def test_a_lost_summary_is_restored_without_training(stored, protocol):
    run = stored(protocol)
    before = run.summary
    (run.path / "summary.json").unlink()
    assert simulate_again(run)["weights_sha256"] == before["weights_sha256"]


def test_a_change_of_what_is_learnt_stays_among_the_warnings(stored):
    run = stored("gossip")
    simulate_again(run, "epochs=3", "data.partition=by_class", "init=nowhere.h5")
    summary = simulate_again(run, "epochs=4")
    assert "resumed with data.partition=by_class, but had" in " ".join(summary["warnings"])
    assert summary["config"]["init"] is None


@pytest.mark.parametrize("version", [1, 2])
def test_column_names_cannot_move_but_may_change(tmp_path, monkeypatch, version):
    shutil.copytree(Path(__file__).with_name(f"format-{version}"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run, table = Results(tmp_path / "run"), tmp_path / "apps.csv"
    first, second, rest = table.read_text().split(",", 2)
    table.write_text(f"{second},{first},{rest}")
    assert_refused(run, ["resume=true", "epochs=3"], "stand over other columns")
    gc.collect()  # which frees the refused run's folder
    table.write_text(f"renamed,{second},{rest}")
    warnings = simulate_again(run, "epochs=3", "cluster=sim")["warnings"]
    assert f"new names for the columns '{first}'" in " ".join(warnings)


def test_gossip_keeps_its_count_of_epochs_when_a_node_s_file_is_gone(tmp_path, simulated):
    for rank in (1, 2):
        write_table(tmp_path / f"{rank}.csv")
    own = "data=file", f"data.path={tmp_path}/{{rank}}.csv", "model=mlp", "method=gosgd"
    run = Results(simulated(*own, "epochs=3"))
    assert simulate_again(run, "workers=1", "epochs=4")["samples_trained"] == 7 * TRAIN_ROWS


@pytest.mark.parametrize("content", [b"PK\x03\x04" + bytes(99), b"\x80\x02}q\x00."])
def test_a_file_of_another_format_is_not_called_damaged(small, tmp_path, content):
    (tmp_path / "weights.onnx").write_bytes(content)
    with pytest.raises(BadInput, match=r"is not an EDDL model.*no PyTorch"):
        Run(configure([*small, f"init={tmp_path / 'weights.onnx'}"]), columns=None)
