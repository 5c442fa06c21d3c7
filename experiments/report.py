"""Write the reproduction report: the paper's claims, judged on the sweeps' tables."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from claims import assumptions, evidence, whole_runs
from claims.claim import CREDIT, Exhibit, Topic, Verdict
from claims.evidence import Evidence, Judgement, Tables
from pages import listed, provenance, table, wrap

from eddl.errors import BadInput, EddlError, report, require
from eddl.figures import origin

ROOT = Path(__file__).resolve().parent.parent
OPENING = (
    "This page judges the claims of the EDDL paper (SEC 2021), of two companion systems and of two "
    "federated benchmarks. No run used the paper's boards or its apps. "
    "`python experiments/report.py` writes the page from the tables in `results/` and the criteria "
    "in `experiments/claims/`. `experiments/published.yaml` has the command for each table."
)
RULES = (
    "A criterion is a set of checks, such as one for each cluster size. A claim is **reproduced** "
    "if all of them hold, **partly** reproduced if at least half do, and otherwise **not "
    "reproduced**. Where the paper gives no number, the criterion is our reading of its words.",
    "A claim holds **by construction** if it follows from a fit, an emulated delay or arithmetic. "
    "It earns no credit, but it counts as not reproduced if its criterion fails.",
    "A claim is **not testable here** if only real boards could tell. It is **not measured** if "
    "the tables lack the points that it needs.",
    "Simulated runs, whole testbed runs and short, extrapolated testbed runs are judged apart, "
    "each only if it has the points that the criterion names. Their verdicts are combined like "
    "checks, with partly as a half. So are those of several data sets, which weigh the same.",
    "One value beats another only by more than the noise, which is twice the standard error of "
    "their difference over seeds. The noise is at least 2% of a time, and 0.2 points of accuracy, "
    "or 1 point with a single seed.",
)
MET = {Verdict.REPRODUCED: "met", Verdict.PARTLY: "partly met", Verdict.NOT_REPRODUCED: "not met"}


def generate(results: Path, page: Path) -> str:
    topics = evidence.topics()
    found = evidence.read(results, *topics)
    figures = Figures(results / "figures", page)
    judged: list[Judgement] = []
    overview = [("Section", "Claim", "Verdict", "The verdict depends on")]
    sections: list[str] = []
    for topic in topics:
        judgements = [evidence.judge(claim, found) for claim in topic.claims]
        judged += judgements
        overview += [
            (topic.paper or topic.section, one.claim.title, label(one), dependence(one))
            for one in judgements
        ]
        sections += introduce(topic, found, figures)
        sections += [block for one in judgements for block in present(one)]
    blocks = [
        "# Reproduction report",
        wrap(tally(judged)),
        wrap(OPENING),
        table(overview),
        "## How verdicts are reached",
        "\n".join(wrap(f"- {rule}", indent="  ") for rule in RULES),
        "## What was fitted or assumed",
        *paragraphs(assumptions.INTRODUCTION),
        *exhibit(assumptions.survival(judged, found), "There is no `results/assumptions.csv` yet."),
        *source_of(assumptions.TABLE, found),
        "## Whole runs on the testbed",
        *exhibit(whole_runs.beside_simulated(found), "The tables have no whole runs yet."),
        *sections,
    ]
    return "\n\n".join(blocks) + "\n"


def tally(judged: list[Judgement]) -> str:
    """The headline, which counts only the papers' claims."""
    judged = [one for one in judged if not one.claim.is_ours]
    counts = Counter(one.verdict for one in judged)
    tested = listed([f"{counts[verdict]} {verdict}" for verdict in CREDIT])
    others = listed([f"{counts[one]} {one}" for one in Verdict if one not in CREDIT])
    fragile = sum(
        one.verdict in CREDIT and bool(one.depends_on) and not one.forced for one in judged
    )
    caveat = f" For {fragile} of them, the verdict changes with what we fitted or assumed."
    return (
        f"**Of {len(judged)} claims, {sum(counts[verdict] for verdict in CREDIT)} were put to a "
        f"test: {tested}.**{caveat if fragile else ''} The other claims are outside the tally: "
        f"{others}."
    )


def label(judgement: Judgement) -> str:
    verdict = judgement.verdict
    return f"our own criterion, {MET.get(verdict, verdict)}" if judgement.claim.is_ours else verdict


