"""The coordinator on a real loop, over a log that is slow, full or broken on request."""

import asyncio
import functools
import inspect
import time
from dataclasses import replace
from random import Random

import pytest

from ottla.broker.apis.heartbeat import heartbeat
from ottla.broker.apis.sync_group import sync_group
from ottla.broker.handler import Caller
from ottla.groups.classic_group import MemberRef
from ottla.groups.classic_join import Join
from ottla.groups.coordinator import GroupCoordinator
from ottla.groups.offsets import Commit, Position
from ottla.kraft.metadata.image import MetadataImage, Topic
from ottla.protocol.errors import ApiError, Error
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.sync_group import SyncGroupRequest
from ottla.protocol.topics import GROUP_METADATA_TOPIC, TopicPartition
from ottla.runtime.clock import Clock
from ottla.runtime.environment import Runtime
from ottla.runtime.state_machine import Entry, Origin
from ottla.runtime.tasks import Tasks
from ottla.runtime.waiting import Signal

OUTSIDER = MemberRef("", None, -1)
CALLER = Caller(
    principal="", host="", listener="", client_id="", version=3, authorizer=None, hung_up=Signal()
)
JOIN = Join(
    group_id="g",
    member_id="",
    instance_id=None,
    client_id="client",
    client_host="/127.0.0.1",
    session_timeout_ms=10_000,
    rebalance_timeout_ms=10_000,
    protocol_type="consumer",
    protocols={"range": b""},
    can_fetch_id_first=False,
)


class ListLog:
    """Reads and commits wait while `flowing` is clear. `failures` are by method name."""

    def __init__(self):
        self.entries, self.failures, self.batch_size_max = [], {}, 1000
        self.flowing = asyncio.Event()
        self.flowing.set()

    @property
    def end_offset(self):
        return len(self.entries)

    def append(self, records):
        self._fail("append")
        if len(records) > self.batch_size_max:
            raise ApiError(Error.MESSAGE_TOO_LARGE)
        base = self.end_offset
        self.entries += [Entry(Origin(at), *record) for at, record in enumerate(records, base)]
        return base

    async def read(self, offset, end_offset):
        await self.flowing.wait()
        self._fail("read")
        return self.entries[offset:end_offset], end_offset

    async def committed(self, end_offset):
        await self.flowing.wait()
        self._fail("committed")

    def _fail(self, method):
        if method in self.failures:
            raise ApiError(self.failures[method])


class Node:
    """Leads the one partition of the offsets topic."""

    def __init__(self, settings):
        self.failures, self.log, self.image = [], ListLog(), MetadataImage()
        self.add_topic(GROUP_METADATA_TOPIC)
        self.add_topic("orders")
        runtime = Runtime(
            clock=Clock(),
            random=Random(1),
            tasks=Tasks(self.failures.append),
            **dict.fromkeys(("disk", "metadata_disk", "network", "offload", "connections_max")),
        )
        quick = replace(settings, min_session_timeout_ms=1, offsets_retention_check_interval_ms=10)
        self.groups = GroupCoordinator(runtime, quick, self.image)

    def add_topic(self, name, partitions=1, topic_id=b"\1" * 16):
        self.image.topics[name] = Topic(name, topic_id, dict.fromkeys(range(partitions)))

    def lead(self):
        self.groups.lead(0, self.log, 0)

    def commit(self, offset, group_id="g", **fields):
        positions = {TopicPartition("orders", 0): Position(self.image.topics["orders"].id, offset)}
        ask = Commit(group_id=group_id, sender=OUTSIDER, positions=positions, **fields)
        return self.groups.commit_offsets(ask)

    async def fetch(self):
        """Return the offset, or the error."""
        result = (await self.groups.fetch_offsets({"g": {"orders": [0]}}))["g"]
        return (
            Error(result.code).name if isinstance(result, ApiError) else result["orders"][0].offset
        )


@pytest.fixture
def node(settings):
    return Node(settings)


def on_a_loop(test):
    async def run(node, **parameters):
        node.lead()
        await asyncio.wait_for(test(node, **parameters), 10)
        await node.groups.close()
        assert node.failures == []
        assert len(asyncio.all_tasks()) == 1

    return functools.wraps(test)(lambda **arguments: asyncio.run(run(**arguments)))


async def error_of(request):
    with pytest.raises(ApiError) as refusal:
        await request
    return refusal.value.code


async def until(condition):
    while not (await held if inspect.isawaitable(held := condition()) else held):
        await asyncio.sleep(0.001)


async def settle():
    """Let all that can run without time passing run."""
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("group_id", "partition"),
    [("", 0), ("hello", 99162322 % 50), ("Hello World", 862545276 % 50), ("polygenelubricants", 0)],
)
def test_a_groups_partition_follows_javas_hash_code(node, group_id, partition):
    node.add_topic(GROUP_METADATA_TOPIC, partitions=50)  # The last two hash below zero.
    assert node.groups.partition_for(group_id) == partition
    del node.image.topics[GROUP_METADATA_TOPIC]
    assert node.groups.partition_for(group_id) is None


