"""The report: on the committed tables, and each kind of verdict on tables that are made up."""

from itertools import product
from math import nan
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "experiments")
    import report
    from claims import assumptions, evidence, whole_runs

CLAIMS = {claim.title: claim for topic in evidence.topics() for claim in topic.claims}
USUAL = {
    **{"scale": "paper", "part": "time", "cluster": "sim", "extrapolated": False, "seed": 0},
    **{"method": "async", "topology": "", "workers": 8, "mbps": 100, "epochs": 30},
    **{"dispatch": "dynamic", "stragglers": 0, "batch_size": 128, "accuracy": nan},
}
WHOLE = {"scale": "whole", "part": "whole", "cluster": "testbed", "time_scale": 0.25}
METHODS, SIZES = ("sync", "async"), (4, 8, 16)


def table(rows, **common):
    return pd.DataFrame([USUAL | common | row for row in rows])


def judge(title, rows, **others):
    claim = CLAIMS[title]
    return evidence.judge(claim, {claim.table: rows} | others)


def dispatch(static_seconds, **common):
    times = {"static": static_seconds, "dynamic": 100}
    rows = [{"dispatch": name, "train_seconds": seconds} for name, seconds in times.items()]
    return table(rows, stragglers=2, **common)


def split(share, sizes=SIZES, **common):
    layouts = [("async", "", 100), ("lrs", "1-2-4", 100 * share)]
    rows = [
        {"workers": size, "method": method, "topology": topology, "train_seconds": seconds}
        for size, (method, topology, seconds) in product(sizes, layouts)
    ]
    return table(rows, **common)


def accuracies(score):
    points = product(METHODS, (10, 20, 30), SIZES)
    return table(
        {"method": method, "epochs": epochs, "workers": size, "accuracy": score(method, epochs)}
        for method, epochs, size in points
    )


def test_the_committed_report_is_what_the_committed_tables_give():
    page = ROOT / "docs" / "reproduction.md"
    text = report.generate(ROOT / "results", page)
    assert text == page.read_text(encoding="utf-8")
    images = [line for line in text.splitlines() if line.startswith("![")]
    assert len(images) == len(set(images)) > 0
    for section in text.split("\n### ")[1:]:
        title = section.partition("\n")[0]
        if title.endswith((": partly", ": not reproduced")):
            assert "**Why:**" in section, title


def test_a_page_has_what_its_folder_holds(tmp_path):
    page, heading = tmp_path / "page.md", "### Dynamic dispatch copes with stragglers: "
    assert f"{heading}not measured" in report.generate(tmp_path, page)
    dispatch(200).to_csv(tmp_path / "static_dynamic.csv", index=False)
    (tmp_path / "figures").mkdir()
    for name in ("static_dynamic.png", "static_dynamic.figure13.png"):
        (tmp_path / "figures" / name).touch()
    (tmp_path / "figures" / "static_dynamic.figure13.txt").write_text("A caption.\n")
    text = report.generate(tmp_path, page)
    assert "(figures/static_dynamic.figure13.png)\n\nA caption.\n\nThe table is" in text
    assert text.count("![") == 1
    assert f"{heading}by construction" in text
    assert "0 reproduced, 0 partly and 0 not reproduced" in " ".join(text.split())


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(200, "by construction"), (101, "not reproduced")]
)
def test_what_holds_by_construction_can_still_fail(seconds, verdict):
    found = judge("Dynamic dispatch copes with stragglers", dispatch(seconds))
    assert found.verdict == verdict
    assert f"{100 / seconds:.2f}" in found.evidence[0].finding.ours


@pytest.mark.parametrize(("seconds", "met"), [(150, "reproduced"), (100, "not reproduced")])
def test_what_only_boards_could_tell_is_measured_but_gets_no_verdict(seconds, met):
    rows = table(
        {"method": method, "workers": size, "train_seconds": seconds if size == 16 else 100}
        for method, size in product(METHODS, SIZES)
    )
    found = judge("16 workers are slower than fewer", rows)
    assert (found.verdict, found.evidence[0].finding.verdict) == ("not testable here", met)


@pytest.mark.parametrize(
    ("real_leads", "verdict"),
    [((0.05, 0.05), "reproduced"), ((0.05, 0), "partly"), ((0, 0), "not reproduced")],
)
def test_real_data_counts(real_leads, verdict):
    def lead(points):
        return accuracies(lambda method, _: 0.9 + points * (method == "sync"))

    title = "Sync is more accurate at equal epochs"
    real = dict(zip(CLAIMS[title].also, map(lead, real_leads), strict=True))
    assert judge(title, lead(0.05), **real).verdict == verdict


