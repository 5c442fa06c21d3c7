"""Start a real MPI job, and a real testbed, and see whether they work."""

import platform
import subprocess
import sys
from collections.abc import Sequence

from eddl.cluster.doctor.finding import FAIL, OK, WARN, Finding
from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.job import mpi_job
from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.remote import MARK, ask, serve, tell
from eddl.cluster.supervise import become_launcher
from eddl.errors import EddlError

JOB_SECONDS = 90


def check_job(places: Sequence[Place]) -> Finding:
    with mpi_job(places, ["-m", "eddl.cluster.doctor.greeting"]) as (command, environment):
        job = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,  # mpirun would act on a Ctrl-C or hang-up that doctor ignores
            preexec_fn=lambda: become_launcher(environment),
        )
        try:
            said = job.communicate(timeout=JOB_SECONDS)[0]
        except subprocess.TimeoutExpired:
            job.kill()
            said = f"It did not end in {JOB_SECONDS} s"
    name, ranks = places[0].host.name, sum(place.host.slots for place in places)
    if job.wait() == 0 and MARK in said:
        return Finding(OK, f"{name}: an MPI job of {ranks} ranks runs")
    if MARK in said:
        return Finding(
            WARN,
            f"{name}: an MPI job runs but does not end cleanly, as happens with MPICH over UCX. "
            "A run saves its results before that. Open MPI avoids it.",
        )
    gist = " ".join(word for word in said.split() if word.strip("-"))[:400]
    return Finding(
        FAIL,
        f"{name}: an MPI job fails ({gist}). Let all hosts through each other's firewalls, "
        "or reinstall MPI.",
    )


def check_testbed() -> Finding:
    try:
        # In a process of its own, since the testbed prints its failures.
        ask(Host(platform.node()), "eddl.cluster.doctor.trial")
    except EddlError as error:
        return Finding(WARN, str(error))
    return Finding(OK, f"{platform.node()}: cluster=testbed can run")


def _build_testbed() -> None:
    from eddl.cluster.testbed import run_in_testbed
    from eddl.config.net import NetSettings

    if code := run_in_testbed(NetSettings(mbps=100), 2, ["true"]):
        sys.exit(code)
    tell("built")


if __name__ == "__main__":
    serve(_build_testbed)
