"""Real clients log in by each mechanism, write a record and read it back."""

import subprocess
from pathlib import Path

import confluent_kafka
import kafka
import pytest

from support.requests import create_topic
from support.security import ALL_MECHANISMS, librdkafka_settings, write_properties
from support.tools import java_command, program
from support.waiting import wait_until

WAYS = [("SSL", ""), *((p, m) for p in ("SASL_PLAINTEXT", "SASL_SSL") for m in ALL_MECHANISMS)]
VALUE = b"paid" * 50_000  # Many records of TLS.


@pytest.fixture
def topic(secured, name):
    with secured.connect("PLAINTEXT") as wire:
        return create_topic(wire, name).name


def settings_for(secured, protocol, mechanism, password=None):
    settings = secured.client_settings(protocol, "alice", mechanism, password)
    return librdkafka_settings(settings) | {"bootstrap.servers": secured.servers(protocol)}


@pytest.mark.parametrize(("protocol", "mechanism"), WAYS)
def test_confluent_kafka(secured, topic, protocol, mechanism):
    settings = settings_for(secured, protocol, mechanism)
    producer = confluent_kafka.Producer(settings)
    producer.list_topics(topic, timeout=30)
    producer.produce(topic, VALUE)
    assert producer.flush(30) == 0
    consumer = confluent_kafka.Consumer(settings | {"group.id": topic, "fetch.wait.max.ms": 10})
    consumer.list_topics(topic, timeout=30)
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    assert consumer.poll(30).value() == VALUE
    consumer.close()


def test_confluent_kafka_is_told_of_a_wrong_password(secured):
    codes = []
    settings = settings_for(secured, "SASL_SSL", "SCRAM-SHA-512", "wrong")
    producer = confluent_kafka.Producer(settings, error_cb=lambda error: codes.append(error.code()))
    refused = confluent_kafka.KafkaError._AUTHENTICATION
    assert wait_until(lambda: producer.poll(0.05) >= 0 and refused in codes)


@pytest.mark.parametrize(("protocol", "mechanism"), WAYS)
def test_kafka_python(secured, topic, protocol, mechanism):
    names = {
        "bootstrap.servers": "bootstrap_servers",
        "security.protocol": "security_protocol",
        "sasl.mechanism": "sasl_mechanism",
        "sasl.username": "sasl_plain_username",
        "sasl.password": "sasl_plain_password",
        "ssl.ca.location": "ssl_cafile",
        "ssl.certificate.location": "ssl_certfile",
        "ssl.key.location": "ssl_keyfile",
    }
    settings = {names[k]: v for k, v in settings_for(secured, protocol, mechanism).items()}
    producer = kafka.KafkaProducer(**settings)
    producer.send(topic, VALUE).get(30)
    producer.close()
    consumer = kafka.KafkaConsumer(
        topic, auto_offset_reset="earliest", consumer_timeout_ms=30_000, **settings
    )
    assert next(consumer).value == VALUE
    consumer.close()


@pytest.mark.parametrize(("protocol", "mechanism"), WAYS)
def test_kcat(secured, topic, protocol, mechanism):
    if secured.server.is_kafka and mechanism.startswith("SCRAM"):
        pytest.skip("Kafka 4 refuses the nonce of librdkafka before 2.6.1")
    settings = settings_for(secured, protocol, mechanism)
    kcat = [program("kcat"), "-t", topic, *(f"-X{key}={it}" for key, it in settings.items())]
    subprocess.run([*kcat, "-P"], input=VALUE, check=True, timeout=60)
    assert subprocess.check_output([*kcat, "-C", "-c1", "-o0"], timeout=60) == VALUE + b"\n"


@pytest.mark.jvm
def test_java(secured, topic, tmp_path):
    program("javac")
    files = [
        write_properties(
            tmp_path / f"{number}.properties",
            secured.client_settings(protocol, "alice", *login)
            | {"bootstrap.servers": secured.servers(protocol), "fetch.max.wait.ms": 10},
        )
        for number, (protocol, *login) in enumerate([*WAYS, ("SASL_SSL", "PLAIN", "wrong")])
    ]
    command = java_command(Path(__file__).parent / "programs/LogIn.java", topic, *files)
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    expected = [*map(str, files[:-1]), "SaslAuthenticationException"]
    assert done.stdout.splitlines() == expected, done.stderr
