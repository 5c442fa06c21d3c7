"""Tables as they are: categories, odd scales, and guesses that should be doubted."""

import numpy as np
import pandas as pd
import pytest

from eddl import BadInput
from eddl.data import DataSettings
from eddl.data.load import load_dataset, load_source

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 300))
KIND = RANDOM.choice(["wire", "radio", "light"], 300)
SIGN = np.where(X > 0, "up", "down")


@pytest.fixture
def read(tmp_path):
    def read(load=load_source, settings=None, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return load(DataSettings("file", str(tmp_path / "table.csv"), **settings or {}))

    return read


def test_a_category_that_decides_is_learnt_and_an_unseen_one_gets_a_note(trained):
    table = pd.DataFrame({"noise": NOISE, "link": KIND, "label": KIND == "radio"})
    results = trained(table)
    model = results.model()
    assert (results.accuracy, model.features) == (1, ("noise", "link"))
    prediction = model.predict(pd.DataFrame({"link": ["RADIO", "wire", "pigeon"], "noise": 0}))
    assert prediction.predicted[:2] == ["True", "False"]
    assert "'pigeon' did not occur in training" in prediction.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        ["1st", "2nd", "11th", "roof"],
        ["1.0", "2.1", "3.0.4"],
        ["2", "3", "4", "5more"],
        ["no", "yes", "maybe"],
        ["none", "half", "full"],
    ],
)
def test_text_that_looks_a_little_like_a_number_is_a_category(read, values):
    source = read(floor=np.resize(values, 300), label=SIGN)
    assert source.schema.categorical == ("floor",)
    assert (source.entries.features.sum(axis=0) == 300 / len(values)).all()


def test_text_far_below_the_sample_makes_a_category_with_the_file_s_spellings(read):
    source = read(verb=["007"] * 1500 + ["GET", "POST"] * 5, label=np.resize(SIGN, 1510))
    assert source.schema.feature_names == ("verb=007", "verb=GET", "verb=POST")
    assert source.entries.features.sum(axis=0).tolist() == [1500, 5, 5]


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_text_alone(tmp_path, header):
    table = pd.DataFrame({"link": KIND, "sign": SIGN, "kind": KIND[::-1]})
    table.to_csv(path := tmp_path / "table.csv", sep=";", header=header, index=False)
    source = load_source(DataSettings("file", str(path)))
    assert source.entries.features.shape == (300, 5)


def test_the_cap_keeps_the_commonest_and_ids_and_free_text_are_left_out(read):
    town = [f"town {n % 3 if n % 5 else n}" for n in range(300)]
    remark = [f"seen on day {n // 2}" for n in range(300)]
    name = [f"app{n}" for n in range(300)]
    columns = {"town": town, "remark": remark, "name": name, "label": SIGN}
    source = read(settings={"max_categories": 3}, **columns)
    assert source.schema.feature_names == ("town=town 0", "town=town 1", "town=town 2")
    notes = " ".join(source.notes)
    assert "Left out as text: 'remark', 'name'" in notes and "Only the 3 commonest" in notes


def test_numbers_are_codes_only_if_the_user_says_so(read):
    columns = {"zip": np.resize([10115, 80331, 20095], 300), "label": SIGN}
    assert read(**columns).schema.feature_names == ("zip",)
    assert read(settings={"categorical": "zip"}, **columns).schema.shape == (3,)


def test_a_category_of_the_test_rows_alone_is_no_feature(read):
    rare = [f"rare {n}" for n in range(40)]
    data = read(load_dataset, link=[*KIND[40:], *rare], label=SIGN)
    assert data.train.features.any(axis=0).all()
    assert "Only test rows have" in " ".join(data.notes)


def test_all_bad_columns_are_named_at_once(read):
    first, second = (
        [*values[:row], "oops", *values[row + 1 :]] for values, row in ((X, 3), (NOISE, 9))
    )
    with pytest.raises(BadInput, match=r"row 5, column 'a'.*row 11, column 'b'.*data.drop=a,b"):
        read(a=first, b=second, label=SIGN)


def test_infinities_are_missing(read):
    source = read(rate=["Infinity", "-inf", *X[2:]], label=SIGN)
    assert np.isfinite(source.entries.features).all()
    assert "Infinite cells count as missing: 2" in " ".join(source.notes)


@pytest.mark.parametrize(
    "classes", [("001", "010", "100"), tuple(str(2**53 + n) for n in range(3))]
)
def test_classes_keep_their_spelling(read, classes):
    assert read(x=X, label=np.resize(classes, 300)).schema.classes == classes


