"""Two tables of federated learning: McMahan et al. (2017), and NIID-Bench (Li et al., 2022)."""

from collections.abc import Iterator
from math import inf

import pandas as pd

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from eddl.figures.curves import select

# Each case's name, and the paper's rounds to 97%.
ROUNDS = {
    "iid_tenth": ("IID, C = 0.1", 87),
    "iid_all": ("IID, C = 1", 70),
    "shards_tenth": ("Non-IID, C = 0.1", 664),
    "shards_all": ("Non-IID, C = 1", 380),
}
PERCENT = {"fedavg": 88.4, "scaffold": 88.4, "fedprox": 88.6}


def results(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    return select(rows, part=part, shows="result")


def rounds_by_rate(rows: pd.DataFrame, case: str) -> dict[float, float]:
    """Infinite for a rate that missed the target."""
    runs = select(results(rows, "mcmahan"), case=case).fillna({"rounds_to_target": inf})
    return dict(runs.groupby("lr")["rounds_to_target"].mean())


def rounds_match(rows: pd.DataFrame) -> Finding:
    found = {case: rounds_by_rate(rows, case) for case in ROUNDS}
    if not all(found.values()):
        raise NotMeasured
    ratios = {name: min(found[case].values()) / paper for case, (name, paper) in ROUNDS.items()}
    texts = [
        f"{name}: {f'{ratio:.2f} times the rounds' if ratio < inf else 'missed'}"
        for name, ratio in ratios.items()
    ]
    return finding([1 / 1.5 <= ratio <= 1.5 for ratio in ratios.values()], "; ".join(texts))


def accuracies_match(rows: pd.DataFrame) -> Finding:
    ours = 100 * results(rows, "niid_bench").groupby("method")["accuracy"].mean()
    if not PERCENT.keys() <= {*ours.index}:
        raise NotMeasured
    texts = [f"{method} {ours[method]:.1f}%" for method in PERCENT]
    is_near = all(abs(ours[name] - each) <= 1 for name, each in PERCENT.items())
    return finding([is_near], ", ".join(texts))


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    found = {case: each for case in ROUNDS if (each := rounds_by_rate(rows, case))}
    rates = sorted({rate for each in found.values() for rate in each})
    lines = [["Case", "The paper", *(f"lr {rate:g}" for rate in rates)]]
    for case, each in found.items():
        cells = {rate: f"{count:.0f}" if count < inf else "missed" for rate, count in each.items()}
        lines.append([*map(str, ROUNDS[case]), *(cells.get(rate, "") for rate in rates)])
    caption = "Rounds to 97%. A run is given 1.5 times the paper's, and an empty cell was not run."
    yield Exhibit(caption, lines)


TOPIC = Topic(
    section="9",
    paper="Federated baselines",
    title="two published tables",
    introduction="These count rounds and accuracy, so no device or link matters. Each cell is one "
    "seed. [Methods](methods.md) has the rules.",
    exhibits=exhibits,
    claims=(
        Claim(
            title="FedAvg needs McMahan et al.'s rounds",
            statement="The 2NN reaches 97% on MNIST in a known number of rounds. A share C of 100 "
            "nodes trains one epoch in batches of 10, at the best rate of a grid.",
            paper="87 and 70 rounds to 97% on IID data for C = 0.1 and 1, and 664 and 380 with "
            "two shards a node. We took these from secondary copies of its table.",
            criterion="Each of the four is within a factor of 1.5, either way.",
            table="federated_tables",
            judge=rounds_match,
            why="The count depends heavily on the rate, as the table shows, and we know neither "
            "the paper's rates nor its first weights.",
        ),
        Claim(
            title="Federated training reaches NIID-Bench's accuracy",
            statement="FedAvg, SCAFFOLD and FedProx train LeNet on Fashion-MNIST to a known "
            "accuracy, with 10 nodes under Dirichlet 0.5, in 50 rounds of 10 local epochs.",
            paper="88.4%, 88.4% and 88.6%, as Flower's baseline reran it, with μ tuned. "
            "Our μ is 0.01.",
            criterion="All three are within a point. The published figures are so close together "
            "that plain FedAvg would pass for the other two, so this does not test their "
            "corrections.",
            table="federated_tables",
            judge=accuracies_match,
            why="Our split of the rows is another draw, and μ is not tuned.",
        ),
    ),
)
