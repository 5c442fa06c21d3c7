"""Make published tables anew, by the commands in published.yaml. Nothing else replaces one.

Runs are kept under runs/, so after an interruption the same command goes on. Keep the machine idle.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from eddl.errors import EddlError, report, require
from eddl.sweep import ROOT
from eddl.sweep.provenance import state_of
from eddl.sweep.published import PUBLISHING, manifest

WALL_ONLY = ("only=wall", "scale=whole")


def commands_for(names: list[str], clock: str | None) -> list[str]:
    tables = manifest()
    for name in names:
        require(name in tables, f"{name} is not published. Choose from {', '.join(tables)}.")
    commands = (each for name in names or tables for each in tables[name]["commands"])
    return [
        each
        for each in dict.fromkeys(commands)
        if not clock or (clock == "wall") == any(word in WALL_ONLY for word in each.split())
    ]


def publish(commands: list[str]) -> None:
    state = state_of(ROOT)
    require(state, f"{ROOT} is no git checkout, so its results would have no commit.")
    require(state and state[1], "The checkout has changes outside results/. Commit them first.")
    environment = os.environ | {
        PUBLISHING: "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for command in commands:
        print(command, flush=True)
        # With -u, a variable that the user has not set is an error.
        if subprocess.run(["sh", "-uc", command], cwd=ROOT, env=environment).returncode:
            raise EddlError(f"This failed: {command}")
    print("Now run experiments/report.py and experiments/performance.py, and commit.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help="such as lrs (default: all)")
    parser.add_argument(
        "--clock",
        choices=("wall", "virtual"),
        help="only the commands with only=wall or scale=whole, or only the others",
    )
    parser.add_argument("--list", action="store_true", help="print the commands, and run none")
    options = parser.parse_args()
    try:
        commands = commands_for(options.names, options.clock)
        if options.list:
            print(*commands, sep="\n")
        else:
            publish(commands)
    except EddlError as error:
        return report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
