"""Choosing sync or async during the run, which is our addition to the paper's section 4.3."""

from collections.abc import Iterator

import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from claims.equal_accuracy import Times
from claims.points import METHODS, tally
from eddl.figures.curves import select

CASES = (*METHODS, "auto")


def times_by_setting(rows: pd.DataFrame) -> dict[str, dict[str, Times]]:
    found = {}
    for (mbps, stragglers), own in rows.groupby(["mbps", "stragglers"]):
        cases = {case: select(own, case=case) for case in CASES}
        if all(len(runs) for runs in cases.values()):
            found[f"{mbps:g} Mbps, {stragglers} stragglers"] = {
                case: Times.of(
                    runs["seconds_to_target"].fillna(runs["train_seconds"]),
                    int(runs["seconds_to_target"].isna().sum()),
                )
                for case, runs in cases.items()
            }
    return found


def keeping_up(rows: pd.DataFrame) -> dict[str, list[bool]]:
    """For each method, whether `auto` keeps up in each setting where that method wins."""
    if not (settings := times_by_setting(rows).values()):
        raise NotMeasured
    return {
        better: [
            times["auto"].beats(times[worse]) and not times[better].beats(times["auto"])
            for times in settings
            if times[better].beats(times[worse])
        ]
        for better, worse in (METHODS, METHODS[::-1])
    }


def follows_the_better(rows: pd.DataFrame) -> Finding:
    followed = keeping_up(rows)
    texts = [
        f"it keeps up in {tally(each)} settings where {name} wins" if each else f"{name} never wins"
        for name, each in followed.items()
    ]
    return finding([all(each and all(each) for each in followed.values())], "; ".join(texts))


def why_not(rows: pd.DataFrame) -> str:
    followed = keeping_up(rows)
    if all(map(all, followed.values())):
        always = "sync" if followed["sync"] else "async"
        return f"`auto` never falls behind, but always choosing {always} would do as well."
    return (
        "The switch goes by throughput and a fixed factor of 1.5, and not by the accuracy that "
        "each method gains from a sample."
    )


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    yield Exhibit(
        "The table gives the time to the target accuracy, with its standard deviation over seeds.",
        [["Setting", *(case.capitalize() for case in CASES)]]
        + [[name, *map(str, times.values())] for name, times in times_by_setting(rows).items()],
    )


TOPIC = Topic(
    section="4.3",
    title="choosing sync or async at run time",
    introduction="The paper defines the inflection size, from which async finishes first. It "
    "argues that an edge cluster saturates before that size, and so it uses sync by default. It "
    "never switches during a run. `method.aggregation=auto` is our addition: it starts in sync, "
    "and changes to async if that would train 1.5 times as many samples a second. The 1.5 is the "
    "paper's 30 epochs against 20.",
    exhibits=exhibits,
    claims=(
        Claim(
            title="Switching follows the better method",
            statement="A run that chooses for itself reaches 95% as soon as the better method.",
            paper="It makes no such claim, so this one is outside the tally.",
            criterion="Wherever one method beats the other, `auto` beats the worse and is not "
            "beaten by the better. Each method must win somewhere, so that no fixed choice passes.",
            table="synchrony",
            judge=follows_the_better,
            why=why_not,
            is_ours=True,
        ),
    ),
)
