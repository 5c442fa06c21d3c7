"""Names of features and classes: which two are the same, and which are Android permissions."""

import re
from collections import Counter
from collections.abc import Sequence

from eddl.data.table.cells import readings, tidy

# Tables often leave out the prefixes of Android's own permissions.
_PREFIX = re.compile(r"^(android|com\.android\.(browser|launcher|alarm|voicemail))\.permission\.")
_PERMISSION = re.compile(
    r".*\.permission\..+|INTERNET|CAMERA|VIBRATE|NFC|BLUETOOTH|WAKE_LOCK"
    r"|(ACCESS|BIND|CHANGE|GET|MANAGE|MODIFY|READ|RECEIVE|RECORD|SEND|SET|USE|WRITE)_[A-Z_]+"
)

# Fewer than for features: "none" and "NA" make fine class names.
_NO_LABEL = {"", "?", "nan", "n/a", "#n/a", "null"}


def name_key(name: str) -> str:
    return _PREFIX.sub("", name.casefold())


def match(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Each wanted name's place among `names`: the same name, or else its only other spelling."""
    exact = {name: place for place, name in enumerate(names)}
    taken = set(wanted)
    others = [(name_key(name), place) for place, name in enumerate(names) if name not in taken]
    rivals = Counter(name_key(name) for name in wanted if name not in exact)
    counts = Counter(key for key, _ in others)
    loose = {key: place for key, place in others if counts[key] == rivals[key] == 1}
    return [exact.get(name, loose.get(name_key(name))) for name in wanted]


def is_permission(name: str) -> bool:
    return _PERMISSION.fullmatch(name) is not None


def numbered(count: int) -> list[str]:
    """For columns that have no names."""
    return [f"column_{place}" for place in range(1, count + 1)]


def is_unlabelled(cell: str) -> bool:
    return cell.strip().lower() in _NO_LABEL


def class_key(name: str) -> str:
    """Equal for two spellings of one class, such as 1 and 1.0, or Benign and benign."""
    name = re.sub(r"^0+(?=\d+$)", "", spelling(name))
    return name if len(name) == 1 else name.casefold().removesuffix(".")  # the letter a is not A


def class_order(key: str) -> tuple[bool, float, int, str]:
    """Numbers by their value, then words."""
    value = value_of(key)
    return value is None, value or 0, 0 if value is None else len(key), key


def value_of(cell: str) -> float | None:
    return next(iter(readings(cell).values()), None)


def spelling(cell: str) -> str:
    """A whole number loses its plus and its decimals. A code such as 010 stays as it is."""
    value, text = value_of(cell), tidy(cell)
    is_code = re.fullmatch(r"\d+([eE]\d+)?|-[1-9]\d*", text)
    return f"{value:.0f}" if value is not None and value.is_integer() and not is_code else text