SCALES = {
    "one outlier": np.where(np.arange(300) == 7, 999_999, X),
    "a sensor's code": np.where(np.arange(300) % 25 == 0, -9999, X),
    "heavy tail": np.exp(4 * X),
    "large offset": 1_700_000_000 + np.round(20 * X, 1),
    "tiny": X * 1e-9,
}


@pytest.mark.parametrize("values", SCALES.values(), ids=SCALES)
def test_a_column_is_learnt_at_any_scale(trained, values):
    table = pd.DataFrame({"x": values, "noise": NOISE, "label": SIGN})
    results = trained(table)
    assert results.accuracy > 0.93
    predicted = [results.model().predict(table[row : row + 1]).predicted[0] for row in range(20)]
    assert predicted == results.model().predict(table).predicted[:20]


def test_outliers_do_not_unscale_flags(read):
    data = read(load_dataset, flag=[999_999] * 4 + [0, 1] * 148, label=SIGN)
    assert {*data.schema.inputs(data.train, range(len(data.train))).flat} == {0, 1, 3}


def test_nodes_pool_their_categories_and_scales(simulated, tmp_path):
    from eddl import Results

    table = pd.DataFrame(
        {"x": SCALES["one outlier"], "link": KIND, "label": (X > 0) | (KIND == "wire")}
    )
    for rank, rows in enumerate([table[table.link == "wire"], table[table.link != "wire"]], 1):
        rows.to_csv(tmp_path / f"{rank}.csv", index=False)
    results = Results(simulated("data=file", f"data.path={tmp_path}/{{rank}}.csv", "lr=0.1"))
    assert results.model().evaluate(table).accuracy > 0.93


def test_a_small_table_gets_a_small_model_and_many_epochs_unless_the_user_chooses(trained):
    table = pd.DataFrame({"x": X, "noise": NOISE, "label": SIGN})[:150]
    fitted = trained(table)
    assert fitted.accuracy > 0.93 and fitted.summary["samples_trained"] == 200 * 120
    assert "epochs=200 model=mlp" in " ".join(fitted.summary["data"]["notes"])
    chosen = trained(table, "epochs=2").summary["config"]
    assert (chosen["epochs"], chosen["model"]["name"], chosen["optimizer"]["name"]) == (
        2,
        "pernet",
        "sgd",
    )
    assert trained(table, "model=svm").summary["config"]["model"]["name"] == "svm"
    assert (
        trained(table, f"init={fitted.folder}", "epochs=1", "lr=1e-9").accuracy == fitted.accuracy
    )


def test_the_svm_has_a_bias(trained):
    table = pd.DataFrame({"a": X, "b": NOISE, "label": np.arange(300) < 10})
    assert (
        trained(table, "model=svm").accuracy
        > 0.95
        > 0.7
        > trained(table, "model=svm", "model.bias=false").accuracy
    )


