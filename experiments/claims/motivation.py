"""Section 3: a community's own model against a global one."""

import json
from collections.abc import Iterator
from functools import partial

import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from claims.points import span, tally
from eddl.figures import origin
from eddl.figures.curves import Point, select

TABLE, REAL = "motivation", "motivation.kronodroid"
METRICS = {
    "accuracy": "Classification accuracy",
    "recall": "Classification recall",
    "precision": "Classification precision",
    "detection_accuracy": "Detection accuracy",
}


def by_model(rows: pd.DataFrame, y: str) -> pd.DataFrame:
    """A column for each model, and a row for each seed."""
    table = rows.pivot_table(y, "seed", "community")
    if table.empty:
        raise NotMeasured
    return table


def leads(rows: pd.DataFrame, y: str, scenario: int) -> list[Point]:
    """Each local model less the global one. A seed fixes the test entries, so seeds are paired."""
    table = by_model(select(rows, scenario=scenario), y).dropna()
    if f"global{scenario}" not in table:
        raise NotMeasured
    gaps = table.sub(table.pop(f"global{scenario}"), axis=0)
    return [
        Point(gap.mean(), gap.std() if len(gap) > 1 else 0, len(gap)) for _, gap in gaps.items()
    ]


def is_ahead(lead: Point) -> bool:
    return lead.outscores(Point(0, 0, lead.seeds))


def points(gaps: list[Point]) -> str:
    return f"{span((100 * gap.mean for gap in gaps), '+.1f')} points"


def local_is_better(scenario: int, least: float, rows: pd.DataFrame) -> Finding:
    gaps = leads(rows, "accuracy", scenario)
    checks = [is_ahead(gap) for gap in gaps] + [gap.mean >= least for gap in gaps]
    return finding(checks, f"local less global: {points(gaps)}")


def recall_is_higher(rows: pd.DataFrame) -> Finding:
    gaps = [gap for each in origin.values(rows, "scenario") for gap in leads(rows, "recall", each)]
    checks = [is_ahead(gap) for gap in gaps]
    return finding(
        checks, f"clearly higher in {tally(checks)} models; local less global: {points(gaps)}"
    )


def mix_does_not_matter(rows: pd.DataFrame) -> Finding:
    local = rows[~rows["community"].str.startswith("global")]
    means = [by_model(part, "accuracy").mean() for _, part in local.groupby("scenario")]
    widths = [100 * (each.max() - each.min()) for each in means if len(each) > 1]
    ours = f"ranges of {' and '.join(f'{width:.2f}' for width in widths)} points"
    return finding([width <= 0.5 for width in widths], ours)


def is_near_perfect(y: str, rows: pd.DataFrame) -> Finding:
    means = by_model(rows, y).mean()
    return finding(means >= 0.995, span(means, ".1%"))


def why_no_lead(rows: pd.DataFrame) -> str:
    is_global = rows["community"].str.startswith("global")
    wide, local = rows[is_global], rows[~is_global]
    return (
        f"Being local can only spare a model the classes that its community lacks. The global "
        f"models put {span(by_model(wide, 'strays').mean(), '.2%')} of the test entries in such "
        "classes. What else separates the models is within their spread over seeds. The global "
        "ones also train on "
        f"{wide['train_rows'].mean() / local['train_rows'].mean():.0f} times the entries, which "
        "include the local models' own. The paper's gap needs families that are far harder to "
        "tell apart, or a global model that has not converged, and its data is not available."
    )


def why_imperfect(rows: pd.DataFrame) -> str:
    return (
        f"{span(by_model(rows, 'lookalikes').mean(), '.1%')} of the test entries are malware with "
        "exactly the permissions of a benign app, so a model must get one of the two wrong. The "
        "generator makes such entries because the public tables have them."
    )


