import os

from launching import WHEEL, wait_until

from eddl.cluster.supervise import Job


def test_a_killed_mpirun_leaves_nothing_that_stops_a_later_one(tmp_path):
    root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    started = tmp_path / "started"
    rank = ["sh", "-c", f"touch {started}; while kill -0 $PPID; do sleep 0.1; done"]
    job = Job([*WHEEL.mpirun(1), *rank], {**os.environ, **root, "TMPDIR": str(tmp_path)})
    wait_until(started.exists, "the rank")
    job.process.kill()
    job.process.wait()
    assert list(tmp_path.glob("ompi.*"))
    job.drain()
    assert not list(tmp_path.glob("ompi.*"))
