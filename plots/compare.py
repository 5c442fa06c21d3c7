"""Redraw the figure of a sweep that has none of its own."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main())
