"""The performance page and the README's headline figures, on committed and on changed tables."""

from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from eddl.errors import BadInput

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"


@pytest.fixture(autouse=True)
def experiments_importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")


@pytest.fixture
def written(tmp_path):
    """Gives the page and the headline block of these tables alone, each on one line."""

    def write(**tables):
        for name, rows in tables.items():
            pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
        module = import_module("measurements.page")
        return [" ".join(make(tmp_path).split()) for make in (module.page, module.headline)]

    return write


def race(ours, theirs):
    runs = pd.read_csv(RESULTS / "race_boards.csv").query("task == 'mnist'")
    runs = runs[runs.system.isin(["EDDL auto", "DiLoCo, float16"])].sort_values("system")
    times = [*theirs, *ours]
    return runs.assign(seconds_to_target=times, seconds=pd.Series(times, runs.index).fillna(99))


def test_the_committed_page_and_headline_are_what_the_tables_give():
    for path, text in import_module("performance").generate(ROOT).items():
        assert path.read_text(encoding="utf-8") == text, "Run python experiments/performance.py"
    assert len(import_module("measurements.page").headline(RESULTS).split()) <= 170


def test_a_section_without_its_table_is_not_measured_and_has_no_headline(written):
    page, headline = written()
    assert page.count("This is not measured") == page.count("### ") > 20
    assert "python experiments/step_time.py" in page
    assert not headline


def test_the_race_s_figures_and_caveats_follow_its_table(written):
    overlap = "On MNIST, the slowest run of `auto` is no faster"
    page, headline = written(race_boards=race([1, 2, 3], [9, 10, 11]))
    assert "| 2.00 (1.00 to 3.00) | 10.0 (9.00 to 11.0) | 5.0 |" in page
    assert "5.0× on MNIST" in headline and overlap not in page
    assert "overlap" not in headline

    page, headline = written(race_boards=race([10, 20, None], [9, 10, 11]))
    assert "| 20.0 (10.0 to 20.0, missed in 1 of 3) |" in page
    assert "0.5× on MNIST" in headline and overlap in page
    assert "On MNIST, the runs overlap." in headline

    page, headline = written(race_boards=race([1, None, None], [9, 10, 11]))
    assert "| missed in 2 of 3 |" in page
    assert "On MNIST, one of them missed" in headline and "×" not in headline


def test_a_figure_is_shown_with_its_caption_if_it_is_there(written, tmp_path):
    table = race([1, 2, 3], [4, 5, 6])
    assert "![" not in written(race_boards=table)[0]
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "race_boards.png").touch()
    (tmp_path / "figures" / "race_boards.txt").write_text("Three\nseeds.\n")
    assert "(../results/figures/race_boards.png) Three seeds." in written()[0]


def test_a_table_without_its_columns_is_named(written):
    with pytest.raises(BadInput, match="cannot use step_time"):
        written(step_time=[{"model": "pernet"}])


def test_a_readme_without_its_markers_is_refused(tmp_path):
    (tmp_path / "README.md").write_text("# EDDL\n")
    with pytest.raises(BadInput, match="needs the line <!-- headline -->"):
        import_module("performance").generate(tmp_path)


def test_provenance_tells_of_changes_and_of_rows_without_any():
    provenance = import_module("pages").provenance
    row = {"commit": "0123456789ab", "clean": True, "date": "2026-01-02", "cpu": "A", "mpi": "B"}
    other = row | {"commit": "abcdefabcdef", "clean": False, "date": "2026-01-03"}
    assert "not recorded" in provenance(pd.DataFrame({"seconds": [1]}))
    assert provenance(pd.DataFrame([row])) == (
        "It was made on 2026-01-02 at commit `0123456`, on A, with B."
    )
    assert provenance(pd.DataFrame([row, other, {}])) == (
        "It was made from 2026-01-02 to 2026-01-03 at commits `0123456` and `abcdefa` with "
        "uncommitted changes, on A, with B, apart from 1 of its 3 rows, which have no such record."
    )


def test_the_last_bit_does_not_decide_how_a_tie_rounds():
    numbers = import_module("measurements.numbers")
    for form, tie in ((numbers.percent, 0.8935), (numbers.number, 18.75), (numbers.whole, 2.5)):
        assert form(tie * (1 - 1e-15)) == form(tie * (1 + 1e-15))
