"""`eddl compare`: plots and tables from runs and sweeps."""

import argparse
import gc
import sys
from pathlib import Path

from eddl.cli.options import Commands, add_command
from eddl.errors import printable, require


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "compare", "draw runs' curves, and tabulate them over seeds")
    parser.add_argument(
        "sources",
        metavar="RUN_OR_TABLE",
        nargs="+",
        help="a run's folder, a folder of runs, or a sweep's table",
    )
    parser.add_argument(
        "--out",
        metavar="FOLDER",
        default="comparison",
        help="for the plots, table.csv and table.tex (default: %(default)s)",
    )
    parser.add_argument(
        "--target-accuracy",
        "--target",
        type=float,
        metavar="SHARE",
        help="for the time to the target, such as 0.97 (default: the runs' own, or the highest "
        "that all reach)",
    )
    parser.add_argument("--target-loss", type=float, metavar="LOSS", help="in its place")
    parser.add_argument(
        "--data", metavar="NAME", help="the data set to compare on (default: that of most runs)"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from eddl.comparison.comparison import compare

    gc.set_threshold(100_000)  # figures and fonts are many small objects, which all stay alive
    out = Path(args.out).expanduser()
    require(args.out and not out.is_file(), f"--out must name a folder, which '{args.out}' is not.")
    comparison = compare(
        args.sources,
        target_accuracy=args.target_accuracy,
        target_loss=args.target_loss,
        data=args.data,
    )
    paths = comparison.save(out)
    for kind, notes in (("left out", comparison.left_out), ("warning", comparison.warnings)):
        for note in notes:
            print(printable(f"{kind}: {note}"), file=sys.stderr)
    print(printable(f"{comparison}\n\nWrote into {out}: {', '.join(path.name for path in paths)}"))
