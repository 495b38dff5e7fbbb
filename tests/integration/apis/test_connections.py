import socket
import struct

import pytest

from ottla.protocol.codec import encode
from ottla.protocol.errors import Error
from ottla.protocol.frames import SIZE, framed, read_response, write_request
from ottla.protocol.messages.broker_heartbeat import BrokerHeartbeatRequest
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.fetch import FetchRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse
from ottla.protocol.messages.produce import ProduceResponse
from support.requests import (
    batch_of,
    creatable,
    fetch_topic,
    offset_range,
    produce_request,
    records_in,
)
from support.servers import CLUSTER_ID

BROKERS_ONLY = MetadataRequest(topics=[])
METADATA = write_request(BROKERS_ONLY, 4, 1, "test")


def header(key, version, correlation_id=1, client_id_length=0):
    return struct.pack(">hhih", key, version, correlation_id, client_id_length)


def read_metadata(wire, version):
    correlation_id, response = read_response(MetadataResponse, version, wire.read_frame())
    assert response.cluster_id == CLUSTER_ID
    return correlation_id


def test_a_parked_fetch_holds_up_the_requests_behind_it(wire, topic):
    wire.send(FetchRequest(topics=[fetch_topic(topic, {0: 0})], min_bytes=1, max_wait_ms=200))
    wire.send(produce_request(topic, batch_of(b"later")))
    wire.send(BROKERS_ONLY)
    assert wire.receive().responses[0].partitions[0].records == b""
    assert wire.receive().responses[0].partition_responses[0].base_offset == 0
    assert wire.receive().cluster_id == CLUSTER_ID


def test_each_pipelined_request_sees_what_the_ones_before_it_did(wire, topic):
    for offset in range(200):
        acks = (-1, 0, 1)[offset % 3]
        wire.send(produce_request(topic, batch_of(b"%d" % offset), acks=acks), answered=acks != 0)
        wire.send(FetchRequest(topics=[fetch_topic(topic, {0: offset})]))
    for offset in range(200):
        if offset % 3 != 1:
            assert wire.receive().responses[0].partition_responses[0].base_offset == offset
        records = records_in(wire.receive().responses[0].partitions[0].records)
        assert [record.value for record in records] == [b"%d" % offset]


@pytest.mark.ottla_only("Kafka may hang up before it has sent them")
@pytest.mark.parametrize("end", [framed(header(-1, 0)), b""], ids=["bad frame", "shutdown"])
def test_writes_that_come_just_before_the_end_are_answered(wire, topic, end):
    request = write_request(produce_request(topic, batch_of(b"v")), 13, 0, "test")
    wire.socket.sendall(framed(request) * 3 + end)
    if not end:
        wire.socket.shutdown(socket.SHUT_WR)
    replies = [read_response(ProduceResponse, 13, wire.read_frame())[1] for _ in range(3)]
    assert [each.responses[0].partition_responses[0].base_offset for each in replies] == [0, 1, 2]
    with pytest.raises(ConnectionError):
        wire.read_frame()


def test_requests_for_the_controller_keep_their_place(wire, name):
    create = CreateTopicsRequest(topics=[creatable(name)])
    for request in (create, BROKERS_ONLY, create):
        wire.send(request)
    assert wire.receive().topics[0].error_code == Error.NONE
    assert wire.receive().cluster_id == CLUSTER_ID
    assert wire.receive().topics[0].error_code == Error.TOPIC_ALREADY_EXISTS


def test_a_request_may_arrive_a_byte_at_a_time(wire):
    for byte in framed(METADATA):
        assert not wire.has_answer(within=0.002)
        wire.socket.sendall(bytes([byte]))
    assert read_metadata(wire, 4) == 1


def test_many_requests_may_arrive_at_once_with_any_correlation_ids(wire):
    ids = [0, -1, 2**31 - 1, -(2**31), 5, 5] * 200
    wire.socket.sendall(b"".join(framed(write_request(BROKERS_ONLY, 4, n, "")) for n in ids))
    assert [read_metadata(wire, 4) for _ in ids] == ids


def test_a_null_client_id_and_unknown_tags_are_accepted(wire):
    tags = b"\x01\x63\x03abc"
    body = encode(BROKERS_ONLY, 12)[:-1] + tags
    wire.socket.sendall(framed(header(3, 12, 7, client_id_length=-1) + tags + body))
    assert read_metadata(wire, 12) == 7


UNSERVED = {
    "negative size": SIZE.pack(-1),
    "size above the limit": SIZE.pack(100 * 2**20 + 1),
    "HTTP": b"GET / HTTP/1.1\r\n\r\n",
    "empty frame": framed(b""),
    "half a header": framed(METADATA[:6]),
    "client id past the end": framed(header(3, 4, client_id_length=500)),
    "no body": framed(header(3, 4)),
    "body cut short": framed(METADATA[:-1]),
    "array longer than the frame": framed(header(3, 4) + SIZE.pack(2**31 - 1)),
    "null where none may be": framed(header(3, 4) + SIZE.pack(1) + b"\xff\xff\x00"),
    "endless varint": framed(header(3, 12) + b"\0" + b"\xff" * 20),
    "unknown API": framed(header(9999, 0)),
    "negative API": framed(header(-1, 0)),
    "API that Kafka removed": framed(header(4, 0)),
    "API of the controller": framed(write_request(BrokerHeartbeatRequest(), 0, 1, "")),
    "version too new": framed(header(3, 99) + b"\0" + encode(BROKERS_ONLY, 13)),
    "negative version": framed(header(3, -1) + encode(BROKERS_ONLY, 0)),
    "Fetch v3": framed(header(1, 3) + bytes(20)),
    "Produce v2": framed(header(0, 2) + b"\0\1" + bytes(8)),
}


@pytest.mark.parametrize("data", UNSERVED.values(), ids=UNSERVED)
def test_what_cannot_be_served_closes_only_its_own_connection(broker, wire, data):
    with broker.connect(timeout=5) as confused:
        confused.socket.sendall(data)
        with pytest.raises(ConnectionError):
            confused.read_frame()
    assert wire.call(BROKERS_ONLY).cluster_id == CLUSTER_ID


def test_nothing_behind_a_bad_frame_is_carried_out(broker, wire, topic):
    write = framed(write_request(produce_request(topic, batch_of(b"a")), 12, 2, ""))
    with broker.connect(timeout=5) as confused:
        confused.socket.sendall(framed(METADATA[:-1]) + write)
        with pytest.raises(ConnectionError):
            confused.read_frame()
    assert offset_range(wire, topic) == (0, 0)


def test_half_a_request_holds_up_nobody_and_writes_nothing(broker, wire, topic):
    write = framed(write_request(produce_request(topic, batch_of(b"a")), 12, 1, ""))
    with broker.connect() as stalled:
        stalled.socket.sendall(write[:-1])
        assert offset_range(wire, topic) == (0, 0)
    assert offset_range(wire, topic) == (0, 0)
