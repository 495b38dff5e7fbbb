"""Examples of the requests about groups and transactions."""

from ottla.broker import rights as r
from ottla.protocol.errors import Error

from .example import (
    NAMES,
    add,
    add_listing,
    has,
    since,
)

# Groups


def _stranger(s):
    return {"group_id": s.group, "member_id": "stranger"}


def _join(s):
    protocols = [{"name": "range"}]
    return {
        **_stranger(s),
        "session_timeout_ms": 1,
        "protocol_type": "consumer",
        "protocols": protocols,
    }


def _offsets(s, **fields):
    topic = {"name": s.topic, "topic_id": s.topic_id, "partitions": [{"committed_offset": 1}]}
    return {"group_id": s.group, "topics": [topic], **fields}


def _fetch_offsets(s, everything=False):
    named = [{"name": s.topic, "partition_indexes": [0]}]
    with_ids = [{**named[0], "topic_id": s.topic_id}]
    group = {"group_id": s.group, "topics": None if everything else with_ids}
    return {"group_id": s.group, "topics": None if everything else named, "groups": [group]}


def _coordinator(key, key_type):
    return {"key": key, "coordinator_keys": [key], "key_type": key_type}


add("FindCoordinator", [r.DESCRIBE_GROUP], lambda s: _coordinator(s.group, 0))
add("JoinGroup", [r.READ_GROUP], _join, Error.INVALID_SESSION_TIMEOUT)
add(
    "SyncGroup",
    [r.READ_GROUP],
    lambda s: {**_stranger(s), "protocol_type": "consumer", "protocol_name": "range"},
    Error.UNKNOWN_MEMBER_ID,
)
add("Heartbeat", [r.READ_GROUP], _stranger, Error.UNKNOWN_MEMBER_ID)
add(
    "LeaveGroup",
    [r.READ_GROUP],
    lambda s: {**_stranger(s), "members": [{"member_id": "stranger"}]},
    Error.UNKNOWN_MEMBER_ID,
)
add(
    "ConsumerGroupHeartbeat",
    [r.READ_GROUP, r.DESCRIBE_TOPIC],
    lambda s: {
        "group_id": s.consumers,
        "member_id": "stranger",
        "member_epoch": 1,
        "subscribed_topic_names": [s.topic],
    },
    Error.UNKNOWN_MEMBER_ID,
)
add(
    "ConsumerGroupDescribe",
    [r.DESCRIBE_GROUP, r.DESCRIBE_TOPIC],
    lambda s: {"group_ids": [s.consumers]},
    shows=has("topic_name", NAMES.topic),
)
add("DescribeGroups", [r.DESCRIBE_GROUP], lambda s: {"groups": [s.group]})
for _right in r.DESCRIBE_GROUP, r.DESCRIBE_CLUSTER:
    add_listing("ListGroups", [_right], lambda _: {}, has("group_id", NAMES.group))
add(
    "DeleteGroups",
    [r.DELETE_GROUP],
    lambda s: {"groups_names": [s.consumers]},
    Error.NON_EMPTY_GROUP,
)
add("OffsetCommit", [r.READ_GROUP, r.READ_TOPIC], _offsets)
add(
    "OffsetFetch",
    [r.DESCRIBE_GROUP, r.DESCRIBE_TOPIC],
    _fetch_offsets,
    shows=has("committed_offset", 1),
)
add_listing(
    "OffsetFetch",
    [r.DESCRIBE_GROUP, r.DESCRIBE_TOPIC],
    lambda s: _fetch_offsets(s, everything=True),
    has("committed_offset", 1),
    versions=since(2),
)
add(
    "OffsetDelete",
    [r.DELETE_GROUP, r.READ_TOPIC],
    lambda s: {"group_id": s.consumers, "topics": [{"name": s.topic, "partitions": [{}]}]},
    Error.GROUP_SUBSCRIBED_TO_TOPIC,
)

# Transactions


def _impostor(s):
    return {"transactional_id": s.transaction, "producer_id": 1 << 40}


def _addition(s):
    return {**_impostor(s), "topics": [{"name": s.topic, "partitions": [0]}]}


def _markers(s):
    return {
        "markers": [{"producer_id": 1, "topics": [{"name": s.topic, "partition_indexes": [9]}]}]
    }


_NOT_ITS_PRODUCER = Error.INVALID_PRODUCER_ID_MAPPING
_AS_CLUSTER = {Error.CLUSTER_AUTHORIZATION_FAILED}

add(
    "FindCoordinator",
    [r.DESCRIBE_TRANSACTION],
    lambda s: _coordinator(s.transaction, 1),
    versions=since(1),
)
add(
    "InitProducerId",
    [r.WRITE_TRANSACTION],
    lambda s: {"transactional_id": s.transaction, "transaction_timeout_ms": -1},
    Error.INVALID_TRANSACTION_TIMEOUT,
)
for _right in r.WRITE_TOPIC, r.IDEMPOTENT_WRITE:
    add(
        "InitProducerId",
        [_right],
        lambda _: {"transactional_id": None},
        denied={_right: _AS_CLUSTER},
    )
add(
    "AddPartitionsToTxn",
    [r.WRITE_TRANSACTION, r.WRITE_TOPIC],
    lambda s: {f"v3_and_below_{name}": value for name, value in _addition(s).items()},
    _NOT_ITS_PRODUCER,
    versions=range(4),
)
add(
    "AddPartitionsToTxn",
    [r.CLUSTER_ACTION],
    lambda s: {"transactions": [_addition(s)]},
    _NOT_ITS_PRODUCER,
    versions=since(4),
)
add(
    "AddOffsetsToTxn",
    [r.WRITE_TRANSACTION, r.READ_GROUP],
    lambda s: {**_impostor(s), "group_id": s.group},
    _NOT_ITS_PRODUCER,
)
add(
    "TxnOffsetCommit",
    [r.WRITE_TRANSACTION, r.READ_GROUP, r.READ_TOPIC],
    lambda s: _offsets(s, **_impostor(s)),
    _NOT_ITS_PRODUCER,
)
add("EndTxn", [r.WRITE_TRANSACTION], _impostor, _NOT_ITS_PRODUCER)
for _right in r.CLUSTER_ACTION, r.ALTER_CLUSTER:
    add("WriteTxnMarkers", [_right], _markers, Error.UNKNOWN_TOPIC_OR_PARTITION)
add_listing(
    "DescribeTransactions",
    [r.DESCRIBE_TRANSACTION, r.DESCRIBE_TOPIC],
    lambda s: {"transactional_ids": [s.transaction]},
    has("topic", NAMES.topic),
)
add_listing(
    "ListTransactions",
    [r.DESCRIBE_TRANSACTION],
    lambda _: {},
    has("transactional_id", NAMES.transaction),
)
