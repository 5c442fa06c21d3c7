"""`eddl`: the commands around training."""

import argparse
import io
import os
import sys
from pathlib import Path

from eddl import __version__
from eddl.cli import compare, data, doctor, model, plan, web
from eddl.cli.options import add_command
from eddl.errors import explain, report


def main() -> int:
    parser = argparse.ArgumentParser(prog="eddl", epilog="To train, see eddl-train --help.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_command(commands, "sweep", "run an experiment, store its table and draw its figure")
    for module in (compare, data, model, plan, web, doctor):
        module.add_commands(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a board's locale may lack é
    words = [each for each in sys.argv[1:] if each != "--traceback"]
    if words[:1] == ["sweep"]:
        from eddl.cli import sweep  # it reads its own arguments, as eddl-train does

        traced = ["traceback=true"] if "--traceback" in sys.argv else []
        return sweep.main([*words[1:], *traced], Path())
    args = parser.parse_args()
    try:
        code = int(args.run(args) or 0)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as under `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error, args.traceback, "--traceback after eddl"))
