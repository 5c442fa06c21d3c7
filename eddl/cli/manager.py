"""`eddl manager`: collect entries over HTTP, have them trained, and serve the model."""

import argparse
import os
import sys
from pathlib import Path

from eddl.cli.options import Commands, add_address, add_command
from eddl.errors import require, require_extra

# The manager sets these for each task. The others would shift the store's split or features.
_OWN_KEYS = (
    *("data", "data.name", "data.path", "data.first", "out", "resume"),
    *("data.label", "data.community", "data.even_odd", "cluster.timing_only", "dry_run"),
)


def add_commands(commands: Commands) -> None:
    about = "collect entries over HTTP, train on them, and serve the model"
    parser = add_command(commands, "manager", about)
    parser.add_argument("settings", metavar="key=value", nargs="*", help="as for eddl-train")
    parser.add_argument("--folder", default="manager", help="for all it keeps (default: manager)")
    parser.add_argument(
        "--train-every", type=int, default=1000, metavar="N", help="new entries (default: 1000)"
    )
    add_address(parser, 8470)
    parser.add_argument("--tls-cert", metavar="PEM", help="serve HTTPS with this certificate")
    parser.add_argument("--tls-key", metavar="PEM", help="its key, if that is another file")
    parser.set_defaults(run=manage)


def manage(args: argparse.Namespace) -> None:
    for module in ("starlette", "uvicorn"):
        require_extra(module, "web", "eddl manager")
    from eddl.cli.compose import configure
    from eddl.data.store import contents_of
    from eddl.manager.home import Home
    from eddl.manager.intake import MOST_BYTES
    from eddl.manager.routes import application
    from eddl.manager.trainer import Trainer
    from eddl.serving.server import Address, Server

    require(args.train_every > 0, "--train-every must be 1 or more.")
    for setting in args.settings:
        key = setting.partition("=")[0].lstrip("+")
        require(key not in _OWN_KEYS, f"The manager decides {key} for each task. Leave it out.")
    folder = Path(args.folder).expanduser().absolute()
    settings = ["data=file", f"data.path={folder / 'entries.db'}", *args.settings]
    config = configure(settings)
    server = Server(Address(args.host, args.port, args.tls_cert, args.tls_key))
    home = Home(folder)
    token, entries = home.token(), contents_of(home.store).entries
    trainer = Trainer(home, settings, config, args.train_every)
    if not (server.address.is_loopback or args.tls_cert):
        print(
            "warning: without --tls-cert, anyone on the network can read the token.",
            file=sys.stderr,
        )
    print(
        f"The manager is at {server.url}, with {entries:,} entries.\n"
        f"Its token is in {'EDDL_TOKEN' if 'EDDL_TOKEN' in os.environ else home.token_file}. "
        f"An upload may have {MOST_BYTES / 1e6:g} MB.",
        flush=True,
    )
    trainer.start()
    try:
        server.run(application(home, trainer, token, config.model.module))
    finally:
        trainer.stop()
