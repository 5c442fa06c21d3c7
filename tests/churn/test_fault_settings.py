import pytest

from eddl.cli.compose import configure
from eddl.errors import BadInput


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        # What a shell makes of an unquoted list.
        ("faults=[kind:kill] faults=[rank:2] faults=[at:5]", "Keep the quotes"),
        ("faults=[{kind:kill,rank:2}]", "needs a kind, a rank and at"),
        ("faults={kind:kill,rank:2,at:5}", "Keep the quotes"),
        ("faults=kill", "Keep the quotes"),
        ("faults=[{kind:kill,rank:2,at:5}", "Keep the quotes"),
        ("faults=[{kind:boom,rank:2,at:5}]", "Choose from kill, freeze"),
        ("faults=[{kind:[kill],rank:2,at:5}]", "Choose from kill, freeze"),
        ("faults=[{kind:kill,rank:3,at:5}]", "ranks are then 0 to 2"),
        ("faults=[{kind:join,rank:5,at:5}]", "joins as rank 3"),
        ("faults=[{kind:kill,rank:1.5,at:5}]", "whole number"),
        ("faults=[{kind:kill,rank:1,at:-1}]", "0 or more"),
        ("faults=[{kind:kill,rank:1,at:nan}]", "0 or more"),
        ("faults=[{kind:kill,rank:1,at:1,seconds:2}]", "takes no seconds"),
        ("faults=[{kind:slow,rank:1,at:1,factor:0.5}]", "1 or more"),
        ("faults=[{kind:leave,rank:0,at:1}]", "Rank 0 keeps the run"),
        ("faults=[{kind:cut,rank:1,at:1}]", "cluster=testbed or cluster=sim"),
        ("leader=best", "leader=auto"),
        ("presence.max_load=50", "Write 50% as 0.5"),
        ("presence.nice=-5", "0 to 19"),
        ("recovery.silence_seconds=0", "above 0"),
        ("recovery.restarts=-1", "0 or more"),
    ],
)
def test_a_bad_setting_names_its_remedy(settings, message):
    with pytest.raises(BadInput, match=message):
        configure(settings.split())


def test_a_bare_mpirun_takes_only_the_faults_that_a_rank_does_to_itself():
    assert configure(["faults=[{kind:leave,rank:1,at:1}]"], world_size=3).faults
    with pytest.raises(BadInput, match="without mpirun"):
        configure(["faults=[{kind:kill,rank:1,at:1}]"], world_size=3)


def test_a_join_ends_what_came_before_it():
    faults = "faults=[{kind:join,rank:1,at:9},{kind:leave,rank:1,at:4},{kind:join,rank:2,at:3}]"
    schedule = configure([faults]).schedule()
    assert [now for now in range(12) if schedule.is_away(1, now)] == [4, 5, 6, 7, 8]
    assert [now for now in range(12) if schedule.is_away(2, now)] == [0, 1, 2]
