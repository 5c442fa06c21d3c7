import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def namespaces():
    """Asks without EDDL's help, so that a broken testbed fails its tests and skips none."""
    tc = shutil.which("tc", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not tc or not shutil.which("unshare"):
        pytest.skip("tc or unshare is missing: apt install iproute2 util-linux")
    user = ["--map-root-user"] if os.geteuid() else []
    if subprocess.run(["unshare", *user, "-npf", "--mount-proc", tc, "qdisc"]).returncode:
        pytest.skip("this system forbids namespaces")
