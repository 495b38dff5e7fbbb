import pytest

from ottla.protocol.batch import read_header
from ottla.protocol.compression import Compression
from ottla.protocol.errors import Error
from ottla.protocol.messages import alter_configs as whole
from ottla.protocol.messages import incremental_alter_configs as incremental
from ottla.protocol.settings.resources import AlterOperation, ResourceType, Source
from support.requests import alter_configs, append, batch_of, describe_configs, fetch, produce
from support.waiting import wait_until

REQUESTS = {
    whole: whole.AlterConfigsRequest,
    incremental: incremental.IncrementalAlterConfigsRequest,
}
both_apis = pytest.mark.parametrize("api", REQUESTS, ids=["whole", "incremental"])


def resource(api, name, *pairs, kind=ResourceType.TOPIC):
    configs = [api.AlterableConfig(name=key, value=value) for key, value in pairs]
    return api.AlterConfigsResource(resource_type=kind, resource_name=name, configs=configs)


def send(wire, api, *resources, version=None, **fields):
    results = wire.call(REQUESTS[api](resources=list(resources), **fields), version).responses
    echoed = [(each.resource_type, each.resource_name) for each in results]
    assert echoed == [(each.resource_type, each.resource_name) for each in resources]
    return [each.error_code for each in results]


def wait_for_settings(wire, topic, expected):
    def own():
        configs = describe_configs(wire, topic.name).configs
        return {c.name: c.value for c in configs if c.config_source == Source.DYNAMIC_TOPIC_CONFIG}

    wait_until(lambda: own() == expected, f"the settings {expected}", timeout=10)


def assert_unchanged(wire, topic):
    """Changes apply in order, so once a later one shows, an earlier one would have."""
    assert alter_configs(wire, topic.name, {"flush.ms": 999}) == Error.NONE
    wait_for_settings(wire, topic, {"flush.ms": "999"})


def test_every_version_of_alter_configs_replaces_all_the_settings(wire, topic_with):
    topic = topic_with({"flush.ms": 1000})
    for version in whole.AlterConfigsRequest.VERSIONS:
        change = resource(whole, topic.name, ("retention.ms", f"{version + 1}000"))
        assert send(wire, whole, change, version=version) == [Error.NONE]
        wait_for_settings(wire, topic, {"retention.ms": f"{version + 1}000"})
    assert send(wire, whole, resource(whole, topic.name)) == [Error.NONE]
    wait_for_settings(wire, topic, {})


@pytest.mark.parametrize("version", incremental.IncrementalAlterConfigsRequest.VERSIONS)
def test_an_incremental_change_touches_only_the_keys_it_names(wire, topic_with, version):
    topic = topic_with({"flush.ms": 1000, "segment.ms": 2000})
    changes = {"retention.ms": 3000, "segment.ms": None, "preallocate": None, "no.such.key": None}
    assert alter_configs(wire, topic.name, changes, version=version) == Error.NONE
    wait_for_settings(wire, topic, {"flush.ms": "1000", "retention.ms": "3000"})


def test_append_and_subtract_treat_a_list_as_a_set_that_starts_from_the_default(wire, topic):
    for operation, item, expected in [
        (AlterOperation.APPEND, "compact", "delete,compact"),
        (AlterOperation.APPEND, "compact", "delete,compact"),
        (AlterOperation.SUBTRACT, "delete,absent", "compact"),
        (AlterOperation.SUBTRACT, "compact", ""),
        (AlterOperation.APPEND, "delete", "delete"),
    ]:
        assert alter_configs(wire, topic.name, {"cleanup.policy": item}, operation=operation) == 0
        wait_for_settings(wire, topic, {"cleanup.policy": expected})


def test_append_and_subtract_work_only_on_lists(wire, topic):
    for operation in (AlterOperation.APPEND, AlterOperation.SUBTRACT):
        error = alter_configs(wire, topic.name, {"retention.ms": 1}, operation=operation)
        assert error == Error.INVALID_CONFIG
    assert alter_configs(wire, topic.name, {"retention.ms": 1}, operation=9) != Error.NONE
    assert_unchanged(wire, topic)


BAD_SETTINGS = [
    {"no.such.key": "1"},
    {"message.format.version": "3.0"},
    {"retention.ms": "soon"},
    {"retention.ms": ""},
    {"retention.ms": "1_000"},
    {"retention.ms": "1.5"},
    {"retention.ms": "-2"},
    {"max.message.bytes": str(2**31)},
    {"segment.bytes": str(2**20 - 1)},
    {"segment.ms": "0"},
    {"min.insync.replicas": "0"},
    {"preallocate": "yes"},
    {"cleanup.policy": "Delete"},
    {"compression.type": "GZIP"},
    {"compression.gzip.level": "0"},
    {"compression.zstd.level": "23"},
    {"message.timestamp.type": "WallClock"},
    {"min.cleanable.dirty.ratio": "2"},
    {"leader.replication.throttled.replicas": "some"},
    {"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"},
    {"remote.storage.enable": "true"},
]


