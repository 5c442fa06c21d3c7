"""Redraw the figures of sweep=overhead."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("overhead"))
