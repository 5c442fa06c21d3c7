"""Redraw the figures of sweep=federated."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("federated"))
