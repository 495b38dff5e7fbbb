"""How near confluent-kafka comes to a quota of 1 MB/s, from its first record to its last."""

import time
import uuid
from typing import NamedTuple

from confluent_kafka import Consumer, Producer, TopicPartition

from ..tests.support.requests import create_topic, delete_topic
from ..tests.support.security import set_quota
from ..tests.support.servers import Server
from .topics import WrongAnswer

RATE = 1_000_000
_VALUE = bytes(10_000)
_SECONDS_PER_SECOND = 15  # Kafka's quotas span eleven seconds, so a turn is longer than others.


class Rates(NamedTuple):
    produce: float  # Of values, in MB/s.
    consume: float


def limit_every_client(server: Server) -> None:
    with server.connect() as wire:
        rates = {"producer_byte_rate": float(RATE), "consumer_byte_rate": float(RATE)}
        if code := set_quota(wire, {"client-id": None}, **rates):
            raise WrongAnswer(f"setting a quota failed with error {code}")


def run_under_quota(server: Server, seconds: float) -> Rates:
    """Each turn is a new client, so nothing carries over, and its first burst counts."""
    name, count = uuid.uuid4().hex, int(seconds * _SECONDS_PER_SECOND * RATE / len(_VALUE))
    settings = {"bootstrap.servers": server.bootstrap_servers, "client.id": name}
    with server.connect() as wire:
        topic = create_topic(wire, name)
        took = _produce(settings, name, count), _consume(settings, name, count)
        delete_topic(wire, topic)
    return Rates(*(count * len(_VALUE) / 1e6 / each for each in took))


def _produce(settings: dict[str, str], topic: str, count: int) -> float:
    producer = Producer({**settings, "max.in.flight": 5})
    producer.list_topics(topic, timeout=30)
    started = time.monotonic()
    for _ in range(count):
        producer.produce(topic, _VALUE)
    producer.flush()
    return time.monotonic() - started


def _consume(settings: dict[str, str], topic: str, count: int) -> float:
    consumer = Consumer({**settings, "group.id": topic, "enable.auto.commit": False})
    consumer.list_topics(topic, timeout=30)
    consumer.assign([TopicPartition(topic, 0, 0)])
    started = time.monotonic()
    for _ in range(count):
        if (record := consumer.poll(60)) is None or record.error():
            raise WrongAnswer("a record that was written under a quota did not come back")
    took = time.monotonic() - started
    consumer.close()
    return took
