"""The values that a setting may take, stated beside its default."""

from collections.abc import Collection
from dataclasses import field, fields
from math import inf
from types import NoneType
from typing import Any, get_args

from eddl.errors import require


def number(
    default: float | None,
    *,
    least: float = -inf,
    above: float = -inf,
    most: float = inf,
    below: float = inf,
    hint: str = "",
) -> Any:
    """A dataclass field for a finite number. Give it `least` or `above`, or no bound."""

    def allows(value: float) -> bool:
        return above < value < below and least <= value <= most

    is_open = above > least
    if max(above, least) == -inf:
        return field(default=default, metadata={"limit": (allows, "must be a finite number.")})
    if most < inf:
        words = f"above {above}, up to {most:,}" if is_open else f"from {least} to {most:,}"
    elif below < inf:
        start = f"above {above}" if is_open else f"at least {least}"
        words = f"{start} and below {below}"
    else:
        start = f" above {above}" if is_open else f", {least} or more"
        words = f"a finite number{start}"
    return field(default=default, metadata={"limit": (allows, f"must be {words}. {hint}".strip())})


def choice(default: str | None, known: Collection[str]) -> Any:
    """A dataclass field for one of these names."""
    refusal = f"is unknown. Choose from {', '.join(known)}."
    return field(default=default, metadata={"limit": (known.__contains__, refusal), "known": known})


def earlier(value: Any, setting: Any) -> Any:
    """A field that a stored run may lack. Such a run behaved as under this value."""
    return field(default=setting.default, metadata={**setting.metadata, "earlier": value})


def require_limits(settings: Any, prefix: str = "") -> None:
    """Check each field that `number` or `choice` made. An optional one may also be None."""
    for each in fields(settings):
        value = getattr(settings, each.name)
        is_unset = value is None and NoneType in get_args(each.type)
        if "limit" in each.metadata and not is_unset:
            allows, refusal = each.metadata["limit"]
            require(allows(value), f"{prefix}{each.name}={value} {refusal}")
