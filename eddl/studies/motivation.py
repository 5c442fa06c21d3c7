"""The motivation study: a community's local models against a global one."""

import json
from pathlib import Path

import numpy as np

from eddl.config import Config
from eddl.data import Entries
from eddl.data.community import share_of
from eddl.data.load import load_dataset, load_population
from eddl.data.population import Population
from eddl.data.settings import SCENARIO_OF
from eddl.errors import require
from eddl.node.held_out import predict
from eddl.record.files import write_atomically
from eddl.record.model import SavedModel
from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import read_summary

STUDY = "study.json"


class Motivation(Procedure):
    """One model of the study: an ordinary run, and a record of what it was given."""

    def programs(self, point: Point) -> dict[str, str]:
        require(point.config.data.community, "procedure: motivation needs data.community=MODEL.")
        return {}

    def perform(self, point: Point, folder: Path) -> None:
        super().perform(point, folder)
        config = point.config
        population, _ = load_population(config.data)
        share = share_of(population, config.data)
        sizes, labels = population.sizes(), population.labels()
        benign = {group: label == population.schema.benign for group, label in labels.items()}
        _, test = share.split(population, config.data.seed)
        study = {
            "community": config.data.community,
            "scenario": SCENARIO_OF[str(config.data.community)],
            "steps": sum(read_summary(folder)["jobs_per_worker"]),
            "strays": _strays(config, folder),
            "lookalikes": _lookalikes(population, test),
            "benign_sizes": [size for group, size in sizes.items() if benign[group]],
            "other_sizes": [size for group, size in sizes.items() if not benign[group]],
            # Each of these has an item for each of the community's groups.
            "groups": list(share.test),
            "groups_benign": [benign[group] for group in share.test],
            "groups_size": [sizes[group] for group in share.test],
            "groups_asked": [share.asked[group] for group in share.test],
            "groups_train": [share.train[group] for group in share.test],
            "groups_test": list(share.test.values()),
        }
        write_atomically(folder / STUDY, json.dumps(study).encode())

    def rows(self, point: Point, folder: Path) -> list[Row]:
        """The study is about accuracy, so times are left out. Lists are written as JSON."""
        study = {
            key: json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value
            for key, value in json.loads((folder / STUDY).read_text()).items()
        }
        return [read_summary(folder)["metrics"] | study]


def _strays(config: Config, folder: Path) -> float:
    """The share of test entries put in a class from outside the community.

    Only a global model has learnt such classes, so this is what being local can save.
    """
    data, saved = load_dataset(config.data), SavedModel.read(folder)
    predicted = predict(saved.network(config.model.module), saved.weights, data)
    return float(np.isin(predicted, data.test.labels, invert=True).mean())


def _lookalikes(population: Population, test: Entries) -> float | None:
    """The share of test entries that are malware with exactly the features of a benign entry."""
    benign, entries = population.schema.benign, population.entries
    if benign is None:
        return None
    harmless = {row.tobytes() for row in entries.features[entries.labels == benign]}
    malware = test.features[test.labels != benign]
    return sum(row.tobytes() in harmless for row in malware) / len(test)
