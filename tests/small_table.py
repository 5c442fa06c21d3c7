"""A table that trains in a moment."""

import numpy as np

TRAIN_ROWS = 300


def write_table(path, seed=0):
    """Three overlapping classes in 12 features. A fifth of the 375 rows is held out."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(3, 12))
    lines = [",".join([*(f"f{column}" for column in range(12)), "label"])]
    for row in range(375):
        values = centres[row % 3] + random.normal(size=12)
        name = ("benign", "adware", "spyware")[row % 3]
        lines.append(",".join([*(f"{value:.2f}" for value in values), name]))
    path.write_text("\n".join(lines) + "\n")
    return path
