import numpy as np
import pytest

from eddl.data import DataSettings, Entries
from eddl.data.community import L1, select
from eddl.data.load import load_dataset
from eddl.data.population import CATEGORY_NAMES, FAMILY_NAMES, Population, generate
from eddl.errors import BadInput


@pytest.fixture(scope="module")
def population():
    return generate(DataSettings())


def copies(apps, first, second):
    """The share of the first group's apps with the same permissions as an app of the second."""
    others = {row.tobytes() for name in second for row in apps.entries.features[apps.members(name)]}
    return np.mean([row.tobytes() in others for row in apps.entries.features[apps.members(first)]])


def test_the_generator_s_two_settings_do_what_they_say(population):
    plain, hidden, alike = (
        generate(DataSettings(disguised=disguised, distinctness=distinctness))
        for disguised, distinctness in ((0, 1), (0.3, 1), (0, 0))
    )
    first, *others = FAMILY_NAMES
    by_chance = copies(plain, first, CATEGORY_NAMES)  # some templates ask for almost nothing
    assert copies(hidden, first, CATEGORY_NAMES) == pytest.approx(0.3 + 0.7 * by_chance, abs=0.03)
    assert copies(alike, first, others) > copies(plain, first, others) + 0.5
    benign = population.members(CATEGORY_NAMES[0])
    assert (alike.entries.features[benign] == population.entries.features[benign]).all()


def test_the_population_has_the_papers_counts(population):
    families = [len(population.members(name)) for name in FAMILY_NAMES]
    categories = [len(population.members(name)) for name in CATEGORY_NAMES]
    assert (len(families), sum(families)) == (70, 16_710)
    assert (len(categories), sum(categories)) == (30, 16_425)
    assert families[2:7] == [1820, 1301, 1277, 1199, 648]
    assert categories[:5] == [1899, 1651, 1066, 1034, 835]
    assert [categories[rank - 1] for rank in (14, 16, 17)] == [583, 534, 465]
    assert families == sorted(families, reverse=True)
    assert categories == sorted(categories, reverse=True)
    assert np.bincount(population.entries.labels).tolist() == [16_425, *families]


def test_a_selection_keeps_test_apps_out_of_training(population):
    rows = np.arange(len(population.entries))
    numbered = Population(Entries(rows, population.entries.labels), population.groups)
    train, test = select(numbered, L1, 0.2)
    assert len(set(train.features)) == 6000
    assert not set(train.features) & set(test.features)
    assert np.array_equal(select(numbered, dict.fromkeys(L1, 100), 0.2)[1].features, test.features)


def test_the_default_is_selected_like_l1():
    data = load_dataset(DataSettings())
    assert data.synthetic
    assert data.train.features.shape == (6656, 427)
    assert data.train.features.dtype == np.uint8
    assert len(data.schema.classes) == 71
    assert data.schema.classes[data.schema.benign] == "benign"
    expected = np.array([3000, 0, 0, 875, 625, 613, 576, 311]) * 6656 / 6000
    np.testing.assert_allclose(np.bincount(data.train.labels), expected, atol=1)
    assert (data.test.labels == data.schema.benign).sum() == 1297
    assert len(set(data.train.labels[:128])) == 6


def test_the_seed_decides_the_data():
    first, again, other = (load_dataset(DataSettings(seed=s)).fingerprint() for s in (1, 1, 2))
    assert first == again != other


def test_the_default_is_learnable_but_classes_overlap():
    data = load_dataset(DataSettings())
    train, test = (np.c_[part.features, np.ones(len(part))] for part in (data.train, data.test))
    targets = np.eye(71)[data.train.labels]
    weights = np.linalg.solve(train.T @ train + np.eye(428), train.T @ targets)
    assert 0.85 < np.mean((test @ weights).argmax(axis=1) == data.test.labels) < 0.99


def test_a_test_fraction_that_starves_training():
    with pytest.raises(BadInput, match=r"data\.test_fraction=0\.5 leaves"):
        load_dataset(DataSettings(test_fraction=0.5))


def test_the_default_never_changes():
    """Stored runs resume only on data with the fingerprint that they recorded."""
    assert load_dataset(DataSettings()).fingerprint().startswith("26743a16c5d317add7a2b717875297c9")
