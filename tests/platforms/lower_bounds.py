"""Print the lowest version that pyproject.toml allows of each dependency, as pip's constraints."""

import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def lower_bounds(**environment):
    """On this machine, or on one with other values of pip's markers."""
    bounds = {}
    lines = chain(PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for requirement in map(Requirement, lines):
        if not requirement.marker or requirement.marker.evaluate(environment):
            for bound in requirement.specifier:
                if bound.operator == ">=":
                    known = bounds.get(requirement.name, Version("0"))
                    bounds[requirement.name] = max(known, Version(bound.version))
    return bounds


if __name__ == "__main__":
    for name, bound in lower_bounds().items():
        print(f"{name}=={bound}")
