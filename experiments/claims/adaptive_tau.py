"""The adaptive aggregation demo (Tuor et al.), and the algorithm behind it (Wang et al.)."""

import pandas as pd

from claims.claim import Claim, Finding, NotMeasured, Topic, finding
from eddl.figures.curves import select

CASES = {"uniform": 1, "by_class": 2, "full": 3, "mixed": 4}


def results(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    if not len(found := select(rows, part=part, shows="result")):
        raise NotMeasured
    return found


def near_the_best(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for name, case in CASES.items():
        own = select(results(rows, "cases"), **{"data.partition": name})
        fixed = own.groupby("fixed_tau")["loss"].mean()
        adaptive = own[own["fixed_tau"].isna()]["loss"]
        if len(fixed) and len(adaptive):
            excess = adaptive.mean() / fixed.min() - 1
            checks.append(excess <= 0.05)
            texts.append(f"case {case}: {excess:+.1%} against τ = {fixed.idxmin():g}")
    return finding(checks, "; ".join(texts))


def follows_the_data(rows: pd.DataFrame) -> Finding:
    adaptive = results(rows, "cases").query("fixed_tau.isna()")
    taus = adaptive.groupby("data.partition")["tau"].mean()
    if set(CASES) - set(taus.index):
        raise NotMeasured
    checks = [taus["full"] > taus["uniform"], *(taus["uniform"] > taus[["by_class", "mixed"]])]
    return finding(
        checks, "mean τ " + ", ".join(f"{taus[n]:.1f} in case {c}" for n, c in CASES.items())
    )


def follows_the_delay(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for name, own in results(rows, "delay").groupby("data.partition"):
        taus = own.groupby("delay_ms")["tau"].mean()
        checks += list(taus.diff().dropna() > 0)
        listed = ", ".join(f"{tau:.1f} at {delay:g} ms" for delay, tau in taus.items())
        texts.append(f"case {CASES[str(name)]}: {listed}")
    return finding(checks, f"mean τ in {'; '.join(texts)}")


def keeps_the_budget(rows: pd.DataFrame) -> Finding:
    runs = select(rows, shows="result")
    overruns = (runs["train_seconds"] - runs["budget_seconds"]) / runs["longest_round_seconds"]
    seconds = (runs["train_seconds"] - runs["budget_seconds"]).max()
    text = (
        f"{len(runs)} runs overran by at most {seconds:.2f} s, and {overruns.max():.2f} of a round"
    )
    return finding([(overruns <= 1).all()] if len(runs) else [], text)


TOPIC = Topic(
    section="7",
    paper="Adaptive aggregation",
    title="how often to aggregate",
    introduction="The demo's SVM tells even MNIST digits from odd ones, on five nodes and in 15 s. "
    "[Adaptive aggregation](adaptive_tau.md) describes the method and the four cases.",
    claims=(
        Claim(
            title="The adaptive τ is about as good as the best fixed one",
            statement="The controller finds a good aggregation frequency without a search.",
            paper="It maximises the accuracy for a given budget. The demo gives no number.",
            criterion="In each case the mean training loss is within 5% of the best fixed τ's.",
            table="adaptive_tau",
            judge=near_the_best,
            why="τ minimises a bound on the loss, with a constant φ not fitted to the case.",
        ),
        Claim(
            title="Unlike data calls for more aggregation",
            statement="The further the nodes' gradients lie apart, the smaller τ becomes.",
            paper="The demo's section I, with no number.",
            criterion="The mean τ is highest in case 3, and higher in case 1 than in 2 and 4.",
            table="adaptive_tau",
            judge=follows_the_data,
            why="δ is estimated on single batches, whose noise also counts as divergence.",
        ),
        Claim(
            title="τ adapts to added delay",
            statement="When aggregating costs more, it is done less often.",
            paper="The demo's section II, with no number.",
            criterion="The mean τ rises with each step of delay.",
            table="adaptive_tau",
            judge=follows_the_delay,
            why="With a long delay the first and last rounds, at τ = 1, weigh on the mean.",
        ),
        Claim(
            title="Training stops at its budget",
            statement="The aggregator ends the run when the time is used up.",
            paper="The demo's section I.",
            criterion="No run overruns the budget by more than its longest round.",
            table="adaptive_tau",
            judge=keeps_the_budget,
            why="The last two rounds are planned from one round's costs, which vary.",
        ),
    ),
)