@pytest.mark.parametrize(("lag", "verdict"), [(0.05, "reproduced"), (0, "not reproduced")])
def test_equal_methods_get_no_credit_for_async_catching_up(lag, verdict):
    rows = accuracies(lambda method, epochs: 0.9 - lag * (method == "async" and epochs < 30))
    assert judge("Async needs more epochs", rows).verdict == verdict


@pytest.mark.parametrize(("sizes", "verdict"), [(SIZES, "partly"), ((8,), "reproduced")])
def test_whole_runs_count_only_with_enough_points(sizes, verdict):
    rows = pd.concat([split(0.5), split(1, sizes, **WHOLE)])
    assert judge("Splitting saves much time", rows).verdict == verdict


def test_a_whole_run_stands_beside_its_simulated_twin():
    whole = dispatch(250, accuracy=0.95, run="a", **WHOLE)
    others = [dispatch(200, accuracy=0.96), dispatch(900, accuracy=0.5, seed=1)]
    found = {"static_dynamic": pd.concat([whole, *others]), "lrs": whole}
    _, static, dynamic = whole_runs.beside_simulated(found).lines
    assert static[1:] == ["250 s", "200 s", "-20.0%", "95.0%", "96.0%", "+1.0"]
    assert dynamic[3] == "+0.0%"


@pytest.mark.parametrize(
    ("full", "depends_on", "marks"), [(0.5, [], "✓ ✓"), (1, ["duplex"], "✗ ✗")]
)
def test_a_verdict_names_the_assumption_that_it_depends_on(full, depends_on, marks):
    varied = pd.concat(
        split(share, part="lrs", duplex=duplex, step_ms=pace, **{"net.sends": "serial"})
        for (duplex, share), pace in product([("half", 0.5), ("full", full)], (550, 1100))
    )
    found = judge("Splitting saves much time", split(0.5), assumptions=varied)
    assert (found.verdict, found.depends_on) == ("reproduced", depends_on)
    assert report.dependence(found) == "".join(depends_on)
    assert "not swept" in report.dependence(judge("Splitting saves much time", split(0.5)))
    for settings, caveat in {"workers=4": "exactly equal", "device.jitter=0.05": "by 5%"}.items():
        shown = assumptions.survival([found], {"assumptions": varied.assign(settings=settings)})
        assert shown.lines[1][1:] == ["✓ ✓", marks]
        assert caveat in shown.caption


@pytest.mark.parametrize(("undisguised", "verdict"), [(1, "reproduced"), (0.9, "partly")])
def test_a_verdict_that_the_generator_forces_is_left_to_real_data(undisguised, verdict):
    def models(detection, disguised=0.03):
        axes = {"data.disguised": disguised, "data.distinctness": 1}
        return table([{"community": "L1", "detection_accuracy": detection}], part="models", **axes)

    others = {
        "motivation.kronodroid": models(1),
        "generator": pd.concat([models(0.9), models(undisguised, 0)]),
    }
    assert judge("Every model detects malware", models(0.9), **others).verdict == verdict


def learning(case, epoch_seconds, ceiling=1.0):
    """Runs that gain 3 points in each epoch, with a seed for each of `epoch_seconds`."""
    rows = [
        {"workers": size, "seed": seed, "epochs": epochs, "train_seconds": epochs * seconds}
        | {"accuracy": min(ceiling, 0.03 * epochs)}
        for size, (seed, seconds), epochs in product(SIZES, enumerate(epoch_seconds), range(1, 31))
    ]
    return table(rows, part="to_accuracy", case=case, method="sync" if case == "sync" else "async")


@pytest.mark.parametrize(
    ("epoch_seconds", "ceiling", "verdict"),
    [
        ((13, 13), 1, "reproduced"),
        ((10, 10), 1, "not reproduced"),
        ((9, 17), 1, "not reproduced"),  # slower on average, but within the noise
        ((10, 10), 0.3, "reproduced"),  # it has not got there, long after sync did
        ((5, 5), 0.3, "not reproduced"),  # it has not got there, but stopped before sync did
    ],
)
def test_sync_is_judged_by_its_time_to_equal_accuracy(epoch_seconds, ceiling, verdict):
    rivals = [learning("async", epoch_seconds, ceiling), learning("matched", (10, 10))]
    rows = pd.concat([learning("sync", (10, 10)), *rivals])
    assert judge("Sync reaches equal accuracy sooner", rows).verdict == verdict


