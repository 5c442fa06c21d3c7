"""`eddl data`: look at a data set, and add it to an entry store."""

import argparse
import json
import os.path
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eddl.cli.options import Commands, add_command, remark, with_options
from eddl.errors import BadInput, printable, require

if TYPE_CHECKING:
    from eddl.data.purpose import Purpose
    from eddl.data.source import Source

_FORMATS = "CSV, ARFF, libsvm, JSON lines, NPZ, HDF5, APKs, IDX, CIFAR-10 or an entry store"


def add_commands(subparsers: Commands) -> None:
    data = subparsers.add_parser("data", help="look at a data set, or store it")
    commands = data.add_subparsers(required=True, metavar="COMMAND")
    about = "show the rows, features and classes that training would read"
    looking = add_command(commands, "inspect", about)
    looking.add_argument("file", metavar="FILE", help=_FORMATS)
    looking.add_argument("--no-label", action="store_true", help="no column is the label")
    looking.set_defaults(run=inspect)
    adding = add_command(commands, "import", "add files to an entry store: all of them or none")
    adding.add_argument("files", metavar="FILE", nargs="+", help=_FORMATS)
    adding.add_argument("--store", default="entries.db", help="its file (default: %(default)s)")
    adding.add_argument("--class", dest="all_of", metavar="NAME", help="every entry's class")
    adding.add_argument("--origin", help="where the entries came from (default: the file's path)")
    adding.set_defaults(run=store)
    for parser in (looking, adding):
        parser.add_argument("--label", metavar="COLUMN", help="the column that holds the classes")
        parser.add_argument("--columns", help="the only features to use: a,b,first..last,READ_*")
        parser.add_argument("--drop", metavar="COLUMNS", help="columns to leave out")
        parser.add_argument("--json", action="store_true", help="print JSON")


def inspect(args: argparse.Namespace) -> None:
    import numpy as np

    from eddl.data.load import find_benign
    from eddl.data.purpose import Purpose
    from eddl.data.store import is_store, origins_of

    require(not (args.no_label and args.label), "Give --label or --no-label, not both.")
    path = _path(args.file)
    source = _read(path, args, Purpose("unused" if args.no_label else "optional", is_store(path)))
    schema = source.schema
    labels = np.concatenate([part.labels for part in (source.entries, source.test) if part])
    counts = np.bincount(labels, minlength=len(schema.classes)).tolist()
    benign = find_benign(schema.classes, None)
    alone = ["There is only one class, which is too few to train on."] * (len(schema.classes) == 1)
    report = {
        "rows": len(labels),
        "features": int(np.prod(schema.shape)),
        "shape": schema.shape,
        "label": schema.label or None,
        "classes": dict(zip(schema.classes, counts, strict=False)),
        "benign": None if benign is None else schema.classes[benign],
        "notes": [with_options(note) for note in (*source.notes, *alone)],
        **({"origins": origins_of(path)} if is_store(path) else {}),
    }
    print(json.dumps(report, indent=2) if args.json else printable(_as_text(report)))


def store(args: argparse.Namespace) -> None:
    from eddl.data.store import Batch, add_batches, contents_of
    from eddl.data.table.cells import tidy
    from eddl.data.table.labels import is_unlabelled

    require(args.all_of is None or not is_unlabelled(args.all_of), "--class needs a class's name.")
    require(not (args.all_of and args.label), "Give --label or --class, not both.")
    target = _path(args.store)
    contents, batches = contents_of(target), list[Batch]()
    purpose = replace(contents.purpose(), label="unused" if args.all_of else "needed")
    for path in map(_path, args.files):
        require(path.resolve() != target.resolve(), f"{path} is the store itself.")
        source = _read(path, args, purpose)
        if args.all_of:
            schema = replace(source.schema, label="label", classes=(tidy(args.all_of),))
            source = replace(source, schema=schema)
        if not (contents.entries or batches or source.sparse):  # its columns become the store's
            purpose = replace(purpose, like=source.schema)
        origin = printable(args.origin or str(path.absolute()))
        # Two apps may well ask for the same permissions, and two campuses have the same apps.
        is_own = args.origin or path.suffix.lower() == ".apk"
        batches.append(Batch(source, origin, scope=origin if is_own else ""))
    receipts = add_batches(target, batches)
    reports = [
        {"file": file, **asdict(receipt), "notes": list(map(with_options, batch.source.notes))}
        for file, batch, receipt in zip(args.files, batches, receipts, strict=True)
    ]
    if args.json:
        print(json.dumps({"entries": receipts[-1].total, "files": reports}, indent=2))
        return
    for file, batch, receipt in zip(args.files, batches, receipts, strict=True):
        remark(batch.source.notes)
        outcome = "were there already" if receipt.duplicate else "added"
        print(printable(f"{file}: {receipt.entries:,} entries {outcome}"))
    print(printable(f"{target} holds {receipts[-1].total:,} entries."))


def _path(given: str) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (leaves a name such as ~draft.csv alone)


def _read(path: Path, args: argparse.Namespace, purpose: "Purpose") -> "Source":
    from eddl.data import DataSettings
    from eddl.data.formats import read_for

    try:
        settings = DataSettings("file", str(path), args.label, columns=args.columns, drop=args.drop)
        return read_for(purpose, path, settings)
    except BadInput as error:
        raise BadInput(with_options(str(error))) from error


def _as_text(report: dict[str, Any]) -> str:
    image = f" ({' x '.join(map(str, report['shape']))})" if len(report["shape"]) > 1 else ""
    width = max(map(len, report["classes"]), default=0)
    lines = [
        f"rows      {report['rows']:,}",
        f"features  {report['features']:,}{image}",
        f"label     {report['label'] or 'none'}",
        f"classes   {len(report['classes']):,}",
    ]
    for name, count in report["classes"].items():
        mark = "  (benign)" if name == report["benign"] else ""
        lines.append(f"  {name:<{width}}  {count:>9,}  {count / report['rows']:>6.1%}{mark}")
    if origins := report.get("origins"):
        lines.append(f"origins   {len(origins):,}")
        lines += [f"  {each['entries']:>9,}  {each['last']}  {each['origin']}" for each in origins]
    return "\n".join(lines + [f"note: {note}" for note in report["notes"]])
