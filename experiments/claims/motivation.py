"""Section 3: a community's own model against a global one."""

import json
from collections.abc import Iterator
from functools import partial

import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, Variation, finding
from claims.points import span, tally
from eddl.figures import origin
from eddl.figures.curves import Point, select

TABLE, REAL = "motivation", "motivation.kronodroid"
GENERATOR = Variation(
    "generator",
    "models",
    {"data.disguised": "disguised share", "data.distinctness": "distinctness"},
    of_data=True,
)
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
    return f"{span((100 * gap.mean for gap in gaps), '+z.1f')} points"


def local_is_better(scenario: int, least: float, rows: pd.DataFrame) -> Finding:
    gaps = leads(rows, "accuracy", scenario)
    checks = [is_ahead(gap) and gap.mean >= least for gap in gaps]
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
    return finding([max(widths) <= 0.5] if widths else [], ours)


def is_near_perfect(y: str, rows: pd.DataFrame) -> Finding:
    means = by_model(rows, y).mean()
    return finding(means >= 0.995, span(means, ".1%"))


def why_no_lead(rows: pd.DataFrame) -> str:
    is_global = rows["community"].str.startswith("global")
    wide, local = rows[is_global], rows[~is_global]
    return (
        "Being local spares a model the classes that its community lacks, but on the synthetic "
        f"set the global models put only {span(by_model(wide, 'strays').mean(), '.2%')} of the "
        "test entries in such classes. They also train on "
        f"{wide['train_rows'].mean() / local['train_rows'].mean():.0f} times the entries, which "
        "include the local models' own."
    )


def why_mix_matters(rows: pd.DataFrame) -> str:
    local = by_model(rows[~rows["community"].str.startswith("global")], "accuracy")
    widest = 100 * (local.max() - local.min()).max()
    return (
        f"On the synthetic set, one mix varies by up to {widest:.2f} points over {len(local)} "
        "seeds, so these runs cannot resolve ranges as small as the paper's."
    )


def why_imperfect(rows: pd.DataFrame) -> str:
    return (
        f"In the synthetic set, {span(by_model(rows, 'lookalikes').mean(), '.1%')} of the test "
        "entries are malware with exactly the permissions of a benign app, so a model must get one "
        "of the two wrong. The generator makes such entries because public tables have them."
    )


def selection(rows: pd.DataFrame, scenario: int) -> Exhibit:
    first = rows[rows["seed"] == rows["seed"].min()].drop_duplicates("community")
    local = first[~first["community"].str.startswith("global")].sort_values("community")
    columns = [json.loads(first.iloc[0][key]) for key in ("groups", "groups_size", "groups_test")]
    for trained, asked in zip(local["groups_train"], local["groups_asked"], strict=True):
        pairs = zip(json.loads(trained), json.loads(asked), strict=True)
        columns.append([f"{ours}" + f" ({wanted})" * (ours != wanted) for ours, wanted in pairs])
    return Exhibit(
        f"**Table {scenario}.** These are scenario {scenario}'s entries, and how many each local "
        "model trains on. Brackets give what the paper's mix asks for, where a group is too small.",
        [["Group", "Entries", "Test", *local["community"]]]
        + [list(map(str, line)) for line in zip(*columns, strict=True)],
    )


