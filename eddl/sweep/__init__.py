"""Sweeps: many runs from one YAML file, kept in a cache and gathered in one table."""

from pathlib import Path
from typing import TYPE_CHECKING

from eddl.errors import require

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["load"]

_BESIDE = Path(__file__).parents[2]
ROOT = _BESIDE if (_BESIDE / "experiments" / "run.py").exists() else Path()  # a checkout, or here
TEXTS = (
    *("part", "case", "topology", "final_topology", "warnings", "error", "run", "code"),
    *("settings", "commit"),
)


def load(name: str, results: str | Path | None = None) -> "pd.DataFrame":
    """The table of a sweep, such as "lrs", or "lrs.mnist" for one that was run with name=mnist."""
    import pandas as pd  # only here, since a worker with a plug-in imports this package

    if results is None:  # here, where eddl sweep writes, or else in the checkout
        results = "results" if Path("results", f"{name}.csv").exists() else ROOT / "results"
    path = Path(name) if name.endswith(".csv") else Path(results, f"{name}.csv")
    sweep, _, tag = path.stem.partition(".")
    option = {"": "", "rerun": "", "toy": " scale=toy"}.get(tag, f" name={tag}")
    require(
        path.is_file(),
        f"{path} does not exist. Make it with: eddl sweep {sweep}{option}",
    )
    return pd.read_csv(path, dtype=dict.fromkeys(TEXTS, str))
