"""The `data` group of the config."""

from dataclasses import dataclass, fields

from eddl.errors import require

_SPLIT = {"test_fraction", "seed"}
_APPLICABLE = {
    "synthetic": _SPLIT,
    "file": _SPLIT | {"path", "label", "benign", "columns", "drop"},
    "mnist": {"path"},
    "fashion_mnist": {"path"},
    "cifar10": {"path"},
    "naticusdroid": _SPLIT | {"path", "label", "benign", "columns", "drop"},
}


@dataclass
class DataSettings:
    """Which data to train on, and how to read and split it."""

    name: str = "synthetic"
    path: str | None = None
    label: str | None = None
    benign: str | None = None  # the benign class's name
    columns: str | None = None  # the only feature columns to use: "a,b,first..last"
    drop: str | None = None  # columns to leave out, written the same way
    test_fraction: float = 0.2
    seed: int = 0  # of the generator and the split

    def __post_init__(self) -> None:
        require(
            self.name in _APPLICABLE,
            f"data.name={self.name} is unknown. Set data= to one of {', '.join(_APPLICABLE)}.",
        )
        require(
            0 < self.test_fraction < 1,
            f"data.test_fraction={self.test_fraction} must be above 0 and below 1.",
        )
        require(self.seed >= 0, f"data.seed={self.seed} must be 0 or more.")
        for key in self.changed():
            value = getattr(self, key)
            require(value != "", f"data.{key} is empty. Give it a value or leave it out.")
            remedy = (
                "It has an official test split, so leave the setting out."
                if key in _SPLIT
                else "Add data=file to train on a file of your own."
            )
            require(
                key in _APPLICABLE[self.name],
                f"data.{key}={value} does not apply to data={self.name}. {remedy}",
            )
        require(
            self.name != "file" or self.path is not None,
            "data=file needs a file or folder. Add data.path=FILE.",
        )

    def changed(self) -> list[str]:
        """The keys, other than `name`, that differ from their defaults."""
        keys = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return [key for key in keys if key != "name"]