@both_apis
def test_one_bad_value_refuses_the_whole_change(wire, topic, api):
    for settings in BAD_SETTINGS:
        change = resource(api, topic.name, ("flush.messages", "5"), *settings.items())
        assert send(wire, api, change) == [Error.INVALID_CONFIG], settings
    assert_unchanged(wire, topic)


@both_apis
def test_a_null_value_or_a_repeated_key_is_an_invalid_request(wire, topic, api):
    for pairs in ([("segment.ms", None)], [("segment.ms", "5"), ("segment.ms", "6")]):
        assert send(wire, api, resource(api, topic.name, *pairs)) == [Error.INVALID_REQUEST]
    assert_unchanged(wire, topic)


def test_a_repeated_resource_is_an_invalid_request(wire, topic):
    changes = [resource(incremental, topic.name, ("segment.ms", value)) for value in "56"]
    assert send(wire, incremental, *changes) == [Error.INVALID_REQUEST] * 2
    assert_unchanged(wire, topic)


@both_apis
def test_validate_only_changes_nothing(wire, topic, api):
    for value, error in [("5", Error.NONE), ("0", Error.INVALID_CONFIG)]:
        change = resource(api, topic.name, ("segment.ms", value))
        assert send(wire, api, change, validate_only=True) == [error]
    assert_unchanged(wire, topic)


@both_apis
def test_resources_are_answered_separately_and_in_order(wire, topic, api):
    pair = ("segment.ms", "5000")
    assert send(
        wire,
        api,
        resource(api, "unheard-of", pair),
        resource(api, "2", kind=ResourceType.BROKER),
        resource(api, topic.name, pair),
        resource(api, "of-no-kind", kind=3),
    ) == [Error.UNKNOWN_TOPIC_OR_PARTITION, Error.INVALID_REQUEST, 0, Error.INVALID_REQUEST]
    wait_for_settings(wire, topic, dict([pair]))


def test_a_size_limit_applies_without_a_restart_and_lifts_when_deleted(wire, topic):
    for limit, error in [(100, Error.MESSAGE_TOO_LARGE), (None, Error.NONE)]:
        alter_configs(wire, topic.name, {"max.message.bytes": limit})
        wait_until(lambda e=error: produce(wire, topic, batch_of(bytes(100))).error_code == e)


def test_the_codec_and_the_timestamp_type_apply_without_a_restart(wire, topic):
    changes = {"compression.type": "lz4", "message.timestamp.type": "LogAppendTime"}
    alter_configs(wire, topic.name, changes)
    wait_until(lambda: produce(wire, topic, batch_of(b"a")).log_append_time_ms > 0)
    offset = append(wire, topic, b"b")
    assert read_header(fetch(wire, topic, offset).records).compression == Compression.LZ4


@pytest.mark.parametrize("broker_name", ["", "1"], ids=["cluster", "broker"])
def test_a_read_only_key_or_a_bad_value_cannot_be_set_on_brokers(wire, broker_name):
    for change in (
        {"node.id": 3},
        {"num.partitions": 2},
        {"log.retention.hours": 3},
        {"message.max.bytes": "large"},
        {"log.segment.bytes": 5},
        {"log.cleanup.policy": "shred"},
    ):
        error = alter_configs(wire, broker_name, change, ResourceType.BROKER, validate_only=True)
        assert error == Error.INVALID_REQUEST, change


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sasl.kerberos.min.time.before.relogin", 58_000),
        ("sasl.login.refresh.window.factor", 0.7),
        ("ssl.protocol", "TLSv1.2"),
    ],
)
def test_some_settings_change_for_one_broker_but_not_for_the_cluster(wire, key, value):
    errors = [
        alter_configs(wire, broker_name, {key: value}, ResourceType.BROKER, validate_only=True)
        for broker_name in ("1", "")
    ]
    assert errors == [Error.NONE, Error.INVALID_REQUEST]
    (described,) = describe_configs(wire, "1", [key], ResourceType.BROKER).configs
    assert not described.read_only


@pytest.mark.ottla_only("Kafka has a use for it")
def test_a_live_change_that_does_nothing_is_reported(start_broker):
    broker = start_broker()
    with broker.connect() as wire:
        changes = {"num.io.threads": 9, "log.retention.ms": 10**9}
        assert alter_configs(wire, "1", changes, ResourceType.BROKER) == Error.NONE
    assert "have no effect in Ottla: 'num.io.threads'\n" in broker.log()