def selection(rows: pd.DataFrame, scenario: int) -> Exhibit:
    first = rows[rows["seed"] == rows["seed"].min()].drop_duplicates("community")
    local = first[~first["community"].str.startswith("global")].sort_values("community")
    columns = [json.loads(first.iloc[0][key]) for key in ("groups", "groups_size", "groups_test")]
    for trained, asked in zip(local["groups_train"], local["groups_asked"], strict=True):
        pairs = zip(json.loads(trained), json.loads(asked), strict=True)
        columns.append([f"{ours}" + f" ({wanted})" * (ours != wanted) for ours, wanted in pairs])
    return Exhibit(
        f"**Table {scenario}.** The entries of scenario {scenario}, and how many each local model "
        "trains on. Brackets give what the paper's mix asks for, where a group is too small.",
        [["Group", "Entries", "Test", *local["community"]]]
        + [list(map(str, line)) for line in zip(*columns, strict=True)],
    )


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    for scenario in origin.values(rows, "scenario"):
        yield selection(select(rows, scenario=scenario), scenario)
    means = rows.groupby(["scenario", "community"])[list(METRICS)].mean().droplevel("scenario")
    yield Exhibit(
        "**Table 3.** Results on each community's test entries, in percent.",
        [["", *means.index]]
        + [[name, *(f"{100 * mean:.2f}" for mean in means[y])] for y, name in METRICS.items()],
    )


TOPIC = Topic(
    section="3",
    title="local against global models",
    introduction="The paper's apps are not available. The verdicts are on the synthetic set, so "
    "they say more about its generator than about apps. The same study on KronoDroid, a public "
    "table of real apps, stands beside them. [Motivation](motivation.md) has the method.",
    shown=(TABLE, REAL),
    exhibits=exhibits,
    claims=(
        Claim(
            title="Local models win in scenario 1",
            statement="L1 to L6 classify their community's apps better than the global model.",
            paper="98.94% to 99.0%, against 96.93%.",
            criterion="Each local model beats the global one, and does so by at least 1 point.",
            table=TABLE,
            judge=partial(local_is_better, 1, 0.01),
            also=(REAL,),
            why=why_no_lead,
        ),
        Claim(
            title="Local models win by 4 points in scenario 2",
            statement="SL1 and SL2 are far ahead of the global model.",
            paper="99.67% and 99.72%, against 95.37%.",
            criterion="Each local model beats the global one, and does so by at least 4 points.",
            table=TABLE,
            judge=partial(local_is_better, 2, 0.04),
            also=(REAL,),
            why="As in scenario 1.",
        ),
        Claim(
            title="Local models have the higher recall",
            statement="A local model puts more malware in the right family.",
            paper="97.7% to 99.45%, against 93.75% and 90.89%.",
            criterion="Each local model beats its scenario's global one.",
            table=TABLE,
            judge=recall_is_higher,
            also=(REAL,),
            why="As for accuracy in scenario 1.",
        ),
        Claim(
            title="The mix of benign apps hardly matters",
            statement="The local models of a scenario are equally good.",
            paper="Ranges of 0.06 and 0.05 points.",
            criterion="In each scenario, the local models' accuracies lie within 0.5 points.",
            table=TABLE,
            judge=mix_does_not_matter,
            also=(REAL,),
            why="L2 is the outlier. But one mix varies by about as much from seed to seed, so "
            "three seeds cannot tell the mix's effect from chance.",
        ),
        Claim(
            title="No model mistakes a benign app for malware",
            statement="Precision is perfect, for local and global models alike.",
            paper="100% for every model.",
            criterion="Each model's precision is at least 99.5%.",
            table=TABLE,
            judge=partial(is_near_perfect, "precision"),
            also=(REAL,),
            why=why_imperfect,
        ),
        Claim(
            title="Every model detects malware",
            statement="Telling malware from benign apps, whatever the family, almost never fails.",
            paper="99.94% to 100%.",
            criterion="Each model's detection accuracy is at least 99.5%.",
            table=TABLE,
            judge=partial(is_near_perfect, "detection_accuracy"),
            also=(REAL,),
            why=why_imperfect,
        ),
    ),
)
