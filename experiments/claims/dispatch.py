"""Section 6.6: dynamic against static dispatch."""

import pandas as pd

from claims.claim import Claim, Finding, Topic, finding
from claims.points import paired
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
        pairs = paired(static, dynamic)
        shares = {count: ours.mean / fixed.mean for count, (fixed, ours) in pairs.items()}
        checks += [fixed.exceeds(ours) and shares[n] <= 0.8 for n, (fixed, ours) in pairs.items()]
        listed = ", ".join(f"{share:.2f} with {count}" for count, share in shares.items())
        texts.append(f"{origin.link(mbps)}: {listed}")
    return finding(checks, f"dynamic over static, by stragglers. {'; '.join(texts)}")


TOPIC = Topic(
    section="6.6",
    title="dynamic dispatch",
    introduction="The paper's stragglers are Raspberry Pi 3 boards, whose speed it does not give. "
    "The size of the gain follows from the slowdown that `conf/device/rpi3.yaml` assumes.",
    claims=(
        Claim(
            title="Dynamic dispatch copes with stragglers",
            statement="When some of 8 async workers are slow, handing out batches on demand "
            "finishes well before an equal split of the data.",
            paper="Figure 13, with no number in the text.",
            criterion="With each number of stragglers from 1 to 7, dynamic beats static by at "
            "least 20%.",
            table="static_dynamic",
            judge=dynamic_is_faster,
            why="At 100 Mbps, dynamic dispatch is held to the time that the leader's link needs "
            "for all transfers, with or without stragglers. That caps what it can gain.",
        ),
    ),
)