@on_a_loop
async def test_while_loading_nobody_is_told_that_there_is_no_offset(node):
    await node.commit(7)
    node.log.flowing.clear()
    node.lead()
    assert await node.fetch() == "COORDINATOR_LOAD_IN_PROGRESS"
    for request in (node.commit(8), node.groups.join(JOIN), node.groups.list_groups()):
        assert await error_of(request) == Error.COORDINATOR_LOAD_IN_PROGRESS
    beat = await heartbeat.function(HeartbeatRequest(group_id="g"), CALLER, node.groups)
    synced = await sync_group.function(SyncGroupRequest(group_id="g"), CALLER, node.groups)
    assert (beat.error_code, synced.error_code) == (Error.NONE, Error.REBALANCE_IN_PROGRESS)
    node.log.flowing.set()
    await settle()
    assert await node.fetch() == 7


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        (Entry(Origin(1), b"\0\x63", b""), "record type 99"),
        (Entry(Origin(1, 5, 0), b"\0\2\0\1g", None), "is no commit"),
        (None, "KAFKA_STORAGE_ERROR"),
    ],
)
@on_a_loop
async def test_a_partition_that_cannot_be_loaded_serves_nothing(node, caplog, entry, complaint):
    await node.commit(7)
    if entry is None:
        node.log.failures["read"] = Error.KAFKA_STORAGE_ERROR
    else:
        node.log.entries.append(entry)
    node.lead()
    assert await node.fetch() == "COORDINATOR_NOT_AVAILABLE"
    assert "__consumer_offsets-0" in caplog.text
    assert complaint in caplog.text


@on_a_loop
async def test_no_reply_shows_what_is_not_yet_committed(node):
    joined = await node.groups.join(replace(JOIN, group_id="other"))
    node.log.flowing.clear()
    sync = SyncGroupRequest(group_id="other", member_id=joined.member_id, generation_id=1)
    requests = (node.commit(7), node.fetch(), node.groups.sync(sync), node.groups.sync(sync))
    waiting = [asyncio.ensure_future(each) for each in requests]
    await settle()
    assert not any(each.done() for each in waiting)
    assert node.groups.heartbeat("other", MemberRef(joined.member_id, None, 1)) == Error.NONE
    node.log.flowing.set()
    assert (await asyncio.gather(*waiting))[:2] == [{}, 7]


@pytest.mark.parametrize(
    ("method", "failure", "error", "fetched"),
    [
        ("append", Error.KAFKA_STORAGE_ERROR, Error.NOT_COORDINATOR, -1),
        ("append", Error.NOT_LEADER_OR_FOLLOWER, Error.NOT_COORDINATOR, -1),
        ("append", Error.NOT_ENOUGH_REPLICAS, Error.COORDINATOR_NOT_AVAILABLE, -1),
        ("append", Error.RECORD_LIST_TOO_LARGE, Error.UNKNOWN_SERVER_ERROR, -1),
        ("committed", Error.REQUEST_TIMED_OUT, Error.COORDINATOR_NOT_AVAILABLE, "NOT_COORDINATOR"),
    ],
)
@on_a_loop
async def test_the_logs_errors_become_a_coordinators(node, method, failure, error, fetched):
    node.log.failures[method] = failure
    assert await error_of(node.commit(7)) == await error_of(node.groups.join(JOIN)) == error
    assert await node.fetch() == fetched


@on_a_loop
async def test_a_name_too_long_to_write_is_refused(node):
    grown = "\N{REPLACEMENT CHARACTER}" * 20_000  # What 20,000 bytes of bad UTF-8 decode to.
    assert await error_of(node.commit(7, grown)) == Error.UNKNOWN_SERVER_ERROR
    assert await error_of(node.groups.join(replace(JOIN, client_id=grown))) == Error.INVALID_REQUEST
    assert await node.groups.list_groups() == []


@on_a_loop
async def test_resigning_releases_those_who_wait(node):
    await node.groups.join(JOIN)
    waiting = asyncio.ensure_future(node.groups.join(JOIN))
    await settle()
    node.groups.resign(0)
    assert await error_of(waiting) == Error.NOT_COORDINATOR
    assert await node.fetch() == "NOT_COORDINATOR"


@on_a_loop
async def test_timers_outlast_a_full_disk(node):
    await node.groups.join(replace(JOIN, session_timeout_ms=5))
    node.log.failures["append"] = Error.KAFKA_STORAGE_ERROR
    await asyncio.sleep(0.1)  # The session ends, and sweeps fail.
    del node.log.failures["append"]
    await until(lambda: node.log.entries[-1].value is None)
    assert await node.groups.list_groups() == []


@on_a_loop
async def test_after_a_stall_heartbeats_are_read_before_sessions_end(node):
    joined = await node.groups.join(replace(JOIN, session_timeout_ms=100))
    await settle()
    time.sleep(0.2)
    await settle()  # The timer has fired. It takes the loop a few turns to get to a socket.
    assert node.groups.heartbeat("g", MemberRef(joined.member_id, None, 1)) == Error.NONE


@pytest.mark.parametrize(
    ("told", "retention_ms"), [(True, -1), (True, 60_000), (False, -1)]
)  # An offset with its own retention has no topic id.
@on_a_loop
async def test_a_topic_replaced_before_the_load_ends_loses_its_offsets(node, told, retention_ms):
    await node.commit(7, retention_ms=retention_ms)
    node.log.flowing.clear()
    node.lead()
    removed = node.image.topics["orders"]
    node.add_topic("orders", topic_id=b"\2" * 16)
    if told:
        node.groups.topics_removed([removed])
    node.log.flowing.set()
    await settle()
    assert (await node.fetch(), node.log.entries[1].value) == (-1, None)


@on_a_loop
async def test_a_topics_tombstones_take_as_many_batches_as_they_need(node):
    for number in range(1000):
        await node.commit(7, f"group-{number}")
    node.log.batch_size_max = 30
    node.groups.topics_removed([node.image.topics.pop("orders")])
    assert [entry.value for entry in node.log.entries[1000:]] == [None] * 1000
