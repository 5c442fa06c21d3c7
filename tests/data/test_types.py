import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from omegaconf import OmegaConf

from eddl.data import Dataset, DataSettings, Entries, Schema
from eddl.data.dataset import compact
from eddl.data.scaling import with_scaling
from eddl.data.splits import stratified
from eddl.errors import BadInput

CONFIGS = sorted((Path(__file__).parents[2] / "conf" / "data").glob("*.yaml"))
SCHEMA = Schema((3,), ("a", "b", "c"), "label", ("x", "y"), benign=0)


def entries(features, labels=None):
    labels = np.zeros(len(features)) if labels is None else labels
    return Entries(compact(np.array(features)), np.array(labels, np.int32))


def test_workers_import_no_readers():
    code = "import sys, eddl.data; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "rich", "urllib.request", "csv", "eddl.data.load"} & set(modules)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_each_config_makes_settings(config):
    path = {"path": "apps.csv"} if config.stem == "file" else {}
    merged = OmegaConf.merge(OmegaConf.structured(DataSettings), OmegaConf.load(config), path)
    assert OmegaConf.to_object(merged).name == config.stem
    assert config.read_text().startswith("# ")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "svhn"}, "data.name=svhn is unknown"),
        ({"test_fraction": 1}, "data.test_fraction=1 must"),
        ({"test_fraction": float("nan")}, "data.test_fraction=nan must"),
        ({"seed": -1}, "data.seed=-1 must"),
        ({"path": "x.csv"}, "data.path=x.csv does not apply.*Add data=file"),
        ({"name": "file"}, "Add data.path"),
        ({"name": "file", "path": ""}, "data.path is empty"),
        ({"name": "mnist", "label": "y"}, "data.label=y does not apply"),
        ({"name": "cifar10", "test_fraction": 0.5}, "official test split"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(BadInput, match=message):
        DataSettings(**settings)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(255, np.uint8), (256, np.float32), (-1, np.float32), (0.5, np.float32), (2**60, np.float32)],
)
def test_compact_loses_nothing(value, dtype):
    stored = compact(np.array([[0.0, value]]))
    assert stored.dtype == dtype
    assert stored[0, 1] == np.float32(value)


def test_scaling_is_learnt_from_training_and_survives_json():
    train = entries([[0, 1000, 7], [1, 3000, 7]])
    schema = with_scaling(SCHEMA, train, DataSettings())
    stored = Schema.from_dict(json.loads(json.dumps(schema.to_dict())))
    assert stored == schema
    assert stored.inputs(train, [1, 0]).tolist() == [[1, 0.5, 0], [0, -0.5, 0]]
    assert stored.inputs(entries([[1, 1e9, 8]]), [0]).tolist() == [[1, schema.limit, 1]]


def test_inputs_fill_the_start_of_a_longer_buffer():
    images = entries(np.arange(0, 256, 17).reshape(4, 1, 2, 2))
    schema = with_scaling(Schema((1, 2, 2), (), "label", ("x",)), images, DataSettings())
    out = np.full((3, 1, 2, 2), -1, np.float32)
    batch = schema.inputs(images, np.array([3, 0]), out)
    assert np.shares_memory(batch, out)
    np.testing.assert_allclose(batch, images.features[[3, 0]] / 255, rtol=1e-6)
    assert (out[2] == -1).all()


ROWS = arrays(np.float32, (6, 3), elements=st.sampled_from([-0.0, 0.0, 0.5]))


@given(ROWS, ROWS)
def test_unseen_rows_have_no_twin_in_training(train, test):
    both = entries(np.concatenate([train, test]))
    data = Dataset("file", False, SCHEMA, both.take(np.arange(6)), both.take(np.arange(6, 12)))
    assert data.unseen().tolist() == [row not in train.tolist() for row in test.tolist()]


def test_fingerprint_covers_both_splits_and_the_classes():
    data = Dataset("file", False, SCHEMA, entries([[0, 0, 1]]), entries([[0, 1, 0]]))
    changed = [
        replace(data, train=data.test),
        replace(data, test=data.train),
        replace(data, train=entries([[0, 0, 1]], [1])),
        replace(data, test=entries([[0, 1, 0]], [1])),
        replace(data, schema=replace(SCHEMA, classes=("y", "x"))),
    ]
    assert len({other.fingerprint() for other in [data, *changed]}) == 6
    assert replace(data, name="copy", notes=("a note",)).fingerprint() == data.fingerprint()


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0.1, 0.9), st.integers(0, 9))
def test_a_split_shares_out_each_class(sizes, fraction, seed):
    sizes = [20, *sizes]
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def split(seed):
        return stratified(entries(np.arange(len(labels))[:, None], labels), fraction, seed)

    train, test = split(seed)
    assert sorted([*train.features[:, 0], *test.features[:, 0]]) == list(range(len(labels)))
    assert (labels[test.features[:, 0]] == test.labels).all()
    for label, size in enumerate(sizes):
        held_out = (test.labels == label).sum()
        assert abs(held_out - fraction * size) < 1
        assert held_out == 0 if size == 1 else 0 < held_out < size
    assert np.array_equal(split(seed)[0].features, train.features)
    assert not np.array_equal(split(seed + 1)[0].features, train.features)
