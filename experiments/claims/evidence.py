"""Judging claims on a folder of results."""

import importlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import claims
from claims.claim import Claim, Finding, NotMeasured, Topic, Verdict, combine
from eddl.figures import origin, tables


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


def topics() -> list[Topic]:
    """The `TOPIC` of each module in this package, in the paper's order."""
    names = [module.name for module in pkgutil.iter_modules(claims.__path__)]
    modules = [importlib.import_module(f"claims.{name}") for name in names]
    found: list[Topic] = [module.TOPIC for module in modules if hasattr(module, "TOPIC")]
    return sorted(found, key=lambda topic: (topic.section, topic.title))


def tables_of(topic: Topic) -> list[str]:
    names = [name for claim in topic.claims for name in (claim.table, *claim.also)]
    return list(dict.fromkeys(names))


def read(results: Path, topic: Topic) -> dict[str, pd.DataFrame]:
    """Those of the topic's tables that exist."""
    paths = {name: results / f"{name}.csv" for name in tables_of(topic)}
    return {
        name: tables.read(path, name.partition(".")[0])
        for name, path in paths.items()
        if path.exists()
    }


def judge(claim: Claim, found: dict[str, pd.DataFrame]) -> Judgement:
    evidence = []
    for table in (name for name in (claim.table, *claim.also) if name in found):
        for source, rows in origin.sources(found[table]).items():
            try:
                evidence.append(Evidence(table, source, claim.judge(rows)))
            except NotMeasured:
                continue
    verdict = combine(item.finding.verdict for item in evidence if item.table == claim.table)
    why = ""
    if verdict in (Verdict.PARTLY, Verdict.NOT_REPRODUCED):
        why = claim.why if isinstance(claim.why, str) else claim.why(found[claim.table])
    return Judgement(claim, evidence, verdict, why)
