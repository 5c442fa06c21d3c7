"""As root: run a command as the user `nobody`, who is given the current folder.

    python as_nobody.py COMMAND...

Python or the checkout may lie under a closed folder such as /root. Then a private mount namespace
shows just those, at their usual paths, and no permission outside the current folder changes.
"""

import os
import stat
import sys
from pathlib import Path

from eddl.cluster.testbed.isolate import BIND, NEW_MOUNT, PRIVATE, RECURSIVE, call_libc, mount

NOBODY = 65534


def reveal(folders):
    call_libc("unshare", NEW_MOUNT)
    mount("", "/", flags=RECURSIVE | PRIVATE)
    handles = {folder: os.open(folder, os.O_PATH) for folder in sorted(folders)}
    for folder, handle in handles.items():
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                mount("tmpfs", parent, "tmpfs")
        if not folder.exists():
            folder.mkdir(parents=True)
            mount(f"/proc/self/fd/{handle}", folder, flags=BIND | RECURSIVE)


if __name__ == "__main__":
    here, checkout = Path.cwd(), Path(__file__).resolve().parents[2]
    os.umask(0o022)
    os.chown(here, NOBODY, NOBODY)
    python = (Path(each).resolve() for each in (sys.prefix, sys.base_prefix, *sys.path))
    reveal({here, checkout, *filter(Path.is_dir, python)})
    os.chdir(here)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execvpe(
        sys.argv[1], sys.argv[1:], {**os.environ, "HOME": str(here), "PATH": "/usr/bin:/bin"}
    )
