"""The whole of docs/performance.md, and the README's headline figures."""

from pathlib import Path

from pages import wrap

from measurements import accuracy, auto, emulation, faults, methods, race, resources, scaling

OPENING = (
    "This page has EDDL's measurements. Those of the papers' claims, of moving the leader and of "
    "choosing between sync and async are in the [reproduction report](reproduction.md). "
    "`python experiments/performance.py` computes this page from the tables in `results/`. To "
    "change it, edit `experiments/measurements/`.",
    "Nothing was measured on a real board. An emulated board is a process that is paced by rates "
    "from published benchmarks, and the testbed joins such processes by links that `tc` shapes. A "
    "simulated time comes from the simulator's virtual clock. A figure is from one run unless the "
    "text says otherwise, and wall times were taken with the machine otherwise idle.",
    "Each section ends with its commands, and with where its tables came from. "
    "In the commands, `$EDDL_TEST_DATA` is the [folder of real data sets](development.md) and "
    "`$FASHION_MNIST` is that of Fashion-MNIST. A command writes `results/NAME.rerun.csv` and "
    "compares it with the published table. Most reuse their runs under `runs/`, so delete that "
    "folder to measure again.",
)
# Each chapter's title, introduction and sections.
CHAPTERS = (
    ("Against the peers", "", race.SECTIONS),
    ("The workers and parts of `auto`", "", auto.SECTIONS),
    ("Methods compared", "", methods.SECTIONS),
    ("Scaling", scaling.INTRODUCTION, scaling.SECTIONS),
    ("Faults", "", faults.SECTIONS),
    ("Accuracy on real data", "", accuracy.SECTIONS),
    ("Time and memory", "", resources.SECTIONS),
    ("The fidelity of the emulation", "", emulation.SECTIONS),
)


def page(results: Path) -> str:
    blocks = ["# Performance", *map(wrap, OPENING)]
    for title, introduction, sections in CHAPTERS:
        blocks += [f"## {title}", wrap(introduction)]
        blocks += [block for section in sections for block in section.markdown(results)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def headline(results: Path) -> str:
    sentences = (section.summary(results) for *_, sections in CHAPTERS for section in sections)
    return "\n".join(wrap(f"- {each}", indent="  ") for each in sentences if each)
