"""How closely the testbed, the cost model, the simulator and a plan follow what they stand for."""

import pandas as pd

from measurements.numbers import number, percent, signed, span, tenths, whole
from measurements.section import Blocks, Image, Section

LINKS = {"wifi": "Wi-Fi", "ethernet1000": "1000 Mbps"}
LONG_RUN = "epochs=15"


def testbed(rates: pd.DataFrame, rounds: pd.DataFrame) -> Blocks:
    users = (
        "both as root and as an ordinary user" if rates["user"].nunique() > 1 else "without root"
    )
    yield (
        f"On links of {span(rates['set_mbps'], whole)} Mbps, in both duplex modes and {users}, "
        f"MPI's payload rate is {span(rates['share'], percent)} of the rate that is set. Packet "
        "headers count against that rate."
    )
    yield (
        "The table compares an unpaced sync round of PerNet, at 100 Mbps in half duplex, with its "
        "time on the wire, which is 2 × workers × model size ÷ rate."
    )
    yield [
        ["Workers", "Round, s", "Over the time on the wire", "`tc`'s bytes over the models'"],
        *(
            [
                str(row["workers"]),
                *(number(row[each]) for each in ("round_seconds", "time_ratio", "bytes_ratio")),
            ]
            for row in rounds.to_dict("records")
        ),
    ]


def costs(rows: pd.DataFrame) -> Blocks:
    is_step = rows["work"] == "step"
    steps, others = rows[is_step], rows[~is_step]
    yield (
        "An emulated board is charged for its work by a few rates. This measures those rates on "
        "the host, and compares what they predict with real, unpaced work on one thread. The "
        "constants of the charges were fitted on other models, which `costs.py fitted` times. A "
        "model that led to a change of a constant was moved to those. The rates are measured with "
        f"NumPy, whose BLAS kernel was {rows['blas'].iloc[0]}."
    )
    yield (
        "A step is a gradient and an update on a real rank. Other tenants slow a shared machine "
        "for minutes at a time, so the real time is the median step of the quickest of five runs. "
        "The slowest run took up to "
        f"{tenths((steps['slowest_run_ms'] / steps['real_ms']).max())} times as long."
    )
    yield [
        ["Model", "Parameters", "Real, ms", "Predicted, ms", "Error"],
        *(
            [
                *(row["model"], whole(row["parameters"])),
                *(number(row["real_ms"]), number(row["predicted_ms"])),
                f"{signed(row['error_percent'], 0)}%",
            ]
            for row in steps.to_dict("records")
        ),
    ]
    yield (
        "The next table gives the real time and the prediction's error for the leader's round with "
        "8 workers and for each codec, on two MLPs. Each time comes from about a second of "
        "repeats, so a busy moment shows in it."
    )
    yield [
        ["Work", *(f"{whole(size)} parameters" for size in others["parameters"].unique())],
        *(
            [
                str(work),
                *(
                    f"{number(row['real_ms'])} ms, {signed(row['error_percent'], 0)}%"
                    for row in sizes.to_dict("records")
                ),
            ]
            for work, sizes in others.groupby("work", sort=False)
        ),
    ]
    slower = steps["real_ms"] / steps["predicted_ms"]
    yield (
        f"A real step takes {span(slower, tenths)} times the predicted time. The constants were "
        "fitted on a slower processor than this one, so both the models and the processor are held "
        "out. This checks how work is counted. It says nothing of how well the boards' "
        "published rates describe real boards."
    )


def worst_error(runs: pd.DataFrame) -> str:
    return f"{tenths(runs['error_percent'].abs().max())}%"


