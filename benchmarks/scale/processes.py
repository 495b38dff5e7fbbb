"""Starting and stopping brokers that may take minutes over it, and their descriptor limits."""

import resource
from contextlib import suppress

from ...protocol.messages.metadata import MetadataRequest
from ...tests.support.servers import Server
from ..machine import CannotRun
from ..topics import WrongAnswer
from .checks import PATIENCE_SECONDS, eventually

DESCRIPTORS_SPARE = 200


def limit_descriptors(server: Server, limit: int) -> None:
    """The hard limit too, which the broker cannot raise."""
    command = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", *server.command()]
    server.command = lambda: command


def allow_connections(count: int) -> None:
    """Raise the limit of this process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < (wanted := count + DESCRIPTORS_SPARE):
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            raise CannotRun(f"{count:,} connections need `ulimit -n {wanted}`") from None


def start_again(server: Server) -> None:
    def serves() -> bool:
        if server.process is None or server.process.poll() is not None:
            raise WrongAnswer(f"the broker exited:\n{server.log()[-4000:]}")
        with suppress(OSError), server.connect(timeout=2) as wire:
            return bool(wire.call(MetadataRequest(topics=[])).brokers)
        return False

    server.launch()
    eventually(serves, "the broker to start")


def stop(server: Server) -> None:
    assert server.process is not None
    server.process.terminate()
    server.process.wait(PATIENCE_SECONDS)
