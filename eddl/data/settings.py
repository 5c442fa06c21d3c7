"""The `data` group of the config."""

from dataclasses import dataclass, field, fields
from typing import Any

from eddl.data.partition import PARTITIONS
from eddl.errors import BadInput, require
from eddl.limits import choice, earlier, number, require_limits
from eddl.parts import is_plugin

_SPLIT = {"test_fraction", "seed"}
_TABLE = {"path", "label", "benign", "columns", "drop", "groups", "encoding", "categorical"}
_ANY = {"even_odd", "partition", "alpha", "shards", "on_leader", "loader_options", "facts"}
_ANY |= {"max_categories", "scaling", "deviations", "flip", "shift"}
_APPLICABLE = {
    "synthetic": _SPLIT,
    "file": _SPLIT | _TABLE | {"first", "loader", "task", "test_path", "image_size"},
    "mnist": {"path"},
    "fashion_mnist": {"path"},
    "cifar10": {"path"},
    "naticusdroid": _SPLIT | _TABLE,
}
# The models of the motivation study, by scenario. The last of each is the global one.
SCENARIOS = {1: ("L1", "L2", "L3", "L4", "L5", "L6", "global1"), 2: ("SL1", "SL2", "global2")}
SCENARIO_OF = {model: scenario for scenario, models in SCENARIOS.items() for model in models}


@dataclass
class DataSettings:
    """Which data to train on, and how to read and split it."""

    name: str = "synthetic"
    path: str | None = None
    label: str | None = None
    benign: str | None = None  # the benign class's name
    columns: str | None = None  # the only feature columns to use: "a,b,first..last,READ_*"
    drop: str | None = None  # columns to leave out, written the same way
    test_fraction: float = 0.2
    seed: int = 0  # of the generator and the split
    community: str | None = None  # train on this model's share, and test on its community's
    groups: str | None = None  # a column that divides the rows into families, users or sites
    even_odd: bool = False  # two classes in place of numbered ones
    partition: str | None = None  # which rows each node has. With it, no row is sent.
    alpha: float = 0.5  # of the Dirichlet partition
    on_leader: bool = False  # rank 0 holds data and trains too
    first: int | None = None  # of an entry store, only this many of its oldest entries
    loader: str | None = None  # a function of your own that gives the rows: package.module:function
    loader_options: dict[str, Any] = field(default_factory=dict)  # its keyword arguments
    # Not a setting: what the readers need to know of the rest of the config, and of the disk.
    facts: dict[str, Any] = field(default_factory=dict)
    shards: int = 2  # of each node, under that partition
    task: str = choice("classification", ("classification", "regression"))
    test_path: str | None = None  # a file to test on, in place of held-out rows
    encoding: str | None = None  # of a text file, such as shift_jis
    categorical: str | None = None  # columns whose numbers are codes, written as for `columns`
    max_categories: int = earlier(0, number(100, least=0, most=100_000))  # of one column
    scaling: str = earlier("standard", choice("robust", ("robust", "standard", "none")))
    # Standard deviations that become 1. Two give the spread of an even 0/1 column.
    deviations: float = number(2.0, least=0.01, most=100)
    image_size: int | None = number(None, least=1, most=10_000)  # that a folder's are resized to
    flip: bool = False  # mirror half of the training images, left to right
    shift: int = number(0, least=0, most=10_000)  # and move each by up to this many pixels

    def __post_init__(self) -> None:
        require_limits(self, "data.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise BadInput(
                f"data.encoding={self.encoding} is unknown. Use a name such as cp1252."
            ) from error
        if self.loader and self.name == "synthetic":  # the default, so the loader alone will do
            self.name = "file"
        require(
            self.loader is None or is_plugin(self.loader),
            f"data.loader={self.loader} names no function. Write it as package.module:function.",
        )
        require(
            self.name in _APPLICABLE,
            f"data.name={self.name} is unknown. Set data= to one of {', '.join(_APPLICABLE)}.",
        )
        require(
            0 < self.test_fraction < 1,
            f"data.test_fraction={self.test_fraction} must be above 0 and below 1.",
        )
        require(self.first is None or self.first > 0, f"data.first={self.first} must be 1 or more.")
        require(self.seed >= 0, f"data.seed={self.seed} must be 0 or more.")
        require(
            self.community is None or self.community in SCENARIO_OF,
            f"data.community={self.community} is unknown. Choose from {', '.join(SCENARIO_OF)}.",
        )
        require(
            self.partition in (None, *PARTITIONS),
            f"data.partition={self.partition} is unknown. Choose from {', '.join(PARTITIONS)}.",
        )
        require(0 < self.alpha < 1e9, f"data.alpha={self.alpha} must be a number above 0.")
        require(
            self.partition == "dirichlet" or "alpha" not in self.changed(),
            "data.alpha applies to data.partition=dirichlet alone.",
        )
        require(0 < self.shards < 1e6, f"data.shards={self.shards} must be from 1 to 999,999.")
        require(
            self.partition == "shards" or "shards" not in self.changed(),
            "data.shards applies to data.partition=shards alone.",
        )
        require(
            self.partition != "by_group" or (self.groups and not self.community),
            "data.partition=by_group needs data.groups=COLUMN, and no community.",
        )
        require(
            self.partition != "own"
            or ((self.path or self.loader) and not (self.community or self.even_odd)),
            "data.partition=own reads data.path on each node, or calls data.loader there, "
            "with no community or even_odd.",
        )
        # A community is always split here, even where there is an official test split.
        applicable = _APPLICABLE[self.name] | ({"community", *_SPLIT} if self.community else set())
        applicable |= _ANY
        for key in self.changed():
            value = getattr(self, key)
            require(value != "", f"data.{key} is empty. Give it a value or leave it out.")
            remedy = (
                "It has an official test split, so leave the setting out."
                if key in _SPLIT
                else "Add data=file to train on a file of your own."
            )
            require(
                key in applicable,
                f"data.{key}={value} does not apply to data={self.name}. {remedy}",
            )
        require(
            self.name != "file" or self.path or self.loader,
            "data=file needs a file or folder. Add data.path=FILE.",
        )
        for key in {"benign", "even_odd", "community"}.intersection(self.changed()):
            require(not self.is_regression, f"data.{key} needs classes, which regression has not.")
        require(
            not (self.test_path and self.community),
            "A community tests on rows of its own. Leave out data.test_path.",
        )

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def path_is_templated(self) -> bool:
        has_field = any(each in (self.path or "") for each in ("{rank}", "{host}"))
        return has_field and not self.facts.get("path_is_literal")

    @property
    def is_own(self) -> bool:
        """Whether each node reads rows of its own, from a file or through a loader."""
        return self.partition == "own" or (self.path_is_templated and self.partition is None)

    def changed(self) -> list[str]:
        """The keys, other than `name`, that differ from their defaults."""
        keys = (key for key in fields(self) if getattr(self, key.name) not in (key.default, {}))
        return [key.name for key in keys if key.name != "name"]
