"""How a command reaches one of a daemon's ports."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, OpenerDirector, ProxyHandler, build_opener

from spanwatch.errors import UserError
from spanwatch.settings import HostPort


class _NoRedirects(HTTPRedirectHandler):
    """Following a redirect would hand the token to whoever it names, and turn a POST into a GET."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def reachable(listening: HostPort) -> HostPort:
    """A port that listens on every interface is called on loopback."""
    return HostPort({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listening.host, listening.host), listening.port)


def base_url(address: str, what: str, usual_port: int) -> str:
    """The error does not repeat the address, which may hold a password."""
    url = (address if "://" in address else f"http://{address}").rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        usable = False
    if not usable:
        raise UserError(f"{what} is not usable; write it like http://127.0.0.1:{usual_port}")
    return url


def opener_for(url: str) -> OpenerDirector:
    # A proxy meant for the internet cannot reach this machine's loopback, and would make a local caller remote.
    direct = urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    return build_opener(_NoRedirects(), ProxyHandler({} if direct else None))
