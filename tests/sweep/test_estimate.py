"""The time that a sweep has left."""

from eddl.cli.compose import configure
from eddl.sweep.estimate import Estimate, duration
from eddl.sweep.procedure import Point


def point(*settings):
    return Point(configure(("step_ms=100", *settings)))


def test_a_finished_point_corrects_the_estimate_of_those_like_it():
    done, like = (point("cluster=sim", "model=mlp", f"epochs={epochs}") for epochs in (100, 300))
    others = point("cluster=sim", "model=pernet"), point("cluster=testbed", "model=mlp")
    estimate = Estimate()
    before = estimate.of(others)
    estimate.correct(done, 8 * done.procedure.seconds(done))
    assert estimate.of([like]) == duration(8 * like.procedure.seconds(like))
    assert estimate.of(others) == before
