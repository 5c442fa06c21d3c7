"""Short names for sets of settings: the settings in which they differ, as one would type them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from eddl.comparison.runs import flat
from eddl.config.overrides import group_values, groups
from eddl.config.run import PLUGIN_KEYS

Settings = Mapping[str, str]

FIRST = ("case", *(f"{group}.name" for group in ("method", "model", "device", "net", "optimizer")))
ONLY_TO_TELL_APART = ("table", "part", "scale", "extrapolated")
# The keys that choosing an option of each group may set, besides the group's own.
ALSO_SETS = {"method": "optimizer.", "model": "optimizer.weight_decay"}
LONGEST_VALUE = 40


def differing(every: Sequence[Settings]) -> list[str]:
    keys = (key for key in _keys(every) if key not in ONLY_TO_TELL_APART)
    return [key for key in keys if len({each[key] for each in every if key in each}) > 1]


def labels(every: Sequence[Settings]) -> list[str]:
    """One for each, and no two alike. What follows from another setting is left out."""
    keys = [key for key in differing(every) if not _follows(key, every)]
    texts = [_label(settings, keys) for settings in every]
    for key in _keys(every):
        values: dict[str, set[str | None]] = {}
        for text, settings in zip(texts, every, strict=True):
            values.setdefault(text, set()).add(settings.get(key))
        texts = [
            f"{text} {_label(settings, [key])}".strip()
            if len(values[text]) > 1 and key not in keys
            else text
            for text, settings in zip(texts, every, strict=True)
        ]
    seen: Counter[str] = Counter()
    unique = []
    for text, settings in zip(texts, every, strict=True):
        text = text or _label(settings, keys or ["method.name"], with_nulls=True)
        seen[text] += 1
        unique.append(f"{text} ({seen[text]})" if seen[text] > 1 else text)
    return unique


def typed(key: str) -> str:
    """`method` for method.name, as an option is chosen."""
    group, _, name = key.partition(".")
    return group if name == "name" else key


def _keys(every: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for settings in every for key in settings)
    return sorted(keys, key=lambda key: FIRST.index(key) if key in FIRST else len(FIRST))


def _label(settings: Settings, keys: Sequence[str], with_nulls: bool = False) -> str:
    words = []
    for key in keys:
        if key in settings and (with_nulls or settings[key] != "null"):
            text = " ".join(settings[key].split())
            if len(text) > LONGEST_VALUE:
                text = f"{text[: LONGEST_VALUE // 2]}…{text[-LONGEST_VALUE // 2 :]}"
            name = typed(key).removeprefix("method.").replace("local_rule_options.", "")
            words.append(text if key == "case" else f"{name}={text}")
    return " ".join(words)


def _follows(key: str, every: Sequence[Settings]) -> bool:
    if key != "case" and all(
        "case" in each and _is_fixed_by("case", key, each, every) for each in every
    ):
        return True
    if key in ("step_ms", "device.load") and any(s.get("stragglers", "0") != "0" for s in every):
        return True
    return all(key not in each or _is_usual(key, each, every) for each in every)


def _is_usual(key: str, settings: Settings, every: Sequence[Settings]) -> bool:
    """Whether one of its options gives that value. A user's own option is judged by its runs."""
    for group, options in groups().items():
        chooser = f"{group}.name"
        if key == chooser or not key.startswith((f"{group}.", ALSO_SETS.get(group, f"{group}."))):
            continue
        if (option := settings.get(chooser)) in options:
            if _values_of(group, option).get(key) == settings[key]:
                return True
        elif option and _is_fixed_by(chooser, key, settings, every):
            if group != "method" or key in PLUGIN_KEYS or "_options." in key:
                return True
            # A method's file may build on any other, but what none of them gives is shown.
            bases = {each.get(chooser, "") for each in every}.intersection(options) | {"sync"}
            if any(_values_of(group, base).get(key) == settings[key] for base in bases):
                return True
    return False


def _is_fixed_by(chooser: str, key: str, settings: Settings, every: Sequence[Settings]) -> bool:
    alike = (each for each in every if each.get(chooser) == settings[chooser])
    return all(each.get(key) == settings.get(key) for each in alike)


@cache
def _values_of(group: str, option: str) -> Settings:
    values = group_values((f"{group}={option}",))
    return {key: text for name, value in values.items() for key, text in flat(name, value)}
