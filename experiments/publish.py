"""Make published tables anew, by the commands in published.yaml. Nothing else replaces one.

Runs are kept under runs/, so after an interruption the same command goes on. Keep the machine idle.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from checkout import ROOT

from eddl.errors import EddlError, report, require
from eddl.sweep.provenance import state_of
from eddl.sweep.published import PUBLISHING, manifest


def commands_for(names: list[str]) -> list[str]:
    tables = manifest()
    for name in names:
        require(name in tables, f"{name} is not published. Choose from {', '.join(tables)}.")
    commands = (each for name in names or tables for each in tables[name]["commands"])
    return list(dict.fromkeys(commands))


def publish(commands: list[str]) -> None:
    environment = os.environ | {
        PUBLISHING: "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for command in commands:
        state = state_of(ROOT)
        require(state, f"{ROOT} is no git checkout, so its results would have no commit.")
        require(state and state[1], "The checkout has changes outside results/. Commit them first.")
        print(command, flush=True)
        # With -u, a variable that the user has not set is an error.
        if subprocess.run(["sh", "-uc", command], cwd=ROOT, env=environment).returncode:
            raise EddlError(f"This failed: {command}")
    print("Now run experiments/report.py and experiments/performance.py, and commit.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help="such as lrs (default: all)")
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="only the commands with this, such as scale=whole",
    )
    parser.add_argument("--list", action="store_true", help="print the commands, and run none")
    options = parser.parse_args()
    try:
        commands = [each for each in commands_for(options.names) if options.only in each]
        require(commands, f"No command of these tables has {options.only}. See --list.")
        if options.list:
            print(*commands, sep="\n")
        else:
            publish(commands)
    except EddlError as error:
        return report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
