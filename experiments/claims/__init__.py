"""What the papers claim, and how each claim is judged. A module that sets `TOPIC` is reported."""

import sys
from pathlib import Path

# Verdicts and figures must see the same numbers, so both read tables through plots/kit.
sys.path.append(str(Path(__file__).resolve().parents[2] / "plots"))
