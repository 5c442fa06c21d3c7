import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eddl.algorithms.topology import Tree, parse_topology
from eddl.config import Config, from_dict
from eddl.errors import BadInput
from eddl.protocols.jobs.planner import Links, Planner


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("1-3", [1, 1, 1]), ("1-4-16", [4] * 4), ("1-3-8", [3, 3, 2]), ("1-2-6-26", [13, 13])],
)
def test_a_name_gives_even_groups_and_comes_back(name, sizes):
    tree = parse_topology(name, sum(sizes))
    assert [len(child.ranks) for child in tree.children] == sizes
    assert sorted(tree.ranks) == list(range(sum(sizes) + 1))
    assert tree.name == name
    assert Tree.from_edges(tree.edges(), 0) == tree


@pytest.mark.parametrize("name", ["1-4-16", "1-9-8", "2-2-8", "1-0-8", "1-2-3-8", "1x2x8", "1", ""])
def test_a_misfit_shows_a_topology_that_fits(name):
    with pytest.raises(BadInput) as raised:
        parse_topology(name, 8)
    suggestion = re.search(r"use topology=(\S+)", str(raised.value))[1]
    assert len(parse_topology(suggestion, 8).ranks) == 9


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "1-2-4", "dispatch": "static"},
        {"topology": "auto", "saturation": {"ramp": True}},
        {"method": {"sized_batches": True}, "dispatch": "static"},
        {"method": {"max_staleness": 2}},
        {"method": {"aggregation": "auto"}, "topology": "1-2-4"},
        {"method": {"group_aggregation": "auto"}},
        {"saturation": {"rule": "other"}},
    ],
)
def test_settings_that_do_not_go_together(settings):
    with pytest.raises(BadInput):
        from_dict(Config, {"workers": 4, **settings})


@given(
    st.lists(st.tuples(st.floats(0.01, 2), st.floats(0.1, 4)), min_size=2, max_size=14),
    st.booleans(),
    st.booleans(),
)
def test_a_plan_uses_each_worker_once_and_is_no_worse_than_flat(nodes, half_duplex, in_rounds):
    links = Links({rank: link for rank, (link, _) in enumerate(nodes)}, half_duplex, False)
    seconds = {rank: batch for rank, (_, batch) in enumerate(nodes) if rank}
    planner = Planner(links, seconds, in_rounds)
    best, flat = planner.best(), parse_topology(f"1-{len(seconds)}", len(seconds))
    assert sorted(best.ranks) == list(range(len(nodes)))
    assert planner.batches_per_second(best) >= planner.batches_per_second(flat)


def test_a_campus_gets_a_deeper_tree():
    links = Links(dict.fromkeys(range(301), 0.24), half_duplex=True, shared=False)
    assert Planner(links, dict.fromkeys(range(1, 301), 1.1), False).best().name.count("-") > 2
