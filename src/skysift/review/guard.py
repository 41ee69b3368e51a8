"""Keeping other web sites away from the review: any page in the browser can address loopback."""

import re
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

# With any port, so that it works through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_LARGEST_BODY = 8 << 20
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' https://tile.openstreetmap.org; "
        "frame-ancestors 'none'; base-uri 'none'; form-action 'none'; object-src 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Flights are private, and the browser's cache is on disk.
}


async def guard(request: Request, forward: Callable[[Request], Awaitable[Response]]) -> Response:
    refusal = _refusal(request)
    response = (
        JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else await forward(request)
    )
    response.headers.update(_HEADERS)
    return response


def _refusal(request: Request) -> tuple[int, str] | None:
    headers = request.headers
    host = headers.get("host", "")
    if not _OWN_HOST.fullmatch(host):
        return 403, "the review answers only to 127.0.0.1 and localhost"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    link = headers.get("sec-fetch-mode") == "navigate" and request.scope["path"] == "/"
    if headers.get("origin", f"http://{host}") != f"http://{host}" or (foreign and not link):
        return 403, "the review answers only to its own page"
    if request.method == "POST":
        if headers.get("content-type", "").partition(";")[0].strip() != "application/json":
            return 415, "the body must be application/json"
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _LARGEST_BODY:
            return 413, f"the body must state its length, of at most {_LARGEST_BODY >> 20} MB"
    return None
