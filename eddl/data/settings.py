"""The `data` group of the config."""

from dataclasses import dataclass, field, fields
from typing import Any

from eddl.data.partition import PARTITIONS
from eddl.errors import BadInput, require
from eddl.limits import choice, earlier, number, require_limits
from eddl.parts import is_plugin

_SPLIT = {"test_fraction", "seed"}
_GENERATOR = {"disguised", "distinctness"}
_TABLE = {"path", "label", "benign", "columns", "drop", "groups", "encoding", "categorical"}
_ANY = {"even_odd", "partition", "alpha", "shards", "on_leader", "loader_options", "facts"}
_ANY |= {"max_categories", "scaling", "deviations", "flip", "shift"}
_APPLICABLE = {
    "synthetic": _SPLIT | _GENERATOR,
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
    """The data set. Choose it with `data=`."""
    path: str | None = None
    """The file or folder to read. With `{rank}` in it, each node reads its own."""
    label: str | None = None
    """The column to predict. Unset, EDDL looks for it."""
    benign: str | None = None
    """The name of the benign class, for the malware metrics."""
    columns: str | None = None
    """The only feature columns to use, such as `a,b,first..last,READ_*`."""
    drop: str | None = None
    """Columns to leave out, written as for `data.columns`."""
    test_fraction: float = 0.2
    """The share of the rows that are held out for testing."""
    seed: int = 0
    """The seed of the split, and of the synthetic data."""
    community: str | None = None
    """Train one model of the motivation study, such as `L1` or `global1`."""
    groups: str | None = None
    """A column that divides the rows into families, users or sites."""
    even_odd: bool = False
    """Tell even from odd, in place of numbered classes."""
    partition: str | None = None
    """Divide the rows among the nodes, which then keep them: `uniform`, `dirichlet`, `shards`,
    `by_class`, `by_group`, `mixed`, `full` or `own`."""
    alpha: float = 0.5
    """The concentration of the Dirichlet partition. A smaller one makes the nodes less alike."""
    on_leader: bool = False
    """Rank 0 holds rows and trains too."""
    first: int | None = None
    """Of an entry store, use only this many of the oldest entries."""
    loader: str | None = None
    """A function of your own that gives the rows, as `package.module:function`."""
    loader_options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the loader."""
    # Not a setting: what the readers need to know of the rest of the config, and of the disk.
    facts: dict[str, Any] = field(default_factory=dict)
    shards: int = 2
    """Each node's number of pieces under `data.partition=shards`."""
    task: str = choice("classification", ("classification", "regression"))
    """Whether the label is a class or a number."""
    test_path: str | None = None
    """A file to test on, in place of held-out rows."""
    encoding: str | None = None
    """The encoding of a text file, such as `shift_jis`. Unset, it is detected."""
    categorical: str | None = None
    """Columns whose numbers are codes, written as for `data.columns`."""
    max_categories: int = earlier(0, number(100, least=0, most=100_000))
    """The most values of one text column that become features. 0 leaves all text out."""
    scaling: str = earlier("standard", choice("robust", ("robust", "standard", "none")))
    """How numeric columns are scaled."""
    deviations: float = number(2.0, least=0.01, most=100)
    """The number of standard deviations that scaling makes 1. Two give the spread of an even 0/1
    column."""
    image_size: int | None = number(None, least=1, most=10_000)
    """The size in pixels that a folder's images are resized to."""
    flip: bool = False
    """Mirror half of the training images, left to right."""
    shift: int = number(0, least=0, most=10_000)
    """Move each training image by up to this many pixels."""
    disguised: float = number(0.03, least=0, below=1, hint="Write 3% as 0.03.")
    """The share of the synthetic malware that has exactly the permissions of some benign app."""
    distinctness: float = number(1.0, least=0, most=1)
    """The share of a synthetic family's templates that are its own. The others come from kits
    that all families draw on."""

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
            remedies = {
                **dict.fromkeys(_SPLIT, "It has an official test split, so leave the setting out."),
                **dict.fromkeys(_GENERATOR, "It shapes the synthetic data alone, so leave it out."),
            }
            remedy = remedies.get(key, "Add data=file to train on a file of your own.")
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
