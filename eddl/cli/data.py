"""`eddl data`: look at a data set, and keep an entry store."""

import argparse
import json
import os.path
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eddl.cli.options import Commands, add_command, options_in_errors, remark, with_options
from eddl.errors import printable, require

if TYPE_CHECKING:
    from eddl.data import DataSettings

_FORMATS = "a table, arrays, images, APKs or an entry store: docs/data.md lists the formats"


def add_commands(subparsers: Commands) -> None:
    data = subparsers.add_parser("data", help="look at a data set, or store it")
    commands = data.add_subparsers(required=True, metavar="COMMAND")
    about = "show the rows, features and classes that training would read"
    looking = add_command(commands, "inspect", about)
    looking.add_argument("file", metavar="FILE", help=_FORMATS)
    looking.add_argument("--no-label", action="store_true", help="no column is the label")
    looking.add_argument("--task", choices=("classification", "regression"))
    looking.set_defaults(run=inspect)
    adding = add_command(commands, "import", "add files to an entry store: all of them or none")
    adding.add_argument("files", metavar="FILE", nargs="+", help=_FORMATS)
    adding.add_argument("--class", dest="all_of", metavar="NAME", help="every entry's class")
    adding.add_argument("--origin", help="where the entries came from (default: the file's path)")
    adding.set_defaults(run=store, task=None)
    listing = add_command(commands, "batches", "list an entry store's batches")
    listing.set_defaults(run=list_batches)
    removing = add_command(commands, "withdraw", "take batches out of an entry store, for good")
    removing.add_argument("batches", metavar="BATCH", type=int, nargs="+", help="its number")
    removing.set_defaults(run=withdraw)
    for parser in (adding, listing, removing):
        parser.add_argument("--store", default="entries.db", help="its file (default: %(default)s)")
    for parser in (looking, adding):
        parser.add_argument("--label", metavar="COLUMN", help="the column that holds the classes")
        parser.add_argument("--columns", help="the only features to use: a,b,first..last,READ_*")
        parser.add_argument("--drop", metavar="COLUMNS", help="columns to leave out")
        parser.add_argument(
            "--categorical", metavar="COLUMNS", help="those whose numbers are codes"
        )
        parser.add_argument("--encoding", help="of a text file, such as shift_jis")
    for parser in (looking, adding, listing, removing):
        parser.add_argument("--json", action="store_true", help="print JSON")


def inspect(args: argparse.Namespace) -> None:
    import numpy as np

    from eddl.data.formats import read_for
    from eddl.data.load import find_benign
    from eddl.data.source import Purpose
    from eddl.data.store import is_store, origins_of

    require(not (args.no_label and args.label), "Give --label or --no-label, not both.")
    require(args.file, "FILE is empty. Name one.")
    path = _path(args.file)
    purpose = Purpose("unused" if args.no_label else "optional", partial=is_store(path))
    with options_in_errors():
        source = read_for(purpose, path, _settings(args))
    schema = source.schema
    labels = np.concatenate([part.labels for part in (source.entries, source.test) if part])
    counts = np.bincount(labels, minlength=len(schema.classes)).tolist() if schema.classes else []
    benign = find_benign(schema.classes, None)
    alone = ["There is only one class, which is too few to train on."] * (len(schema.classes) == 1)
    report = {
        "rows": len(labels),
        "features": int(np.prod(schema.shape)),
        "shape": schema.shape,
        "label": schema.label or None,
        "classes": dict(zip(schema.classes, counts, strict=False)),
        "benign": None if benign is None else schema.classes[benign],
        "categorical": schema.categorical,
        **(
            {"range": [labels.min(), labels.max()]} if schema.is_regression and schema.label else {}
        ),
        "notes": [with_options(note) for note in (*source.notes, *alone)],
        "warnings": [with_options(warning) for warning in source.warnings],
        **({"origins": origins_of(path)} if is_store(path) else {}),
    }
    print(json.dumps(report, indent=2) if args.json else printable(_as_text(report)))


def store(args: argparse.Namespace) -> None:
    from eddl.data.store.importing import import_files
    from eddl.data.table.names import is_unlabelled

    require(args.all_of is None or not is_unlabelled(args.all_of), "--class needs a class's name.")
    require(not (args.all_of and args.label), "Give --label or --class, not both.")
    target, paths = _path(args.store), list(map(_path, args.files))
    with options_in_errors():
        reports = import_files(target, paths, _settings(args), args.all_of, args.origin)
    total = reports[-1].total
    if args.json:
        files = [{**asdict(each), "notes": list(map(with_options, each.notes))} for each in reports]
        print(json.dumps({"entries": total, "files": files}, indent=2))
        return
    for each in reports:
        remark(each.notes)
        parts = [(each.added, "added"), (each.repeated, "were there already")]
        outcome = ", ".join(f"{count:,} entries {what}" for count, what in parts if count)
        print(printable(f"{each.file}: {outcome}"))
    print(printable(f"{target} holds {total:,} entries."))


def list_batches(args: argparse.Namespace) -> None:
    from eddl.data.store import batches_of

    batches = batches_of(_existing_store(args))
    if args.json:
        print(json.dumps({"batches": batches}, indent=2))
        return
    print(f"{'batch':>7}  {'entries':>9}  {'added':<25}  origin")
    for each in batches:
        lines = [f"{each['batch']:>7}  {each['entries']:>9,}  {each['added_at']}  {each['origin']}"]
        lines += [f"{'':>20}note: {with_options(note)}" for note in each["notes"]]
        print(*(printable(line.replace("\n", " ")) for line in lines), sep="\n")


def withdraw(args: argparse.Namespace) -> None:
    from eddl.data.store import withdraw_batches

    target = _existing_store(args)
    done = withdraw_batches(target, args.batches)
    text = f"Withdrew {done.entries:,} entries. {target} holds {done.total:,}."
    print(json.dumps(asdict(done), indent=2) if args.json else printable(text))


def _existing_store(args: argparse.Namespace) -> Path:
    path = _path(args.store)
    require(path.is_file(), f"There is no store at {path}. Name one with --store FILE.")
    return path


def _path(given: str) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (leaves a name such as ~draft.csv alone)


def _settings(args: argparse.Namespace) -> "DataSettings":
    from eddl.data import DataSettings

    keys = ("label", "columns", "drop", "categorical", "encoding", "task")
    return DataSettings(
        "file", "-", **{key: v for key in keys if (v := getattr(args, key)) is not None}
    )


def _as_text(report: dict[str, Any]) -> str:
    image = f" ({' x '.join(map(str, report['shape']))})" if len(report["shape"]) > 1 else ""
    width = max(map(len, report["classes"]), default=0)
    lines = [
        f"rows      {report['rows']:,}",
        f"features  {report['features']:,}{image}",
        f"label     {report['label'] or 'none'}",
        "range     {:.6g} to {:.6g}".format(*report["range"])
        if "range" in report
        else f"classes   {len(report['classes']):,}",
    ]
    for name, count in report["classes"].items():
        mark = "  (benign)" if name == report["benign"] else ""
        lines.append(f"  {name:<{width}}  {count:>9,}  {count / report['rows']:>6.1%}{mark}")
    if origins := report.get("origins"):
        lines.append(f"origins   {len(origins):,}")
        lines += [f"  {each['entries']:>9,}  {each['last']}  {each['origin']}" for each in origins]
    lines += [f"{kind}: {text}" for kind in ("note", "warning") for text in report[f"{kind}s"]]
    return "\n".join(lines)
