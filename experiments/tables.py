"""EDDL's defaults against scikit-learn's on real tables: results/tables.csv.

    pip install scikit-learn pyreadr
    apt-get download weka r-cran-mlbench && for each in *.deb; do dpkg -x $each tables; done
    python experiments/tables.py tables

Both get the same training and test rows. EDDL is told only the label, the task and the seeds.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import benchmark
import numpy as np
import pandas as pd
import pyreadr
from scipy.io import arff
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from eddl.data import DataSettings
from eddl.data.load import load_source
from eddl.data.splits import stratified_rows

WEKA, MLBENCH = "usr/share/doc/weka/examples", "usr/lib/R/site-library/mlbench/data"
# Each table's package and label. The defaults were chosen on these.
TUNED_ON = {
    "soybean": ("weka", "class"),
    "credit-g": ("weka", "class"),
    "diabetes": ("weka", "class"),
    "cpu.with.vendor": ("weka", "class"),
    "iris": ("sklearn", "target"),
    "progression": ("sklearn", "target"),
    "Vehicle": ("mlbench", "Class"),
    "LetterRecognition": ("mlbench", "lettr"),
    "breast-cancer": ("weka", "Class"),
    "glass": ("weka", "Type"),
    "Sonar": ("mlbench", "Class"),
    "Servo": ("mlbench", "Class"),
    "labor": ("weka", "class"),
}
HELD_OUT = {
    "vote": ("weka", "Class"),
    "ionosphere": ("weka", "class"),
    "segment-challenge": ("weka", "class"),
    "unbalanced": ("weka", "Outcome"),
    "wine": ("sklearn", "target"),
    "digits": ("sklearn", "target"),
    "Satellite": ("mlbench", "classes"),
    "Shuttle": ("mlbench", "Class"),
    "DNA": ("mlbench", "Class"),
    "BostonHousing": ("mlbench", "medv"),
    "cpu": ("weka", "class"),
    "breast_cancer": ("sklearn", "target"),
    "Vowel": ("mlbench", "Class"),
    "Zoo": ("mlbench", "type"),
    "Ozone": ("mlbench", "V4"),
}
REGRESSIONS = {"cpu", "cpu.with.vendor", "progression", "BostonHousing", "Servo", "Ozone"}
SMALL_ROWS, SMALL_SEEDS = 2500, 10


def table(name: str, package: str, root: Path) -> tuple[Path, pd.DataFrame]:
    """A file for EDDL, and the same rows for scikit-learn. ARFF is read as it is."""
    if package == "weka":
        path = root / WEKA / f"{name}.arff"
        tidied = path.with_suffix(".tidied")  # SciPy's reader takes no space after a comma
        tidied.write_text(path.read_text().replace(", ", ","))
        frame = pd.DataFrame(arff.loadarff(tidied)[0])
        return path, frame.map(
            lambda cell: cell.decode() if isinstance(cell, bytes) else cell
        ).replace("?", np.nan)
    if package == "sklearn":
        load = getattr(datasets, f"load_{'diabetes' if name == 'progression' else name}")
        frame = load(as_frame=True).frame
    else:
        frame = pyreadr.read_r(root / MLBENCH / f"{name}.rda")[name]
    frame.to_csv(path := root / f"{name}.csv", index=False)
    return path, pd.read_csv(path).map(lambda cell: int(cell) if isinstance(cell, bool) else cell)


def theirs(frame: pd.DataFrame, settings: DataSettings) -> float:
    """The regressor's target is scaled too, without which it often fails to converge."""
    frame = frame.dropna(subset=str(settings.label))
    features, labels = frame.drop(columns=str(settings.label)), frame[str(settings.label)]
    train, test = stratified_rows(load_source(settings).entries.labels, 0.2, settings.seed)
    numeric = list(features.select_dtypes("number"))
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric),
        (
            make_pipeline(
                SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
            ),
            [name for name in features if name not in numeric],
        ),
    )
    network = MLPClassifier(random_state=settings.seed)
    if settings.is_regression:
        network = TransformedTargetRegressor(
            MLPRegressor(random_state=settings.seed), transformer=StandardScaler()
        )
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(prepare, network).fit(features.iloc[train], labels.iloc[train])
        return float(model.score(features.iloc[test], labels.iloc[test]))


def ours(settings: DataSettings) -> float:
    data = (f"data.{key}={getattr(settings, key)}" for key in ("path", "label", "task", "seed"))
    run = benchmark.train("cluster=sim", "step_ms=1", "data=file", *data, f"seed={settings.seed}")
    return float(benchmark.summary(run)["metrics"]["r2" if settings.is_regression else "accuracy"])


def compare(name: str, root: Path) -> dict[str, Any]:
    package, label = (TUNED_ON | HELD_OUT)[name]
    (path, frame), task = (
        table(name, package, root),
        "regression" if name in REGRESSIONS else "classification",
    )
    seeds = range(SMALL_SEEDS if len(frame) < SMALL_ROWS else 1)
    runs = [DataSettings("file", str(path), label, task=task, seed=seed) for seed in seeds]
    return {
        "table": name,
        "package": package,
        "task": task,
        "rows": len(frame),
        "held_out": name in HELD_OUT,
        "seeds": len(seeds),
        "eddl": np.mean([ours(each) for each in runs]),
        "sklearn": np.mean([theirs(frame, each) for each in runs]),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    benchmark.publish("tables", [compare(name, folder) for name in TUNED_ON | HELD_OUT])
