"""The report, on the committed tables and on changed ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from launching import HANG_SECONDS

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"


def run(script, *arguments):
    command = [sys.executable, ROOT / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr


def report(folder):
    (folder / "docs").mkdir(exist_ok=True)
    page = folder / "docs" / "page.md"
    run("experiments/report.py", "--results", folder / "results", "--out", page)
    return page.read_text()


def test_the_committed_report_is_what_the_committed_tables_give(tmp_path):
    shutil.copytree(RESULTS, tmp_path / "results")
    text = report(tmp_path)
    assert text == (ROOT / "docs" / "reproduction.md").read_text()
    for section in text.split("\n### ")[1:]:
        title = section.partition("\n")[0]
        assert title.endswith(": reproduced") or "**Why:**" in section, title


def test_a_verdict_follows_the_data(tmp_path):
    (tmp_path / "results").mkdir()
    heading = "### Dynamic dispatch copes with stragglers: "
    assert f"{heading}not measured" in report(tmp_path)
    table = pd.read_csv(RESULTS / "static_dynamic.csv")
    for static_seconds, verdict in ((200, "reproduced"), (101, "not reproduced")):
        table["train_seconds"] = table.dispatch.map({"dynamic": 100, "static": static_seconds})
        table.to_csv(tmp_path / "results" / "static_dynamic.csv", index=False)
        assert heading + verdict in report(tmp_path)
