"""Section 6.6: dynamic against static dispatch."""

import pandas as pd

from claims.assumptions import DISPATCH
from claims.claim import Claim, Finding, Topic, finding
from claims.points import covering, paired, span
from eddl.figures import origin
from eddl.figures.curves import curve, final, select


def dynamic_is_faster(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    rows = select(final(rows), method="async", workers=8)
    rows = rows[rows["stragglers"].between(1, 7)]
    for mbps in origin.values(rows, "mbps"):
        static, dynamic = (
            curve(rows, "train_seconds", "stragglers", dispatch=name, mbps=mbps)
            for name in ("static", "dynamic")
        )
        pairs = covering(paired(static, dynamic), 2)
        checks += [fixed.exceeds(ours) for fixed, ours in pairs.values()]
        shares = span(ours.mean / fixed.mean for fixed, ours in pairs.values())
        texts.append(f"{origin.link(mbps)}: {shares} of static's time with {span(pairs, 'g')} slow")
    return finding(checks, "; ".join(texts))


TOPIC = Topic(
    section="6.6",
    title="dynamic dispatch",
    claims=(
        Claim(
            title="Dynamic dispatch copes with stragglers",
            statement="When some of 8 async workers are slow, handing out batches on demand "
            "finishes well before an equal split of the data.",
            paper="Figure 13.",
            criterion="Dynamic beats static with 2 stragglers, and with each other number run.",
            table="static_dynamic",
            judge=dynamic_is_faster,
            by_construction="The paper's stragglers are Raspberry Pi 3 boards, whose speed it does "
            "not give. We chose to make them 3 times slower, and the gain follows from that.",
            variation=DISPATCH,
        ),
    ),
)
