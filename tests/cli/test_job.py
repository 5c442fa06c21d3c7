import os
import socket

import pytest
from launching import AS_ROOT, HANG_SECONDS, WHEEL, wait_until

from eddl.cluster.job import MpiJob, MpirunOutput

RULE = "-" * 74 + "\n"


@pytest.mark.needs_64_bit  # for Open MPI
def test_a_killed_mpirun_leaves_nothing_that_stops_a_later_one(tmp_path):
    started = tmp_path / "started"
    rank = ["sh", "-c", f"touch {started}; while kill -0 $PPID; do sleep 0.1; done"]
    job = MpiJob([*WHEEL.mpirun(1), *rank], {**os.environ, **AS_ROOT, "TMPDIR": str(tmp_path)})
    wait_until(started.exists, "the rank")
    job.process.kill()
    job.process.wait()
    assert list(tmp_path.glob("ompi.*"))
    job.drain()
    assert not list(tmp_path.glob("ompi.*"))


@pytest.mark.needs_64_bit
def test_mpirun_starts_over_what_an_earlier_one_with_its_id_left(tmp_path, monkeypatch):
    def leave_a_folder():
        folder = tmp_path / f"ompi.{os.getpid()}"
        folder.mkdir(0o700)
        (folder / f"pmix.{socket.gethostname()}.tool.{os.getpid()}").touch()

    monkeypatch.setattr("eddl.cluster.job.die_with_parent", leave_a_folder)
    job = MpiJob([*WHEEL.mpirun(1), "true"], {**os.environ, **AS_ROOT, "TMPDIR": str(tmp_path)})
    assert job.process.wait(HANG_SECONDS) == 0


def test_only_the_remarks_on_the_ending_are_left_out(capsys):
    warning = f"{RULE}Open MPI failed to TCP connect to a peer MPI process.\n{RULE}"
    ending = f"{RULE}prterun noticed that process rank 2 with PID 7 on node pi3 exited on\n"
    ending += f"signal 9 (Killed).\n{RULE}"
    unclosed = f"{RULE}Sorry!\n"
    output = MpirunOutput()
    output.relay(f"ssh: no route\n{warning}{ending}{unclosed}".splitlines(keepends=True))
    assert capsys.readouterr().err == f"ssh: no route\n{warning}{unclosed}"
    assert output.killed == "Rank 2 on pi3 was killed by signal 9 (Killed)"
    assert not output.explained
