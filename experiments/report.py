"""Write the reproduction report: the paper's claims, judged on the sweeps' tables."""

import argparse
import os
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from claims import evidence
from claims.claim import Topic, Verdict
from claims.evidence import Judgement

from eddl.errors import BadInput, EddlError, report, require
from eddl.figures import origin

ROOT = Path(__file__).resolve().parent.parent
OPENING = (
    "The claims of the EDDL paper (SEC 2021), of two companion systems and of two "
    "federated benchmarks, against this implementation. "
    "`python experiments/report.py` writes this page from the tables in `results/`. "
    "To change it, edit `experiments/claims/`."
)
RULES = """\
- A criterion is a set of checks, such as one for each cluster size. A claim is **reproduced** if
  all of them hold, **partly** reproduced if at least half do, and otherwise **not reproduced**.
  It is **not measured** if the tables lack the points that it needs.
- Measured and simulated rows are judged apart. Where their verdicts differ, the claim's is partly.
- In section 6.1 to 6.7, one value beats another only by more than the noise: twice the standard
  error of their difference over seeds, and at least 2% of a time or 0.2 points of accuracy.
- Where the paper gives words and no number, the criterion is our reading of those words."""


def generate(results: Path, page: Path) -> str:
    judged: list[Judgement] = []
    overview = []
    sections: list[str] = []
    for topic in evidence.topics():
        found = evidence.read(results, topic)
        judgements = [evidence.judge(claim, found) for claim in topic.claims]
        judged += judgements
        overview += [
            (topic.paper or topic.section, one.claim.title, one.verdict) for one in judgements
        ]
        sections += introduce(topic, found, results, page)
        sections += [block for one in judgements for block in present(one)]
    counts = Counter(one.verdict for one in judged)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)
    blocks = [
        "# Reproduction report",
        f"**{len(judged)} claims: {tally}.**",
        wrap(OPENING),
        table([("Section", "Claim", "Verdict"), *overview]),
        "## How verdicts are reached",
        RULES,
        *sections,
    ]
    return "\n\n".join(blocks) + "\n"


def introduce(
    topic: Topic, found: dict[str, pd.DataFrame], results: Path, page: Path
) -> Iterator[str]:
    yield f"## {topic.paper or f'Section {topic.section}'}: {topic.title}"
    if topic.introduction:
        yield wrap(topic.introduction)
    for name in topic.shown or dict.fromkeys(claim.table for claim in topic.claims):
        if name not in found:
            yield f"There is no `results/{name}.csv` yet."
            continue
        picture = Path(os.path.relpath(results / "figures" / f"{name}.png", page.parent))
        yield f"![The figure of {name}.csv]({quote(picture.as_posix())})"
        yield wrap(f"From `results/{name}.csv`. {origin.describe(found[name])}")
        for exhibit in topic.exhibits(found[name]) if topic.exhibits else ():
            yield wrap(exhibit.caption)
            yield table(exhibit.lines)


def present(judgement: Judgement) -> Iterator[str]:
    claim = judgement.claim
    yield f"### {claim.title}: {judgement.verdict}"
    yield wrap(claim.statement)
    facts = (f"- **The paper:** {claim.paper}", f"- **Criterion:** {claim.criterion}")
    yield "\n".join(wrap(fact, indent="  ") for fact in facts)
    lines = []
    for item in judgement.evidence:
        aside = "" if item.table == claim.table else f", `{item.table}` (not counted)"
        lines.append((item.source.capitalize() + aside, item.finding.ours, item.finding.verdict))
    if lines:
        yield table([("Source", "Ours", "Verdict"), *lines])
    if judgement.why:
        yield wrap(f"**Why:** {judgement.why}")


def table(lines: Sequence[Sequence[str]]) -> str:
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *body])


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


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
