"""The text of `eddl-train --help`, made from the reference of the settings."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from eddl.config import reference
from eddl.errors import require

USAGE = """\
Train a model on a cluster. Rank 0 leads and the other ranks work.

  eddl-train [key=value ...]                             start the ranks itself
  mpirun -hostfile odroids eddl-train [key=value ...]    or run under your own mpirun

Examples
  eddl-train workers=4 epochs=5
  eddl-train data=file data.path=apps.csv data.label=Result out=runs/apps
  eddl-train model=lenet data=mnist method=async target_accuracy=0.98
  eddl-train cluster=testbed net.mbps=100 device=odroid_xu4 method=lrs topology=1-4-16
  eddl-train cluster=sim device=rpi4 workers=8 net=wifi method=auto
  eddl-train data=file data.path=houses.xlsx data.label=price data.task=regression
  eddl-train task=examples/characters/task.yaml data.path=plays.txt
  eddl-train method=my_method.yaml data.partition=dirichlet
  eddl-train out=runs/apps resume=true
  eddl-train --multirun cluster=sim method=sync,async 'workers=range(2,9,2)'
  eddl-train workers=0

Flags
  --help WORD ...           only the settings whose key has one of these words
  --cfg job [-p GROUP]      print the settings as they are composed, and do not train
  --config-dir FOLDER       find options there too: FOLDER/method/mine.yaml is method=mine
  --config-name NAME        start from the settings in NAME.yaml, in that folder
  --multirun                run every combination of several values. See eddl sweep --help.
  --version

Settings and their defaults. Choose with group=option, and change a part with group.key=value.
"""
WIDTH, INDENT = 100, 34


def help_text(words: Sequence[str] = ()) -> str:
    """All of it, or only the settings that these words ask for."""
    settings = reference.settings()
    if words:
        settings = [each for each in settings if any(word in each.key for word in words)]
        require(settings, f"No setting has {' or '.join(words)} in its key. See eddl-train --help.")
    blocks = [] if words else [USAGE.rstrip()]
    for group, members in groupby(settings, lambda each: each.group):
        options = reference.options(group) if not words or group in words else {}
        rows = [(f"{group}={name}", about) for name, about in options.items()]
        rows += [(f"{key}={default}", meaning) for key, default, meaning in members]
        blocks.append("\n".join(_entry(*row) for row in rows))
    return "\n\n".join(blocks)


def _entry(setting: str, meaning: str) -> str:
    first = f"  {setting}  ".ljust(INDENT)
    return textwrap.fill(
        meaning.replace("`", ""), WIDTH, initial_indent=first, subsequent_indent=" " * INDENT
    )
