"""The plot scripts, on the committed tables and on damaged ones."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eddl.studies.figures.federated import best_curves

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"
SWEEPS = sorted({path.stem for path in (ROOT / "conf" / "sweep").glob("*.yaml")} - {"all"})


@pytest.mark.parametrize("name", SWEEPS)
def test_a_script_redraws_its_figure_from_the_table_alone(plotter, tmp_path, name):
    table = tmp_path / f"{name}.csv"
    error = plotter.run(name, table, code=2)
    assert f"python experiments/run.py sweep={name}" in error
    shutil.copy(RESULTS / table.name, table)
    plotter.assert_draws(name, table)
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    assert drawn >= {f"{name}.pdf", f"{name}.png", f"{name}.txt"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "Cannot use"),
        (lambda text: text.splitlines()[0], "has no rows"),
        (lambda text: text[: text.rindex(",finished")], "cut short"),
        (lambda text: text.replace(",finished,", ",failed,"), "Every run"),
        (lambda text: text.replace("\nlrs,", "\nbuc,"), "from sweep=buc"),
    ],
)
def test_a_damaged_table_gets_one_error(plotter, tmp_path, damage, message):
    (tmp_path / "lrs.csv").write_text(damage((RESULTS / "lrs.csv").read_text()))
    (line,) = plotter.run("lrs", tmp_path / "lrs.csv", code=2).splitlines()
    assert message in line
    assert "sweep=lrs" in line


def federated_rows(*runs):
    """Each is a method, a partition, a seed, and its accuracy after 1, 2 and 3 units of cost."""
    rows = []
    for number, (method, partition, seed, unit, accuracies) in enumerate(runs):
        about = {"data": "d", "method": method, "partition": partition, "seed": seed, "run": number}
        rows.append(about | {"shows": "result", "accuracy": accuracies[-1]})
        for step, accuracy in enumerate(accuracies, 1):
            cost = {"at": step * unit, "bytes_up": step * unit**2, "bytes_down": step * unit**2}
            rows.append(about | cost | {"shows": "score", "accuracy": accuracy})
    return pd.DataFrame(rows)


def test_each_federated_method_is_drawn_at_its_best():
    rows = federated_rows(
        ("fedavg", "shards", 0, 1, [0.5, 0.9, 0.6]),
        ("fedavg", "shards", 0, 1, [0.1, 0.2, 0.7]),
        ("fedavg", "shards", 1, 1, [0.9, 0.9, 0.9]),
    )
    assert best_curves(rows).accuracy.tolist() == [0.1, 0.2, 0.7]


@pytest.mark.parametrize(("last", "sooner"), [(0.85, 20 / 3), (0.75, 0)])
def test_a_baseline_is_charged_until_it_first_reaches_its_final_accuracy(last, sooner):
    margins = runpy.run_path(str(ROOT / "experiments" / "federated_margins.py"))["margins"]
    rows = federated_rows(
        ("fedavg", "shards", 0, 10, [0.9, 0.9, 0.99]),
        ("fedavg", "shards", 1, 10, [0.5, 0.6, 0.7]),
        ("fedadam", "shards", 1, 10, [0.5, 0.82, 0.8]),
        ("auto", "shards", 1, 1, [0.5, 0.7, last]),
        ("auto", None, 1, 1, [0.5, 0.7, 0.9]),
    )
    [found] = margins(rows)
    assert (found["best baseline"], found["fedavg %"], found["pooled %"]) == ("fedadam", 70, 90)
    assert (found["times sooner"], found["times fewer bytes"]) == pytest.approx(
        (sooner, 10 * sooner)
    )


def test_the_race_shows_each_median_run_and_counts_a_miss_as_the_slowest():
    draw = runpy.run_path(str(ROOT / "plots" / "time_to_target.py"))["draw"]
    runs = pd.DataFrame(
        {
            "task": "mnist",
            "system": ["EDDL auto"] * 3 + ["DiLoCo"] * 3,
            "seconds": [3, 1, 2, 9, 5, 7],
            "seconds_to_target": [3, None, 2, 9, None, None],
        }
    )
    [panel] = draw(runs).axes
    labels = [each.get_text() for each in panel.get_yticklabels()]
    assert labels == ["DiLoCo: >5 s", "EDDL auto: 3 s"]
    assert [bar.get_width() for bar in panel.patches] == [5, 3]