@pytest.mark.parametrize(("seconds", "verdict"), [(13, "reproduced"), (10, "not reproduced")])
def test_the_control_is_async_at_a_matched_step(seconds, verdict):
    cases = {"sync": 10, "async": 20, "matched": seconds}
    rows = pd.concat(learning(case, [each]) for case, each in cases.items())
    found = judge("Sync is still sooner at a matched step size", rows)
    assert found.verdict == verdict
    assert ("needs 1.00 times sync's epochs" in found.why) == (verdict != "reproduced")
    assert judge("Sync is more accurate at equal epochs", rows).verdict == "not measured"


@pytest.mark.parametrize(
    ("ratios", "verdict"), [((1.2, 1.3, 1.4), "reproduced"), ((1.2, 1.5, 1.3), "not reproduced")]
)
def test_a_ratio_that_goes_up_and_down_does_not_rise(ratios, verdict):
    rows = table(
        {"workers": size, "method": method, "epochs": epochs, "train_seconds": seconds}
        for size, ratio in zip(SIZES, ratios, strict=True)
        for method, epochs, seconds in (("sync", 20, 100), ("async", 30, 100 * ratio))
    )
    assert judge("The time ratio rises past 4 workers", rows).verdict == verdict


@pytest.mark.parametrize(("at_256", "verdict"), [(0.9, "reproduced"), (0.97, "not reproduced")])
def test_128_is_no_compromise_if_256_does_as_well(at_256, verdict):
    rows = table(
        {"workers": workers, "batch_size": size, "accuracy": at_256 if size == 256 else 0.97}
        for workers, size in product((4, 8), (64, 128, 256))
    )
    assert judge("128 is a good compromise", rows).verdict == verdict


FIXED_LOSSES = {2: (1.04, 1, 1.04, 1), 5: (1.02, 1.02, 1.02, 1.02), 9: (1, 1.04, 1, 1.04)}


def taus(adaptive_losses, chosen=(9, 2, 9, 2)):
    cases = ("uniform", "by_class", "full", "mixed")
    rows = [
        {"fixed_tau": fixed, "data.partition": case, "loss": loss, "tau": tau}
        for fixed, losses in (FIXED_LOSSES | {nan: adaptive_losses}).items()
        for case, loss, tau in zip(cases, losses, chosen, strict=True)
    ]
    return table(rows, part="cases", shows="result")


def test_no_fixed_tau_passes_for_the_adaptive_one():
    title = "The adaptive τ does better than any one fixed τ"
    assert judge(title, taus([1.005] * 4)).verdict == "reproduced"
    for losses in FIXED_LOSSES.values():
        assert judge(title, taus(losses)).verdict == "not reproduced"


def test_tau_must_follow_the_data():
    title = "Unlike data calls for more aggregation"
    assert judge(title, taus([1] * 4)).verdict == "reproduced"
    assert judge(title, taus([1] * 4, chosen=(5, 5, 100, 5))).verdict == "not reproduced"


@pytest.mark.parametrize(
    ("unneeded", "moved", "verdict"),
    [(100, 110, "reproduced"), (100, 300, "not reproduced"), (110, 110, "not reproduced")],
)
def test_moving_the_leader_must_win_back_the_loss_and_do_no_harm(unneeded, moved, verdict):
    times = {"equal links": (100, unneeded), "slow link": (500, moved), "link drops": (400, moved)}
    rows = table(
        {"case": case, "leader": leader, "train_seconds": seconds}
        for case, pair in times.items()
        for leader, seconds in zip((nan, "auto"), pair, strict=True)
    )
    assert judge("The leader moves off a slow link", rows).verdict == verdict


@pytest.mark.parametrize(
    ("auto", "verdict"),
    [
        ((100, 101), "reproduced"),
        ((100, 200), "not reproduced"),  # always sync
        ((200, 100), "not reproduced"),  # always async
        ((100, nan), "not reproduced"),  # it never reached the target
    ],
)
def test_no_fixed_choice_passes_for_switching(auto, verdict):
    rows = table(
        {"case": case, "stragglers": stragglers, "seconds_to_target": seconds, "train_seconds": 90}
        for case, pair in {"sync": (100, 200), "async": (200, 100), "auto": auto}.items()
        for stragglers, seconds in zip((0, 2), pair, strict=True)
    )
    found = judge("Switching follows the better method", rows)
    assert found.verdict == verdict
    assert report.tally([found]).startswith("**Of 0 claims")
