"""The figures and their captions, on the committed tables and on made-up and damaged ones."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.text import Text

from eddl.figures import caption, lines, style
from eddl.studies.figures import methods, sync_async, to_accuracy
from eddl.studies.figures.federated import best_curves

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"
SWEEPS = {path.stem for path in (ROOT / "conf" / "sweep").glob("*.yaml")}
PUBLISHED = sorted(SWEEPS & {path.stem for path in RESULTS.glob("*.csv")})
PAPER_FIGURES = {
    "motivation": [1],
    "batch_time": [6],
    "sync_async": [7, 8, 9, 10],
    "buc": [11],
    "lrs": [12],
    "static_dynamic": [13],
    "batch_size": [14],
    "overhead": [15],
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_script_redraws_its_figure_from_the_table_alone(plotter, tmp_path, name):
    table = tmp_path / f"{name}.csv"
    error = plotter.run(name, table, code=2)
    assert f"python experiments/run.py sweep={name}" in error
    shutil.copy(RESULTS / table.name, table)
    plotter.assert_draws(name, table)
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    stems = [name, *(f"{name}.figure{number}" for number in PAPER_FIGURES.get(name, ()))]
    assert drawn >= {f"{stem}.{kind}" for stem in stems for kind in ("pdf", "png", "txt")}
    for figure in plotter.figures:
        assert_fits_print(figure)


def assert_fits_print(figure):
    assert figure.get_figwidth() <= style.PAGE_INCHES
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    for legend in figure.legends:
        assert legend.get_window_extent().width <= figure.bbox.width


def run_rows(*changes):
    """A run of the paper's setting for each of the changes."""
    usual = {
        **{"part": "time", "cluster": "sim", "clock": "virtual", "extrapolated": False, "seed": 0},
        **{"model": "pernet", "data": "synthetic", "synthetic": True, "device": "odroid_xu4"},
        **{"emulated_devices": True, "duplex": "half", "batch_size": 128, "stragglers": 0},
        **{"method": "async", "workers": 4, "mbps": 100, "epochs": 30, "train_seconds": 1.0},
    }
    return pd.DataFrame([usual | change for change in changes])


TESTBED = {"cluster": "testbed", "clock": "wall"}
KINDS = run_rows(
    {"train_seconds": 10},
    {"train_seconds": 20, "workers": 8},
    TESTBED | {"train_seconds": 11, "time_scale": 0.125},
    TESTBED | {"train_seconds": 12, "extrapolated": True},
)


def test_simulated_runs_are_a_line_whole_runs_solid_and_short_runs_hollow():
    _, (panel,) = style.panels()
    lines.series(panel, KINDS, "train_seconds", "async", style.look(0))
    marks = {tuple(line.get_ydata()): line for line, _, _ in panel.containers}
    assert set(marks) == {(10, 20), (11,), (12,)}
    assert [marks[ys].get_linestyle() for ys in sorted(marks)] == ["-", "None", "None"]
    assert marks[(11,)].get_markerfacecolor() == style.look(0).colour
    assert marks[(12,)].get_markerfacecolor() == "none"


@pytest.mark.parametrize(
    ("row", "words"), [(0, "Lines are simulated"), (2, "sped up 8 times"), (3, "extrapolated")]
)
def test_a_caption_names_only_the_kinds_of_run_that_are_drawn(row, words):
    runs = KINDS.drop(1)
    assert words in caption.of_series(runs, "train_seconds")
    assert words not in caption.of_series(runs.drop(row), "train_seconds")


def test_a_rerun_s_figures_have_its_name_and_its_commit(plotter, tmp_path):
    table = pd.read_csv(RESULTS / "lrs.csv").assign(commit="0012345e9999", clean=False)
    table.to_csv(tmp_path / "lrs.rerun.csv", index=False)
    plotter.run("lrs", tmp_path / "lrs.rerun.csv")
    texts = {path.name: path.read_text() for path in (tmp_path / "figures").glob("*.txt")}
    assert {name: "topology=auto" in text for name, text in texts.items()} == {
        "lrs.rerun.txt": True,
        "lrs.rerun.figure12.txt": False,
    }
    assert texts["lrs.rerun.txt"].endswith("from commit 0012345, with uncommitted changes.\n")


def test_a_table_named_after_a_figure_spares_that_figure(plotter, tmp_path):
    plotter.run("lrs", shutil.copy(RESULTS / "lrs.csv", tmp_path / "lrs.figure12.csv"))
    names = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert names == {"lrs.figure12.overview", "lrs.figure12.figure12"}


@pytest.mark.parametrize(
    ("change", "stars"),
    [
        ({}, [[4, 95], [16, 88]]),
        ({"data": "mnist"}, []),
        ({"batch_size": 64}, []),
        ({"data.disguised": 0.1}, []),
    ],
)
def test_the_paper_s_numbers_are_marked_only_in_its_setting(change, stars):
    rows = run_rows(*({"epochs": epochs, "accuracy": 0.9} | change for epochs in (10, 20, 30)))
    _, (panel,) = style.panels()
    sync_async.accuracy_panel(panel, rows)
    marked = [line.get_xydata().tolist() for line in panel.lines if line.get_marker() == "*"]
    assert marked == ([stars] if stars else [])


def test_the_time_to_equal_accuracy_is_interpolated_and_stays_out_of_the_paper_s_figures():
    curves = {"sync": [0.5, 0.905, 0.99], "async": [0.1, 0.2, 0.3], "matched": [0.7, 0.8, 1.0]}
    rows = run_rows(
        *(
            {"part": "to_accuracy", "case": case, "epochs": n, "train_seconds": n, "accuracy": y}
            for case, scores in curves.items()
            for n, y in enumerate(scores, 1)
        )
    )
    times = to_accuracy.times(to_accuracy.scores_of(rows)).set_index("case")
    assert times.reached.to_dict() == {"sync": True, "async": False, "matched": True}
    expected = {"sync": 1 + 0.4 / 0.405, "async": 3, "matched": 2.5}
    assert times.train_seconds.to_dict() == pytest.approx(expected)
    drawn = [name for name, each in sync_async.FIGURES.items() if len(each.select(rows))]
    assert drawn == ["to_accuracy"]


def test_a_baseline_is_drawn_at_the_rate_that_learns_soonest():
    curves = {0.01: [0.5, 0.6, 0.91], 0.03: [0.8, 0.9, 0.9], 0.1: [0.85, 0.1, 0.1]}
    rows = run_rows(
        {"method": "auto", "shows": "score", "accuracy": 0.3},
        *({"shows": "score", "lr": lr, "accuracy": y} for lr, ys in curves.items() for y in ys),
    )
    assert methods.best_curves(methods.scores_of(rows)).accuracy.tolist() == [0.3, 0.8, 0.9, 0.9]


@pytest.mark.parametrize(
    ("script", "table", "name"),
    [
        ("accuracy_time", "race_curves", "accuracy_time"),
        ("time_to_target", "race_boards", "race_boards"),
    ],
)
def test_a_benchmark_s_rerun_is_drawn_beside_it(plotter, tmp_path, script, table, name):
    plotter.run(script, shutil.copy(RESULTS / f"{table}.csv", tmp_path / f"{table}.rerun.csv"))
    assert "tc testbed" in (tmp_path / "figures" / f"{name}.rerun.txt").read_text()
    assert_fits_print(plotter.figure)
    assert "is not a table of" in plotter.run(script, RESULTS / "lrs.csv", code=2)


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
