"""Partitions of one data set, and files that each node has for itself."""

from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from launching import MPICH, WHEEL
from small_table import write_table

from eddl.cli.compose import configure
from eddl.data import DataSettings, Entries
from eddl.data.partition import OWNERS, divide
from eddl.data.scaling import with_scaling
from eddl.data.shards import load_all
from eddl.errors import BadInput
from eddl.record.model import SavedModel

DIGITS = np.random.default_rng(0).integers(10, size=2000)
OWN = ("data=file", "data.path=part{rank}.csv", "model=mlp", "model.hidden=[16]", "batch_size=16")


def classes_by_node(name, alpha=1):
    return [set(DIGITS[rows].tolist()) for rows in divide(DIGITS, 5, name, alpha, 0)]


@given(st.sampled_from([*OWNERS]), st.integers(1, 12), st.floats(0.01, 100), st.integers(0, 9))
def test_a_partition_gives_each_row_to_one_node(name, nodes, alpha, seed):
    alpha = np.ceil(alpha) if name == "shards" else alpha
    assert sorted(np.concatenate(divide(DIGITS, nodes, name, alpha, seed))) == list(range(2000))


def test_the_four_cases_and_the_dirichlet_split():
    everything = [set(range(10))] * 5
    assert classes_by_node("uniform") == classes_by_node("full") == everything
    assert classes_by_node("by_class") == [{node, node + 5} for node in range(5)]
    assert classes_by_node("mixed") == [*[set(range(5))] * 3, {6, 8}, {5, 7, 9}]
    assert classes_by_node("dirichlet", 100) == everything
    assert sum(map(len, classes_by_node("dirichlet", 0.01))) < 20


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """Rank 1 has one class, and rank 2 the others, with its columns reversed."""
    monkeypatch.chdir(tmp_path)
    whole = pd.read_csv(write_table(tmp_path / "whole.csv"))
    alone = whole.label == "spyware"
    whole[alone].to_csv("part1.csv", index=False)
    whole[~alone].iloc[:, ::-1].replace("benign", "Benign").to_csv(
        "part2.csv", index=False, sep=";"
    )
    return whole


def load_own():
    return load_all(DataSettings("file", "part{rank}.csv"), [1, 2], 0)


def test_a_site_that_no_worker_reads_is_named(parts):
    before = set(load_own()[0].notes)
    parts.to_csv("part3.csv", index=False)
    added = set(load_own()[0].notes) - before
    assert added == {"No node reads part3.csv. To use it, set workers=3 or more."}


def test_columns_classes_and_scaling_are_reconciled(parts):
    dataset, own = load_own()
    entries = {rank: each.train for rank, each in own.items()}
    schema = dataset.schema
    assert (schema.classes, schema.benign) == (("adware", "Benign", "spyware"), 1)
    assert {rank: counts.tolist() for rank, counts in dataset.holdings.items()} == {
        1: [0, 0, 100],
        2: [100, 100, 0],
    }
    original = {tuple(np.float32(row[:-1])): row[-1] for row in parts.itertuples(index=False)}
    for own in entries.values():
        for row, label in zip(own.features, own.labels, strict=True):
            assert original[tuple(row)] == schema.classes[label].lower()
    together = with_scaling(schema, Entries.joined(list(entries.values())), DataSettings())
    np.testing.assert_allclose(
        [schema.offset, schema.scale], [together.offset, together.scale], rtol=1e-6
    )


