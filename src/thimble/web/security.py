"""Middleware that rejects unknown hosts, cross-origin requests and oversized uploads."""

import re
import socket
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MAX_REQUEST_BYTES = 64 * 2**20  # maximum size of a request body
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class SecurityMiddleware:
    """Validate each request's headers, and add SECURITY_HEADERS to each response.

    Args:
        host: The address that the server binds. It is an allowed Host, as are the loopback names.
        is_loopback: If false, the machine's hostname and any IP address are also allowed.
    """

    def __init__(self, host: str, is_loopback: bool) -> None:
        # DNS rebinding points another site's hostname at this machine. IP addresses are immune.
        hosts = {"localhost", "127.0.0.1", "[::1]", host}
        if not is_loopback:
            hosts |= {socket.gethostname(), f"{socket.gethostname()}.local"}
        patterns = [*map(re.escape, hosts), *([] if is_loopback else [r"[\d.]+", r"\[[\da-f:]+\]"])]
        self.host_pattern = re.compile(rf"({'|'.join(patterns)})(:\d+)?", re.IGNORECASE)

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        error = self._find_request_error(request)  # (status code, message)
        response = (
            JSONResponse({"detail": error[1]}, error[0]) if error else await call_next(request)
        )
        response.headers.update(SECURITY_HEADERS)
        return response

    def _find_request_error(self, request: Request) -> tuple[int, str] | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self.host_pattern.fullmatch(host):
            return 403, f"Host {host!r} is not allowed; use the URL that `thimble serve` printed"
        is_cross_origin = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if origin not in (None, f"http://{host}") or (is_cross_origin and request.url.path != "/"):
            return 403, f"cross-origin requests are not allowed; the origin must be http://{host}"
        if "transfer-encoding" in request.headers:
            return 411, "Transfer-Encoding is not supported; send a Content-Length header"
        if (content_length := int(request.headers.get("content-length", 0))) > MAX_REQUEST_BYTES:
            return 413, (
                f"Content-Length is {content_length:,} bytes, over {MAX_REQUEST_BYTES >> 20} MiB; "
                "send fewer or smaller images"
            )
        return None
