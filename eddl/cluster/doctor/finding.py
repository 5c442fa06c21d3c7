"""The result of one check."""

from typing import NamedTuple

OK = "ok"
WARN = "warn"  # eddl-train can still start a run
FAIL = "FAIL"


class Finding(NamedTuple):
    level: str
    text: str  # starts with the host's name, and for a problem ends with the cure
