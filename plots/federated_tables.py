"""Redraw the figures of sweep=federated_tables."""

import sys

from eddl.cli.figure import main

if __name__ == "__main__":
    sys.exit(main("federated_tables"))
