"""A synthetic population of Android apps in the shape of the EDDL paper's (section 3).

Sizes follow the paper's Tables 1 and 2. The permissions are invented: an app is a lightly edited
copy of one of its group's templates, as real apps are built from shared kits and repackaged.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import Entries
from eddl.data.schema import Schema
from eddl.data.settings import SCENARIO_OF, DataSettings

PERMISSIONS = 427
FAMILIES, MALWARE_APPS = 70, 16_710
CATEGORIES, BENIGN_APPS = 30, 16_425

# Size by rank, from the tables. They omit the two largest families, whose sizes are assumed.
_FAMILY_SIZES = {1: 3400, 2: 2200, 3: 1820, 4: 1301, 5: 1277, 6: 1199, 7: 648}
# Only scenario 2 has these two. Any other size changes every app, and stored runs would not resume.
_SCENARIO_2_SIZES = {8: 560, 9: 546}
_CATEGORY_SIZES = {1: 1899, 2: 1651, 3: 1066, 4: 1034, 5: 835, 14: 583, 16: 534, 17: 465}
_SMALLEST_GROUP = 5

FAMILY_NAMES = tuple(f"family_{rank:02}" for rank in range(1, FAMILIES + 1))
CATEGORY_NAMES = tuple(f"category_{rank:02}" for rank in range(1, CATEGORIES + 1))
GROUPS = FAMILY_NAMES + CATEGORY_NAMES

SCHEMA = Schema(
    shape=(PERMISSIONS,),
    feature_names=tuple(f"permission_{rank:03}" for rank in range(1, PERMISSIONS + 1)),
    label="family",
    classes=("benign", *FAMILY_NAMES),
    benign=0,
)


@dataclass(frozen=True)
class _Habits:
    """How one kind of app picks permissions. Spreads are standard deviations of log-odds."""

    appetite: float  # log-odds added to every permission
    group_spread: float  # how far a group's taste is from the common one
    apps_per_template: float


# Set so that permissions per app and duplicates resemble NATICUSdroid's and KronoDroid's.
_MALWARE = _Habits(appetite=0.2, group_spread=2.0, apps_per_template=40)
_BENIGN = _Habits(appetite=-0.3, group_spread=0.8, apps_per_template=4)
_TEMPLATE_SPREAD = 0.8  # some templates ask for little, and a few for a great deal
_EDITS_PER_APP = 0.5
_KITS = 100  # templates that any family may use, under data.distinctness


@dataclass(frozen=True, eq=False)
class Population:
    """Every app, and the malware family or benign category that it belongs to."""

    entries: Entries
    groups: NDArray[np.intp]  # indexes into `names`
    names: tuple[str, ...] = GROUPS
    schema: Schema = SCHEMA

    def members(self, group: str) -> NDArray[np.intp]:
        """The rows of one family or category. Their order is random."""
        return np.flatnonzero(self.groups == self.names.index(group))

    def sizes(self) -> dict[str, int]:
        """Each group's number of rows, the largest first."""
        sizes = np.bincount(self.groups, minlength=len(self.names))
        return {self.names[group]: int(sizes[group]) for group in np.argsort(-sizes, kind="stable")}

    def labels(self) -> dict[str, int]:
        """Each group's class."""
        groups, firsts = np.unique(self.groups, return_index=True)
        labels = self.entries.labels[firsts].tolist()
        return {self.names[group]: label for group, label in zip(groups, labels, strict=True)}


def generate(settings: DataSettings) -> Population:
    """Draw all 33,135 apps. `disguised` and `distinctness` change some, and leave the others."""
    rng, kit_rng = np.random.default_rng(settings.seed), np.random.default_rng([settings.seed, 1])
    # A few permissions are in most apps, and most are in hardly any.
    odds = 2.5 / (1 + (np.arange(PERMISSIONS) / 2) ** 1.8)
    kits = np.concatenate([_templates(1, odds, _MALWARE, kit_rng) for _ in range(_KITS)])

    def family(size: int) -> NDArray[np.uint8]:
        own = _templates(size, odds, _MALWARE, rng)
        is_own = kit_rng.random((len(own), 1)) < settings.distinctness
        return _apps(size, np.where(is_own, own, kit_rng.choice(kits, len(own))), odds, rng)

    in_scenario_2 = SCENARIO_OF.get(settings.community or "") == 2
    known = _FAMILY_SIZES | (_SCENARIO_2_SIZES if in_scenario_2 else {})
    family_sizes = _sizes(known, FAMILIES, MALWARE_APPS)
    category_sizes = _sizes(_CATEGORY_SIZES, CATEGORIES, BENIGN_APPS)
    features = np.concatenate(
        [family(size) for size in family_sizes]
        + [_apps(size, _templates(size, odds, _BENIGN, rng), odds, rng) for size in category_sizes]
    )
    disguised = np.flatnonzero(rng.random(MALWARE_APPS) < settings.disguised)
    features[disguised] = features[MALWARE_APPS + rng.integers(BENIGN_APPS, size=len(disguised))]

    sizes = np.concatenate([family_sizes, category_sizes]).astype(np.intp)
    groups = np.repeat(np.arange(len(GROUPS)), sizes)
    labels = np.where(groups < FAMILIES, groups + 1, 0).astype(np.int32)
    return Population(Entries(features, labels), groups)


def _templates(
    count: int, odds: NDArray[np.float64], habits: _Habits, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Those of a family or category with this many apps."""
    taste = odds * rng.lognormal(habits.appetite, habits.group_spread, PERMISSIONS)
    kinds = 1 + int(count / habits.apps_per_template)
    template_odds = taste * rng.lognormal(0, _TEMPLATE_SPREAD, (kinds, 1))
    return rng.random(template_odds.shape) < template_odds / (1 + template_odds)


def _apps(
    count: int, templates: NDArray[np.bool_], odds: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """The apps of one family or category."""
    kinds = len(templates)
    popularity = 1 / np.arange(1, kinds + 1) ** 0.5
    apps = templates[rng.choice(kinds, count, p=popularity / popularity.sum())].astype(np.uint8)

    edits = rng.poisson(_EDITS_PER_APP * count)
    apps[rng.integers(count, size=edits), rng.choice(PERMISSIONS, edits, p=odds / odds.sum())] ^= 1
    return apps


def _sizes(known: dict[int, int], groups: int, total: int) -> NDArray[np.int64]:
    """Join the known sizes geometrically, and let the rest decay so that all sum to `total`."""
    last = max(known)
    logs = np.interp(np.arange(1, last + 1), list(known), np.log(list(known.values())))
    head = np.exp(logs).round().astype(np.int64)
    spare = total - head.sum() - _SMALLEST_GROUP * (groups - last)
    decays = np.linspace(0.5, 1, 501)[:, None] ** np.arange(1, groups - last + 1)
    tails = ((known[last] - _SMALLEST_GROUP) * decays).astype(np.int64)
    tail = tails[tails.sum(axis=1) <= spare][-1]
    rounds, extra = divmod(spare - tail.sum(), len(tail))
    tail += rounds + (np.arange(len(tail)) < extra)
    return np.concatenate([head, tail + _SMALLEST_GROUP])
