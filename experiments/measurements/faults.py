"""Training while devices fail, leave and join."""

import pandas as pd

from measurements.numbers import number, percent, signed, span, tenths
from measurements.section import Blocks, Image, Section

PLACES = {"testbed": "Testbed", "sim": "Simulator"}


def disturbed(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[~runs["case"].str.contains("undisturbed")]


def recovery(all_runs: pd.DataFrame) -> Blocks:
    runs = disturbed(all_runs)
    yield (
        "This puts `sync`, `async`, `lrs` and `auto` through each fault on the testbed, once each. "
        "Six workers train a small MLP on NATICUSdroid, with batches paced at 100 ms and links of "
        "100 Mbps, and the fault comes after 3 s. A grouped run has two sub-leaders. The table "
        "gives the worst of the four methods. Repeated work is the time since the checkpoint that "
        "a restart goes back to."
    )
    yield [
        ["MPI", "Fault", "Longest time without an update, s", "Repeated work, s"],
        *(
            [
                *(str(library), str(case).capitalize()),
                *(tenths(rows[each].max()) for each in ("pause_seconds", "repeated_seconds")),
            ]
            for (library, case), rows in runs.groupby(["library", "case"], sort=False)
        ),
    ]
    yield (
        f"Of the {len(runs)} runs with a fault, {runs['each_entry_once'].sum()} trained each entry "
        "exactly once in each epoch. Their accuracy differs from the undisturbed run's by "
        f"{span(runs['points_off'], lambda points: signed(points, 2))} points. The pauses grow "
        "with the time that a model takes on the wire, and a real board takes longer to restart. "
        "The testbed notices a lost host at once, while a real loss of power shows only when a "
        "timeout ends."
    )


def recovery_headline(all_runs: pd.DataFrame) -> str:
    runs = disturbed(all_runs)
    losses = runs[runs["case"].str.contains("killed|frozen|cut off|lost")]
    of_leader = losses["case"].str.startswith("leader")
    worker, leader = (losses["pause_seconds"][each].max() for each in (~of_leader, of_leader))
    return (
        f"On the `tc` testbed with 100 ms batches, training pauses for at most {tenths(worker)} s "
        f"after losing a worker, and {tenths(leader)} s after losing the leader."
    )


def churn(rows: pd.DataFrame) -> Blocks:
    yield (
        "Six workers train a small MLP on the synthetic data for 36 epochs, with batches paced at "
        "100 ms and links of 100 Mbps. In one run a worker is killed, another is cut off for a "
        "while, the leader is killed, a host is lost and a new one joins. Work that a restart "
        "undid is left out of the figure."
    )
    yield Image("churn", "Accuracy and throughput through five faults")
    scores = rows[rows["shows"] == "score"].sort_values("at").drop_duplicates("run", keep="last")
    lines = [["Where", "Method", "Undisturbed", "With the faults"]]
    for (cluster, method), runs in scores.groupby(["cluster", "method"]):
        cases = (runs[runs["case"] == case] for case in ("calm", "churn"))
        cells = (
            f"{percent(each['accuracy'].mean())} in {number(each['at'].mean())} s" for each in cases
        )
        lines.append([PLACES[str(cluster)], f"`{method}`", *cells])
    yield lines


def kills(rows: pd.DataFrame) -> Blocks:
    yield (
        f"This sends {len(rows)} SIGKILLs at random moments of one run that writes checkpoints "
        "without a pause, and resumes it after each. The victim is a rank, `mpirun`, `eddl-train` "
        f"or all of them. Of the kills, {(~rows['training']).sum()} landed during start-up and "
        f"{rows['training'].sum()} after training had begun, and {rows['in_a_write'].sum()} landed "
        "inside a write. The script writes its table only if every stored file opens after every "
        "kill, and the run ends with each entry trained once in each epoch."
    )


SECTIONS = (
    Section("Recovery from each fault", ("faults",), recovery, recovery_headline),
    Section("Five faults in one run", ("churn",), churn),
    Section("Files after a kill", ("kills",), kills),
)
