"""Runs the HTTP server: what it accepts, whom it answers, and how it starts and stops."""

import asyncio
import ipaddress
import json
import logging
import os
import re
import secrets
import signal
import socket
from collections.abc import Callable
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from hallu_jax import __version__
from hallu_jax.errors import HalluError
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import encoded, to_json
from hallu_jax.serving.batcher import Batcher, QueueFullError
from hallu_jax.serving.schema import EXAMPLE_ROW, MAX_ROWS, REQUEST_BODY, Refusal, Results

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "HALLU_JAX_TOKEN"
MAX_BODY_BYTES = 16_000_000
BODY_SECONDS = 30  # A client that stalls would otherwise hold up the shutdown for ever.

_LOOPBACK_ORIGIN = re.compile(r"https?://(localhost|127\.[\d.]+|\[::1\])(:\d+)?")
_REFUSALS = {
    400: "the body is not JSON",
    401: f"send the server's {TOKEN_VARIABLE} in the header 'Authorization: Bearer TOKEN'",
    403: "a server without a token does not answer web pages of other sites",
    408: f"the body did not arrive within {BODY_SECONDS} s",
    413: f"a request may have {MAX_BODY_BYTES:,} bytes and {MAX_ROWS:,} rows; send the rows in parts",
    422: 'the body must be {"rows": [...]}, with no other key',
    502: "the detector cannot work",
    503: "the queue is full; try again later",
}


def serve(load: Callable[[], Detector], *, host: str, port: int, threshold: float | None = None) -> None:
    """Serves the detector that `load` gives, until SIGTERM or Ctrl-C. Port 0 takes any free port."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token or _is_loopback(host)):
        raise HalluError(f"other machines may reach --host {host}, so set {TOKEN_VARIABLE} to a secret")
    # Bound first, so that a taken port is found out at once. It listens only when the model is warm.
    with _bound_socket(host, port) as listener:
        detector = load()
        logger.info("Warming up the model")
        detector.warm_up([EXAMPLE_ROW])
        batcher = Batcher(detector, detector.threshold if threshold is None else threshold)
        # An access log would hold whatever text a client puts in an address.
        server = uvicorn.Server(uvicorn.Config(_app(batcher, token), log_level="warning", access_log=False))
        # Once it has drained, uvicorn raises the signal again, which by default would kill the process.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen()
        logger.info(
            "Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
        )
        server.run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _bound_socket(host: str, port: int) -> socket.socket:
    # asyncio turns off Nagle's algorithm, which delays a reply by 40 ms, only if the protocol is named.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise HalluError(f"cannot serve on {host}, port {port}: {error}") from error
    return listener


def _app(batcher: Batcher, token: str) -> FastAPI:
    app = FastAPI(title="hallu-jax", summary="Find hallucinations in generated text.", version=__version__)
    bearer = HTTPBearer(auto_error=False, description=f"The server's {TOKEN_VARIABLE}, if it has one.")

    async def admit(
        request: Request, sent: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
    ) -> None:
        if token and not (sent and secrets.compare_digest(sent.credentials.encode(), encoded(token))):
            raise _refusal(401, headers={"WWW-Authenticate": "Bearer"})
        # Any page that is open in the user's browser can post to loopback.
        origin = request.headers.get("Origin")
        if not token and origin and not _LOOPBACK_ORIGIN.fullmatch(origin):
            raise _refusal(403)

    @app.post(
        "/check",
        dependencies=[Depends(admit)],
        response_model=Results,
        responses={status: {"model": Refusal, "description": why} for status, why in _REFUSALS.items()},
        openapi_extra={"requestBody": REQUEST_BODY},
    )
    async def check(request: Request) -> Response:
        """Scores each answer against its context. A bad row gets an error result, and costs no other."""
        body = await _body(request)
        try:
            results = await asyncio.wrap_future(batcher.submit(_rows(body), len(body)))
        except QueueFullError:
            raise _refusal(503, headers={"Retry-After": "1"}) from None
        except HalluError as error:
            raise _refusal(502, error) from None
        reply = to_json({"results": [result.to_dict() for result in results]})
        return Response(encoded(reply), media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is warm. Until then the server accepts no connection."""
        return {"status": "ok"}

    return app


async def _body(request: Request) -> bytearray:
    if int(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        raise _refusal(413)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:  # A chunked body declares no length.
                    raise _refusal(413)
    except (TimeoutError, ClientDisconnect):
        raise _refusal(408, headers={"Connection": "close"}) from None
    return body


def _rows(body: bytearray) -> list[Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise _refusal(400, error) from None
    if not (isinstance(document, dict) and list(document) == ["rows"] and isinstance(document["rows"], list)):
        raise _refusal(422)
    if len(document["rows"]) > MAX_ROWS:
        raise _refusal(413)
    return document["rows"]


def _refusal(status: int, cause: Exception | None = None, **options: Any) -> HTTPException:
    return HTTPException(status, f"{_REFUSALS[status]}: {cause}" if cause else _REFUSALS[status], **options)
