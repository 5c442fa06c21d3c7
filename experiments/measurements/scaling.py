"""Past the leader's link: saturation, role splitting, the planner and stragglers."""

import pandas as pd

from measurements.numbers import number, percent, span, tenths, whole
from measurements.section import Blocks, Section

INTRODUCTION = (
    "These runs train PerNet on the synthetic data. Unless a section says otherwise, the workers "
    "are emulated ODROIDs at the EDDL paper's pace of 1.1 s for a batch, on half-duplex links. "
    "The pace and the duplex were fitted to the paper's numbers."
)
STRAGGLER_CASES = {
    "async static": "Async, static dispatch, 1000 Mbps",
    "async dynamic": "Async, dynamic dispatch, 1000 Mbps",
    "sync sized": "Sync, batches sized by speed, unshaped links",
}


def sizes_found(runs: pd.DataFrame, column: str) -> str:
    none = f"None up to {runs['ramped_to'].max()}"
    found, without = span(runs[column], whole), runs[column].isna().sum()
    return f"{found}, or none in {without}" if found and without else found or none


def saturation(runs: pd.DataFrame) -> Blocks:
    yield (
        "On the testbed, the leader admits up to 16 workers one at a time, and finds the number at "
        "which its link is saturated. The table gives that number under the default rule and "
        "under the paper's."
    )
    yield [
        ["Method", "Mbps", "Runs", "The default rule", "The paper's rule"],
        *(
            [
                *(f"`{method}`", str(mbps), str(len(rows))),
                *(sizes_found(rows, rule) for rule in ("saturation_size", "by_paper_rule")),
            ]
            for (method, mbps), rows in runs.groupby(["method", "mbps"])
        ),
    ]
    yield (
        "The paper's rule stops at the first size where BUC, the workers divided by the sync time, "
        "fails to rise. A chance dip therefore trips it while the throughput still grows."
    )


def splitting(timed: pd.DataFrame, trained: pd.DataFrame, drop: pd.DataFrame) -> Blocks:
    yield (
        "This compares flat async on 16 workers at 100 Mbps with the same workers in four groups. "
        "The time is measured on the testbed, and the accuracy is simulated, as a range over "
        f"{trained['seed'].nunique()} seeds."
    )
    yield [
        ["Topology", "Seconds for 5 epochs", "Speed-up", "Accuracy after 30 epochs"],
        *(
            [
                f"`{row['topology']}`",
                number(row["train_seconds"]),
                tenths(timed["train_seconds"].iloc[0] / row["train_seconds"]),
                span(trained["accuracy"][trained["topology"] == row["topology"]], percent),
            ]
            for row in timed.to_dict("records")
        ),
    ]
    first = {row["kind"]: row for row in reversed(drop.to_dict("records"))}
    story = [
        "In one testbed run with `topology=auto`, all links drop from 1000 to 100 Mbps at 10 s."
    ]
    if change := first.get("bandwidth"):
        story.append(f"The leader notices at {whole(change['at'])} s.")
    if split := first.get("split"):
        story.append(f"It splits its role into `{split['topology']}` at {whole(split['at'])} s.")
    else:
        story.append("The leader does not split its role.")
    if gain := first.get("gain"):
        story.append(
            f"It predicts {number(gain['predicted_gain'])} times its estimate of the flat rate, "
            f"and achieves {number(gain['achieved_gain'])}."
        )
    yield " ".join(story)


def planner(runs: pd.DataFrame) -> Blocks:
    yield (
        "This simulates the times of 30 epochs under `topology=auto`, and under the best fixed "
        "topology of two levels. Every number of groups is tried for that, also with the "
        "best-connected workers as sub-leaders. The leader has 100 Mbps, and the workers' links "
        "are equal to it or drawn from 30, 100 and 1000 Mbps. The planner's time includes its flat "
        "start and its survey of the links."
    )
    yield [
        ["Workers", "Links", "Best fixed", "Planned", "Planned time over fixed"],
        *(
            [
                *(str(row["workers"]), row["links"], f"`{row['best_fixed']}`", f"`{row['auto']}`"),
                f"{row['ratio']:.2f}",
            ]
            for row in runs.to_dict("records")
        ),
    ]


def campus(runs: pd.DataFrame) -> Blocks:
    yield (
        "This simulates only the timing of large clusters, with every link at 100 Mbps. It says "
        "nothing of accuracy, which suffers as larger groups take fewer steps."
    )
    yield [
        ["Workers", "Samples a second, flat", "Samples a second, planned", "Planned topology"],
        *(
            [
                whole(row["workers"]),
                *(whole(row[f"{each}_samples_per_second"]) for each in ("flat", "planned")),
                f"`{row['topology']}`",
            ]
            for row in runs.to_dict("records")
        ),
    ]


def stragglers(runs: pd.DataFrame) -> Blocks:
    yield (
        "On the testbed, 2 of 8 workers are 3 times slower than the others, for 4 epochs. Sync's "
        "time includes a first round with equal batches, and each epoch's short last round."
    )
    yield [
        ["Method", "Seconds", "Share of the workers' summed speed"],
        *(
            [STRAGGLER_CASES[row["case"]], number(row["seconds"]), f"{row['of_summed_speed']:.0%}"]
            for row in runs.to_dict("records")
        ),
    ]


SECTIONS = (
    Section("Saturation", ("scaling_saturation",), saturation),
    Section(
        "Splitting the leader's role",
        ("scaling_splitting", "scaling_accuracy", "scaling_drop"),
        splitting,
    ),
    Section("The planner of topologies", ("scaling_planner",), planner),
    Section("Large clusters", ("scaling_campus",), campus),
    Section("Stragglers", ("scaling_stragglers",), stragglers),
)
