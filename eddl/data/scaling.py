"""Learn a schema's scaling from training rows, or from what each node says of its own.

Under `robust`, an outlier is a value over 10 median absolute deviations from the median of its
column's different values, and the mean and the deviation leave it out. A column with more than 2%
of its values out there goes through asinh first, if that halves their share. A large offset is
subtracted in float64. Under `standard`, the plain mean and deviation are used, in float32.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries
from eddl.data.schema import PIXELS, Schema
from eddl.data.settings import DataSettings

_LIMIT = 6.0  # standard deviations: an outlier must not throw the weights off
_FENCE = 10  # median absolute deviations, or about seven standard ones
_HEAVY_SHARE = 0.02  # of a column's different values beyond the fence, from which it is a tail
_MOST_OUTLIERS = 0.2  # of those values. More are a second cluster.
_SAMPLE_VALUES = 20_000
_TENSOR_VALUES = 4_000_000
_PRECISE_OFFSET = 1e4  # times the scale
_LEAST_WHITE = 32  # the brightest value of float pixels


class Moments(NamedTuple):
    """The mean and standard deviation of some values. Those of several nodes can be pooled."""

    rows: int
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> "Moments":
        return cls(
            values.size, float(values.mean()), float(values.std()) if np.ptp(values) else 0.0
        )

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        rows, first = sum(part.rows for part in parts), parts[0].mean
        mean = first + sum(part.rows * (part.mean - first) for part in parts) / rows
        squares = sum(part.rows * hypot(part.deviation, part.mean - mean) ** 2 for part in parts)
        return cls(rows, mean, sqrt(squares / rows))


class Statistics(NamedTuple):
    """What scaling needs to know of a feature, or of a tensor's channel. Outliers are left out."""

    plain: Moments
    logged: Moments  # of its asinh
    is_flag: bool = True
    has_outliers: bool = False
    is_heavy: bool = False  # it has a long tail, which asinh shortens

    @classmethod
    def of(cls, stored: NDArray[Any], is_robust: bool) -> "Statistics":
        values = stored.astype(np.float64)
        if ((values == 0) | (values == 1)).all() or not is_robust:
            is_flag = bool(np.isin(values, (0, 1)).all())
            return cls(Moments.of(values), Moments.of(np.arcsinh(values)), is_flag)
        (kept, share), (logged, logged_share) = _inliers(values), _inliers(np.arcsinh(values))
        is_flag = bool(np.isin(kept, (0, 1)).all() and np.ptp(kept))
        is_heavy = share > max(_HEAVY_SHARE, 2 * logged_share) and not is_flag
        return cls(Moments.of(kept), Moments.of(logged), is_flag, len(kept) < len(values), is_heavy)

    @classmethod
    def pooled(cls, parts: Sequence["Statistics"]) -> "Statistics":
        heavy, rows = (sum(p.plain.rows for p in parts if p.is_heavy or every) for every in (0, 1))
        return cls(
            Moments.pooled([part.plain for part in parts]),
            Moments.pooled([part.logged for part in parts]),
            all(part.is_flag for part in parts),
            any(part.has_outliers for part in parts),
            2 * heavy >= rows,
        )


def _inliers(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """With the share of the different values that lie beyond the fence.

    Each value counts once, so neither many zeros nor a sensor's repeated 999999 move the fence.
    """
    different = np.unique(values[:: 1 + len(values) // _SAMPLE_VALUES])
    centre = np.median(different)
    fence = _FENCE * np.median(np.abs(different - centre))
    beyond = int((np.abs(different - centre) > fence).sum())
    if not fence or beyond > max(2, _MOST_OUTLIERS * len(different)):
        return values, beyond / len(different)
    return values[np.abs(values - centre) <= fence], (beyond > 2) * beyond / len(different)


def statistics_of(schema: Schema, train: Entries, scaling: str) -> list[Statistics]:
    """Of each feature, or of each channel of a tensor. Pixels and a user's Dataset need none."""
    features = train.features
    if train.is_lazy or scaling == "none" or _are_pixels(features, scaling):
        return []
    if not schema.feature_names:
        sample = features[:: 1 + features.size // _TENSOR_VALUES]
        features = np.moveaxis(sample, 1 + _channel_axis(schema), -1)
    columns = features.reshape(-1, features.shape[-1]).T
    return [Statistics.of(column, scaling == "robust") for column in columns]


def _are_pixels(features: NDArray[Any], scaling: str) -> bool:
    if features.ndim != 4 or features.dtype == np.uint8:
        return features.ndim == 4
    is_bright = scaling == "standard" or features.max() >= _LEAST_WHITE
    return bool(features.min() >= 0 and features.max() <= 255 and is_bright)


def _channel_axis(schema: Schema) -> int:
    """Sensors, colours and bands are fewer than the moments or places at which they are read."""
    return min(
        range(len(schema.shape)), key=lambda axis: (schema.shape[axis] == 1, schema.shape[axis])
    )


def target_moments(schema: Schema, train: Entries) -> Moments | None:
    return Moments.of(train.labels) if schema.is_regression and not train.is_lazy else None


def with_scaling(schema: Schema, train: Entries, settings: DataSettings) -> Schema:
    """Divide pixels by 255, keep 0/1 columns, and bring all else to a like spread."""
    features = train.features
    if train.is_lazy:
        return schema
    are_flags = schema.feature_names and features.dtype == np.uint8 and features.max() <= 1
    statistics = [] if are_flags else statistics_of(schema, train, settings.scaling)
    return scaled_by(schema, statistics, target_moments(schema, train), settings)


def scaled_by(
    schema: Schema, columns: Sequence[Statistics], target: Moments | None, settings: DataSettings
) -> Schema:
    scaling, deviations = settings.scaling, settings.deviations
    if target:
        schema = replace(schema, target_offset=target.mean, target_scale=target.deviation or 1.0)
    if scaling == "none" or not (columns or schema.feature_names):
        return replace(schema, scale=(1.0,) if scaling == "none" else PIXELS)
    if all(each.is_flag and not each.has_outliers for each in columns) and schema.feature_names:
        return schema
    logged = {place for place, each in enumerate(columns) if each.is_heavy and schema.feature_names}
    chosen = [
        Moments(0, 0.0, 0.0) if each.is_flag else each.logged if place in logged else each.plain
        for place, each in enumerate(columns)
    ]
    offset = tuple(each.mean for each in chosen)
    scale = tuple(float(np.float32(deviations * each.deviation)) or 1.0 for each in chosen)
    is_far = any(
        abs(centre) > _PRECISE_OFFSET * spread for centre, spread in zip(offset, scale, strict=True)
    )
    return replace(
        schema,
        offset=offset,
        scale=scale,
        limit=_LIMIT / deviations,
        axis=_channel_axis(schema),
        logged=tuple(sorted(logged)),
        precise=is_far and scaling == "robust",
    )
