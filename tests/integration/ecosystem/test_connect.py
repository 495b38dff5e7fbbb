"""Kafka Connect in distributed mode copies a file to a topic, and the topic to another file."""

import json
import shutil
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection

import pytest

from support.requests import read_all
from support.servers import free_port
from support.tools import file_connector_jars

pytestmark = [pytest.mark.jvm, pytest.mark.timeout(300)]

WORKER_SETTINGS = {
    "group.id": "connect",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
    **{f"{kind}.storage.replication.factor": 1 for kind in ("config", "offset", "status")},
    "plugin.discovery": "service_load",  # The default scans every class, for many seconds.
    "offset.flush.interval.ms": 200,
    # How long a worker waits for the one that was killed.
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 500,
}


class Rest:
    def __init__(self):
        self.port = free_port()

    def call(self, method, path, body=None):
        """Return the answer, or None while the worker is starting or rebalancing."""
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as http:
            http.request(
                method, path, body and json.dumps(body), {"Content-Type": "application/json"}
            )
            response = http.getresponse()
            text = response.read().decode()
            if response.status < 300:
                return json.loads(text)
            assert response.status in (404, 409, 503) or "rebalance" in text, text
        return None

    def offsets(self, connector):
        """Those that it has committed. Fails if its task has."""
        for task in (self.call("GET", f"/connectors/{connector}/status") or {}).get("tasks", []):
            assert task["state"] != "FAILED", task["trace"]
        answer = self.call("GET", f"/connectors/{connector}/offsets")
        return [each["offset"] for each in answer["offsets"]] if answer else []


def last_line_offset(broker):
    with broker.connect() as wire:
        return max(r.offset for r in read_all(wire, "lines") if r.key is None)  # Markers have keys.


@pytest.mark.parametrize(
    ("exactly_once", "ending"),
    [
        pytest.param("disabled", "stop", id="plain", marks=pytest.mark.soak),
        pytest.param("enabled", "kill", id="exact"),
    ],
)
def test_a_file_source_and_a_file_sink_resume_after_a_restart(
    start_broker, java_process, tmp_path, exactly_once, ending
):
    plugins = tmp_path / "plugins"
    shutil.copytree(file_connector_jars(), plugins / "file")
    broker, rest = start_broker(), Rest()
    settings = WORKER_SETTINGS | {
        "bootstrap.servers": broker.bootstrap_servers,
        "listeners": f"http://127.0.0.1:{rest.port}",
        "plugin.path": plugins,
        "exactly.once.source.support": exactly_once,
    }
    properties = tmp_path / "worker.properties"
    properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    source, sink = tmp_path / "in.txt", tmp_path / "out.txt"
    source.touch()
    sink.touch()
    connectors = {
        "source": {"connector.class": "FileStreamSource", "file": str(source), "topic": "lines"},
        "sink": {"connector.class": "FileStreamSink", "file": str(sink), "topics": "lines"},
    }

    def write(numbers):
        with source.open("a") as file:
            file.writelines(f"line {number}\n" for number in numbers)

    def is_copied():
        """And committed, or else a kill would rightly make the sink repeat some lines."""
        has_read = rest.offsets("source") == [{"position": source.stat().st_size}]
        has_written = sink.stat().st_size >= source.stat().st_size
        committed = max((each["kafka_offset"] for each in rest.offsets("sink")), default=0)
        return has_read and has_written and committed > last_line_offset(broker)

    main = "org.apache.kafka.connect.cli.ConnectDistributed"
    with java_process(tmp_path, main, properties) as worker:
        write(range(1000))
        for name, config in connectors.items():
            put = partial(rest.call, "PUT", f"/connectors/{name}/config", config)
            worker.wait_until(put, f"the {name} to be created")
        worker.wait_until(is_copied, "the first lines")
        assert sink.read_text() == source.read_text()

        getattr(worker, ending)()
        getattr(broker, ending)()
        write(range(1000, 2000))
        broker.start()
        worker.start()  # All that it knows of the connectors is in the broker's topics.

        worker.wait_until(is_copied, "the lines that were written meanwhile")
        assert sink.read_text() == source.read_text()
