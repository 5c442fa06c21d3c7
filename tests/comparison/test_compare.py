"""`eddl compare` and `eddl.compare`, on simulated runs and on stored ones."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
from launching import BIN, HANG_SECONDS

import eddl as package
from eddl import Results
from eddl.cli.compose import configure
from eddl.comparison.labels import labels
from eddl.comparison.latex import tabular
from eddl.comparison.runs import settings_of
from eddl.config.overrides import group_values

ROOT = Path(__file__).parents[2]
AWKWARD = r"=1+1;@a_b $x$ 50% & #1 {c} ~^\end <|> -- [é] μ 中"


@pytest.fixture(scope="module")
def run(simulated, small):
    common = *small, "device=rpi4", "net=wifi", "workers=3", "epochs=4", "data.partition=dirichlet"
    return lambda *more: simulated(*common, *more)


@pytest.fixture(scope="module")
def seeds(run):
    return {
        name: [run(f"method={name}", f"seed={n}") for n in (0, 1)] for name in ("fedavg", "gosgd")
    }


def changed(folder, to, change):
    """A copy of a run, with another summary."""
    summary = json.loads((shutil.copytree(folder, to) / "summary.json").read_text())
    change(summary)
    (to / "summary.json").write_text(json.dumps(summary))
    return to


def compiled(table, folder):
    """The text of the PDF."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("apt install texlive-latex-base poppler-utils")
    (folder / "a.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    )
    for command in ("pdflatex -halt-on-error -interaction=batchmode a", "pdftotext -layout a.pdf"):
        subprocess.run(command.split(), cwd=folder, check=True, timeout=HANG_SECONDS)
    return (folder / "a.txt").read_text()


def test_the_table_and_the_curves_are_those_of_the_summaries(seeds):
    comparison = package.compare(*seeds.values(), seeds["fedavg"][0], target_accuracy=0.6)
    table, lines = comparison.table, comparison.figure("accuracy", "bytes").axes[0].lines
    assert table.label.tolist() == ["method=fedavg", "method=gosgd"]
    for (_, row), line, folders in zip(table.iterrows(), lines, seeds.values(), strict=False):
        ends = pd.DataFrame(Results(each).summary for each in folders)
        traffic = ends.bytes_up + (0 if row.method == "gosgd" else ends.bytes_down)
        first = [Results(each).curve.query("accuracy >= 0.6").seconds.iloc[0] for each in folders]
        expected = {"accuracy": ends.accuracy, "joules": ends.joules, "bytes": traffic}
        for name, values in (expected | {"seconds_to_target": first}).items():
            assert row[f"{name}_mean"] == pytest.approx(np.mean(values))
            assert row[f"{name}_sd"] == pytest.approx(np.std(values, ddof=1))
        assert line.get_xydata()[-1] == pytest.approx(
            [traffic.max() / 1e6, 100 * row.accuracy_mean]
        )
    assert comparison.left_out == [
        "The plots against rounds lack 'method=gosgd', with no such curve."
    ]


def test_a_missed_target_and_a_simulated_row_are_marked(seeds, tmp_path):
    low, high = sorted(Results(each).curve.accuracy.max() for each in seeds["gosgd"])
    assert low < high
    assert "(1 of 2)" in package.compare(seeds["gosgd"], target_accuracy=high).latex()
    assert "& missed" in package.compare(seeds["gosgd"], target_loss=1e-9).latex()

    def as_measured(summary):
        summary["clock"], summary["config"]["cluster"]["name"] = "wall", "testbed"

    mixed = package.compare(
        seeds["fedavg"], changed(seeds["fedavg"][0], tmp_path / "a", as_measured)
    )
    assert mixed.table[["runs", "clock"]].to_numpy().tolist() == [[2, "simulated"], [1, "measured"]]
    assert re.findall(r"^(cluster=\w+)( \$\^\\dagger)?", mixed.latex(), re.MULTILINE) == [
        ("cluster=sim", r" $^\dagger"),
        ("cluster=testbed", ""),
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("method=sync | method=auto", "method=sync | method=auto"),
        ("method=sync | method=async workers=8", "method=sync workers=2 | method=async workers=8"),
        ("net=wifi | net=wifi net.mbps=5", "net.mbps=50 | net.mbps=5"),
        ("optimizer=adam | optimizer=sgd lr=0.1", "optimizer=adam | optimizer=sgd lr=0.1"),
        ("lr=null | lr=0.1", "lr=null | lr=0.1"),
        (
            "method=fedavg | method=fedprox method.fraction=0.5",
            "method=fedavg fraction=1 | method=fedprox fraction=0.5",
        ),
        ("method=fedprox | method=fedprox method.local_rule_options.mu=1", "mu=0.01 | mu=1"),
    ],
)
def test_a_label_has_what_differs_but_not_what_follows(settings, expected):
    every = [settings_of(configure(["cluster=sim", *each.split()])) for each in settings.split("|")]
    assert " | ".join(labels(every)) == expected


