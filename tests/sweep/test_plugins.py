"""A user's own procedure, and a user's own method, in a sweep."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eddl.cli import sweep
from eddl.sweep import load

EXAMPLES = Path(__file__).parents[2] / "examples"
PROCEDURES = """
from eddl.plugins import Procedure

class Scaled(Procedure):
    def __init__(self, factor=1):
        self.factor = factor
    def perform(self, point, folder):
        (folder / "n").write_text(str(self.factor * point.config.workers))
    def rows(self, point, folder):
        return [{"n": int((folder / "n").read_text())}]

class Reader:
    def rows(self, point, folder):
        return [{"has_model": (folder / "model.h5").exists()}]

class Slip(Procedure):
    def rows(self, point, folder):
        return undefined

class Empty(Procedure):
    pass

class Raises(Scaled):
    def perform(self, point, folder):
        raise ValueError("two\\nlines")

class RaisesLater(Scaled):
    def rows(self, point, folder):
        return {}["n"]

class OneRow(Scaled):
    def rows(self, point, folder):
        return {"n": 1}

class Returns(Scaled):
    def perform(self, point, folder):
        return [{"n": 1}]

class Timeless(Scaled):
    def seconds(self, point):
        return "soon"
"""


@pytest.fixture
def run(tmp_path, small, capfd, monkeypatch):
    """Runs own/mine.yaml with these parts, in this process and from the folder above."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sweep, "interrupt_on_stop", lambda: None)  # pytest keeps its signals
    Path("own").mkdir()
    Path("own/procedures.py").write_text(PROCEDURES)

    def run(parts, *arguments, code=0):
        settings = "{cluster: sim, step_ms: 10, epochs: 1, workers: 2}"
        Path("own/mine.yaml").write_text(f"settings: {settings}\nquick: {parts}")
        with monkeypatch.context() as patch:  # a point's process sends these two to its log
            patch.setattr(sys, "stdout", sys.__stdout__)
            patch.setattr(sys, "stderr", sys.__stderr__)
            ended = sweep.main(["sweep=own/mine.yaml", "name=x", *small, *arguments], tmp_path)
            sys.stdout.flush()
        output = "".join(capfd.readouterr())
        assert ended == code, output
        return output

    yield run
    sys.modules.pop("procedures", None)


def table():
    return load("mine.x", "results")


def test_a_procedure_runs_again_only_after_a_change_to_its_options_or_source(run):
    part = "{a: {procedure: 'procedures:Scaled', procedure_options: {factor: %d}}}"
    assert "1 to run" in run(part % 3)
    assert "0 to run" in run(part % 3)
    assert "1 to run" in run(part % 5)
    assert list(table().n) == [10]
    Path("own/procedures.py").write_text(f"{PROCEDURES}# edited")
    assert "1 to run" in run(part % 5)


def test_a_procedure_that_only_reads_shares_the_ordinary_run(run):
    run("{a: {}, b: {procedure: 'procedures:Reader'}}")
    assert table().run.nunique() == 1
    assert table().set_index("part").has_model["b"]
    run("{a: {procedure: 'procedures:Slip'}}", code=1)
    assert "1 cached" in run("{a: {}}", "dry_run=true")


@pytest.mark.parametrize(
    ("procedure", "code", "cause", "frame"),
    [
        ("stady", 2, "is unknown. Choose from training, timeline", None),
        ("nowhere:Any", 2, "cannot be imported: No module named 'nowhere'", None),
        ("procedures:__name__", 2, "is not a class", None),
        ("procedures:Empty", 2, "lacks the method rows", None),
        ("procedures:Timeless", 1, "returned 'soon' from seconds(), not a number", None),
        ("procedures:Returns", 1, "from perform(), not None", None),
        ("procedures:OneRow", 1, "returned {'n': 1} from rows(), not a list", None),
        ("procedures:Raises", 1, "raised ValueError: two", "raise ValueError("),
        ("procedures:RaisesLater", 1, "raised KeyError", 'return {}["n"]'),
    ],
)
def test_a_bad_procedure_gets_one_message(run, procedure, code, cause, frame):
    output = run(f"{{a: {{procedure: '{procedure}', seeds: 2}}}}", code=code)
    (line,) = (each for each in output.splitlines() if f"procedure={procedure} " in each)
    assert cause in line
    assert output.count("eddl: ") == 1
    assert output.count('File "') == bool(frame)
    assert not frame or frame in output


