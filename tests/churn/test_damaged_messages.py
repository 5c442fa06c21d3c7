"""Damage any one message of a run: it goes on, or ends with one of EDDL's own errors."""

from contextlib import contextmanager, suppress
from unittest.mock import patch

import numpy as np
import pytest
from bench import Bench
from fault_schedules import METHODS
from hypothesis import given, settings
from hypothesis import strategies as st

from eddl.cli.compose import configure
from eddl.codecs import CODECS
from eddl.codecs.wire import DamagedFrame, WireFormat
from eddl.errors import EddlError
from eddl.node.messages import COMMON_MESSAGES, Gone, Limits, Scored, ScoreNext, ScoreThis
from eddl.protocols.gossip.peer import Gossip
from eddl.protocols.jobs.coordinator import Jobs
from eddl.protocols.jobs.handover import StepDown
from eddl.protocols.jobs.messages import Job, Regroup, Report, Result
from eddl.protocols.tau.coordinator import AdaptiveTau
from eddl.protocols.tau.messages import Outcome, Round
from eddl.runtimes.sim.simulation import simulate

OWN_DATA = dict.fromkeys(AdaptiveTau.messages, "tau") | dict.fromkeys(Gossip.messages, "gossip")
UNSENT = (Gone, StepDown, ScoreNext, ScoreThis, Scored)
SENT = [kind for kind in (*COMMON_MESSAGES, *Jobs.messages, *OWN_DATA) if kind not in UNSENT]


@contextmanager
def first_damaged(kind, damage):
    """Gives a list, which gets the damaged frame once one of this kind is sent."""
    sound, hits = WireFormat.encode, []

    def encode(wire, message):
        frame = sound(wire, message)
        if isinstance(message, kind) and not hits:
            hits.append(frame := damage(frame))
        return frame

    with patch.object(WireFormat, "encode", encode), np.errstate(all="ignore"):
        yield hits


def run_with_damage(kind, codec, damage):
    """It surveys, groups, hands over the lead and loses a worker, so it sends every kind."""
    bench = Bench(
        40, workers=5, epochs=2, hidden=[4], leader="auto", step_ms=[9, 9, 1, 9, 9],
        method=METHODS["lrs"] | {"codec": codec}, net={"mbps": 10, "latency_ms": 1},
    )  # fmt: skip
    if kind in OWN_DATA:
        method = (
            {"protocol": OWN_DATA[kind]}
            | ({"budget_seconds": 2} if kind in (Round, Outcome) else {"balance": True})
            | {"codec": codec}
        )
        bench = Bench(40, workers=2, hidden=[4], method=method)
    with first_damaged(kind, damage) as hits, suppress(EddlError):
        bench.run(200)
    return hits


@settings(max_examples=400)
@given(st.sampled_from(SENT), st.sampled_from(["none", *CODECS]), st.data())
def test_damaged_bytes_never_crash_a_rank(kind, codec, data):
    def damage(frame):
        places = st.integers(1, min(len(frame), 400) - 1)
        for place in data.draw(st.lists(places, min_size=1, max_size=4)):
            frame[place] = data.draw(st.sampled_from([0, 1, 127, 128, 255]) | st.integers(0, 255))
        return frame

    assert run_with_damage(kind, codec, damage), f"no {kind.__name__} was sent"


@pytest.mark.parametrize("place", [1, -1, -5, -8])
@pytest.mark.parametrize("value", [127, 255])
@pytest.mark.parametrize(
    ("kind", "method"), [(ScoreNext, "fedavg"), (Scored, "fedavg"), (ScoreThis, "gosgd")]
)
def test_damaged_scoring_never_crashes_a_rank(small, tmp_path, capsys, kind, method, place, value):
    """The bench has no scorer, so these are whole runs."""

    def damage(frame):
        frame[place % len(frame)] = value
        return frame

    own = ("data.partition=own", f"method={method}", "cluster=sim", "step_ms=20", "epochs=2")
    with first_damaged(kind, damage) as hits:
        simulate(configure([*small, *own, f"out={tmp_path / 'run'}"]))
    assert hits and "Unexpected" not in capsys.readouterr().err


def job(indexes, size=3):
    return Job(0, True, False, np.array(indexes, np.int32), np.zeros(size, np.float32))


@pytest.mark.parametrize(
    "message",
    [
        job([-1]),
        job([10]),
        job([]),
        job([0], size=2),
        ScoreThis(np.zeros(2, np.float32)),
        Scored(np.array([3.0, 0.5, -1])),
        Result.of(0, [], np.zeros(4, np.float32), {}),
        Regroup(0, True, np.array([0, 1, 1, 1], np.int32)),
        Regroup(0, True, np.array([0, 1, 2], np.int32)),
    ],
)
def test_a_message_that_does_not_fit_the_run_is_refused(message):
    limits = Limits(parameters=3, rows=10, ranks=range(5), is_coded=False)
    job([0, 9]).check(limits)
    with pytest.raises(DamagedFrame):
        message.check(limits)


@pytest.mark.parametrize("parts", [[], [(0, 3)], [(0, 3), (2, 2)], [(0, 4), (4, 0)], [(1, 4)]])
def test_reports_must_cover_their_job_exactly(parts):
    def update(parts):
        reports = [Report(1, offset, samples, 0.5, 1, 0, 0) for offset, samples in parts]
        return Result.of(0, reports, np.zeros(3, np.float32), {})

    update([(3, 1), (0, 3)]).check_covers(4)
    with pytest.raises(DamagedFrame):
        update(parts).check_covers(4)
