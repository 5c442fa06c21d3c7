"""The commands that serve over HTTP: `eddl manager` and `eddl watch`."""

import argparse
import os
import re
import sys
from pathlib import Path

from eddl.cli.options import Commands, add_command
from eddl.errors import printable, require, require_extra

# The manager sets these for each task. The others would shift the store's split or features.
_OWN_KEYS = (
    *("data", "data.name", "data.path", "data.first", "out", "resume"),
    *("data.label", "data.community", "data.even_odd", "cluster.timing_only", "dry_run"),
)


def add_commands(commands: Commands) -> None:
    _add_manager(commands)
    _add_watch(commands)


def _add_manager(commands: Commands) -> None:
    about = "collect entries over HTTP, train on them, and serve the model"
    parser = add_command(commands, "manager", about)
    parser.add_argument("settings", metavar="key=value", nargs="*", help="as for eddl-train")
    parser.add_argument("--folder", default="manager", help="for all it keeps (default: manager)")
    parser.add_argument(
        "--train-every", type=int, default=1000, metavar="N", help="new entries (default: 1000)"
    )
    _add_address(parser, 8470)
    parser.add_argument("--tls-cert", metavar="PEM", help="serve HTTPS with this certificate")
    parser.add_argument("--tls-key", metavar="PEM", help="its key, if that is another file")
    parser.set_defaults(run=manage)


def manage(args: argparse.Namespace) -> None:
    _require_web("eddl manager")
    from eddl.cli.compose import configure
    from eddl.data.store import contents_of
    from eddl.manager.folder import ManagerFolder
    from eddl.manager.routes import application
    from eddl.manager.trainer import Trainer
    from eddl.manager.uploads import MOST_BYTES
    from eddl.serving import Server

    require(args.train_every > 0, "--train-every must be 1 or more.")
    for setting in args.settings:
        key = setting.partition("=")[0].lstrip("+")
        require(key not in _OWN_KEYS, f"The manager decides {key} for each task. Leave it out.")
    path = Path(args.folder).expanduser().absolute()
    settings = ["data=file", f"data.path={path / 'entries.db'}", *args.settings]
    config = configure(settings)
    require(
        not config.data.is_regression, "The manager's store holds classes. Leave out data.task."
    )
    server = Server(args.host, args.port, args.tls_cert, args.tls_key)
    folder = ManagerFolder(path)
    token, entries = folder.token(), contents_of(folder.store).entries
    trainer = Trainer(folder, settings, config, args.train_every)
    if not (server.is_loopback or args.tls_cert):
        print(
            "warning: without --tls-cert, anyone on the network can read the token.",
            file=sys.stderr,
        )
    banner = (
        f"The manager is at {server.url}, with {entries:,} entries.\n"
        f"Its token is in {'EDDL_TOKEN' if 'EDDL_TOKEN' in os.environ else folder.token_file}. "
        f"An upload may have {MOST_BYTES / 1e6:g} MB."
    )
    server.run(application(folder, trainer, token, config.model.module), banner, trainer)


def _add_watch(commands: Commands) -> None:
    parser = add_command(commands, "watch", "show running or finished runs in a browser")
    parser.add_argument(
        "words",
        metavar="FOLDER | key=value",
        nargs="*",
        help="runs, or folders of runs (default: the newest in runs/), or with --demo, settings as "
        "for eddl-train",
    )
    parser.add_argument("--demo", action="store_true", help="run adaptive τ, steered from the page")
    parser.add_argument("--data", metavar="PATH", help="where the run's data is, if it has moved")
    _add_address(parser, 8471)
    parser.set_defaults(run=watch)


def watch(args: argparse.Namespace) -> None:
    _require_web("eddl watch")
    from eddl.serving import Server
    from eddl.watch.demo import Demo, demo_settings
    from eddl.watch.routes import application
    from eddl.watch.runs import Runs

    subject: Demo | Runs
    if args.demo:
        from eddl.cli.compose import configure

        require(not args.data, "The demo takes its data as eddl-train does: data=mnist data.path=…")
        settings = demo_settings(args.words)
        subject = Demo(settings, configure(settings))
    else:
        subject = Runs([*map(_folder, args.words)] or [_newest()], args.data)
    server = Server(args.host, args.port)
    banner = printable(f"Open {server.url} to watch {subject.title}. Ctrl-C stops.")
    server.run(application(subject, server), banner, subject)


def _folder(word: str) -> Path:
    """It may be that of a run which has yet to start."""
    from eddl.record.folder import RunFolder

    path = RunFolder(word).path
    if not path.exists():
        require(not re.match(r"[\w.]+=", word), f"{word} is no folder. Settings go with --demo.")
        print(
            printable(f"note: There is no folder {path} yet, so the page waits."), file=sys.stderr
        )
        return path
    require(path.is_dir(), f"{path} is a file. Name the folder that out= named.")
    is_starting = any((path / name).exists() for name in ("output.log", "cache"))
    is_run = RunFolder.all_in(path) or is_starting or not any(path.glob("[!.]*"))
    require(is_run, f"{path} is not a run's folder, and holds none.")
    return path


def _newest() -> Path:
    summaries = list(Path("runs").glob("*/summary.json"))
    require(summaries, "There is no run in runs/. Name a run's folder, or try --demo.")
    return max(summaries, key=lambda path: path.stat().st_mtime).parent


def _add_address(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=port, help="0 for any (default: %(default)s)")


def _require_web(command: str) -> None:
    for module in ("starlette", "uvicorn"):
        require_extra(module, "web", command)
