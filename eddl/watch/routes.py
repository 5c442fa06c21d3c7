"""The page's files, and the state that it polls."""

import json
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from eddl.errors import BadInput, explain, require
from eddl.serving import Server
from eddl.watch.demo import Demo
from eddl.watch.runs import Runs

PAGE = Path(__file__).parent / "page"
POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
MOST_CHOICE_BYTES = 1000


def application(subject: Runs | Demo, server: Server) -> Starlette:
    def page(request: Request) -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": POLICY})

    def state(request: Request) -> Response:
        try:
            asked = request.query_params
            until = min(1.0, max(0.0, float(asked.get("until", 1))))
            shown = subject.state(until, asked.get("samples") != "0", asked.get("run", ""))
            return JSONResponse(shown, headers={"Cache-Control": "no-store"})
        except Exception as error:
            return JSONResponse({"error": str(explain(error, option="--traceback"))}, 503)

    async def choose(request: Request) -> Response:
        try:
            # Another site's page cannot send this type without asking first.
            require(request.headers.get("content-type") == "application/json", "Send JSON.")
            size = int(request.headers.get("content-length", MOST_CHOICE_BYTES))
            require(size < MOST_CHOICE_BYTES, f"Send under {MOST_CHOICE_BYTES:,} bytes.")
            assert isinstance(subject, Demo)
            subject.choose(json.loads(await request.body()))
        except (BadInput, ValueError, RecursionError) as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse({}, 202)

    routes = [
        Route("/", page),
        Route("/state", state),
        Mount("/page", StaticFiles(directory=PAGE)),
    ]
    if isinstance(subject, Demo):
        routes.append(Route("/demo", choose, methods=["POST"]))
    # Or a site could point its own name at this machine, and read the page.
    is_guarded = server.is_loopback and ":" not in server.host
    hosts = ["localhost", server.host] if is_guarded else ["*"]
    return Starlette(routes=routes, middleware=[Middleware(TrustedHostMiddleware, hosts)])
