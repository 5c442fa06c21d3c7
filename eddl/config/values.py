"""Checks for settings whose shape Hydra's schema cannot express."""

from math import inf
from typing import Any

from eddl.errors import require


def is_number(value: object) -> bool:
    """Finite, and not negative."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < inf


def require_numbers(key: str, value: Any, count: int, each: str) -> None:
    """`value` is unset, one number above 0, or a list of `count` of them."""
    numbers = value if isinstance(value, list) else [value]
    require(
        value is None or all(is_number(number) and number > 0 for number in numbers),
        f"{key}={value} must be a number above 0, or a list of them such as '{key}=[100,50]'.",
    )
    require(
        not isinstance(value, list) or len(value) == count,
        f"{key} lists {len(numbers)} numbers, but needs {count}: {each}.",
    )


def require_records(key: str, records: list[Any], needed: set[str], example: str) -> None:
    """Each record has the `needed` numbers, and may name a `rank`."""
    for record in records:
        require(
            isinstance(record, dict)
            and needed <= record.keys() <= needed | {"rank"}
            and all(map(is_number, record.values()))
            and isinstance(record.get("rank", 0), int),
            f"{key} has the entry {record}, but each needs the numbers "
            f"{' and '.join(sorted(needed))}, and may have a rank. "
            f"Keep the quotes: '{key}=[{example}]'.",
        )
