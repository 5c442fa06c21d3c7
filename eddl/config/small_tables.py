"""The defaults for a user's table, which depend on its size.

Ten epochs of a small table are a handful of updates. With enough of them, PerNet learns the noise.
"""

from dataclasses import replace
from math import ceil

from eddl.config.run import Config
from eddl.data import Dataset
from eddl.nn import ModelSettings, OptimizerSettings

LEAST_UPDATES, MOST_EPOCHS = 2000, 200
SMALL_ROWS, SMALL_HIDDEN = 10_000, 128


def fitted(config: Config, dataset: Dataset) -> tuple[Config, list[str]]:
    """With what the user has left open chosen for this data, and a note that says so."""
    schema, is_open, config = dataset.schema, {*config.left_open}, replace(config, left_open=[])
    is_table = schema.feature_names and config.data.name == "file" and not schema.tokens
    if not (is_table and "epochs" in is_open and config.length[0] == "epochs"):
        return config, []
    updates = ceil(dataset.rows / (config.batch_size * len(config.worker_ranks)))  # in an epoch
    epochs = min(MOST_EPOCHS, LEAST_UPDATES // updates)
    chosen = [f"epochs={epochs}"] if epochs > config.epochs else []
    config = replace(config, epochs=max(epochs, config.epochs))
    # PerNet stays for flags, such as permissions, and for a store's tasks, which share a model.
    is_pernets = (
        not (schema.scale or schema.categorical or schema.is_regression) or config.data.first
    )
    if dataset.rows < SMALL_ROWS and "model" in is_open and not (is_pernets or config.init):
        config = replace(
            config, model=ModelSettings("mlp", [SMALL_HIDDEN], first_weights="pytorch")
        )
        chosen += ["model=mlp", f"model.hidden=[{SMALL_HIDDEN}]", "model.first_weights=pytorch"]
        if {"optimizer", "lr", "method"} <= is_open:
            config = replace(config, optimizer=OptimizerSettings("adam", default_lr=0.001))
            chosen.append("optimizer=adam")
            if "data.deviations" in is_open and not config.keeps_data_on_nodes:
                config = replace(config, data=replace(config.data, deviations=1.0))
                chosen.append("data.deviations=1")
    return config, [f"Chosen for a table of this size: {' '.join(chosen)}."] if chosen else []
