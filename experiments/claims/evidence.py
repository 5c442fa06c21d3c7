"""Judging claims on a folder of results."""

import importlib
import pkgutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd

import claims
from claims.claim import Claim, Finding, NotMeasured, Topic, Verdict, combine
from eddl.figures import origin, tables
from eddl.figures.curves import select

Tables = dict[str, pd.DataFrame]
Variants = dict[tuple[object, ...], Verdict]  # by the values of a variation's axes


@dataclass(frozen=True)
class Evidence:
    table: str
    source: str
    finding: Finding


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    evidence: list[Evidence]
    verdict: Verdict
    why: str
    variants: Variants
    depends_on: list[str]  # the axes of its variation that change the verdict
    forced: bool  # by how we generate the data, so that the claim's own table does not count


def topics() -> list[Topic]:
    """The `TOPIC` of each module in this package, in the paper's order."""
    names = [module.name for module in pkgutil.iter_modules(claims.__path__)]
    modules = [importlib.import_module(f"claims.{name}") for name in names]
    found: list[Topic] = [module.TOPIC for module in modules if hasattr(module, "TOPIC")]
    return sorted(found, key=lambda topic: (topic.section, topic.title))


def tables_of(topic: Topic) -> list[str]:
    names = [name for claim in topic.claims for name in (claim.table, *claim.also)]
    varied = [claim.variation.table for claim in topic.claims if claim.variation]
    return list(dict.fromkeys([*names, *varied, *topic.shown]))


def read(results: Path, *topics: Topic) -> Tables:
    """Those of the topics' tables that exist."""
    paths = {name: results / f"{name}.csv" for topic in topics for name in tables_of(topic)}
    return {
        name: tables.read(path, name.partition(".")[0])
        for name, path in paths.items()
        if path.exists()
    }


def sources(rows: pd.DataFrame) -> Tables:
    """The rows of each kind of run. Whole testbed runs are a kind of their own."""
    is_whole = rows["scale"] == "whole"
    others = origin.sources(rows[~is_whole])
    named = {
        f"{name}, extrapolated" if True in origin.values(own, "extrapolated") else name: own
        for name, own in others.items()
    }
    return ({"testbed, whole runs": rows[is_whole]} if is_whole.any() else {}) | named


def judge(claim: Claim, found: Tables) -> Judgement:
    names = [name for name in (claim.table, *claim.also) if name in found]
    evidence = []
    for name in names:
        for source, rows in sources(found[name]).items():
            with suppress(NotMeasured):
                evidence.append(Evidence(name, source, claim.judge(rows)))
    variants = judge_variants(claim, found)
    axes = list(claim.variation.axes.values()) if claim.variation else []
    depends_on = [axis for place, axis in enumerate(axes) if changes_along(place, variants)]
    forced = bool(claim.variation and claim.variation.of_data and depends_on)
    met = combine(
        combine(item.finding.verdict for item in evidence if item.table == name)
        for name in names
        if not (forced and name == claim.table)
    )
    why = explain(claim, found) if met in (Verdict.PARTLY, Verdict.NOT_REPRODUCED) else ""
    verdict = verdict_of(claim, met)
    if forced and evidence and met is Verdict.NOT_MEASURED:
        verdict = Verdict.BY_CONSTRUCTION
    return Judgement(claim, evidence, verdict, why, variants, depends_on, forced)


def verdict_of(claim: Claim, met: Verdict) -> Verdict:
    """The claim's verdict, given how far its criterion was met."""
    if claim.not_testable:
        return Verdict.NOT_TESTABLE
    if claim.by_construction and met is not Verdict.NOT_MEASURED:
        return Verdict.BY_CONSTRUCTION if met is Verdict.REPRODUCED else Verdict.NOT_REPRODUCED
    return met


def judge_variants(claim: Claim, found: Tables) -> Variants:
    """How far the criterion is met under each combination of what the claim's variation varies."""
    if not claim.variation or claim.variation.table not in found:
        return {}
    variants: Variants = {}
    rows = select(found[claim.variation.table], part=claim.variation.part)
    for values, own in rows.groupby(list(claim.variation.axes)):
        with suppress(NotMeasured):
            variants[values] = (claim.variation.judge or claim.judge)(own).verdict
    return variants


def changes_along(place: int, variants: Variants) -> bool:
    """Whether two variants that differ in this one axis have different verdicts."""
    return any(
        variants[one] != variants[other]
        and one[:place] + one[place + 1 :] == other[:place] + other[place + 1 :]
        for one, other in combinations(variants, 2)
    )


def explain(claim: Claim, found: Tables) -> str:
    if isinstance(claim.why, str):
        return claim.why
    with suppress(NotMeasured):
        if claim.table in found:
            return claim.why(found[claim.table])
    return ""
