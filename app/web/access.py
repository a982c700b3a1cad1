"""Access control: by API key if the server has keys, and otherwise for localhost only."""

import hashlib
import hmac
import ipaddress
import re

from fastapi import Response
from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from app.settings import ServerSettings
from app.web.problems import problem

# These hold no data: the dashboard and /docs ask for the key themselves.
_PUBLIC = re.compile(r"/|/healthz|/docs|/openapi\.json|/static/.*")
_CLIENT = re.compile(r"/v1/sessions/[^/]+/(next|batch|observations)|/ofrep/v1/evaluate/flags.*")
_HOST = re.compile(r"(?:\[(?P<bracketed>[^]]+)]|(?P<plain>[^:]+))(?::\d+)?")

Headers = dict[bytes, bytes]


def is_loopback(host: str) -> bool:
    """Return whether a host is `localhost` or a loopback address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessControl:
    """ASGI middleware that refuses the requests that their sender may not make.

    With keys, the admin key may do anything, and the client key may only ask for arms and send
    observations. Without keys, a request must be addressed to localhost, and must not come from
    another site's page.
    """

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._admin = _digest_of(settings.admin_key)
        self._client = _digest_of(settings.client_key)
        self._check = self._check_key if settings.has_keys else self._check_origin
        self._last_good_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._check(scope, dict(scope["headers"])) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _check_key(self, scope: Scope, headers: Headers) -> Response | None:
        if _is_public(scope):
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = token if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        # Digests have one length, so that the comparison does not give away the key's.
        offered = hashlib.sha256(key.strip()).digest()
        is_admin = hmac.compare_digest(offered, self._admin)
        is_client = hmac.compare_digest(offered, self._client)
        if is_admin:
            return None
        if not is_client:
            detail = "Send a valid key as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        if scope["method"] == "POST" and _CLIENT.fullmatch(scope["path"]):
            return None
        return problem(403, "The client key may only ask for arms and send observations.")

    def _check_origin(self, scope: Scope, headers: Headers) -> Response | None:
        host = headers.get(b"host", b"")
        if host != self._last_good_host:
            if not _names_loopback(host):
                return problem(
                    403, "Host: without NEXTARM_ADMIN_KEY, the server answers only to localhost."
                )
            self._last_good_host = host
        # A proxy may change the scheme and the Host, but only the browser sets Sec-Fetch-Site.
        site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin")
        if site == b"same-origin":
            foreign = origin is not None and not _names_loopback(origin.partition(b"://")[2])
        else:
            own_origins = None, b"http://" + host, b"https://" + host
            foreign = site not in (None, b"none") or origin not in own_origins
        follows_link = headers.get(b"sec-fetch-dest") == b"document" and _is_public(scope)
        if foreign and not follows_link:
            return problem(403, "Origin: requests from another site's pages are refused.")
        return None


def _names_loopback(authority: bytes) -> bool:
    parts = _HOST.fullmatch(authority.decode("latin-1"))
    return bool(parts and is_loopback(parts["bracketed"] or parts["plain"]))


def _is_public(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD") and bool(_PUBLIC.fullmatch(scope["path"]))


def _digest_of(key: SecretStr | None) -> bytes:
    """Return a key's SHA-256 digest; or if there is no key, empty bytes, which match no digest."""
    secret = key.get_secret_value().strip() if key else ""
    return hashlib.sha256(secret.encode()).digest() if secret else b""
