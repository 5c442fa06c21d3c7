"""Redraw the figures of sweep=adaptive_tau."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("adaptive_tau"))
