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
from eddl.manager.folder import ManagerFolder
from eddl.manager.trainer import Trainer
from eddl.manager.uploads import MOST_BYTES, MOST_CELLS, TooLarge, Uploads
from eddl.record.model import SavedModel
from eddl.use.export import as_onnx

SILENCE_SECONDS = 30  # within an upload
MOST_NAME_CHARACTERS = 200
MOST_TASKS_SHOWN = 50
_STATUSES = {TooLarge: 413, Conflict: 409, NoSuchBatch: 404, BadInput: 400}


class TokenGuard:
    """Middleware that checks a request's token before anything else of it is read."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        answer = self._app
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            message = "Send the manager's token, in the header Authorization: Bearer TOKEN."
            answer = JSONResponse({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)


def application(
    folder: ManagerFolder, trainer: Trainer, token: str, module: str | None
) -> Starlette:
    uploads = Uploads(folder.store)

    async def add_entries(request: Request) -> Response:
        device, key = request.query_params.get("device", ""), request.headers.get("idempotency-key")
        if unknown := {*request.query_params} - {"device", "label"}:
            raise BadInput(f"'{min(unknown)}' is not a parameter. There are device and label.")
        if max(len(device), len(key or "")) > MOST_NAME_CHARACTERS:
            raise BadInput(f"A device's name or a key may have {MOST_NAME_CHARACTERS} characters.")
        address = request.client.host if request.client else ""
        body, label = await _body(request), request.query_params.get("label")
        receipt = await run_in_threadpool(uploads.take, body, label, device, address, key)
        return JSONResponse(asdict(receipt), 200 if receipt.duplicate else 201)

    def list_batches(request: Request) -> Response:
        return JSONResponse({"batches": batches_of(folder.store)})

    def withdraw(request: Request) -> Response:
        return JSONResponse(asdict(uploads.withdraw(request.path_params["batch"])))

    def status(request: Request) -> Response:
        contents, served = folder.refresh(), folder.served
        return JSONResponse(
            {
                "entries": contents.entries,
                "new_entries": trainer.new_entries(contents.entries),
                "train_every": trainer.every,
                "classes": contents.schema.classes if contents.schema else [],
                "model": served and asdict(served),
                "tasks": [asdict(task) for task in folder.tasks[-MOST_TASKS_SHOWN:]],
                "limits": {"upload_bytes": MOST_BYTES, "upload_cells": MOST_CELLS},
            }
        )

    def ask_for_task(request: Request) -> Response:
        if not contents_of(folder.store).entries:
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
        folder.refresh()
        if not (task := folder.served):
            raise HTTPException(404, "No model has been trained yet. See /status.")
        is_onnx = request.url.path.endswith(".onnx")
        content, tag = packed(folder.run_of(task), is_onnx)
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
        routes=routes, middleware=[Middleware(TokenGuard, token)], exception_handlers=handlers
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
