from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from eddl.data import DataSettings, Entries
from eddl.data.community import BENIGN, MALWARE_1, share_of
from eddl.data.load import load_dataset, load_population
from eddl.data.population import generate
from eddl.data.settings import SCENARIO_OF, SCENARIOS
from eddl.errors import BadInput

FAMILIES = {("worm", ""): 90, ("spy", ""): 60, ("ad", ""): 40, ("sms", ""): 20, ("rare", ""): 3}
CATEGORIES = {("benign", "games"): 120, ("benign", "news"): 80, ("benign", "maps"): 30}
TABLES = {
    "categories and families": CATEGORIES | FAMILIES,
    "one benign group": {("benign", ""): 200} | FAMILIES,
    "one malware group": CATEGORIES | {("malware", ""): 100},
    "no benign class": FAMILIES,
    "two classes": {("0", ""): 100, ("1", ""): 70},
    "two divided classes": {("0", "a"): 90, ("0", "b"): 80, ("0", "c"): 70, ("1", "a"): 20},
}


@pytest.fixture(scope="module")
def numbered():
    """The synthetic population, with each app's row as its features."""
    apps = generate(DataSettings())
    return replace(apps, entries=Entries(np.arange(len(apps.entries)), apps.entries.labels))


def table(tmp_path, sizes, **settings):
    """Its one feature is the row's number."""
    cells = [f"{label},{group}" for (label, group), size in sizes.items() for _ in range(size)]
    path = tmp_path / "apps.csv"
    path.write_text("label,kind,x\n" + "".join(f"{c},{row}\n" for row, c in enumerate(cells)))
    return DataSettings("file", str(path), groups="kind", **settings)


def share(population, model):
    return share_of(population, DataSettings(community=model))


def assert_one_test_set_and_no_leak(splits, rows):
    tested = splits[0][1].features.ravel().tolist()
    for train, test in splits:
        assert test.features.ravel().tolist() == tested
        assert len(np.unique(train.features)) == len(train)
        assert not np.isin(train.features, tested).any()
    *local, (everything, _) = splits
    assert len(everything) + len(set(tested)) == rows
    assert len({len(train) for train, _ in local}) == 1
    assert all(set(train.labels) == set(test.labels) for train, test in local)


@pytest.mark.parametrize("models", SCENARIOS.values())
def test_no_model_trains_on_its_scenarios_test_apps(numbered, models):
    splits = [share(numbered, model).split(numbered, 0) for model in models]
    assert_one_test_set_and_no_leak(splits, 33_135)


@pytest.mark.parametrize("model", SCENARIO_OF)
def test_the_recorded_counts_are_those_used(numbered, model):
    counts = share(numbered, model)
    for part, recorded in zip(counts.split(numbered, 0), (counts.train, counts.test), strict=True):
        assert Counter(numbered.names[g] for g in numbered.groups[part.features]) == recorded


def test_table_1_is_followed_where_it_can_be(numbered):
    for model in ("L1", "L2", "L6"):
        assert share(numbered, model).train == BENIGN[model] | MALWARE_1
        assert not share(numbered, model).notes(numbered)


def test_a_category_that_is_too_small_gives_all_it_has(numbered):
    l5 = share(numbered, "L5")
    assert (l5.asked["category_05"], l5.train["category_05"]) == (1000, 835 - 167)
    assert "668 entries" in l5.notes(numbered)[0]
    others = [l5.train[f"category_0{rank}"] for rank in (1, 2, 3, 4)]
    np.testing.assert_allclose(others, np.array([0.4, 0.3, 0.2, 0.1]) * (3000 - 668), atol=1)
    assert l5.train.items() >= MALWARE_1.items()


def test_scenario_2_has_the_families_of_table_2b():
    settings = DataSettings(community="SL1")
    apps = generate(settings)
    families = [f"family_0{rank}" for rank in range(5, 10)]
    assert [apps.sizes()[name] for name in families] == [1277, 1199, 648, 560, 546]
    assert [share_of(apps, settings).train[name] for name in families] == [543, 510, 276, 238, 233]


def test_scenario_2_has_the_papers_totals(numbered):
    train, test = share(numbered, "SL2").split(numbered, 0)
    assert np.bincount(train.labels > 0).tolist() == [1800, 1800]
    np.testing.assert_allclose(np.bincount(test.labels > 0), [814, 840], atol=2)


def test_the_default_data_is_tested_on_scenario_1():
    default, l1 = load_dataset(DataSettings()), load_dataset(DataSettings(community="L1"))
    assert np.array_equal(default.test.features, l1.test.features)
    assert l1.synthetic
    assert len(set(l1.train.labels[:128])) == 6


@pytest.mark.parametrize("sizes", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("models", SCENARIOS.values(), ids=str)
def test_any_table_has_communities(tmp_path, sizes, models):
    data = [load_dataset(table(tmp_path, sizes, community=model)) for model in models]
    assert_one_test_set_and_no_leak([(d.train, d.test) for d in data], sum(sizes.values()))
    assert data[0].fingerprint() != data[1].fingerprint()
    assert len(set(data[0].test.labels)) > 1


def test_a_tables_communities_follow_its_group_sizes(tmp_path):
    settings = table(tmp_path, CATEGORIES | FAMILIES)
    population, _ = load_population(settings)
    first, second = (share_of(population, replace(settings, community=m)) for m in ("L6", "SL1"))
    assert first.test == {"benign: games": 24, "benign: news": 16, "worm": 18, "spy": 12}
    assert set(second.test) == {"benign: news", "benign: maps", "spy", "sms"}


def test_the_seed_moves_a_tables_test_rows(tmp_path):
    first, other = (load_dataset(table(tmp_path, FAMILIES, community="L1", seed=s)) for s in (0, 1))
    assert set(first.test.features.ravel()) != set(other.test.features.ravel())


def test_a_column_of_groups_is_not_a_feature(tmp_path):
    sizes = {("a", "1"): 20, ("a", "2"): 20, ("b", "3"): 20}
    assert load_dataset(table(tmp_path, sizes, community="L1")).schema.feature_names == ("x",)


def test_a_community_of_every_group_is_pointed_out(tmp_path):
    data = load_dataset(table(tmp_path, TABLES["two classes"], community="L1"))
    assert "data.groups=COLUMN" in data.notes[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"community": "L7"}, "Choose from L1, L2"),
        ({"groups": "kin"}, "data.groups: .* Did you mean 'kind'"),
        ({"groups": "label"}, "data.groups names the label"),
        ({"test_fraction": 0.7}, "Choose a smaller fraction"),
        ({"name": "synthetic", "path": None}, "data.groups=kind does not apply"),
    ],
)
def test_bad_settings(tmp_path, changes, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(replace(table(tmp_path, FAMILIES, community="L1"), **changes))


@pytest.mark.parametrize("benign_rows", [9, 100])
def test_a_table_that_is_too_small(tmp_path, benign_rows):
    with pytest.raises(BadInput, match="too small for the motivation study"):
        load_dataset(table(tmp_path, {("benign", ""): benign_rows, ("ad", ""): 9}, community="L1"))