FLAGS = RANDOM.integers(2, size=(3, 300))
DOUBTS = {
    "flags after the label": ({"x": X, "broke": FLAGS[0], "cause": FLAGS[1]}, "'broke' could be"),
    "label first": ({"letter": KIND, "x": X, "count": FLAGS.sum(axis=0)}, "'letter' could be"),
    "a quantity": ({"x": X, "label": np.round(100 + 15 * X)}, "data.task=regression"),
    "a clock": (
        {"x": X, "ts": 1.7e9 + np.arange(300) // 2, "label": np.arange(300) // 50 % 2},
        "'ts' keeps rising",
    ),
    "a named label": ({"letter": KIND, "x": X, "label": FLAGS[0]}, None),
    "flags alone": ({"a": FLAGS[0], "b": FLAGS[1], "c": FLAGS[2]}, None),
    "a clock that tells nothing": ({"x": X, "ts": np.arange(300) * 7, "label": SIGN}, None),
}


@pytest.mark.parametrize(("columns", "warning"), DOUBTS.values(), ids=DOUBTS)
def test_doubts_reach_the_summary(trained, read, columns, warning):
    assert len(read(**columns).warnings) == bool(warning)
    if warning:
        summary = trained(pd.DataFrame(columns), "model=svm", "epochs=1").summary
        assert warning in summary["warnings"][0]


def test_an_honest_measurement_is_not_called_a_leak(read):
    source = read(length=X / 3 + 3 * (KIND == "wire"), width=NOISE, label=KIND)
    assert "data.drop" not in " ".join(source.notes)


def test_a_model_remembers_a_layout_that_has_no_header(trained, tmp_path):
    table = pd.DataFrame({"x": X, "link": KIND, "label": SIGN, "score": FLAGS.sum(axis=0)})
    model = trained(table.to_csv(index=False, header=False), "data.label=3", "data.drop=4").model()
    expected = model.predict(tmp_path / "table.csv").predicted
    assert np.mean(expected == SIGN) == model.evaluate(tmp_path / "table.csv").accuracy > 0.95
    for lacking in (["label"], ["label", "score"]):
        table.drop(columns=lacking).to_csv(tmp_path / "new.csv", index=False, header=False)
        assert model.predict(tmp_path / "new.csv").predicted == expected


def test_a_test_file(trained, tmp_path):
    table = pd.DataFrame({"x": X, "link": KIND, "label": SIGN})
    test = table[200:].assign(label=[*SIGN[200:295], *["sideways"] * 5])
    test.iloc[:, ::-1].replace("wire", "pigeon").to_csv(path := tmp_path / "test.csv", index=False)
    summary = trained(table[:200], f"data.test_path={path}").summary
    assert (summary["train_rows"], summary["data"]["test_rows"]) == (200, 100)
    assert 0.88 < summary["accuracy"] <= 0.95
    notes = " ".join(summary["data"]["notes"])
    assert "only test rows: 'sideways'" in notes and "'pigeon' did not occur" in notes
    test.drop(columns="x").to_csv(path, index=False)
    with pytest.raises(BadInput, match=r"test\.csv lacks 1 of the 2 features"):
        trained(table, f"data.test_path={path}")


def test_a_store_takes_in_new_categories_and_keeps_large_numbers(eddl, tmp_path):
    table = pd.DataFrame({"link": KIND, "ts": SCALES["large offset"], "label": SIGN})
    parts = (
        table[table.link == "wire"],
        table[table.link == "radio"][:1],
        table[table.link == "light"],
    )
    for number, part in enumerate(parts):
        part.to_csv(f"{number}.csv", index=False)
        eddl("data", "import", f"{number}.csv")

    def stored(**settings):
        source = load_source(DataSettings("file", "entries.db", **settings))
        return pd.DataFrame(source.entries.features, columns=source.schema.feature_names)

    def assert_holds(*parts):
        expected = pd.get_dummies(pd.concat(parts).drop(columns="label"), prefix_sep="=")
        assert sorted(stored()) == sorted(expected)
        np.testing.assert_array_equal(stored()[list(expected)], expected.astype(float))

    assert_holds(*parts)
    assert list(stored(drop="link")) == ["ts"]
    assert "there already" in eddl("data", "import", "0.csv")
    eddl("data", "withdraw", "1")
    assert_holds(*parts[1:])


@pytest.mark.parametrize("values", [("None", "Severe"), ("+", "-"), ("AA", "Aa")])
def test_two_values_that_are_easily_taken_for_one(trained, values):
    table = pd.DataFrame({"noise": NOISE, "kind": np.where(X > 0, *values), "label": SIGN})
    assert trained(table).model().evaluate(table).accuracy == 1


def test_a_rare_spelling_joins_the_usual_one(read):
    source = read(link=["Wire", *KIND[1:]], label=SIGN)
    assert source.schema.feature_names == ("link=light", "link=radio", "link=wire")
    assert source.entries.features[0].tolist() == [0, 0, 1]


def test_ids_that_are_mostly_digits_are_left_out(read):
    tickets = [f"PC {n}" if n % 7 == 0 else str(1000 + 13 * n) for n in range(300)]
    assert read(x=X, ticket=tickets, label=SIGN).schema.columns == ("x",)


def test_no_row_of_a_table_without_a_header_is_taken_for_a_title(trained, tmp_path):
    doors = ["5more", *RANDOM.choice(["2", "4", "5more"], 299)]
    table = pd.DataFrame({"link": KIND, "doors": doors, "label": KIND == "wire"}).astype(str)
    results = trained(
        table.replace({"True": "good", "False": "bad"}).to_csv(index=False, header=False)
    )
    assert results.summary["train_rows"] + results.summary["data"]["test_rows"] == 300
    for rows in (1, 5):
        table[:rows].iloc[:, :2].to_csv(tmp_path / "few.csv", index=False, header=False)
        assert len(results.model().predict(tmp_path / "few.csv").predicted) == rows
    bare = pd.read_csv(tmp_path / "few.csv", header=None)
    assert len(results.model().predict(bare).predicted) == 5