def test_options_that_a_procedure_does_not_take_are_refused(run):
    output = run("{a: {procedure: timeline, procedure_options: {colour: red}}}", code=2)
    assert "procedure=timeline does not fit its options" in output


def test_methods_from_files_are_named_cached_and_compared(run, plotter):
    shutil.copytree(EXAMPLES / "sign_codec", "own/sign_codec")  # beside the sweep's file
    shutil.copytree(EXAMPLES / "trimmed_mean", "trimmed_mean")  # in the working folder
    methods = "[sync, sign_codec/method.yaml, trimmed_mean/method.yaml]"
    parts = f"{{a: {{grid: &grid {{method: {methods}}}}}, b: {{procedure: timeline, grid: *grid}}}}"
    run(parts)
    ends = table().query("part == 'a'").set_index("method")
    assert list(ends.index) == ["sync", "sign_codec", "trimmed_mean"]
    assert ends.bytes_up["sign_codec"] < ends.bytes_up["sync"] / 10
    curves = table().query("shows == 'score'").groupby("method", sort=False).last()
    assert curves[["bytes_up", "bytes_down"]].equals(ends[["bytes_up", "bytes_down"]])
    assert not plotter.run("compare", "results/mine.x.csv")
    totals = curves["at"], (curves.bytes_up + curves.bytes_down) / 1e6
    for panel, total in zip(plotter.figure.axes, totals, strict=False):
        drawn = {line.get_label(): line.get_xdata()[-1] for line in panel.lines[:3]}
        assert drawn == pytest.approx(dict(total.add_prefix("method=")), rel=1e-5)

    sys.path.append(str(Path.cwd()))  # where the folder trimmed_mean must not hide its module
    Path("own/sign_codec/notes.txt").write_text("This decides nothing.")
    assert "\n0 to run" in run(parts, "method=sync,trimmed_mean/method.yaml", "dry_run=true")
    for count, (name, old, new) in enumerate(
        [
            ("own/sign_codec/notes.txt", "nothing", "no run"),
            ("own/sign_codec/sign_codec.py", "values < 0", "values <= 0"),
            ("trimmed_mean/method.yaml", "0.25", "0.1"),
        ]
    ):
        Path(name).write_text(Path(name).read_text().replace(old, new))
        assert f"\n{count} to run" in run(parts, "dry_run=true")


def test_a_method_that_is_missing_or_has_another_s_name_is_refused(run):
    parts = "{a: {grid: {method: [sync, sync.yaml]}}}"
    assert "Cannot read the method" in run(parts, code=2)
    Path("sync.yaml").write_text("codec: int8")
    assert "Two methods have the name sync" in run(parts, code=2)


def test_a_sweep_of_curves_ends_in_a_picture(lab, small):
    (own := lab.folder / "own.yaml").write_text(
        "quick: {a: {procedure: timeline, settings: {cluster: sim, epochs: 1}}}"
    )
    lab(f"sweep={own}", "name=x", *small)
    assert (lab.results / "figures" / "own.x.png").exists()


def test_the_interface_leaves_a_worker_light():
    heavy = "{'pandas', 'h5py', 'scipy', 'hydra', 'rich', 'matplotlib'}"
    check = f"import sys, eddl.plugins; sys.exit(str({heavy} & set(sys.modules) or '') or 0)"
    subprocess.run([sys.executable, "-c", check], check=True)
