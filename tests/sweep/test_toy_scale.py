"""Every sweep, from its YAML file through the real testbed to its picture."""

import shutil

import pytest

from eddl.config.overrides import SWEEPS
from eddl.sweep.provenance import PROVENANCE

NAMES = sorted({path.stem for path in SWEEPS.glob("*.yaml")} - {"all"})
ON_MNIST = ("adaptive_tau", "edgegossip", "federated", "federated_tables")
ONLY_SIMULATED = (
    *("ablation", "assumptions", "federated", "federated_tables", "generator", "leader", "methods"),
    *("motivation", "synchrony"),
)


@pytest.mark.parametrize("name", NAMES)
def test_a_sweep_ends_in_its_table_and_picture(shared_lab, plotter, name):
    if missing := [each for each in ("tc", "sysbench", "iperf3") if not shutil.which(each)]:
        pytest.skip(f"{', '.join(missing)} missing: apt install iproute2 sysbench iperf3")
    shared_lab(f"sweep={name}", "scale=toy")
    table = shared_lab.load(f"{name}.toy")
    assert set(table.status) == {"finished"}
    assert not any("has no effect" in warning for warning in table.warnings.dropna())
    assert table[list(PROVENANCE)].drop(columns="date").nunique().max() == 1  # no result hides one
    assert set(table.synthetic) == {True}
    assert ("wall" in set(table.clock)) == (name not in ONLY_SIMULATED)
    assert set(table.clock[table.cluster == "sim"]) <= {"virtual"}
    figures = shared_lab.results / "figures"
    assert (figures / f"{name}.toy.pdf").read_bytes().startswith(b"%PDF")
    picture = (figures / f"{name}.toy.png").read_bytes()
    plotter.assert_draws(name, shared_lab.results / f"{name}.toy.csv")
    assert (figures / f"{name}.toy.png").read_bytes() == picture  # so the sweep drew the same


@pytest.mark.long
@pytest.mark.parametrize("scale", ["quick", "paper"])
def test_all_plans_every_sweep_that_has_data_and_a_dry_run_leaves_nothing(plan, monkeypatch, scale):
    monkeypatch.setenv("EDDL_CACHE", __file__)  # so that no download even starts
    text = plan("sweep=all", f"scale={scale}", "only=virtual", "seeds=1", "dry_run=true").out
    simulated = {"quick": {"batch_size", "lrs", "sync_async", *ONLY_SIMULATED} - {*ON_MNIST}}
    planned = {line.partition(",")[0] for line in text.splitlines() if ", into " in line}
    assert planned == simulated.get(scale, set(NAMES) - {"overhead", *ON_MNIST})
    assert all(f"warning: sweep={name} is left out" in text for name in ON_MNIST)
    assert "estimated time" in text


@pytest.mark.long
def test_each_figure_of_the_paper_has_whole_runs_on_the_testbed(plan):
    text = plan("sweep=all", "scale=whole", "dry_run=true").out
    planned = {line.partition(",")[0] for line in text.splitlines() if ", into " in line}
    assert planned == {"batch_size", "batch_time", "buc", "lrs", "static_dynamic", "sync_async"}
    assert text.count("whole on testbed") == len(planned)


@pytest.mark.long
@pytest.mark.parametrize("name", ON_MNIST)
def test_a_copy_of_a_sweep_s_own_data_gives_its_own_table(plan, tmp_path, real_data, name):
    text = plan(f"sweep={name}", f"data.path={real_data / 'mnist'}", "dry_run=true").out
    assert f"into {tmp_path / 'results' / name}.csv" in text
