"""The kit's secured clusters, as real clients meet them."""

import asyncio
import sys

import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import Producer
from kafka import KafkaProducer

from ottla.client import quotas, users
from ottla.testing import Cluster

pytestmark = pytest.mark.ottla_only("is the test kit")

ODD = 'a "b", c=d\\'


def outcome(config, topic, value="v"):
    """The name of the first error that a write meets, or None."""
    errors = []
    producer = Producer({**config, "log_level": 0, "error_cb": errors.append})
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    while not errors:
        producer.poll(0.05)
    producer.purge()
    return errors[0] and errors[0].name()


def test_helpers_and_faults_work_behind_logins_tls_and_acls():
    with Cluster(3, users={"ann": "right", ODD: ODD}, tls=True, acls=True) as cluster:
        ann = cluster.confluent_config()
        cluster.create_topic("shop-orders")
        assert outcome(ann, "shop-orders") == "TOPIC_AUTHORIZATION_FAILED"
        assert outcome(ann | {"sasl.password": "wrong"}, "shop-orders") == "_AUTHENTICATION"
        cluster.allow("*", "write", topic="shop-", prefix=True)
        for mechanism in "PLAIN", "SCRAM-SHA-512":
            assert (
                outcome(cluster.confluent_config(ODD, mechanism=mechanism), "shop-orders") is None
            )
        cluster.deny(ODD, topic="shop-orders")
        assert outcome(cluster.confluent_config(ODD), "shop-orders") == "TOPIC_AUTHORIZATION_FAILED"

        cluster.kill(cluster.leader("shop-orders"))
        cluster.leader("shop-orders")
        fault = cluster.fail("Produce", "NOT_ENOUGH_REPLICAS")
        producer = KafkaProducer(**cluster.kafka_python_config("ann"), retries=3)
        producer.send("shop-orders", b"last").get(30)
        producer.close()
        assert fault.hits == 1
        assert [each.value for each in cluster.records("shop-orders")] == [b"v", b"v", b"last"]


@pytest.mark.soak
def test_an_isolated_broker_loses_the_lead_though_it_has_two_listeners():
    with Cluster(3, users=["ann"], tls=True) as cluster:
        cluster.create_topic("t")
        cluster.isolate(old := cluster.leader("t"))
        assert cluster.leader("t") != old
        cluster.heal()
        assert outcome(cluster.confluent_config(), "t") is None


def test_a_reset_takes_back_rights_quotas_and_passwords():
    with Cluster(users=["ann"], acls=True) as cluster:
        cluster.allow("ann", topic="*")
        for user in "ann", "bob":
            given = user, "SCRAM-SHA-256", "other", b"salt", 4096
            cluster._as_client(lambda client, given=given: users.set_password(client, *given))
        limit = (("user", "ann"),), {"producer_byte_rate": 1}
        cluster._as_client(lambda client: quotas.alter_quotas(client, *limit))
        cluster.reset()
        assert outcome(cluster.confluent_config(), "t") == "TOPIC_AUTHORIZATION_FAILED"
        assert list(cluster._as_client(users.list_users)) == ["ann"]
        assert cluster._as_client(quotas.list_quotas) == {}


def test_users_log_in_by_certificate():
    async def send(config):
        async with AIOKafkaProducer(**config) as producer:
            await producer.send_and_wait("t", b"from aiokafka")

    admin = {"super.users": "User:Smith, Ann"}
    with Cluster(users=["Smith, Ann", "bob"], tls="mutual", acls=True, settings=admin) as cluster:
        asyncio.run(send(cluster.kafka_python_config()))
        assert outcome(cluster.confluent_config("bob"), "t") == "TOPIC_AUTHORIZATION_FAILED"
        cluster.allow("bob", "write", topic="t")
        assert outcome(cluster.confluent_config("bob"), "t") is None
        assert len(cluster.records("t")) == 2


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: Cluster(acls=True), "need users"),
        (lambda: Cluster(users="ann"), "must be a list"),
        (lambda: Cluster(users=["ANONYMOUS"]), "needs another name"),
        (lambda: Cluster(tls="yes"), "tls must be"),
        (lambda: Cluster(users=["ann"]).allow("ann", topic="t"), "acls=True"),
        (lambda: Cluster(users=["ann"], acls=True).allow("ann", "read"), "name a topic"),
        (lambda: Cluster(users=["ann"], acls=True).allow("ann", "eat", topic="t"), "'eat' is not"),
        (lambda: Cluster(users=["ann"], acls=True).deny("anne", topic="t"), "no user 'anne'"),
    ],
)
def test_a_mistake_is_named(mistake, said):
    with pytest.raises((TypeError, ValueError), match=said):
        mistake()


def test_tls_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "trustme", None)
    with pytest.raises(ImportError, match="pip install trustme"):
        Cluster(tls=True).start()
