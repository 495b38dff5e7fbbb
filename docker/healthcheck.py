"""The image's health check: whether this node serves, whatever has become of the others."""

import json
import socket
import sys
from pathlib import Path
from typing import TypeVar

from ..protocol.errors import Malformed
from ..protocol.frames import framed, read_response, write_request
from ..protocol.messages.api_versions import ApiVersionsRequest
from ..protocol.messages.metadata import MetadataRequest
from ..protocol.schema import Message, Request

M = TypeVar("M", bound=Message)

# The entry point writes it, and can do so there even under `docker run --read-only`.
HEALTH_FILE = "dev/shm/ottla-health.json"
_TIMEOUT_S = 3


def main(root: Path = Path("/")) -> None:
    try:
        node = json.loads((root / HEALTH_FILE).read_text())
    except (OSError, ValueError):
        sys.exit(f"no node has started here: cannot read {root / HEALTH_FILE}")
    host, port, broker_id = node["host"], node["port"], node["broker_id"]
    try:
        with socket.create_connection((host, port), _TIMEOUT_S) as connection:
            if node["is_health_port"]:
                if (word := connection.recv(64)) != b"well":
                    sys.exit(f"the node is {word.decode(errors='replace') or 'stopping'}")
                return
            if broker_id is None:
                _call(connection, ApiVersionsRequest())
                return
            brokers = _call(connection, MetadataRequest(topics=[])).brokers
    except (OSError, Malformed) as error:
        sys.exit(f"{host}:{port} does not serve: {error}")
    if all(each.node_id != broker_id for each in brokers):
        sys.exit(f"broker {broker_id} is fenced")


def _call(connection: socket.socket, request: Request[M]) -> M:
    version = request.VERSIONS[-1]
    connection.sendall(framed(write_request(request, version, 1, "healthcheck")))
    with connection.makefile("rb") as stream:
        frame = stream.read(int.from_bytes(stream.read(4)))
    return read_response(request.response_type(), version, frame)[1]


if __name__ == "__main__":
    main()