def test_a_mismatch_is_named(parts):
    parts.rename(columns={"f3": "g3"}).to_csv("part2.csv", index=False)
    with pytest.raises(
        BadInput,
        match=r"Rank 2's part2.csv .* lacks the columns 'f3' and also has the columns 'g3'",
    ):
        load_own()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data.partition=by_class leader=auto", "nobody else has its rows"),
        ("method=gosgd data.partition=even", "Choose from uniform"),
        ("method=gosgd data.partition=own", "reads data.path on each node"),
        ("method=gosgd data.alpha=2", "dirichlet alone"),
        ("method=gosgd topology=1-1-2", "topology does not apply"),
        ("method=gosgd method.outer_lr=2", "method.outer_lr=2.0 does not apply"),
        ("method=gosgd method.tau=3", "method.tau=3 does not apply"),
        ("method=gosgd method.probability=2", "must be from 0 to 1"),
        ("method=edgegossip method.platforms=[1,2]", "lists of ranks"),
        ("method=edgegossip method.platforms=[[1,7]]", r"ranks \[7\]"),
        ("method=adaptive_tau method.tau=0", "must be from 1 to"),
        ("method=gosgd data=file data.path={rank}.csv data.even_odd=true", "do not apply"),
        ("model=torch model.arguments.width=8,16", "in brackets"),
        ("method.budget_seconds=3", "does not apply to method=sync"),
    ],
)
def test_a_bad_setting(settings, message):
    with pytest.raises(BadInput, match=message):
        configure(settings.split())


@pytest.mark.parametrize(
    ("mpi", "method"),
    [
        (
            WHEEL,
            "adaptive_tau stop_after_jobs=20 method.max_tau=10 lr=0.1 method.budget_seconds=1000",
        ),
        (WHEEL, "edgegossip"),
        (MPICH, "gosgd"),
    ],
    ids=["adaptive_tau", "edgegossip", "gosgd"],
)
def test_ranks_train_on_their_own_files(train, tmp_path, mpi, method):
    for rank in (1, 2):
        write_table(tmp_path / f"part{rank}.csv")
    run = train(*OWN, *f"method={method}".split(), "step_ms=[20,60]", env=mpi.environment())
    summary = run.succeeds().summary
    assert summary["train_rows"] == 600 and all(summary["jobs_per_worker"])
    assert summary["accuracy"] > 0.7
    assert [node["rank"] for node in summary["data"]["holdings"]] == [1, 2]


def test_a_rank_s_missing_file_gives_one_error(train, parts):
    run = train(*OWN, "method=gosgd", "workers=3").fails(2, "Rank 3 on .*part3.csv")
    assert not run.path.exists()


def test_ctrl_c_while_a_rank_reads_its_file(train, parts, tmp_path):
    with (tmp_path / "part1.csv").open("a") as file:
        file.write("\n" * 3_000_000)  # which takes seconds to read
    run = train(*OWN, "method=gosgd")

    def is_reading():
        with suppress(AssertionError, psutil.Error):  # the rank is not there yet
            return any(file.path.endswith("part1.csv") for file in run.rank(1).open_files())

    run.until(is_reading, "rank 1 to open its file").press_ctrl_c()
    run.fails(1, "Interrupted")


@pytest.mark.needs_64_bit  # for ULFM
def test_gossip_outlives_a_killed_peer_and_resumes(train, small):
    faults = "faults=[{kind:kill,rank:2,at:0.5}]"
    run = train(*small, "method=gosgd", "workers=3", "step_ms=500", "epochs=4", faults).succeeds()
    assert run.logged("agreement")[0]["peers"] == 2
    before = run.summary["samples_trained"]
    again = train("resume=true", "epochs=6", "step_ms=null").succeeds()
    assert again.summary["samples_trained"] == before + 2 * 300


def test_a_run_resumes_without_the_only_node_that_had_a_class(train, parts, tmp_path):
    (tmp_path / "part1.csv").rename("part3.csv")
    (tmp_path / "part2.csv").rename("part1.csv")
    (tmp_path / "part3.csv").rename("part2.csv")
    first = train(*OWN, "method=gosgd", "cluster=sim", "epochs=1").succeeds()
    schema = SavedModel.read(first.path).schema
    (tmp_path / "part2.csv").unlink()
    again = train("resume=true", "cluster=local", "workers=1", "epochs=9").succeeds()
    assert SavedModel.read(again.path).schema == schema