def over_the_generator(rows: pd.DataFrame) -> Exhibit:
    lines = [["Disguised", "Distinctness", "Lead of L1", "Lead of SL1", "Precision", "Detection"]]
    for (disguised, distinctness), own in rows.groupby(list(GENERATOR.axes)):
        cells = [f"{disguised:.0%}", f"{distinctness:g}"]
        for scenario in (1, 2):
            try:
                cells.append(
                    span((100 * gap.mean for gap in leads(own, "accuracy", scenario)), "+z.1f")
                )
            except NotMeasured:
                cells.append("")
        lines.append(
            [
                *cells,
                *(span(100 * own[y].dropna(), ".1f") for y in ("precision", "detection_accuracy")),
            ]
        )
    return Exhibit(
        "This table repeats four of the models under other settings of the generator. A lead is a "
        "local model's accuracy less the global one's, in points. The paper's are 2.1 and 4.3. "
        "Precision and detection accuracy are ranges over the models, in percent.",
        lines,
    )


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    if GENERATOR.table in origin.values(rows, "sweep"):
        yield over_the_generator(rows)
        return
    data = ", ".join(name.partition(".")[0] for name in origin.values(rows, "data"))
    if data == "synthetic":
        for scenario in origin.values(rows, "scenario"):
            yield selection(select(rows, scenario=scenario), scenario)
    malware = [
        sum(n for n, is_benign in zip(*map(json.loads, pair), strict=True) if not is_benign)
        for pair in zip(rows["groups_test"], rows["groups_benign"], strict=True)
    ]
    means = rows.groupby(["scenario", "community"])[list(METRICS)].mean().droplevel("scenario")
    yield Exhibit(
        f"**Table 3, {data}.** These are the results on each community's test entries, in percent. "
        f"A community has {span(malware, ',.0f')} malware entries to test on.",
        [["", *means.index]]
        + [[name, *(f"{100 * mean:.2f}" for mean in means[y])] for y, name in METRICS.items()],
    )


TOPIC = Topic(
    section="3",
    title="local against global models",
    introduction="A local model trains on the few app categories and malware families of one "
    "community. L1 to L6 are six mixes of scenario 1's categories, and SL1 and SL2 are two of "
    "scenario 2's. A global model trains on everything but the test entries, which are the same "
    "20% of each of the scenario's groups for all its models. We assume 30 epochs on one worker."
    "\n\n"
    "The paper's apps are not available. The synthetic set has the sizes of its Tables 1 and 2, "
    "but we chose how much of its malware is disguised as benign (`data.disguised`, 3%) and how "
    "distinct its families are (`data.distinctness`, 1). Where other choices change a verdict, the "
    "generator forces it, and only the real set counts."
    "\n\n"
    "The real set is KronoDroid (Guerra-Manzanares, Bahsi and Nõmm, 2021), with the categories of "
    "doi 10.1155/2024/7382302. Its benign apps are one group, so the mixes apply to its malware. "
    "A community has half of the malware categories: the largest in scenario 1, and every second "
    "one in scenario 2.",
    shown=(TABLE, REAL, GENERATOR.table),
    figures=(TABLE, REAL, GENERATOR.table),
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
            variation=GENERATOR,
        ),
        Claim(
            title="Local models win by 4 points in scenario 2",
            statement="SL1 and SL2 are far ahead of the global model.",
            paper="99.67% and 99.72%, against 95.37%.",
            criterion="Each local model beats the global one, and does so by at least 4 points.",
            table=TABLE,
            judge=partial(local_is_better, 2, 0.04),
            also=(REAL,),
            why="The reason is that of scenario 1.",
            variation=GENERATOR,
        ),
        Claim(
            title="Local models have the higher recall",
            statement="A local model puts more malware in the right family.",
            paper="97.7% to 99.45%, against 93.75% and 90.89%.",
            criterion="Each local model beats its scenario's global one.",
            table=TABLE,
            judge=recall_is_higher,
            also=(REAL,),
            why="The reason is that of the accuracy in scenario 1.",
            variation=GENERATOR,
        ),
        Claim(
            title="The mix of apps hardly matters",
            statement="The local models of a scenario are equally good.",
            paper="Ranges of 0.06 and 0.05 points.",
            criterion="In both scenarios, the local models' accuracies lie within 0.5 points.",
            table=TABLE,
            judge=mix_does_not_matter,
            also=(REAL,),
            why=why_mix_matters,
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
            variation=GENERATOR,
        ),
        Claim(
            title="Every model detects malware",
            statement="Telling malware from benign apps, whatever the family, almost never fails.",
            paper="99.94% to 100%.",
            criterion="Each model's detection accuracy is at least 99.5%.",
            table=TABLE,
            judge=partial(is_near_perfect, "detection_accuracy"),
            also=(REAL,),
            why="The reason is that of the precision.",
            variation=GENERATOR,
        ),
    ),
)
