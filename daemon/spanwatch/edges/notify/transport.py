"""Post to a receiver, and say whether a failure is worth another try."""

from __future__ import annotations

import asyncio
import ipaddress
import math
import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

MAX_RETRY_AFTER = 3600.0
# Slack names the cause in a token. Any other body is left out, since it may echo the request.
_CAUSE = re.compile(rb"[a-z]{2,12}(_[a-z]{2,12}){1,4}")

Result = TypeVar("Result")


class DeliveryError(Exception):
    """A failed delivery. Its message is safe to log: it holds no URL, credential or free text of the receiver's."""

    def __init__(self, reason: str, *, retry: bool, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry = retry
        self.status = status
        self.retry_after = retry_after


class Transport:
    """An HTTP session. Each receiver has its own, so that none can use up another's connections."""

    def __init__(self, timeout: float, on_member_failure: Callable[[str], None]) -> None:
        self.timeout = timeout
        self.on_member_failure = on_member_failure
        """Called when one member of a cluster fails, which need not fail the delivery."""
        self._background: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self.timeout),
            headers={"Content-Type": "application/json", "User-Agent": "spanwatch"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._session.close()

    def spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Start a request that may outlast the delivery that started it."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def settle(self) -> None:
        while self._background:
            await asyncio.wait(self._background)

    async def addresses(self, host: str) -> list[str]:
        try:
            async with asyncio.timeout(self.timeout):
                found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            raise DeliveryError("the host name does not resolve", retry=True) from None
        return sorted({str(address[0]) for *_, address in found})

    async def get(self, url: str, headers: Mapping[str, str]) -> bytes | None:
        """The body of a successful answer, if one comes."""
        with suppress(TimeoutError, aiohttp.ClientError, OSError, ValueError):
            async with self._session.get(url, headers=headers, allow_redirects=False, proxy=_proxy_for(url)) as answer:
                return await answer.read() if answer.status == 200 else None
        return None

    async def post(
        self, url: str, body: bytes, headers: Mapping[str, str] | None = None, host: str | None = None
    ) -> None:
        """`host` is the name to check a certificate against, where the URL holds an address."""
        try:
            async with self._session.post(
                # Left alone, aiohttp would respell escapes, and so break a URL that carries its own signature.
                URL(url, encoded=url.isascii() and " " not in url),
                data=body,
                headers=headers,
                # A redirect would carry the credentials elsewhere, or turn the POST into a GET.
                allow_redirects=False,
                proxy=None if host else _proxy_for(url),
                server_hostname=host if url.startswith("https:") else None,
            ) as response:
                status, retry_after = response.status, response.headers.get("Retry-After")
                if 200 <= status < 300:
                    return
                cause = (await response.content.read(80)).strip()
        except TimeoutError:
            raise DeliveryError(f"no answer within {self.timeout:g} s", retry=True) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(_without_url(error), retry=True) from None
        raise DeliveryError(
            f"HTTP {status} {cause.decode()}" if _CAUSE.fullmatch(cause) else f"HTTP {status}",
            retry=status in (408, 429) or status >= 500,
            status=status,
            retry_after=seconds_to_wait(retry_after, time.time()),
        )


def seconds_to_wait(retry_after: str | None, now: float) -> float:
    """Read a Retry-After header, which holds seconds or a date."""
    try:
        seconds = float(retry_after or 0)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after or "").timestamp() - now
        except (ValueError, OverflowError):
            return 0.0
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), MAX_RETRY_AFTER)


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    host = parts.hostname or ""
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    proxy = None if local or proxy_bypass(host) else getproxies().get(parts.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _without_url(error: Exception) -> str:
    """Describe an error in words of our own, since aiohttp's quote the URL, which for Slack is the credential."""
    if isinstance(error, ssl.CertificateError):
        return "its TLS certificate is not trusted, or is for another name"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection without an answer"
    return f"the request failed ({type(error).__name__})"
