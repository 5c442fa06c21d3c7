"""The adaptive aggregation demo (Tuor et al.), and the algorithm behind it (Wang et al.)."""

from collections.abc import Iterator

import pandas as pd
from pages import listed

from claims.claim import Claim, Exhibit, Finding, NotMeasured, Topic, finding
from eddl.figures.curves import Point, select

CASES = {"uniform": 1, "by_class": 2, "full": 3, "mixed": 4}
ADAPTIVE = 0  # in place of a fixed τ
LAX = 0.05


def results(rows: pd.DataFrame, part: str) -> pd.DataFrame:
    if not len(found := select(rows, part=part, shows="result")):
        raise NotMeasured
    return found


def excess_losses(rows: pd.DataFrame) -> pd.DataFrame:
    """The loss above that of the case's best fixed τ, as a share: by τ and seed, and by case."""
    runs = results(rows, "cases").fillna({"fixed_tau": ADAPTIVE})
    losses = runs.pivot_table("loss", ["fixed_tau", "seed"], "data.partition")
    means = losses.groupby("fixed_tau").mean()
    if set(CASES) - set(means) or ADAPTIVE not in means.index or len(means) < 2:
        raise NotMeasured
    return (losses / means.drop(ADAPTIVE).min() - 1)[list(CASES)]


def worst_cases(rows: pd.DataFrame) -> dict[float, Point]:
    """Each τ's excess loss in the case where that is greatest."""
    worst = {}
    for tau, own in excess_losses(rows).groupby("fixed_tau"):
        seeds = own[own.mean().idxmax()]
        worst[float(str(tau))] = Point(seeds.mean(), seeds.std() if len(own) > 1 else 0, len(own))
    return worst


def beats_any_fixed(rows: pd.DataFrame) -> Finding:
    fixed = worst_cases(rows)
    adaptive = fixed.pop(ADAPTIVE)
    tau = min(fixed, key=lambda tau: fixed[tau].mean)
    texts = [f"{one.mean:.2%} ± {one.deviation:.2%}" for one in (adaptive, fixed[tau])]
    return finding(
        [adaptive.mean <= LAX and fixed[tau].exceeds(adaptive)],
        f"{texts[0]}, against {texts[1]} for τ = {tau:g}, over {adaptive.seeds} seeds",
    )


def exhibits(rows: pd.DataFrame) -> Iterator[Exhibit]:
    try:
        means = excess_losses(rows).groupby("fixed_tau").mean()
    except NotMeasured:
        return
    lax = [f"{tau:g}" for tau in means.index[means.max(axis=1) <= LAX] if tau != ADAPTIVE]
    caption = (
        "The table gives the training loss above that of each case's best fixed τ, in percent."
    )
    if lax:
        caption += (
            f" A fixed τ of {listed(lax).replace(' and ', ' or ')} stays within {LAX:.0%} in every "
            "case, so being that near is no evidence for the controller."
        )
    lines = [["τ", *(f"{tau:g}" if tau != ADAPTIVE else "Adaptive" for tau in means.index)]]
    lines += [[f"Case {n}", *(f"{100 * x:z.1f}" for x in means[name])] for name, n in CASES.items()]
    yield Exhibit(caption, lines)


def follows_the_data(rows: pd.DataFrame) -> Finding:
    best = excess_losses(rows).groupby("fixed_tau").mean().drop(ADAPTIVE).idxmin()
    chosen = (
        results(rows, "cases").query("fixed_tau.isna()").groupby("data.partition")["tau"].mean()
    )
    checks = [
        best[name] < best["uniform"] and 1.1 * chosen[name] < chosen["uniform"]
        for name in ("by_class", "mixed")
    ]
    texts = [f"case {n}: {chosen[name]:.1f}, best {best[name]:g}" for name, n in CASES.items()]
    return finding(checks, f"mean τ in {'; '.join(texts)}")


def follows_the_delay(rows: pd.DataFrame) -> Finding:
    checks, texts = [], []
    for name, own in results(rows, "delay").groupby("data.partition"):
        taus = own.groupby("delay_ms")["tau"].mean()
        checks += list(taus.diff().dropna() > 0)
        steps = ", ".join(f"{tau:.1f} at {delay:g} ms" for delay, tau in taus.items())
        texts.append(f"case {CASES[str(name)]}: {steps}")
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
    "τ is the number of local steps between two averages. In case 1 the rows are dealt at random, "
    "in case 2 each node has two digits, in case 3 each has all rows, and case 4 mixes 1 and 2.",
    exhibits=exhibits,
    claims=(
        Claim(
            title="The adaptive τ does better than any one fixed τ",
            statement="The controller finds a good aggregation frequency without a search.",
            paper="It maximises the accuracy for a given budget. The demo gives no number.",
            criterion="In its worst case, its excess loss is at most 5%, and beats that of every "
            "fixed τ in its own worst case. No fixed τ can pass this.",
            table="adaptive_tau",
            judge=beats_any_fixed,
            why="A middling fixed τ is nearly as good in all four cases, so the controller has no "
            "lead that these seeds can tell from noise.",
        ),
        Claim(
            title="Unlike data calls for more aggregation",
            statement="The further the nodes' gradients lie apart, the smaller τ should be.",
            paper="The demo's section I.",
            criterion="In cases 2 and 4, the best fixed τ is lower than in case 1, and the "
            "controller's is over 10% lower. Case 3 is left out, since its gradients are equal.",
            table="adaptive_tau",
            judge=follows_the_data,
            why="δ is estimated on single batches, whose noise also counts as divergence.",
        ),
        Claim(
            title="τ adapts to added delay",
            statement="When aggregating costs more, it is done less often.",
            paper="The demo's section II.",
            criterion="The mean τ rises with each step of delay.",
            table="adaptive_tau",
            judge=follows_the_delay,
            by_construction="The formula that chooses τ grows with the measured cost of a round.",
            why="With a long delay the first and last rounds, at τ = 1, weigh on the mean.",
        ),
        Claim(
            title="Training stops at its budget",
            statement="The aggregator ends the run when the time is used up.",
            paper="The demo's section I.",
            criterion="No run overruns the budget by more than its longest round.",
            table="adaptive_tau",
            judge=keeps_the_budget,
            by_construction="This is the stop rule that we implemented.",
            why="The last two rounds are planned from one round's costs, which vary.",
        ),
    ),
)
