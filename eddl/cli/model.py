"""`eddl predict`, `evaluate` and `export`: use a trained model."""

import argparse
import csv
import io
import json
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from eddl.cli.options import Commands, add_command, options_in_errors, remark, with_options
from eddl.errors import printable, require
from eddl.use.spreadsheet import as_cell

if TYPE_CHECKING:
    from eddl.use.classifier import Evaluation, Prediction


def add_commands(commands: Commands) -> None:
    predicting = add_command(
        commands, "predict", "give each entry's class and probabilities, or its value"
    )
    scoring = add_command(commands, "evaluate", "score a model on labelled entries")
    exporting = add_command(
        commands, "export", "write a model as ONNX, or its state dict as .safetensors"
    )
    for parser, run in ((predicting, predict), (scoring, evaluate), (exporting, export)):
        parser.add_argument("model", metavar="MODEL", help="a model.h5, or its run's folder")
        parser.add_argument("--module", help="for model=torch: the import path, which you trust")
        parser.set_defaults(run=run)
    for parser in (predicting, scoring):
        parser.add_argument("file", metavar="FILE", help="anything that eddl data inspect reads")
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.add_argument("--encoding", help="of a text file, such as shift_jis")
    predicting.add_argument("--out", metavar="FILE", help="write here, not to standard output")
    predicting.add_argument("--label", metavar="NUMBER", help="without a header: a column to skip")
    scoring.add_argument("--label", metavar="COLUMN", help="if not the one that it was trained on")
    exporting.add_argument("out", metavar="FILE", nargs="?", help="default: MODEL, as .onnx")


def predict(args: argparse.Namespace) -> None:
    from eddl.record.files import write_atomically
    from eddl.use.classifier import Classifier, misnaming

    if args.out:
        _require_writable(Path(args.out), args.file, _model_file(args))
    with options_in_errors():
        prediction = Classifier(args.model, args.module).predict(
            args.file, args.label, args.encoding
        )
    remark(prediction.notes)
    text = _as_json(prediction) if args.json else _as_csv(prediction)
    if args.out:
        write_atomically(Path(args.out), text.encode())
        kind = ("JSON", ".json") if args.json else ("CSV", ".csv")
        _warn(misnaming(Path(args.out), *kind, ".txt"))
    else:
        sys.stdout.write(text)


def evaluate(args: argparse.Namespace) -> None:
    from eddl.use.classifier import Classifier

    with options_in_errors():
        evaluation = Classifier(args.model, args.module).evaluate(
            args.file, args.label, args.encoding
        )
    if args.json:
        notes = list(map(with_options, evaluation.notes))
        print(json.dumps({**asdict(evaluation), "notes": notes}, indent=2))
    else:
        remark(evaluation.notes)
        print(printable(_as_text(evaluation)))


def export(args: argparse.Namespace) -> None:
    from eddl.use.classifier import Classifier, export_warning

    model = Classifier(args.model, args.module)
    out = Path(args.out) if args.out else _model_file(args).with_suffix(".onnx")
    _require_writable(out, _model_file(args))
    with warnings.catch_warnings(action="ignore"):
        model.export(out)
    _warn(export_warning(out))
    print(printable(f"Wrote {out}."))


def _warn(warning: str | None) -> None:
    if warning:
        print(printable(f"warning: {warning}"), file=sys.stderr)


def _model_file(args: argparse.Namespace) -> Path:
    path = Path(args.model)
    return path / "model.h5" if path.is_dir() else path


def _require_writable(out: Path, *inputs: str | Path) -> None:
    require(
        out.resolve() not in [Path(each).resolve() for each in inputs],
        f"{out} is an input, and would be overwritten. Name another file.",
    )
    require(
        out.parent.is_dir() and (out.is_file() or not out.exists()) and not out.is_symlink(),
        f"Cannot write {out}. Name a plain file, in a folder that exists.",
    )


def _as_csv(prediction: "Prediction") -> str:
    columns, text = prediction.columns(), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["entry", *map(_cell, columns)])
    for number, row in enumerate(zip(*columns.values(), strict=True), 1):
        writer.writerow([number, *map(_cell, row)])
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, str):
        return as_cell(value)
    return f"{value:.10g}" if isinstance(value, float) else f"{value:.6f}"  # a float32 probability


def _as_json(prediction: "Prediction") -> str:
    import numpy as np

    ids = next(iter(prediction.ids.values()), None)
    entries: list[dict[str, object]] = []
    for row, predicted in enumerate(prediction.predicted):
        entries.append({"entry": row + 1, **({"id": ids[row]} if ids else {})})
        entries[-1]["class" if prediction.classes else "value"] = predicted
        if prediction.classes:
            probabilities = np.moveaxis(prediction.probabilities[row], -1, 0).tolist()
            entries[-1]["probabilities"] = dict(zip(prediction.classes, probabilities, strict=True))
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n"


def _as_text(evaluation: "Evaluation") -> str:
    lines = [f"{'rows':<20}{evaluation.rows:,}"]
    form = ".2%" if evaluation.confusion else ".4g"
    lines += [f"{name:<20}{x:{form}}" for name, x in evaluation.metrics.items() if x is not None]
    if not evaluation.confusion:
        return "\n".join(lines)
    width = max(len("class"), *map(len, evaluation.confusion))
    lines += ["", f"{'class':<{width}}  {'rows':>9}  {'right':>7}  most often taken for"]
    for name, guesses in evaluation.confusion.items():
        rows, wrong = sum(guesses.values()), {k: n for k, n in guesses.items() if k != name}
        other = max(wrong, key=wrong.__getitem__, default="")
        mistake = f"  {other} ({wrong[other]:,})" if wrong else ""
        lines.append(f"{name:<{width}}  {rows:>9,}  {guesses.get(name, 0) / rows:>7.1%}{mistake}")
    return "\n".join(lines)
