"""The files and commands of docs/extending.md, as a reader would save and type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from launching import HANG_SECONDS

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.DOTALL)


@pytest.mark.long
def test_the_guide_leads_from_nothing_to_a_plot(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, text in BLOCKS:
        if language != "sh":
            (tmp_path / text.split()[1]).write_text(text)
            continue
        ended = subprocess.run(
            ["bash", "-ec", text],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        assert not ended.returncode, ended.stderr
    table = pd.read_csv(tmp_path / "results" / "medians.csv")
    assert set(table.method) == {"sync", "async", "median"}
    assert (tmp_path / "results" / "figures" / "medians.png").stat().st_size