def dependence(judgement: Judgement) -> str:
    if judgement.forced:
        return "real data alone, since the generator forces the synthetic result"
    if judgement.claim.variation and judgement.evidence and not judgement.variants:
        return f"perhaps {listed([*judgement.claim.variation.axes.values()])} (not swept)"
    return listed(judgement.depends_on)


class Figures:
    """The images in a folder, each of which the page shows once."""

    def __init__(self, folder: Path, page: Path) -> None:
        self._unshown = {path.stem: path for path in sorted(folder.glob("*.png"))}
        self._page = page

    def of_table(self, name: str, wanted: tuple[str, ...], tables: list[str]) -> list[str]:
        """This table's figures among `wanted`, or its numbered ones, or else NAME.png."""

        def table_of(figure: str) -> str:
            owners = (each for each in tables if f"{figure}.".startswith(f"{each}."))
            return max(owners, key=len, default="")

        names = wanted or [each for each in self._unshown if each.startswith(f"{name}.figure")]
        return [each for each in names if each in self._unshown and table_of(each) == name] or [
            name
        ]

    def show(self, name: str) -> list[str]:
        """The image and its caption, unless it is missing or has been shown."""
        if not (path := self._unshown.pop(name, None)):
            return []
        link = quote(Path(os.path.relpath(path, self._page.parent)).as_posix())
        caption = path.with_suffix(".txt")
        text = caption.read_text(encoding="utf-8") if caption.exists() else ""
        return [f"![{name}]({link})", *paragraphs(text)]


def introduce(topic: Topic, found: Tables, figures: Figures) -> Iterator[str]:
    yield f"## {topic.paper or f'Section {topic.section}'}: {topic.title}"
    yield from paragraphs(topic.introduction)
    for name in topic.shown or dict.fromkeys(claim.table for claim in topic.claims):
        if name not in found:
            yield f"There is no `results/{name}.csv` yet."
            continue
        names = figures.of_table(name, topic.figures, list(found))
        shown = [figures.show(figure) for figure in names]
        yield from (block for blocks in shown for block in blocks)
        for each in topic.exhibits(found[name]) if topic.exhibits else ():
            yield from exhibit(each)
        is_captioned = any(len(blocks) > 1 for blocks in shown)
        yield from source_of(name, found, "" if is_captioned else origin.describe(found[name]))


def source_of(name: str, found: Tables, conditions: str = "") -> Iterator[str]:
    if name in found:
        sentences = (f"The table is `results/{name}.csv`.", provenance(found[name]), conditions)
        yield wrap(" ".join(sentences))


def present(judgement: Judgement) -> Iterator[str]:
    claim = judgement.claim
    yield f"### {claim.title}: {label(judgement)}"
    holds = judgement.verdict is Verdict.BY_CONSTRUCTION
    facts = [
        ("The paper", claim.paper),
        ("Criterion", claim.criterion),
        ("By construction" if holds else "Expected by construction", claim.by_construction),
        ("Not testable here", claim.not_testable),
        *(evidence_line(item, judgement) for item in judgement.evidence),
    ]
    yield wrap(claim.statement)
    yield "\n".join(wrap(f"- **{key}:** {text}", "  ") for key, text in facts if text)
    if judgement.why:
        yield wrap(f"**Why:** {judgement.why}")


def evidence_line(item: Evidence, judgement: Judgement) -> tuple[str, str]:
    source = item.source.capitalize() + (f", `{item.table}`" if judgement.claim.also else "")
    met = MET.get(item.finding.verdict, item.finding.verdict)
    if judgement.forced and item.table == judgement.claim.table:
        met += f", but forced by the generator's {listed(judgement.depends_on)}"
    return f"{source} ({met})", f"{item.finding.ours.rstrip('.')}."


def exhibit(shown: Exhibit, if_empty: str = "") -> list[str]:
    if len(shown.lines) > 1:
        return [wrap(shown.caption), table(shown.lines)]
    return paragraphs(if_empty)


def paragraphs(text: str) -> list[str]:
    return [wrap(each.strip()) for each in text.split("\n\n") if each.strip()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "results", help="the tables' folder")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "docs" / "reproduction.md", help="the page to write"
    )
    options = parser.parse_args()
    try:
        require(options.results.is_dir(), f"{options.results} is not a folder. Check --results.")
        options.out.write_text(generate(options.results, options.out), encoding="utf-8")
    except OSError as error:
        return report(BadInput(f"Cannot write {options.out}: {error.strerror}. Check --out."))
    except EddlError as error:
        return report(error)
    print(options.out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
