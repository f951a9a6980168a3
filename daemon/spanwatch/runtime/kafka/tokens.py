"""Bearer tokens for SASL. Each is asked for when a connection opens, from either of the worker's threads."""

from __future__ import annotations

import asyncio
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider

from spanwatch.errors import UserError
from spanwatch.secrets import read_secret_file


class TokenUnavailable(OSError):
    """No token could be had. It is an OSError, so that aiokafka retries it as a failed connection."""


class TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        self._path, self._origin = path, f"SPANWATCH_KAFKA_OAUTH_TOKEN_FILE: {path}"

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(read_secret_file, self._path, self._origin)).strip()
        except UserError as error:
            raise TokenUnavailable(str(error)) from None


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """The client credentials grant of RFC 6749, section 4.4."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None) -> None:
        self._url = url
        self._login = b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()).decode()
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            grant = await self._ask()
            self._token, self._renew_at = grant.access_token, time.monotonic() + grant.expires_in / 2
        return self._token

    async def _ask(self) -> _Grant:
        headers = {"Authorization": f"Basic {self._login}"}
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10), trust_env=True) as session,
                session.post(self._url, data=self._form, headers=headers, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    raise TokenUnavailable(f"the OAuth token endpoint answered {response.status}")
                return msgspec.json.decode(await response.read(), type=_Grant, strict=False)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise TokenUnavailable(f"the OAuth token endpoint gave no token ({type(error).__name__})") from None


class MskIam(AbstractTokenProvider):  # type: ignore[misc]
    """Tokens for Amazon MSK, signed with the credentials that the AWS SDK finds."""

    def __init__(self, region: str) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise UserError("AWS_MSK_IAM needs the `msk` extra: install spanwatch with pip install '.[msk]'") from None
        self._sign = MSKAuthTokenProvider.generate_auth_token
        self._region = region

    async def token(self) -> str:
        try:
            token, _expiry = await asyncio.to_thread(self._sign, self._region)
        except Exception as error:
            raise TokenUnavailable(f"cannot sign for MSK; are AWS credentials set? ({error})") from None
        return str(token)
