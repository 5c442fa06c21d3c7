"""eddl-train with a bug: faulty_rank.py RANK MODULE:CLASS.METHOD FILE [key=value ...]

On that rank, the method raises once FILE exists.
"""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name

from eddl.cli.train import main

rank, target, trigger = sys.argv[1:4]
del sys.argv[1:4]
if os.environ.get("OMPI_COMM_WORLD_RANK", os.environ.get("PMI_RANK")) == rank:
    owner, _, name = target.rpartition(".")
    sound = getattr(resolve_name(owner), name)

    def faulty(*arguments):
        return 1 / 0 if Path(trigger).exists() else sound(*arguments)

    setattr(resolve_name(owner), name, faulty)
sys.exit(main())
