"""Who may read and who may change."""

from __future__ import annotations

from ipaddress import ip_address

from aiohttp import web

from spanwatch.edges.web.problem import Problem
from spanwatch.edges.web.settings import WebSettings
from spanwatch.secrets import carries_token

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
# Not all of 127/8: a service mesh's sidecar passes remote callers on from 127.0.0.6.
_LOCAL_PEERS = ("127.0.0.1", "::1", "::ffff:127.0.0.1")


class Access:
    """The checks of a request's token and origin. Each raises a `Problem`."""

    def __init__(self, settings: WebSettings) -> None:
        self._change_token = settings.change_token()
        self._read_token = settings.read_token()
        self._on_loopback = is_loopback(settings.web_address.host)
        self._allowed_hosts = {_host_name(host) for host in settings.web_allowed_hosts}

    def check_token(self, request: web.Request) -> None:
        """Demands a token if reading is behind one. A browser gives it as the password of any user."""
        if self._read_token is None:
            return
        header = request.headers.get("Authorization", "")
        if not (carries_token(header, self._read_token) or carries_token(header, self._change_token)):
            raise Problem(
                401,
                "reading needs SPANWATCH_WEB_READ_TOKEN, as a bearer token or as the password of any user name",
                {"WWW-Authenticate": 'Basic realm="spanwatch", charset="UTF-8"'},
            )

    def check_read(self, request: web.Request) -> None:
        self.check_token(request)
        if self._read_token or not self._on_loopback or self._has_change_token(request):
            return
        # A site that points its own name at 127.0.0.1 (DNS rebinding) would count as the same origin.
        host = _host_name(request.host)
        if not (is_loopback(host) or _is_address(host) or host in self._allowed_hosts):
            raise Problem(403, f"this port is not known as {host!r}; add that name to SPANWATCH_WEB_ALLOWED_HOSTS")

    def check_change(self, request: web.Request) -> None:
        # No page of ours changes anything, so a change that any page sends is refused. Browsers mark them all.
        if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
            raise Problem(403, "a web page cannot change anything; use the command line or another HTTP client")
        if self._has_change_token(request):
            return
        if _is_local(request):
            self.check_token(request)
            return
        if self._change_token is None:
            raise Problem(403, "only a local caller can change anything until the daemon has a SPANWATCH_WEB_TOKEN")
        raise Problem(401, "a change needs SPANWATCH_WEB_TOKEN as a bearer token", {"WWW-Authenticate": "Bearer"})

    def _has_change_token(self, request: web.Request) -> bool:
        # A browser repeats Basic credentials by itself, so only a bearer token counts here.
        return carries_token(request.headers.get("Authorization", ""), self._change_token, allow_basic=False)


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if _is_address(host) else host == "localhost" or host.endswith(".localhost")


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _host_name(authority: str) -> str:
    name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_local(request: web.Request) -> bool:
    forwarded = any(name.lower().startswith(_PROXY_HEADERS) for name in request.headers)
    return request.remote in _LOCAL_PEERS and not forwarded and is_loopback(_host_name(request.headers.get("Host", "")))
