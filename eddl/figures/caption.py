"""A figure's conditions, in whole sentences that a paper could use."""

from collections.abc import Iterable

import pandas as pd

from eddl.figures import origin

NAMES = {
    "pernet": "PerNet",
    "lenet": "LeNet",
    "alexnet": "AlexNet",
    "mlp": "an MLP",
    "svm": "an SVM",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "naticusdroid": "NATICUSdroid",
    "odroid_xu4": "ODROID-XU4",
    "rpi4": "Raspberry Pi 4",
}


def joined(items: Iterable[object]) -> str:
    """As in "1, 2 and 4". Data sets, models and devices get their proper names."""
    *first, last = [
        f"{each:g}" if isinstance(each, float) else NAMES.get(str(each), str(each))
        for each in items
    ]
    return f"{', '.join(first)} and {last}" if first else last


def of(rows: pd.DataFrame, column: str) -> str:
    """The values that a column takes."""
    return joined(origin.values(rows, column) or ["unknown"])


def cluster(rows: pd.DataFrame) -> str:
    links = joined(map(origin.link, origin.values(rows, "mbps")))
    return f"The cluster has {of(rows, 'workers')} workers, at {links}."


def target(rows: pd.DataFrame) -> str:
    """The accuracy that the runs stop at."""
    percents = [f"{100 * share:g}%" for share in origin.values(rows, "target_accuracy")]
    return f"a test accuracy of {joined(percents)}" if percents else "the target accuracy"


def conditions(rows: pd.DataFrame, error_bars: bool = True) -> str:
    """For a figure that draws simulated and measured runs alike."""
    kinds = [
        "simulated" if origin.simulated(part) else _measured(part)
        for part in origin.sources(rows).values()
    ]
    return f"The runs are {joined(kinds)}. {setup(rows)} {seeds(rows) if error_bars else ''}"


def of_series(rows: pd.DataFrame, y: str) -> str:
    """For a figure that `lines.series` draws, where `y` is the column that it chiefly shows."""
    sentences = []
    for part in reversed(origin.sources(rows).values()):
        if origin.simulated(part):
            sentences.append("Lines are simulated.")
            continue
        if len(whole := part[~part["extrapolated"]]):
            single = "single " if len(origin.values(whole, "seed")) == 1 else ""
            sentences.append(f"Solid markers are {single}whole runs, {_measured(whole)}.")
        if len(short := part[part["extrapolated"]]):
            how = (
                ", with times extrapolated from their steady rounds" if y == "train_seconds" else ""
            )
            sentences.append(f"Hollow markers are short runs, {_measured(short)}{how}.")
    return " ".join([*sentences, setup(rows), seeds(rows)])


def setup(rows: pd.DataFrame) -> str:
    return f"{devices(rows)} {work(rows)}"


def devices(rows: pd.DataFrame) -> str:
    if True not in origin.values(rows, "emulated_devices"):
        return "The devices are not emulated." if "emulated_devices" in rows else ""
    names = [name for name in origin.values(rows, "device") if name != "native"]
    text = (
        f"The devices are emulated {joined(names)} boards" if names else "The devices are emulated"
    )
    has_its_pace = "step_ms" not in rows and origin.values(rows, "model") == ["pernet"]
    if names == ["odroid_xu4"]:
        fitted = ["pace"] if has_its_pace else []
        fitted += ["half-duplex links"] if origin.values(rows, "duplex") == ["half"] else []
        if fitted:
            text += f", with the {joined(fitted)} fitted to the EDDL paper's timings of PerNet"
    return f"{text}."


def work(rows: pd.DataFrame) -> str:
    data = [name for name in origin.values(rows, "data") if name != "synthetic"]
    if True in origin.values(rows, "synthetic"):
        data = [f"synthetic data in place of {joined(data)}" if data else "synthetic data"]
    return f"The model is {of(rows, 'model')}, trained on {joined(data)}." if data else ""


def seeds(rows: pd.DataFrame, error_bars: bool = True) -> str:
    count = len(origin.values(rows, "seed"))
    if count < 2:
        return "Each value has one seed."
    spread = ", with error bars of one standard deviation" if error_bars else ""
    return f"Values are means of up to {count} seeds{spread}."


def _measured(rows: pd.DataFrame) -> str:
    places = [origin.PLACES.get(name, f"on {name}") for name in origin.values(rows, "cluster")]
    text = " ".join(["measured", *places])
    changes = [
        f"sped up {1 / scale:.3g} times" if scale < 1 else f"slowed {scale:.3g} times"
        for scale in origin.values(rows, "time_scale")
        if scale != 1
    ]
    if changes:
        text += f" with devices and links {' or '.join(changes)} and the times scaled back"
    return text
