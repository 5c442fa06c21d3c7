"""`eddl watch`: a live page for a run."""

import argparse
from pathlib import Path

from eddl.cli.options import Commands, add_address, add_command
from eddl.errors import printable, require, require_extra


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "watch", "show a running or finished run in a browser")
    parser.add_argument(
        "words",
        metavar="FOLDER | key=value",
        nargs="*",
        help="the run (default: the newest in runs/), or with --demo, settings as for eddl-train",
    )
    parser.add_argument("--demo", action="store_true", help="run adaptive τ, steered from the page")
    parser.add_argument("--data", metavar="PATH", help="where the run's data is, if it has moved")
    add_address(parser, 8471)
    parser.set_defaults(run=watch)


def watch(args: argparse.Namespace) -> None:
    for module in ("starlette", "uvicorn"):
        require_extra(module, "web", "eddl watch")
    from eddl.serving.server import Address, Server
    from eddl.watch.demo import Demo, demo_settings
    from eddl.watch.routes import application
    from eddl.watch.view import View

    subject: Demo | View
    if args.demo:
        from eddl.cli.compose import configure

        require(not args.data, "The demo takes its data as eddl-train does: data=mnist data.path=…")
        settings = demo_settings(args.words)
        subject = Demo(settings, configure(settings))
    else:
        require(len(args.words) < 2, "Name one run's folder. Settings go with --demo.")
        subject = View(_folder(args.words), args.data)
    server = Server(Address(args.host, args.port))
    print(printable(f"Open {server.url} to watch {subject.title}. Ctrl-C stops."), flush=True)
    with subject:
        server.run(application(subject, server.address))


def _folder(words: list[str]) -> Path:
    if words:
        path = Path(words[0])
        require(path.is_dir(), f"There is no folder {path}. Name the one that out= named.")
        is_run = (path / "summary.json").exists() or not any(path.glob("[!.]*"))
        require(is_run or (path / "output.log").exists(), f"{path} is not a run's folder.")
        return path
    summaries = list(Path("runs").glob("*/summary.json"))
    require(summaries, "There is no run in runs/. Name a run's folder, or try --demo.")
    return max(summaries, key=lambda path: path.stat().st_mtime).parent
