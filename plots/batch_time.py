"""Redraw the figures of sweep=batch_time."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("batch_time"))
