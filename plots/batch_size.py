"""Redraw the figures of sweep=batch_size."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("batch_size"))
