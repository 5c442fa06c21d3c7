"""Find features that give the label away."""

import numpy as np

from eddl.data.source import Source
from eddl.errors import listed

_SAMPLE_CELLS = 1_000_000
_LEAST_ROWS = 20  # on each side, so that chance does not do it
_LEAST_SHARE = 0.1
_EXCEPTIONS = 0.01


def leak_notes(source: Source) -> list[str]:
    """A feature does if one threshold tells a large class from the rest, but for 1% of each."""
    schema, entries = source.schema, source.entries
    step = -(-entries.features.size // _SAMPLE_CELLS)
    rows = np.random.default_rng(0).permutation(len(entries))[::step]
    features, labels = entries.features[rows], entries.labels[rows]
    leaks = np.zeros(len(schema.feature_names), bool)
    for label, count in enumerate(np.bincount(labels)):
        if min(count, len(rows) - count) >= max(_LEAST_ROWS, _LEAST_SHARE * len(rows)):
            (low, high), (others_low, others_high) = (
                np.quantile(features[side], [_EXCEPTIONS, 1 - _EXCEPTIONS], 0, method="nearest")
                for side in (labels == label, labels != label)
            )
            leaks |= (low > others_high) | (high < others_low)
    names = [name for name, leak in zip(schema.feature_names, leaks, strict=True) if leak]
    if not names:
        return []
    return [
        f"These columns may give the label away, as each alone tells a class from the rest: "
        f"{listed(names)}. If so, set data.drop={','.join(names[:8])}."
    ]
