"""Real producers with their default settings. They take much of the machine for themselves."""

import os
import re
import subprocess
import tempfile
import time
from itertools import cycle, islice

from confluent_kafka import Producer

from ..tests.support.servers import Server
from ..tests.support.tools import java_command
from .batches import records_of
from .loads import LARGE, Load, Meter, Round
from .topics import Topic, WrongAnswer, fresh_topic

_PARTITIONS = 4
_JAVA_RECORDS_PER_SECOND = 100_000  # It takes a count, and not a time.


class ProducerPerformance:
    title = "Kafka's ProducerPerformance, 1 KB"
    unit = "k records/s"
    more_is_better = True

    def run(self, server: Server, seconds: float, warming: bool = False) -> Round:
        """Each round has a new JVM, so the rate is that of its second half."""
        count = 2 * max(int(seconds * _JAVA_RECORDS_PER_SECOND), 1)
        with fresh_topic(server, _PARTITIONS) as topic, tempfile.NamedTemporaryFile() as payloads:
            payloads.write(b"\n".join(value for _, value in _records()))
            payloads.flush()
            command = java_command(
                "org.apache.kafka.tools.ProducerPerformance",
                *("--bootstrap-server", server.bootstrap_servers, "--topic", topic.name),
                *("--num-records", count, "--warmup-records", count // 2, "--throughput", -1),
                *("--payload-file", payloads.name),
                *("--key-distribution", "random", "--record-key-range", 1_000_000),
                options=("-Xmx512m", "-XX:+UseSerialGC"),
            )
            meter, before = Meter(server), _cpu_of_children()
            done = subprocess.run(command, capture_output=True, text=True)
            result = meter.finish(count)
            if not (rate := re.search(r"steady state records sent, ([\d.]+)", done.stdout)):
                raise WrongAnswer(f"ProducerPerformance failed:\n{done.stdout}{done.stderr}")
            _expect_records(topic, count)
        return result._replace(
            figure=float(rate[1]) / 1000, generator_cpu_seconds=_cpu_of_children() - before
        )


class ConfluentKafka:
    title = "confluent-kafka, 1 KB"
    unit = "k records/s"
    more_is_better = True

    def run(self, server: Server, seconds: float, warming: bool = False) -> Round:
        with fresh_topic(server, _PARTITIONS) as topic:
            producer = Producer({"bootstrap.servers": server.bootstrap_servers})
            producer.list_topics(topic.name, timeout=30)
            records, count, meter = cycle(_records()), 0, Meter(server)
            while time.perf_counter() < meter.started + seconds:
                for key, value in islice(records, 1000):
                    producer.produce(topic.name, value, key)
                count += 1000
                producer.poll(0)
                while len(producer) > 50_000:  # Half of its queue.
                    producer.poll(0.001)
            producer.flush()
            result = meter.finish(count)
            _expect_records(topic, count)
        return result


def _records() -> list[tuple[bytes | None, bytes]]:
    return [(each.key, each.value or b"") for batch in records_of(LARGE) for each in batch]


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _expect_records(topic: Topic, count: int) -> None:
    if (found := sum(topic.end_offsets() or ())) != count:
        raise WrongAnswer(f"{topic.name} has {found} records, but {count} were sent")


CLIENTS: dict[str, Load] = {"java": ProducerPerformance(), "confluent": ConfluentKafka()}
