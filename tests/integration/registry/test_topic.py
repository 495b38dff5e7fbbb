"""The registry and its topic: other instances, compaction, faults, rights, and others' records."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from ottla.testing import Cluster, Registry
from support.registry import TOPIC, Api, delete_schemas, record, refusal
from support.requests import describe_configs
from support.waiting import wait_until

COMPACTED = {"cleanup.policy": "compact"}
kit = pytest.mark.ottla_only("the test kit's brokers are Ottla's")


def create(store, partitions=1, config=COMPACTED):
    admin = AdminClient({"bootstrap.servers": store.bootstrap_servers})
    admin.create_topics([NewTopic(TOPIC, partitions, 1, config=config)])[TOPIC].result()
    wait_until(lambda: TOPIC in admin.list_topics(timeout=30).topics, "the topic")


def produce(store, *records):
    producer = Producer({"bootstrap.servers": store.bootstrap_servers})
    for key, value in records:
        producer.produce(TOPIC, key=json.dumps(key), value=value and json.dumps(value))
    assert producer.flush(30) == 0


def values(store):
    settings = {"group.id": "none", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": store.bootstrap_servers, **settings})
    consumer.assign([TopicPartition(TOPIC, 0, 0)])
    found = []
    while not (message := consumer.poll(30)).error():
        found.append(message.value())
    consumer.close()
    assert message.error().code() == KafkaError._PARTITION_EOF
    return found


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.soak)])
def test_racing_instances_give_out_each_id_and_version_once(api, other, count):
    def register(number):
        schema = record(**{f"f{number}": ("int", 0)})
        return (api, other)[number % 2].register(f"s{number % 3}", schema)

    with ThreadPoolExecutor(6) as threads:  # They race to make the topic too.
        ids = list(threads.map(register, range(count)))
    assert sorted(ids) == list(range(1, count + 1))
    for number, schema_id in enumerate(ids):
        assert other.read(f"/schemas/ids/{schema_id}/schema")["fields"][0]["name"] == f"f{number}"
    assert api.read("/subjects/s0/versions") == list(range(1, len(ids[::3]) + 1))
    assert api.everything() == other.everything()


def test_an_instance_that_slept_through_compaction_misses_nothing(store, registry, api, other):
    quick = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    create(store, config=COMPACTED | quick)
    api.register("kept", record(a="int"))
    api.register("kept", record(a="long"))
    api.register("gone", record(secret="int"))
    api.write("/config/kept", compatibility="FULL")
    assert other.read("/subjects") == ["gone", "kept"]
    api.remove("/subjects/kept/versions/1")
    api.remove("/config/kept")
    api.erase("/subjects/gone")

    def is_compacted():
        produce(store, ({"keytype": "NOOP"}, {"rolls": "the segment"}))
        return all(value and b"secret" not in value for value in values(store))

    wait_until(is_compacted, "the tombstones to come and go", timeout=60)
    whole = api.everything()
    assert other.everything() == whole
    registry.restart()
    assert api.everything() == whole
    assert api.register("new", record(secret="int")) == 4


def test_the_topic_is_made_to_outlast_a_power_cut(store, api):
    api.register("a", record())
    with store.connect() as wire:
        assert describe_configs(wire, TOPIC, ["flush.messages"]).configs[0].value == "1"


def test_a_topic_that_is_made_again_is_read_again(store, api, other):
    assert other.register("old", record(a="int")) == 1
    assert other.read("/subjects") == ["old"]
    delete_schemas(store)
    assert [api.register(name, record(name)) for name in "ab"] == [1, 2]
    assert other.read("/subjects") == ["a", "b"]


@pytest.mark.parametrize(
    ("partitions", "config", "named"),
    [(2, COMPACTED, "one partition"), (1, {}, "cleanup.policy=compact")],
)
def test_a_topic_of_the_wrong_shape_is_refused(store, api, partitions, config, named):
    create(store, partitions, config)
    refused = refusal(api.register, "a", record())
    assert refused.code == 50001
    assert f"'_schemas' must have {named}" in refused.message


def test_a_topic_of_confluents_opens(store, api):
    def schema(subject, version, schema_id, text, **more):
        about = {"subject": subject, "version": version}
        value = about | {"id": schema_id, "schema": text, "deleted": False, **more}
        return {"keytype": "SCHEMA", **about, "magic": 1}, value

    def about(keytype, subject, **value):
        return {"keytype": keytype, "subject": subject, "magic": 0}, {"subject": subject, **value}

    proto = 'syntax = "proto3";\n\nmessage   M {\n  int32 a = 1;\n}\n'
    create(store)
    produce(
        store,
        ({"keytype": "NOOP", "magic": 0}, None),
        about("CONFIG", None, compatibilityLevel="FULL"),
        schema("a", 1, 1, record(a="int")),
        schema("p", 1, 2, proto, schemaType="PROTOBUF"),
        schema("soft", 1, 3, '"int"'),
        about("DELETE_SUBJECT", "soft", version=1),
        schema("hard", 1, 9, '"long"'),
        (schema("hard", 1, 9, "")[0], None),
        schema(":.staging:a", 1, 1, '"string"'),
        about("MODE", "a", mode="READONLY"),
    )
    assert api.read("/subjects") == ["a", "p"]
    assert api.read("/subjects", deletedOnly=True) == ["soft"]
    assert api.read("/config") == {"compatibilityLevel": "FULL"}
    assert api.read("/mode/a") == {"mode": "READONLY"}
    assert api.read("/schemas/ids/1/subjects") == ["a"]
    assert api.register("p", " ".join(proto.split()), schemaType="PROTOBUF") == 2
    assert api.register("b", record(b="int")) == 10


def test_a_newer_format_is_refused_until_it_is_withdrawn(store, api):
    api.register("a", record())
    key = {"keytype": "SCHEMA", "ottla": 2}
    produce(store, ("not a key of anyone's", "junk"), (key, {"id": 2}))
    refused = refusal(api.read, "/subjects")
    assert (refused.code, "offset 2: it is in format 2" in refused.message) == (50001, True)
    produce(store, (key, None))
    assert api.read("/subjects") == ["a"]


@kit
def test_a_write_whose_answer_is_lost_counts_once():
    with Cluster() as cluster, Registry(cluster.bootstrap_servers) as it, Api(it.url) as api:
        faults = [cluster.drop_reply("Produce"), cluster.fail("Produce", "REQUEST_TIMED_OUT")]
        assert [api.register("a", record(a=kind)) for kind in ("int", "long")] == [1, 2]
        faults.append(cluster.drop_reply("Produce"))
        assert api.remove("/subjects/a") == [1, 2]  # Decided again, it would be refused.
        assert [each.hits for each in faults] == [1, 1, 1]
        assert len(cluster.records(TOPIC)) == 3


@kit
@pytest.mark.ottla(users=["owner", "reader", "stranger"], acls=True)
def test_the_topics_acls_decide(ottla_broker, ottla_registry):
    def api_of(user):
        login = ottla_registry.confluent_config(user)["basic.auth.user.info"]
        return Api(ottla_registry.url, tuple(login.split(":")))

    ottla_broker.allow("owner", "read", "write", topic=TOPIC)
    ottla_broker.allow("reader", "read", topic=TOPIC)
    ottla_broker.allow("stranger", "describe", topic=TOPIC)
    with api_of("owner") as owner, api_of("reader") as reader, api_of("stranger") as stranger:
        assert stranger.read("/subjects") == []
        assert "may not create" in refusal(owner.register, "a", record()).message
        ottla_broker.allow("owner", "create", topic=TOPIC)
        assert owner.register("a", record()) == reader.register("a", record()) == 1
        assert refusal(reader.register, "b", record()).code == 40301
        assert refusal(stranger.read, "/schemas/ids/1").code == 40301
        ottla_broker.deny("reader", topic=TOPIC)
        assert refusal(reader.read, "/schemas/ids/1").code == 40301
        for login in None, ("owner", "wrong"):
            with Api(ottla_registry.url, login) as nobody:
                assert refusal(nobody.read, "/schemas/ids/1").code == 40101
        ottla_broker.kill()
        assert owner.read("/schemas/ids/1")["id"] == 1
        assert {refusal(it.read, "/schemas/ids/1").code for it in (reader, stranger)} == {50001}


@kit
@pytest.mark.soak
@pytest.mark.parametrize("strike", ["kill", "pause", "isolate"])
def test_racing_writes_outlive_the_topics_leader(ottla_cluster, ottla_registry, strike):
    def register(number):
        if number == 20:
            getattr(ottla_cluster, strike)(ottla_cluster.leader(TOPIC))
        body = {"schema": record(f"R{number}")}

        def attempt():
            answer = apis[number % 2].post(f"/subjects/s{number}/versions", json=body).json()
            assert answer.get("error_code") in (None, 50001, 50002), answer
            return answer.get("id")

        return wait_until(attempt, "a registration", timeout=90)

    with Registry(ottla_cluster) as second, Api(ottla_registry.url) as a, Api(second.url) as b:
        apis = a, b
        with ThreadPoolExecutor(4) as threads:
            ids = list(threads.map(register, range(60)))
        ottla_cluster.heal()
        assert sorted(ids) == list(range(1, 61))
        assert a.everything() == b.everything()
        assert {it["subject"]: it["id"] for it in a.read("/schemas")} == {
            f"s{number}": each for number, each in enumerate(ids)
        }
