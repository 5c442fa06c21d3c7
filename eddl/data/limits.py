"""How much a file may hold, so that a wrong or hostile one is refused before it fills memory."""

import os
from pathlib import Path

from eddl.errors import require

MOST_BYTES = 2_000_000_000  # unpacked
MOST_LINE_BYTES = 16_000_000
MOST_COLUMNS = 100_000
MOST_CELLS = 1_000_000_000
# Permission tables shrink up to 60 times, and a file of one repeated row about 1,000 times.
MOST_RATIO = 250
ANY_RATIO_BYTES = 16_000_000


def require_within(amount: float, most: float, what: str, path: Path) -> None:
    require(
        amount <= most or os.environ.get("EDDL_NO_LIMITS") == "1",
        f"{path} is past the limit of {most:,} {what}. Make it smaller, or set EDDL_NO_LIMITS=1.",
    )


def require_unpackable(unpacked: int, path: Path) -> None:
    require_within(unpacked, MOST_BYTES, "bytes", path)
    if unpacked > ANY_RATIO_BYTES:
        require_within(unpacked / path.stat().st_size, MOST_RATIO, "times its packed size", path)
