"""`eddl`: the commands around training."""

import argparse

from eddl import __version__
from eddl.cli import data, doctor
from eddl.errors import explain, report


def main() -> int:
    parser = argparse.ArgumentParser(prog="eddl", epilog="To train, see eddl-train --help.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    data.add_commands(commands)
    doctor.add_commands(commands)
    args = parser.parse_args()
    try:
        return int(args.run(args) or 0)
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error, args.traceback, "--traceback after eddl"))
