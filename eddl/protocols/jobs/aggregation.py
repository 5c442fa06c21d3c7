"""From the results of one level's jobs to the next version of its model."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from math import inf

from eddl.algorithms.aggregation import Aggregator, GlobalModel, Sync, Update
from eddl.codecs.wire import NO_VALUES, Frame
from eddl.cost import charge_passes
from eddl.node.node import Node
from eddl.protocols.jobs.assignment import Assignment
from eddl.protocols.jobs.messages import Job


class Aggregation:
    """The feed of results to an aggregator, in the order that it needs. It moves the model on."""

    def __init__(
        self,
        aggregator: Aggregator,
        model: GlobalModel,
        node: Node,
        groups_pass_gradients: bool = True,
        group_job: Job | None = None,
    ) -> None:
        """`group_job` is what a sub-leader was given from above."""
        config, method, in_group = node.config, node.config.method, group_job is not None
        self.aggregator, self.model, self._rank = aggregator, model, node.rank
        self.in_rounds = aggregator.buffer is None
        # Whoever has already stepped can only send weights.
        may_take_gradients = aggregator.takes_gradients and groups_pass_gradients
        is_asked = (
            group_job.wants_gradient if group_job else model.drift and model.drift.takes_gradients
        )
        self.wants_gradients = may_take_gradients and (is_asked or not method.steps_locally)
        self._drift = model.drift if may_take_gradients and not is_asked else None
        # Or else a job ends where its epoch does.
        self.crosses_epochs = method.steps_locally or config.is_federated
        self.sample_size: Callable[[int], int] = int if in_group else method.sample_size
        self._holdings = node.context.holdings if config.is_federated else None
        self._last_version = inf if in_group else config.last_round or inf
        self.waiting: dict[Assignment, Update] = {}
        self._max_staleness = (
            inf if in_group or method.max_staleness is None else method.max_staleness
        )
        self._unseen: deque[Assignment] = deque()  # of a round, in the order of their entries
        self._early: set[Assignment] = set()
        self._round_weight = 0
        self._downlink = node.compression and node.compression.downlink
        # A plain mean needs no update by itself, and a codec may add its patches up more cheaply.
        is_plain = type(aggregator) is Sync and not self._drift
        self._sums_patches = bool(is_plain and self._downlink and config.workers and not in_group)
        self._patches: list[Frame] = []
        aggregator.restart()

    @property
    def is_between_rounds(self) -> bool:
        return not self._unseen

    @property
    def needs_base(self) -> bool:
        """Whether the weights of a job must be kept until its result has come."""
        return self.aggregator.needs_base or bool(self._downlink and not self.wants_gradients)

    def begin_round(self, assignments: Collection[Assignment]) -> None:
        self._unseen.extend(sorted(assignments, key=lambda each: each.spans[0].start))
        self._round_weight = sum(map(self._weight_of, assignments))

    def fold(self, arrived: Sequence[Assignment]) -> list[Assignment]:
        """The arithmetic, for results or for assignments given up on. Returns those that end."""
        ended: list[Assignment] = []
        if self.in_rounds:
            self._early.update(arrived)
            while self._unseen and self._unseen[0] in self._early:
                self._early.remove(first := self._unseen.popleft())
                ended += self._add(first)
            return ended if self._unseen else ended + self.flush()
        for assignment in arrived:
            if self.model.version >= self._last_version:
                break
            ended += self._add(assignment)
            if len(self.waiting) >= (self.aggregator.buffer or 1):
                ended += self.flush()
        return ended

    def flush(self) -> list[Assignment]:
        waiting, self.waiting, model = self.waiting, {}, self.model
        if not waiting:
            return []
        patches, self._patches = self._patches, []
        if self._downlink and patches:
            combined = self._downlink.mean_of(patches, [each.weight for each in waiting.values()])
        else:
            combined = self.aggregator.combine(model.weights, list(waiting.values()))
        if self.wants_gradients:
            charge_passes(2)
            gradient, combined = combined, model.weights.copy()
            model.optimizer.step(combined, gradient)
            model.advance(combined)
        elif patches:
            model.advance_by(combined)
        else:
            model.advance(combined)
        if self._drift:
            self._drift.end_round()
        for assignment, update in waiting.items():
            assignment.staleness = update.staleness
        return list(waiting)

    def _weight_of(self, assignment: Assignment) -> int:
        if not self._holdings:
            return assignment.samples
        return sum(self._holdings.by_rank[rank] for rank in assignment.owner.ranks)

    def _add(self, assignment: Assignment) -> list[Assignment]:
        """Returns it if it ends here, without being applied."""
        answer, result, assignment.result = assignment.answer, assignment.result, None
        if not (answer and result) or self.model.version - answer.version > self._max_staleness:
            return [assignment]
        loss = sum(each.loss * each.samples for each in answer.reports) / assignment.samples
        values = result.values
        if self._sums_patches:
            self._patches.append(result.patch)
        elif self._downlink and answer.member.rank != self._rank:
            base = None if self.wants_gradients else answer.base
            values = self._downlink.unpack(result.patch, base)
        update = Update(
            worker=answer.member.rank,
            values=values,
            base=answer.base if self.aggregator.needs_base else NO_VALUES,
            samples=assignment.samples,
            staleness=self.model.version - answer.version,
            loss=loss,
            workers=len(assignment.owner.ranks),
            extras=result.extras,
            weight=self._weight_of(assignment),
            round_weight=self._round_weight,
        )
        if self.model.decay:
            self.model.decay.add(loss, assignment.samples)
        if self._drift:
            self._drift.add(update.worker, update.values, update.weight)
        self.waiting[assignment] = (
            not self._sums_patches and self.aggregator.add(update)
        ) or update
        answer.base = NO_VALUES
        return []