def test_what_cannot_be_compared_is_named(eddl, seeds, simulated, tmp_path):
    good = seeds["gosgd"][0]
    changed(good, tmp_path / "failed", lambda it: it.update(status="failed", error="It diverged."))
    changed(good, tmp_path / "stopped", lambda it: it.update(status="interrupted"))
    changed(good, tmp_path / "damaged", lambda it: it.pop("config"))
    changed(good, tmp_path / "edited", lambda it: it["data"].update(sha256="0"))
    (shutil.copytree(good, tmp_path / "torn") / "run.h5").write_text("")
    with (shutil.copytree(good, tmp_path / "going") / "events.jsonl").open("a") as log:
        log.write('{"at": 9, "kind": "started"}\n')
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    other = simulated("model=svm", "epochs=1", "step_ms=10")
    reasons = {
        "failed": "failed: It diverged.",
        "stopped": "was interrupted",
        "damaged": "is damaged",
        "edited": "other rows",
        "torn": "no readable run.h5",
        "going": "still going",
        "empty": "no run's folder",
        "absent": "does not exist",
        "notes.csv": "nor a sweep's table",
        str(other): "--data synthetic",
    }
    comparison = package.compare(seeds["gosgd"], reasons)
    assert comparison.table.runs.tolist() == [2]
    for name, reason in reasons.items():
        assert [line for line in comparison.left_out if name in line and reason in line], name
    assert package.compare(seeds["gosgd"], other, data="synthetic").table.synthetic.all()
    assert "no finished run to compare. failed failed" in eddl.refuses("compare", "failed", "empty")
    assert "Write 97% as 0.97" in eddl.refuses("compare", good, "--target", "97")
    assert "must name a folder" in eddl.refuses("compare", good, "--out", "notes.csv")


@pytest.mark.long
def test_names_stay_text(eddl, seeds, tmp_path):
    def renamed(summary):
        summary["config"]["method"]["name"] = AWKWARD[:36]
        summary["warnings"] = [AWKWARD]

    (stale := tmp_path / "out" / "loss_rounds.png").parent.mkdir()
    stale.touch()
    named = changed(seeds["gosgd"][0], tmp_path / "runs" / "a", renamed)
    shutil.copytree(seeds["gosgd"][1], named.with_name("b"))
    eddl("compare", "runs", "--out", "out")
    row = pd.read_csv("out/table.csv").iloc[0]
    assert row.warnings == "'" + AWKWARD.replace(";", ";'") and row.method.startswith("'=1+1")
    assert "50% & #1 {c}" in compiled(Path("out/table.tex").read_text(), tmp_path)
    assert Path("out/loss_energy.pdf").exists() and not stale.exists()
    text = compiled(tabular([["a", "b"], ["[1]", "*"], ["*", AWKWARD]], ""), tmp_path)
    assert re.search(r"\\end <\|> -- \[.{1,2}\] . \[U\+4E2D\]", text)


