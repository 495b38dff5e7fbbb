"""A blocking connection for sending exact requests at exact versions."""

import select
import socket
from collections import deque

from ottla.protocol.frames import framed, read_response, write_request


class Wire:
    def __init__(self, port, client_id="test", timeout=30, source=None):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout, source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self._correlation_id = 0
        self._unanswered = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, request, version=None):
        """Send at `version`, by default the newest, and return the response."""
        self.send(request, version)
        return self.receive()

    def send(self, request, version=None, answered=True):
        version = request.VERSIONS[-1] if version is None else version
        self._correlation_id += 1
        payload = write_request(request, version, self._correlation_id, self.client_id)
        self.socket.sendall(framed(payload))
        if answered:
            self._unanswered.append((request.response_type(), version, self._correlation_id))

    def receive(self):
        """Return the response to the oldest request that has had none."""
        response_type, version, expected = self._unanswered.popleft()
        correlation_id, response = read_response(response_type, version, self.read_frame())
        assert correlation_id == expected
        return response

    def read_frame(self):
        """Raises ConnectionError if the broker hangs up."""
        return self._read(int.from_bytes(self._read(4)))

    def has_answer(self, within=0):
        return bool(select.select([self.socket], [], [], within)[0])

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            chunk = self.socket.recv(min(size - len(data), 1 << 20))
            if not chunk:
                raise ConnectionResetError("the broker closed the connection")
            data += chunk
        return bytes(data)
