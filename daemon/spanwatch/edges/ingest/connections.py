"""How many connections the OTLP servers may hold, and how many they do."""

from __future__ import annotations

import os
import resource
import socket
from contextlib import suppress
from pathlib import Path

MAX_CONNECTIONS = 4096
"""The limit for each transport."""
_FILES_PER_CONNECTION = 4
"""Both transports together leave half of the open files to the state file, the web port and notifications."""


def connection_limit() -> int:
    """Raises the process's limit on open files first, as its usual default is 1024."""
    wanted = MAX_CONNECTIONS * _FILES_PER_CONNECTION
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files, most = (wanted if limit == resource.RLIM_INFINITY else min(limit, wanted) for limit in (soft, hard))
    if files < most:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
            files = most
    return files // _FILES_PER_CONNECTION


def connections_to(port: int) -> int:
    """Count the open sockets on a port, since gRPC does not report its connections."""
    count = 0
    for file in Path("/dev/fd").iterdir():
        # A listener raises, as it has no peer.
        with suppress(OSError):
            if file.is_socket():
                with socket.socket(fileno=os.dup(int(file.name))) as copy:
                    count += bool(copy.getpeername()) and copy.getsockname()[1:2] == (port,)
    return count
