"""One command for each of the paper's figures and tables.

python experiments/run.py sweep=NAME [scale=quick|paper|whole|toy] [key=value ...]
"""

import sys

from eddl.cli.sweep import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
