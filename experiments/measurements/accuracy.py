"""The accuracy of the defaults on real tables, and that of the example tasks."""

import pandas as pd

from measurements.numbers import number, percent, signed, span, whole
from measurements.section import Blocks, Section

# Each task's name, the shortfall that counts as close, and its unit.
TASKS = {
    "classification": ("Classes", 2, "points"),
    "regression": ("Regression", 3, "points of R²"),
}


def with_leads(tables: pd.DataFrame) -> pd.DataFrame:
    """Adds EDDL's `lead` over scikit-learn in hundredths, and whether it is `close` or better."""
    lead = 100 * (tables["eddl"] - tables["sklearn"])
    return tables.assign(lead=lead, close=lead >= tables["task"].map(lambda task: -TASKS[task][1]))


def real_tables(table: pd.DataFrame) -> Blocks:
    tables = with_leads(table)
    yield (
        "This compares EDDL's defaults with scikit-learn's pipeline of imputing, scaling, one-hot "
        "encoding and its default MLP, on the same training and test rows. EDDL is told only the "
        f"label and the task. The {len(tables)} tables come with Weka, scikit-learn and R's "
        f"mlbench, and have {span(tables['rows'], whole)} rows. Those under 2,500 rows are "
        f"averaged over {tables['seeds'].max()} seeds. EDDL counts as close if it is at most 2 "
        "points of accuracy behind, or 3 points (0.03) of R²."
    )
    lines = [["Tables", "Task", "Close or better", "EDDL's worst", "EDDL's best"]]
    for (held_out, task), rows in tables.groupby(["held_out", "task"]):
        name, _, unit = TASKS[str(task)]
        ranked = rows.sort_values("lead").to_dict("records")
        lines.append(
            [
                "Held out" if held_out else "Used to choose the defaults",
                name,
                f"{rows['close'].sum()} of {len(rows)}",
                *(f"{signed(r['lead'])} {unit} ({r['table']})" for r in (ranked[0], ranked[-1])),
            ]
        )
    yield lines
    yield (
        "The two treat a gap in a yes/no column differently: EDDL takes it for no, and "
        "scikit-learn for the commoner answer. That matters on labor, which has many gaps. The "
        "script needs `pip install scikit-learn pyreadr`."
    )


def examples(runs: pd.DataFrame) -> Blocks:
    digits, tuned = (runs[runs["task"] == task] for task in ("spoken_digits", "fine_tune"))
    is_released = digits["settings"].str.contains("optimizer=adam")
    digits, released = digits[~is_released], digits[is_released]
    yield (
        "These are two of the tasks in `examples/`, on real ranks on one machine. [The race]"
        "(#on-emulated-pi-4s) has the third, which is the transformer on Shakespeare."
    )
    yield (
        "`spoken_digits` trains on the Free Spoken Digit Dataset with one speaker on each node, at "
        f"10 Mbps on the testbed. Over {len(digits)} seeds it reaches "
        f"{span(digits['accuracy'], percent)} on the official test split, with a test loss of "
        f"{span(digits['test_loss'])}. The [update rule of release 0.1.0]"
        f"(methods.md#using-its-parts-alone) reaches {span(released['accuracy'], percent)}, with "
        f"{span(released['test_loss'])}. Under the default rule, `tc` counts "
        f"{span(digits['counted_by_tc_mb'])} MB in all, of which "
        f"{span(digits['updates_and_jobs_mb'])} MB are jobs and updates."
    )
    yield (
        f"`fine_tune` trains {span(tuned['changing_values'], whole)} values on top of a frozen "
        "pretrained network, with 10,000 training and 2,000 test images of CIFAR-10. It reaches "
        f"{span(tuned['accuracy'], percent)}. A job and its update take "
        f"{span(tuned['bytes_a_job'] / 1e3, number)} kB together, and "
        f"{span(tuned['constant_bytes_sent'], whole)} bytes of the frozen weights are sent."
    )


SECTIONS = (
    Section("Real tables", ("tables",), real_tables),
    Section("The example tasks", ("tasks",), examples),
)
