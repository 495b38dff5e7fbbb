"""`ottla serve --web`: the console in a process of its own, where it cannot slow the broker.

The parent binds the port, so that a clash stops it before it touches any data. The child is given
that socket, and its orders as a line of JSON on stdin. It stops when stdin closes.
"""

import json
import logging
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Self, cast

from ..broker.config import Endpoint, NodeConfig
from ..broker.security import ListenerSecurity
from ..console.settings import access_of, bind, front_of, tls_context
from ..protocol.settings.monitoring import LOG_FORMAT
from ..runtime.certificates import VerifyMode
from ..runtime.network import Address
from .errors import CommandFailed
from .logs import announce, log_to_stderr

logger = logging.getLogger("ottla")

_STOP_WITHIN_S = 5
_CHECKS_NAME = "ssl.endpoint.identification.algorithm"


class LocalWeb:
    def __init__(
        self, listen: str, hosts: Sequence[str], tls_cert: str | None, tls_key: str | None
    ) -> None:
        self._address, self._hosts, _ = front_of(listen, hosts, tls_cert, tls_key, "--web-")
        self._tls = tls_cert, tls_key  # The child reads them for itself.
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopping = False

    def prepare(self, config: NodeConfig) -> Self:
        """Choose the broker's listener, and take the port."""
        self._name = _listener_for(config)
        self._settings = _client_settings(config.security.listeners[self._name])
        self._log_format = config.static.get(LOG_FORMAT, "")
        self._listener = bind(self._address)
        return self

    def start(self, advertised: Iterable[Endpoint]) -> None:
        descriptor = self._listener.fileno()
        servers = [each.address for each in advertised if each.name == self._name]
        orders = descriptor, servers, self._settings, self._hosts, self._tls, self._log_format
        with self._listener:
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                bufsize=0,
                pass_fds=[descriptor],
                process_group=0,  # Ctrl-C then reaches only us.
            )
        logger.info("The console has pid %d, and uses listener %s", process.pid, self._name)
        line = json.dumps(orders).encode() + b"\n"
        threading.Thread(target=self._watch, args=(process, line), daemon=True).start()

    def _watch(self, process: "subprocess.Popen[bytes]", orders: bytes) -> None:
        with suppress(OSError, ValueError):  # It has died, or we are stopping already.
            cast(IO[bytes], process.stdin).write(orders)
        status = process.wait()
        if not self._is_stopping:
            how = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
            logger.warning("The console has stopped (%s). The broker goes on without it", how)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        self._listener.close()
        if (process := self._process) is not None:
            cast(IO[bytes], process.stdin).close()
            try:
                process.wait(_STOP_WITHIN_S)
            except subprocess.TimeoutExpired:
                process.kill()


def _listener_for(config: NodeConfig) -> str:
    """One with a login comes first: an open one beside it is likely meant for the nodes alone."""
    listeners = {each.name: config.security.listeners[each.name] for each in config.listeners}
    if not listeners:
        raise CommandFailed("--web needs a broker, and this node is only a controller")
    guarded = {name: each for name, each in listeners.items() if not each.is_open}
    usable = [name for name, each in (guarded or listeners).items() if not _wants_certificate(each)]
    if not usable:
        raise CommandFailed(
            f"--web has no client certificate for listener {next(iter(guarded))}. "
            "Add a listener with SASL, or run ottla web with a certificate and --share-login"
        )
    return usable[0]


def _wants_certificate(listener: ListenerSecurity) -> bool:
    return listener.tls is not None and listener.tls.settings.verify == VerifyMode.CERT_REQUIRED


def _client_settings(listener: ListenerSecurity) -> dict[str, str]:
    """They hold no login and no key of the node's."""
    settings = {"security.protocol": listener.protocol.name}
    if len(listener.mechanisms) == 1:
        (settings["sasl.mechanism"],) = listener.mechanisms
    if listener.tls is not None:
        sources = filter(None, [listener.tls.settings.chain, listener.tls.settings.trusted])
        settings["ssl.truststore.certificates"] = "".join(each.certificates() for each in sources)
        settings[_CHECKS_NAME] = listener.settings[_CHECKS_NAME] or ""
    return settings


def _serve() -> None:
    from ..console.server import run

    if not (line := sys.stdin.readline()).endswith("\n"):
        return
    descriptor, servers, settings, hosts, tls, log_format = json.loads(line)
    log_to_stderr({LOG_FORMAT: log_format}, is_node=False)
    access = access_of([Address(*each) for each in servers], settings, shares=False)
    listener = socket.socket(fileno=descriptor)
    run(listener, access, hosts, tls_context(*tls), announce, lifeline=sys.stdin.fileno())


if __name__ == "__main__":
    _serve()
