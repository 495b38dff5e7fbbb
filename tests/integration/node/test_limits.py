import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from ottla.broker.forwarding import new_topic
from ottla.protocol.batch import HEADER_BYTES, read_header, seal
from ottla.protocol.errors import Error
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.fetch import FetchRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.protocol.records import HEADERS_MAX, Record, build_batch
from support import requests
from support.floods import Flood, frame_of, was_closed
from support.requests import append, batch_of, create_topic, produce, read_all
from support.servers import OttlaServer
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("limits that Kafka does not have, or meets by stopping")

BROKERS = MetadataRequest(topics=[])


class WithFewDescriptors(OttlaServer):
    def command(self):
        return ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *super().command()]


def test_partitions_can_outnumber_descriptors(tmp_path):
    with WithFewDescriptors(tmp_path) as broker:
        with broker.connect() as wire:
            create_topic(wire, "wide", 400)
            for partition in range(400):
                append(wire, "wide", b"%d" % partition, partition=partition)
        broker.kill()
        with broker.start().connect() as wire:
            values = [read_all(wire, "wide", partition=p)[0].value for p in range(400)]
        assert values == [b"%d" % partition for partition in range(400)]


def test_a_slow_reader_gets_its_whole_reply_though_the_topic_is_deleted(broker, wire, name):
    create_topic(wire, name)
    values = [os.urandom(1_000_000) for _ in range(20)]
    for value in values:
        append(wire, name, value)
    with broker.connect() as slow:
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        slow.send(FetchRequest(topics=[requests.fetch_topic(name, {0: 0}, 50 << 20)]), 12)
        slow.send(BROKERS)
        assert slow.has_answer(within=30)
        requests.delete_topic(wire, name)
        wait_until(lambda: not list(broker.data_dir.glob(f"{name}-0*")), "the files to go")
        records = requests.records_in(slow.receive().responses[0].partitions[0].records)
        assert [record.value for record in records] == values
        assert slow.receive().brokers


def test_a_client_that_never_reads_is_stopped_from_sending(broker, wire):
    with broker.connect(timeout=1) as deaf, pytest.raises(TimeoutError):  # noqa: PT012
        request = MetadataRequest(topics=[MetadataRequestTopic(name="x" * 30_000)])
        for _ in range(3000):
            deaf.send(request)
    assert wire.call(BROKERS).brokers


def test_large_requests_all_finish_when_together_they_exceed_the_memory_limit(start_broker):
    broker = start_broker({"queued.max.request.bytes": 100_000, "request.timeout.ms": 1000})
    with broker.connect() as wire, broker.connect() as stalled:
        create_topic(wire, "t", configs={"max.message.bytes": 4 << 20})
        stalled.socket.sendall((50 << 20).to_bytes(4) + bytes(200_000))

        def send(_):
            with broker.connect() as each:
                return [append(each, "t", bytes(3_000_000)) for _ in range(2)]

        with ThreadPoolExecutor(6) as pool:
            offsets = sorted(offset for some in pool.map(send, range(6)) for offset in some)
        assert offsets == list(range(12))
        with pytest.raises(ConnectionError):
            stalled.read_frame()


def test_connections_are_limited_in_number_and_in_idle_time(start_broker):
    broker = start_broker({"max.connections": 3, "connections.max.idle.ms": 1500})

    def admitted():
        connection = stack.enter_context(broker.connect())
        try:
            return connection.call(BROKERS) and connection
        except ConnectionError:
            return None

    with ExitStack() as stack:
        held = [wait_until(admitted) for _ in range(3)]
        assert admitted() is None
        with pytest.raises(ConnectionError):
            held[0].read_frame()
        assert wait_until(admitted)


def test_a_request_with_too_many_entries_closes_its_connection(start_broker):
    broker = start_broker({"ottla.request.max.entries": 100})
    with broker.connect() as wire:
        topics = [MetadataRequestTopic(name="a b")] * 100
        assert wire.call(MetadataRequest(topics=topics)).topics
        with pytest.raises(ConnectionError):
            wire.call(MetadataRequest(topics=[*topics, topics[0]]))


