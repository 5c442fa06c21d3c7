"""Redraw the figure of sweep=ablation."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("ablation"))