def test_runs_and_tables_of_the_first_release(tmp_path):
    folder = ROOT / "tests" / "record" / "format-1" / "run"
    comparison, summary = package.compare(folder), Results(folder).summary
    assert comparison.table.accuracy_mean.item() == summary["accuracy"]
    assert comparison.table.bytes_mean.item() == summary["leader_bytes"]
    assert comparison.figure("loss").axes[0].get_ylabel() == "Training loss"

    rows = pd.read_csv(table := shutil.copy(ROOT / "results" / "lrs.csv", tmp_path))
    rows = rows.query("scale == 'paper' and part == 'accuracy' and case == '1-4-16'")
    found = package.compare(table).table.query("case == '1-4-16' and runs == 3")
    assert found.accuracy_mean.item() == pytest.approx(rows.accuracy.mean())


@pytest.mark.long
def test_the_docs_lead_from_an_empty_folder_to_a_paper(tmp_path, table):
    page = (ROOT / "docs" / "comparing.md").read_text()
    _, study, commands, *_ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    own = ROOT / "examples" / "trimmed_mean"
    shutil.copy(own / "trimmed_mean.py", tmp_path)
    method = "defaults: [fedavg]\nmethod: {aggregation: 'trimmed_mean:TrimmedMean'}"
    (tmp_path / "trimmed.yaml").write_text(method)
    (tmp_path / "study.yaml").write_text(study.replace("fedprox]", "fedprox, trimmed.yaml]"))
    sweep, compare = commands.splitlines()
    smaller = f"data=file data.path={table} workers=4 rounds=3 seeds=2 name=x"
    script = f"{sweep} {smaller}; rm -r runs; {compare.replace('study', 'study.x')}"
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=True, timeout=HANG_SECONDS)
    found = pd.read_csv(tmp_path / "paper" / "table.csv")
    assert found.label.tolist() == ["method=fedavg", "method=fedprox", "method=trimmed"]
    assert found.runs.tolist() == [2] * 3 and len(list(tmp_path.glob("paper/*.p[dn][fg]"))) == 16
    assert "method=trimmed" in compiled(r"\input{paper/table.tex}", tmp_path)


def test_a_table_alone_keeps_a_group_s_misses_and_marks_what_is_extrapolated(tmp_path):
    rows = pd.read_csv(table := shutil.copy(ROOT / "results" / "ablation.mnist.csv", tmp_path))
    rows.loc[0, ["reached", "seconds_to_target", "epochs"]] = False, None, 6
    rows.replace({True: "TRUE", False: "FALSE"}).to_csv(table, index=False, encoding="utf-8-sig")
    found = package.compare(table).table.set_index("case")
    assert found.reached.to_dict() == rows.groupby("case").reached.sum().to_dict()
    assert "no time to a new target" in package.compare(table, target_accuracy=0.9).left_out[0]
    pd.read_csv(ROOT / "results" / "buc.csv").head(2).assign(extrapolated=True).to_csv(table)
    assert "* The time is extrapolated" in str(package.compare(table))


def test_a_method_of_one_s_own_hides_no_setting(tmp_path):
    (own := tmp_path / "own.yaml").write_text("defaults: [fedavg]\nmethod: {aggregation: a:B}")
    plain, more = [f"method={own}"], [f"method={own}", "method.fraction=0.5"]
    every = [settings_of(configure(each)) for each in (["method=fedavg"], plain, more)]
    assert labels(every[:2]) == ["method=fedavg", "method=own"]
    assert labels(every[::2]) == ["method=fedavg fraction=1", "method=own fraction=0.5"]


def test_what_passes_between_peers_counts_once(simulated, small):
    ring = f"method={ROOT / 'examples' / 'ring' / 'method.yaml'}"
    summary = Results(run := simulated(*small, ring, "workers=4", "epochs=1")).summary
    traffic = package.compare(run).table.bytes_mean.item()
    most = max(summary["bytes_up"], summary["bytes_down"])
    assert most <= traffic <= most + summary["leader_bytes"] < 1.5 * most


def test_it_works_within_a_hydra_program(tmp_path):
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert group_values(("method=ssp", "model=svm", "net=ethernet1000"))["net"]["mbps"] == 1000
        assert hydra.compose(overrides=["+own=1"]).own == 1