def test_framing_validation_trusts_only_the_inside_of_records(start_broker):
    good = batch_of(b"value")
    payload = good[HEADER_BYTES:]
    bad_inside = seal(read_header(good), payload[:-1] + b"\x02")  # Claims a header.
    bad_length = seal(read_header(good), payload + b"\0")
    no_time = seal(read_header(good)._replace(max_timestamp=-1), payload[:-1] + b"\x02")
    with start_broker({"ottla.produce.validation": "framing"}).connect() as wire:
        create_topic(wire, "t")
        create_topic(wire, "c", configs={"cleanup.policy": "compact"})
        codes = [
            produce(wire, "t", each).error_code for each in (good, bad_inside, bad_length, no_time)
        ]
        assert codes == [Error.NONE, Error.NONE, Error.INVALID_RECORD, Error.INVALID_RECORD]
        assert produce(wire, "c", good).error_code == Error.INVALID_RECORD


def test_flush_messages_1_has_the_records_on_disk_before_the_answer(start_broker):
    broker = start_broker()
    with broker.connect() as wire:
        create_topic(wire, "t", configs={"flush.messages": 1})
        for offset in range(20):
            assert produce(wire, "t", batch_of(b"a"), acks=1).base_offset == offset
        requests.delete_records(wire, "t", 1)  # This writes the checkpoints.
    assert "t 0 20\n" in (broker.data_dir / "recovery-point-offset-checkpoint").read_text()


def test_one_fetch_can_span_more_partitions_than_there_are_descriptors(tmp_path):
    with WithFewDescriptors(tmp_path) as broker, broker.connect() as wire:
        create_topic(wire, "wide", 300)
        for partition in range(300):
            append(wire, "wide", bytes(20_000), partition=partition)
        wanted = requests.fetch_topic("wide", dict.fromkeys(range(300), 0), 1 << 20)
        (topic,) = wire.call(FetchRequest(topics=[wanted]), 12).responses
        assert [len(requests.records_in(each.records)) for each in topic.partitions] == [1] * 300


def test_a_record_may_have_only_so_many_headers(wire, name):
    create_topic(wire, name)
    batches = [
        build_batch([Record(None, b"a", headers=[("", None)] * count)], compression=4)
        for count in (HEADERS_MAX, HEADERS_MAX + 1)
    ]
    codes = [produce(wire, name, each).error_code for each in batches]
    assert codes == [Error.NONE, Error.INVALID_RECORD]


def test_pipelined_requests_take_turns_with_other_connections(broker, wire, name):
    create_topic(wire, name)
    with broker.connect() as other:
        other.call(BROKERS)
        broker.process.send_signal(signal.SIGSTOP)  # So that both arrive at once.
        try:
            for connection in wire, other:
                for _ in range(50):
                    connection.send(requests.produce_request(name, batch_of(b"a")), 12)
        finally:
            broker.process.send_signal(signal.SIGCONT)
        for connection in wire, other:
            assert connection.receive().responses[0].partition_responses[0].base_offset < 50


def test_a_fetch_session_does_not_keep_a_name_that_no_topic_can_have(wire):
    def session_id(topic):
        wanted = requests.fetch_topic(topic, {0: 0}, 1000)
        return wire.call(FetchRequest(topics=[wanted], session_epoch=0), 12).session_id

    assert session_id("x" * 249) != 0
    assert session_id("x" * 250) == 0


def test_the_cluster_has_only_so_many_partitions(start_broker):
    with start_broker({"ottla.partitions.max": 3}).connect() as wire:
        topics = [new_topic("a", 2), new_topic("b", 2), new_topic("c", 1)]
        codes = [each.error_code for each in wire.call(CreateTopicsRequest(topics=topics)).topics]
        assert codes == [Error.NONE, Error.POLICY_VIOLATION, Error.NONE]


def test_a_request_too_large_to_forward_closes_only_its_own_connection(start_broker):
    broker = start_broker({"socket.request.max.bytes": 20_000})
    with broker.connect(timeout=10) as wire, pytest.raises(ConnectionError):
        wire.call(CreateTopicsRequest(topics=[new_topic("x" * 19_950)]))
    assert "too large to forward" in broker.log()


@pytest.mark.needs_linux("looks at sockets as Linux does")
def test_stalled_readers_cannot_pin_all_descriptors(tmp_path):
    with WithFewDescriptors(tmp_path) as broker, broker.connect() as wire:
        create_topic(wire, "wide", 60)
        with Flood(broker.port) as flood:
            deaf = []
            for partition in range(60):
                append(wire, "wide", bytes(500_000), partition=partition)
                request = FetchRequest(topics=[requests.fetch_topic("wide", {partition: 0})])
                deaf += flood.send(frame_of(request, 12), 1, deaf=True)
            wait_until(lambda: sum(not was_closed(each) for each in deaf) == 30)
