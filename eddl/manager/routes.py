"""The manager's HTTP interface."""

import asyncio
import hashlib
import hmac
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from eddl.data.store import Conflict, NoSuchBatch, batches_of, contents_of
from eddl.errors import BadInput, EddlError
from eddl.manager.home import Home
from eddl.manager.intake import MOST_BYTES, MOST_CELLS, Intake, TooLarge
from eddl.manager.trainer import Trainer
from eddl.record.model import SavedModel
from eddl.use.export import as_onnx

SILENCE_SECONDS = 30  # within an upload
MOST_NAME_CHARACTERS = 200
MOST_TASKS_SHOWN = 50
_STATUSES = {TooLarge: 413, Conflict: 409, NoSuchBatch: 404, BadInput: 400}


class Guard:
    """Nothing of a request is read before its token is."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        answer = self._app
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            message = "Send the manager's token, in the header Authorization: Bearer TOKEN."
            answer = JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)


def application(home: Home, trainer: Trainer, token: str, module: str | None) -> Starlette:
    intake = Intake(home.store)

    async def add_entries(request: Request) -> Response:
        device, key = request.query_params.get("device", ""), request.headers.get("idempotency-key")
        if unknown := {*request.query_params} - {"device", "label"}:
            raise BadInput(f"'{min(unknown)}' is not a parameter. There are device and label.")
        if max(len(device), len(key or "")) > MOST_NAME_CHARACTERS:
            raise BadInput(f"A device's name or a key may have {MOST_NAME_CHARACTERS} characters.")
        address = request.client.host if request.client else ""
        upload = await _body(request), request.query_params.get("label"), device, address, key
        receipt = await run_in_threadpool(intake.take, *upload)
        return JSONResponse(asdict(receipt), 200 if receipt.duplicate else 201)

    def list_batches(request: Request) -> Response:
        return JSONResponse({"batches": batches_of(home.store)})

    def withdraw(request: Request) -> Response:
        return JSONResponse(asdict(intake.withdraw(request.path_params["batch"])))

    def status(request: Request) -> Response:
        contents, served = home.refresh(), home.served
        return JSONResponse(
            {
                "entries": contents.entries,
                "new_entries": trainer.new_entries(contents.entries),
                "train_every": trainer.every,
                "classes": contents.schema.classes if contents.schema else [],
                "model": served and asdict(served),
                "tasks": [asdict(task) for task in home.tasks[-MOST_TASKS_SHOWN:]],
                "limits": {"upload_bytes": MOST_BYTES, "upload_cells": MOST_CELLS},
            }
        )

    def ask_for_task(request: Request) -> Response:
        if not contents_of(home.store).entries:
            raise BadInput("There are no entries to train on yet.")
        trainer.is_asked = True
        return JSONResponse({"queued": True}, 202)

    @lru_cache(maxsize=2)
    def packed(run: Path, is_onnx: bool) -> tuple[bytes, str]:
        try:
            saved = SavedModel.read(run)
            content = as_onnx(saved, saved.network(module)) if is_onnx else saved.path.read_bytes()
        except BadInput as error:  # not the client's
            raise EddlError(str(error)) from error
        return content, f'"{hashlib.sha256(content).hexdigest()}"'

    def model(request: Request) -> Response:
        home.refresh()
        if not (task := home.served):
            raise HTTPException(404, "No model has been trained yet. See /status.")
        is_onnx = request.url.path.endswith(".onnx")
        content, tag = packed(home.run_of(task), is_onnx)
        headers = {"ETag": tag, "EDDL-Task": str(task.number)}
        if request.headers.get("if-none-match") == tag:
            return Response(None, 304, headers)
        headers["Content-Disposition"] = f"attachment; filename=model.{'onnx' if is_onnx else 'h5'}"
        return Response(content, 200, headers, "application/octet-stream")

    routes = [
        Route("/entries", add_entries, methods=["POST"]),
        Route("/batches", list_batches),
        Route("/batches/{batch:int}", withdraw, methods=["DELETE"]),
        Route("/tasks", ask_for_task, methods=["POST"]),
        Route("/status", status),
        Route("/model", model),
        Route("/model.onnx", model),
    ]
    handlers = dict.fromkeys((EddlError, HTTPException, OSError), _refusal)
    return Starlette(
        routes=routes, middleware=[Middleware(Guard, token)], exception_handlers=handlers
    )


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise TooLarge
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as curl --data-binary does.")
    body, parts = bytearray(), aiter(request.stream())
    try:
        while part := await asyncio.wait_for(anext(parts, b""), SILENCE_SECONDS):
            body += part
            if len(body) > MOST_BYTES:
                raise TooLarge
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The upload broke off, and nothing was stored.") from error
    return bytes(body)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, _STATUSES.get(type(error), 503))
