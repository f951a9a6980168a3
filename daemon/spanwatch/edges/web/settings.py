"""Settings of the web port, shared by the server and the commands that call it."""

from __future__ import annotations

from pathlib import Path

from pydantic import SecretStr

from spanwatch.secrets import read_token
from spanwatch.settings import Address, CommaList, EnvironmentSettings, HostPort, Seconds


class WebSettings(EnvironmentSettings):
    web_address: Address = HostPort("127.0.0.1", 9464)
    """Where the status page, the API, `/metrics` and the probes listen."""
    web_token: SecretStr | None = None
    """Lets a caller on another host change things, such as accept a baseline or report an outcome. It also reads."""
    web_token_file: Path | None = None
    """A file that holds `SPANWATCH_WEB_TOKEN`; read at start."""
    web_read_token: SecretStr | None = None
    """When set, everything but the probes needs this token or `SPANWATCH_WEB_TOKEN`."""
    web_read_token_file: Path | None = None
    """A file that holds `SPANWATCH_WEB_READ_TOKEN`; read at start."""
    web_allowed_hosts: CommaList = ()
    """Host names, besides `localhost`, under which a proxy shows a web port that listens on loopback."""
    web_timeout: Seconds = 30.0
    """How long a client may idle, take to send a request or take to read an answer."""

    def change_token(self) -> str | None:
        return read_token("SPANWATCH_WEB_TOKEN", self.web_token, self.web_token_file)

    def read_token(self) -> str | None:
        return read_token("SPANWATCH_WEB_READ_TOKEN", self.web_read_token, self.web_read_token_file)
