"""Who may read and who may change."""

from __future__ import annotations

from contextlib import suppress
from ipaddress import ip_address

from aiohttp import BasicAuth, web

from spanwatch.edges.web.problem import Problem
from spanwatch.edges.web.settings import WebSettings
from spanwatch.secrets import carries_token

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
# Not all of 127/8: a service mesh's sidecar passes remote callers on from 127.0.0.6.
_LOCAL_PEERS = ("127.0.0.1", "::1", "::ffff:127.0.0.1")
_ASK_FOR_PASSWORD = {"WWW-Authenticate": 'Basic realm="spanwatch", charset="UTF-8"'}
_ONLY_LOCAL = "only a local caller can change anything until the daemon has a SPANWATCH_WEB_TOKEN"


class Access:
    """The checks of a request's token and origin. Each raises a `Problem`."""

    def __init__(self, settings: WebSettings, external_url: str | None = None) -> None:
        self._external_origin = _authority(external_url or "")
        self._change_token = settings.change_token()
        self._read_token = settings.read_token()
        self._on_loopback = is_loopback(settings.web_address.host)
        self._allowed_hosts = {host_name(host) for host in settings.web_allowed_hosts}

    def check_token(self, request: web.Request) -> None:
        """Demands a token if reading is behind one. A browser gives it as the password of any user."""
        if self._read_token is None:
            return
        header = request.headers.get("Authorization", "")
        if not (carries_token(header, self._read_token) or carries_token(header, self._change_token)):
            raise Problem(
                401,
                "reading needs SPANWATCH_WEB_READ_TOKEN, as a bearer token or as the password of any user name",
                _ASK_FOR_PASSWORD,
            )

    def check_read(self, request: web.Request) -> None:
        self.check_token(request)
        if self._read_token or not self._on_loopback or self._has_change_token(request):
            return
        # A site that points its own name at 127.0.0.1 (DNS rebinding) would count as the same origin.
        host = host_name(request.host)
        if not (is_loopback(host) or _is_address(host) or host in self._allowed_hosts):
            raise Problem(403, f"this port is not known as {host!r}; add that name to SPANWATCH_WEB_ALLOWED_HOSTS")

    def check_change(self, request: web.Request) -> None:
        # No page of ours calls the API, so a change that any page sends to it is refused. Browsers mark them all.
        if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
            raise Problem(403, "a web page cannot change anything through the API; use another HTTP client")
        if self._has_change_token(request):
            return
        if _is_local(request):
            self.check_token(request)
            return
        if self._change_token is None:
            raise Problem(403, _ONLY_LOCAL)
        raise Problem(401, "a change needs SPANWATCH_WEB_TOKEN as a bearer token", {"WWW-Authenticate": "Bearer"})

    def check_button(self, request: web.Request) -> None:
        """A browser may repeat a password by itself, so the form must come from one of our own pages."""
        if not self._is_from_own_page(request):
            raise Problem(403, "only spanwatch's own pages can press its buttons; other programs use the API")
        if carries_token(request.headers.get("Authorization", ""), self._change_token):
            return
        if _is_local(request):
            self.check_token(request)
            return
        if self._change_token is None:
            raise Problem(403, _ONLY_LOCAL)
        raise Problem(401, "a button needs SPANWATCH_WEB_TOKEN as the password, with your name", _ASK_FOR_PASSWORD)

    def offers_buttons(self, request: web.Request) -> bool:
        return self._change_token is not None or _is_local(request)

    def _is_from_own_page(self, request: web.Request) -> bool:
        if (site := request.headers.get("Sec-Fetch-Site")) is not None:
            return site == "same-origin"
        # Browsers send that header only over HTTPS and to loopback. No page can set any of the following.
        source = _authority(request.headers.get("Origin") or request.headers.get("Referer", ""))
        proxied = request.headers.get("X-Forwarded-Host", "").partition(",")[0].strip()
        return bool(source) and source in (request.host.lower(), proxied.lower(), self._external_origin)

    def _has_change_token(self, request: web.Request) -> bool:
        # A browser repeats Basic credentials by itself, so only a bearer token counts here.
        return carries_token(request.headers.get("Authorization", ""), self._change_token, allow_basic=False)


def caller_name(request: web.Request) -> str:
    """The best name for a caller who gives none. Tokens are shared, so no name is proven."""
    with suppress(ValueError):
        if login := BasicAuth.decode(request.headers.get("Authorization", ""), "utf-8").login.strip():
            return str(login)
    return "a local caller" if _is_local(request) else f"a caller at {request.remote}"


def _authority(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].lower()


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if _is_address(host) else host == "localhost" or host.endswith(".localhost")


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def host_name(authority: str) -> str:
    name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_local(request: web.Request) -> bool:
    forwarded = any(name.lower().startswith(_PROXY_HEADERS) for name in request.headers)
    return request.remote in _LOCAL_PEERS and not forwarded and is_loopback(host_name(request.headers.get("Host", "")))
