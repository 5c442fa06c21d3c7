"""Section 6's opening: the findings are not peculiar to PerNet."""

from contextlib import suppress

import pandas as pd

from claims import accuracy, training_time
from claims.claim import Claim, Finding, NotMeasured, Topic, Verdict, finding
from claims.points import OTHER_WORK


def findings_carry_over(rows: pd.DataFrame) -> Finding:
    verdicts = []
    for claim in (*accuracy.TOPIC.claims, *training_time.TOPIC.claims):
        if claim.also:
            with suppress(NotMeasured):
                verdicts.append(claim.judge(rows).verdict)
    counts = ", ".join(f"{verdicts.count(one)} {one}" for one in Verdict if one in verdicts)
    checks = [verdict is Verdict.REPRODUCED for verdict in verdicts]
    return finding(checks, f"of {len(verdicts)} findings: {counts}")


TOPIC = Topic(
    section="6.2–6.3",
    title="other models and data",
    introduction="The study of sync against async again, on smaller grids: LeNet on MNIST, as in "
    "the paper, and PerNet on NATICUSdroid, a public table of real apps' permissions.",
    shown=OTHER_WORK,
    claims=(
        Claim(
            title="The findings hold for LeNet too",
            statement="LeNet on MNIST leads to the same conclusions as PerNet.",
            paper="Stated at the start of section 6, with no data shown.",
            criterion="Each claim of sections 6.2 and 6.3 that the grid can test is reproduced, "
            "apart from PerNet's own accuracies.",
            table=OTHER_WORK[0],
            judge=findings_carry_over,
            also=OTHER_WORK[1:],
            why="LeNet is a twelfth of PerNet's size, so 16 workers do not fill a 100 Mbps link, "
            "and nothing that follows from saturation appears. On both real sets async is also "
            "about as accurate as sync at equal epochs. It then needs no extra epochs, and is the "
            "quicker of the two.",
        ),
    ),
)
