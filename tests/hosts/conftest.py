import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))

from boards import SYSTEM_PATH, Boards

PROGRAMS = ("sshd", "ssh", "ip", "tc", "unshare", "nsenter", "setpriv")


@pytest.fixture(scope="session")
def running_boards(tmp_path_factory):
    for program in PROGRAMS:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is missing: apt install openssh-server iproute2 util-linux")
    if subprocess.run(["unshare", "-Urnmpf", "--mount-proc", "true"]).returncode:
        pytest.skip("this system forbids user namespaces")
    boards = Boards(tmp_path_factory.mktemp("boards"))
    yield boards
    boards.close()


@pytest.fixture
def boards(running_boards):
    yield running_boards
    running_boards.restore()
