"""Learn from the training split how to scale features."""

from dataclasses import replace

import numpy as np

from eddl.data.entries import Entries
from eddl.data.schema import Schema

_LIMIT = 3.0  # six standard deviations: one outlier must not throw the weights off


def with_scaling(schema: Schema, train: Entries) -> Schema:
    """Divide pixels by 255, keep 0/1 columns, and bring other columns to a like spread."""
    if not schema.feature_names:
        return replace(schema, scale=(255.0,))
    features = train.features
    if features.dtype == np.uint8 and features.max() <= 1:
        return schema
    offset, scale = [], []
    for stored in features.T:
        column = stored.astype(np.float64)
        is_flag = ((column == 0) | (column == 1)).all()
        # Two deviations give the spread of an even 0/1 column, so one learning rate suits both.
        spread = float(np.float32(2 * column.std())) if np.ptp(column) else 0.0
        offset.append(0.0 if is_flag else float(column.mean()))
        scale.append(1.0 if is_flag else spread or 1.0)
    return replace(schema, offset=tuple(offset), scale=tuple(scale), limit=_LIMIT)
