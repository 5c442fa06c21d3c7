"""Redraw the figures of sweep=static_dynamic."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("static_dynamic"))
