"""The seam between roles and runtimes."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from eddl.policies.predictor import Contention
from eddl.roles.messages import Message, Status

T = TypeVar("T")


class Device(Protocol):
    """What a node knows of its machine."""

    def status(self, now: float) -> Status:
        """It is unavailable only if its owner says so. Load is the worker's to judge."""

    def contention(self, now: float) -> Contention:
        """Over the last half second or so."""

    def link_is_busy(self) -> bool:
        """Whether data has been crossing the link, so that an answer may be stuck behind it."""


class Port(Protocol):
    """All that a role can ask of the world. No call blocks, and callbacks run one at a time."""

    rank: int
    traffic_bytes: int  # sent plus received
    device: Device

    def now(self) -> float:
        """Seconds on this node's clock."""

    def cpu_seconds(self) -> float:
        """The processor time that this node has used."""

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        """Replace this node's groups. Jobs and updates within a group use its own channel.

        Every member must ask for a group too, with the same ranks in the same order.
        """

    def send(self, to: int, message: Message) -> None:
        """Queue a message. One to the node's own rank never touches the network."""

    def after(
        self, seconds: float, then: Callable[[], None], needed: Callable[[], bool] | None = None
    ) -> None:
        """Set a timer. It may be dropped if `needed` says no, which must then be for good."""

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        """Run `work` at the device's pace. `then` gets its result and the seconds it took."""

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        """Run `work`, which folds in this many updates, beside any training."""


class Role(Protocol):
    def receive(self, source: int, message: Message) -> None:
        """Every role on a node sees every message, and ignores those meant for the others."""
