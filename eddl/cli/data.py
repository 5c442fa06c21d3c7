"""`eddl data`: look at a data set before training on it."""

import argparse
import json
import re
from typing import Any

from eddl.errors import BadInput

_SETTING = re.compile(r"\bdata\.(label|columns|drop)\b(=?)")


def add_commands(subparsers: "argparse._SubParsersAction[Any]") -> None:
    data = subparsers.add_parser("data", help="look at a data set")
    commands = data.add_subparsers(required=True, metavar="COMMAND")
    about = "show the rows, features and classes that training would read"
    parser = commands.add_parser("inspect", help=about, description=f"{about.capitalize()}.")
    parser.add_argument("file", metavar="FILE", help="a table, IDX files or CIFAR-10")
    parser.add_argument("--label", metavar="COLUMN", help="the column that holds the classes")
    parser.add_argument("--columns", help="the only feature columns to use: a,b,first..last")
    parser.add_argument("--drop", metavar="COLUMNS", help="columns to leave out")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=inspect)


def inspect(args: argparse.Namespace) -> None:
    import numpy as np

    from eddl.data import DataSettings
    from eddl.data.load import load_source

    try:
        source = load_source(
            DataSettings("file", args.file, args.label, columns=args.columns, drop=args.drop)
        )
    except BadInput as error:
        raise BadInput(_with_options(str(error))) from error
    schema = source.schema
    labels = np.concatenate([part.labels for part in (source.entries, source.test) if part])
    counts = np.bincount(labels, minlength=len(schema.classes)).tolist()
    report = {
        "rows": len(labels),
        "features": int(np.prod(schema.shape)),
        "shape": schema.shape,
        "label": schema.label,
        "classes": dict(zip(schema.classes, counts, strict=True)),
        "benign": None if schema.benign is None else schema.classes[schema.benign],
        "notes": [_with_options(note) for note in source.notes],
    }
    print(json.dumps(report, indent=2) if args.json else _as_text(report))


def _as_text(report: dict[str, Any]) -> str:
    image = f" ({' x '.join(map(str, report['shape']))})" if len(report["shape"]) > 1 else ""
    width = max(map(len, report["classes"]))
    lines = [
        f"rows      {report['rows']:,}",
        f"features  {report['features']:,}{image}",
        f"label     {report['label']}",
        f"classes   {len(report['classes']):,}",
    ]
    for name, count in report["classes"].items():
        mark = "  (benign)" if name == report["benign"] else ""
        lines.append(f"  {name:<{width}}  {count:>9,}  {count / report['rows']:>6.1%}{mark}")
    return "\n".join(lines + [f"note: {note}" for note in report["notes"]])


def _with_options(message: str) -> str:
    """The readers name settings as eddl-train takes them, but here they are options."""
    return _SETTING.sub(lambda match: f"--{match[1]}{' ' if match[2] else ''}", message)