def calibration(on_boards: pd.DataFrame, paced: pd.DataFrame) -> Blocks:
    yield (
        "This runs a few rounds of PerNet on random data in both, on emulated Pi 4s with every "
        "cost charged. The testbed slowed its devices and links by factors of "
        f"{span(on_boards['time_scale'], whole)}, so that the host could keep the pace. A cell "
        "gives the simulator's error in percent, for the total time and then for the sync time."
    )
    yield _on_boards(on_boards)
    worst = on_boards.iloc[on_boards["error_percent"].abs().argmax()]
    yield (
        f"The total time is off by at most {worst_error(on_boards)}. In that run the host fell "
        f"behind a board's pace by {percent(worst['pace_overrun'])}, and in the median run by "
        f"{percent(on_boards['pace_overrun'].median())}. In its short runs, a job of `auto` is a "
        "fraction of a step, and over 15 epochs it is whole steps. Overlap then hides most of the "
        "sync time, and a few milliseconds make a large share of what is left."
    )
    sync = paced[paced["method"] == "sync"]
    yield (
        "The next table is for the EDDL paper's pace, where only the step is charged and the "
        "simulator leaves out the host's copying. A cell gives the total time's error in percent, "
        f"in half duplex and then in full duplex. The largest is {worst_error(paced)}. Sync ended "
        f"with the same weights in both in {sync['same_weights'].sum()} of {len(sync)} cases."
    )
    yield _paced(paced)


def _on_boards(runs: pd.DataFrame) -> list[list[str]]:
    cells: dict[str, dict[str, str]] = {}
    for row in runs.to_dict("records"):
        method = f"`{row['method']}`{', 15 epochs' if row['length'] == LONG_RUN else ''}"
        errors = f"{signed(row['error_percent'])}, {signed(row['sync_error_percent'])}"
        cells.setdefault(method, {})[f"{LINKS[row['net']]}, {row['workers']} workers"] = errors
    return _grid("Method", cells)


def _paced(runs: pd.DataFrame) -> list[list[str]]:
    cells: dict[str, dict[str, str]] = {}
    for (workers, mbps, method), rows in runs.groupby(["workers", "mbps", "method"]):
        errors = rows.sort_values("duplex", ascending=False)["error_percent"]
        cells.setdefault(str(workers), {})[f"`{method}`, {mbps} Mbps"] = ", ".join(
            map(signed, errors)
        )
    return _grid("Workers", cells)


def _grid(corner: str, cells: dict[str, dict[str, str]]) -> list[list[str]]:
    columns = list(dict.fromkeys(column for line in cells.values() for column in line))
    lines = ([name, *(line.get(each, "") for each in columns)] for name, line in cells.items())
    return [[corner, *columns], *lines]


def calibration_headline(on_boards: pd.DataFrame, _: pd.DataFrame) -> str:
    return (
        f"With emulated Pi 4s, simulated times are within {worst_error(on_boards)} of the "
        f"testbed's in {len(on_boards)} short runs."
    )


def plan(options: pd.DataFrame) -> Blocks:
    checked = options.dropna(subset="testbed_seconds")
    best = options.sort_values("seconds").iloc[0]
    alone = options[options["boards"] == 1].sort_values("seconds").iloc[0]
    on_wifi = options["seconds"][options["net"] == "wifi"].min()
    yield (
        f"`eddl plan` simulates {len(options)} options by default, here for 97% on MNIST with "
        "PerNet. Its times include the sending of the training rows, and its energy is modelled. "
        f"The fastest option is {best['boards']} × `{best['device']}` with `net={best['net']}`, at "
        f"{number(best['seconds'])} s. One `{alone['device']}` alone takes "
        f"{number(alone['seconds'])} s, and the fastest cluster on Wi-Fi takes {number(on_wifi)} s."
    )
    yield Image("plan", "Time and energy against the number of boards")
    yield f"Of the options, {len(checked)} then ran on the testbed, once each."
    yield [
        ["Emulated boards", "Link", "Planned, s", "Testbed, s", "Time scale", "Error"],
        *(
            [
                *(f"{row['boards']} × `{row['device']}`", LINKS[row["net"]]),
                *(number(row["seconds"]), number(row["testbed_seconds"])),
                *(whole(row["time_scale"]), f"{signed(row['error_percent'])}%"),
            ]
            for row in checked.to_dict("records")
        ),
    ]


SECTIONS = (
    Section("The testbed's links", ("testbed_rates", "testbed_rounds"), testbed),
    Section("Charged and real times", ("costs",), costs),
    Section(
        "The simulator against the testbed",
        ("calibration.rpi4", "calibration"),
        calibration,
        calibration_headline,
    ),
    Section("A plan against the testbed", ("plan_check",), plan),
)
