"""What we fitted or assumed about the paper's cluster, and which verdicts survive without it."""

import pandas as pd

from claims.claim import Exhibit, Variation, Verdict
from claims.evidence import Judgement, Tables

TABLE = "assumptions"
AXES = {"duplex": "duplex", "step_ms": "pace", "net.sends": "sending"}
TIME, SPLITTING, DISPATCH, TO_ACCURACY = (
    Variation(TABLE, part, AXES) for part in ("time", "lrs", "dispatch", "to_accuracy")
)
MARKS = {Verdict.REPRODUCED: "✓", Verdict.PARTLY: "~", Verdict.NOT_REPRODUCED: "✗"}

INTRODUCTION = """\
Two settings were fitted to the paper's own numbers, so agreement with those numbers is no evidence.
The links are **half duplex**, and an emulated ODROID sleeps to keep a **pace** of 1.1 s for a batch
of 128. The paper states neither, and both were chosen to match its shares of sync time (section
6.1) and its saturation sizes (section 6.4). We also assume that the leader **sends** one model at a
time, whereas the paper's leader has a thread for each worker.

The paper gives no hyperparameters. The learning rate of 0.01, the momentum of 0.9, the weight decay
of 0.0005 and async's rule w ← (w+wᵢ)/2 come from its first author's public prototype,
[CoderSherlock/dlib-exper](https://github.com/CoderSherlock/dlib-exper)."""


def about_jitter(rows: pd.DataFrame) -> str:
    settings = rows["settings"] if "settings" in rows else pd.Series([""])
    if jitter := settings.str.extract(r"device\.jitter=(\S+)")[0].astype(float).fillna(0).min():
        return f"Batch times vary by {jitter:.0%} here, so that workers do not stay in step."
    return (
        "These workers are exactly equal. With concurrent sends they stay in step, so async "
        "behaves like sync, which it would not on real boards."
    )


def survival(judged: list[Judgement], found: Tables) -> Exhibit:
    """Each timing claim under each duplex, pace and way of sending."""
    varied = [
        one
        for one in judged
        if one.variants and one.claim.variation and one.claim.variation.table == TABLE
    ]
    if not varied:
        return Exhibit("", [])
    keys = {key for one in varied for key in one.variants}
    paces = sorted({float(str(pace)) for _, pace, _ in keys})
    links = sorted({(str(duplex), str(sends)) for duplex, _, sends in keys}, reverse=True)

    def marks(one: Judgement, duplex: str, sends: str) -> str:
        verdicts = (one.variants.get((duplex, pace, sends)) for pace in paces)
        return " ".join(MARKS[verdict] if verdict else "?" for verdict in verdicts)

    return Exhibit(
        "This table judges each timing claim again on the simulator, under each duplex and way of "
        f"sending. A cell has a mark for each pace: {', '.join(f'{ms / 1000:g}' for ms in paces)} "
        "s a batch. The criterion is met (✓), partly met (~) or not met (✗). The rest of the "
        f"report uses half duplex, serial sends and 1.1 s. {about_jitter(found[TABLE])} "
        "The times to equal accuracy are of one seed with 8 workers.",
        [["Claim", *(f"{duplex.capitalize()}, {sends}" for duplex, sends in links)]]
        + [[one.claim.title, *(marks(one, *link) for link in links)] for one in varied],
    )
