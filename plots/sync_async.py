"""Redraw the figures of sweep=sync_async."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("sync_async"))
