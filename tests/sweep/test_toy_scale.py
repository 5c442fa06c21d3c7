"""Every sweep, from its YAML file through the real testbed to its picture."""

import os
import shutil

import numpy as np
import pytest
from matplotlib.image import imread

from eddl.cli.compose import SWEEPS

NAMES = sorted({path.stem for path in SWEEPS.glob("*.yaml")} - {"all"})
ON_MNIST = ("adaptive_tau", "edgegossip")


@pytest.mark.parametrize("name", NAMES)
def test_a_sweep_ends_in_its_table_and_picture(shared_lab, name):
    if missing := [each for each in ("tc", "sysbench", "iperf3") if not shutil.which(each)]:
        pytest.skip(f"{', '.join(missing)} missing: apt install iproute2 sysbench iperf3")
    shared_lab(f"sweep={name}", "scale=toy")
    table = shared_lab.load(f"{name}.toy")
    assert set(table.status) == {"finished"}
    assert set(table.synthetic) == {True}
    assert ("wall" in set(table.clock)) == (name not in ("ablation", "motivation", "methods"))
    assert set(table.clock[table.cluster == "sim"]) <= {"virtual"}
    figures = shared_lab.results / "figures"
    assert (figures / f"{name}.toy.pdf").read_bytes().startswith(b"%PDF")
    picture = imread(figures / f"{name}.toy.png")[..., :3]
    below_the_legend = picture[len(picture) // 6 :]
    assert (np.ptp(below_the_legend, axis=2) > 0.5).sum() > 20, "only black and white: no series"


@pytest.mark.parametrize("scale", ["quick", pytest.param("paper", marks=pytest.mark.long)])
def test_all_plans_every_sweep_that_has_data_and_a_dry_run_leaves_nothing(lab, scale):
    no_cache = {**os.environ, "EDDL_CACHE": __file__}  # so that no download even starts
    plan = lab("sweep=all", f"scale={scale}", "only=virtual", "dry_run=true", env=no_cache).stdout
    simulated = {"quick": {"ablation", "batch_size", "lrs", "methods", "motivation", "sync_async"}}
    planned = {line.partition(",")[0] for line in plan.splitlines() if ", into " in line}
    assert planned == simulated.get(scale, set(NAMES) - {"overhead", *ON_MNIST})
    assert all(f"warning: sweep={name} is left out" in plan for name in ON_MNIST)
    assert "estimated time" in plan
    assert not list(lab.folder.iterdir())


@pytest.mark.parametrize("name", ON_MNIST)
def test_a_copy_of_a_sweep_s_own_data_gives_its_own_table(lab, real_data, name):
    plan = lab(f"sweep={name}", f"data.path={real_data / 'mnist'}", "dry_run=true").stdout
    assert f"into {lab.results / name}.csv" in plan
