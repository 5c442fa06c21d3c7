"""A host that is added to the hostfile, and one that loses power with the run on its disk."""

import json
from pathlib import Path

import numpy
from boards import SMALL
from launching import BIN, FOREVER, HANG_SECONDS, wait_until

RUN = (*SMALL, FOREVER, "step_ms=10", "checkpoint_seconds=0.2", "recovery.silence_seconds=1")


def start(boards, hostfile, out):
    command = (BIN / "eddl-train", "cluster=hosts", f"hostfile={hostfile}", *RUN, f"out={out}")
    return boards.start("ada", *command)


def wait_for_file(boards, process, name, path, text=""):
    def found():
        assert process.poll() is None, process.communicate()
        return not boards.run(name, "grep", "-q", text, path).returncode

    wait_until(found, f"{text} in {path}")


def stop(boards, process, name, out):
    """The summary on that machine, and what was printed."""
    [launcher] = (e for e in boards.processes("cluster=hosts") if e.cmdline()[0] != "nsenter")
    launcher.terminate()
    output, errors = process.communicate(timeout=HANG_SECONDS)
    assert "Interrupted, and saved" in errors
    return json.loads(boards.admin(name, "cat", out / "summary.json")), output + errors


def test_a_host_that_is_added_is_taken_in(boards, tmp_path):
    hostfile = Path(boards.write("ada\nbob\n"))
    process = start(boards, hostfile, tmp_path)
    wait_for_file(boards, process, "ada", tmp_path / "run.h5")
    hostfile.write_text("ada\nbob\nnameless\ncy:2\n")
    wait_for_file(boards, process, "ada", tmp_path / "events.jsonl", '"join"')
    summary, printed = stop(boards, process, "ada", tmp_path)
    assert [rank["host"] for rank in summary["ranks"]] == ["ada", "bob", "cy", "cy"]
    assert printed.count("warning: nameless: ssh fails") == 1


def test_a_newcomer_that_cannot_run_a_rank_is_left_out(boards, tmp_path):
    hostfile = Path(boards.write("ada\nbob\n"))
    process = start(boards, hostfile, tmp_path)
    wait_for_file(boards, process, "ada", tmp_path / "run.h5")
    boards.cover("cy", Path(numpy.random.__file__), "raise MemoryError")
    hostfile.write_text("ada\nbob\ncy\n")
    wait_for_file(boards, process, "ada", tmp_path / "events.jsonl", '"restart"')
    summary, printed = stop(boards, process, "ada", tmp_path)
    assert [rank["host"] for rank in summary["ranks"]] == ["ada", "bob"]
    assert "warning: cy: no job starts with it" in printed


def test_the_run_outlives_a_reboot_that_wipes_the_leader_s_disk(boards, tmp_path):
    boards.cover("bob", tmp_path)
    out = tmp_path / "run"
    process = start(boards, boards.write("bob\nada\n"), out)
    wait_for_file(boards, process, "ada", out / "copy.zip")
    victims = boards.processes(str(BIN), "bob")
    for each in victims:
        each.suspend()
    boards.admin("bob", "rm", "-r", out)
    for each in victims:
        each.kill()
    wait_for_file(boards, process, "ada", out / "events.jsonl", '"restart"')
    summary, _ = stop(boards, process, "ada", out)
    assert [rank["host"] for rank in summary["ranks"]] == ["ada", "bob"]


def test_the_run_outlives_the_leader_s_host_and_disk(boards, tmp_path):
    for name in ("ada", "bob", "cy"):
        boards.cover(name, tmp_path)  # so that each has a disk of its own
    out = tmp_path / "run"
    process = start(boards, boards.write("bob\ncy\nada\n"), out)
    wait_for_file(boards, process, "cy", out / "copy.zip")
    boards.change("switch", "ip link set to-bob down", "ip link set to-bob up")
    for each in boards.processes(str(BIN), "bob"):
        each.kill()
    wait_for_file(boards, process, "cy", out / "events.jsonl", '"restart"')
    summary, printed = stop(boards, process, "cy", out)
    assert [rank["host"] for rank in summary["ranks"]] == ["cy", "ada"]
    assert "cy leads from here on" in printed
    [restart] = (event for event in summary["events"] if event["kind"] == "restart")
    assert summary["samples_trained"] and restart["repeated_seconds"] < restart["at"]
    jobs = summary["jobs_per_worker"]
    assert len(jobs) == 2 and all(jobs), "the jobs that cy did as a worker are in the history"
