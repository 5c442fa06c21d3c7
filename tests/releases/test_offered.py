"""What a release offered stays where it was, and takes the same arguments in the same order.

Each line of a release's file is a name, followed by its parameters.
"""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))
OFFERED = [line.split() for release in RELEASES for line in release.read_text().splitlines()]


@pytest.mark.parametrize(("name", "parameters"), [(n, p) for n, *p in OFFERED])
def test_a_released_name_still_works(name, parameters):
    found = resolve_name(name)
    if parameters:
        now = [each for each in inspect.signature(found).parameters.values() if each.name != "self"]
        assert [each.name for each in now[: len(parameters)]] == parameters
        optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        added = now[len(parameters) :]
        assert all(each.default is not each.empty or each.kind in optional for each in added)
