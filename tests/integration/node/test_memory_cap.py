"""With 512 MB and default settings, a broker refuses or slows abuse, and serves others.

Each case has a small size, and a full one that has a broker to itself and prints its peak.
"""

import os
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest

from ottla.broker.connections import TLS_STRANGERS_MAX
from ottla.broker.request_memory import ORDINARY_REQUEST_BYTES
from ottla.protocol.compression import Compression
from ottla.protocol.errors import Error
from ottla.protocol.frames import framed, read_response
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.fetch import FetchRequest, FetchTopic
from ottla.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.protocol.messages.produce import ProduceResponse
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.protocol.sasl.scram import MESSAGE_BYTES_MAX
from support.capped import CAP_BYTES, Bystander, CappedServer
from support.floods import MIB, Flood, bomb, frame_of, padded, was_closed
from support.requests import append, create_topic, fetch_topic, produce_request
from support.security import Secured, secure
from support.waiting import wait_until

pytestmark = [
    pytest.mark.ottla_only("Kafka does not have these limits"),
    pytest.mark.needs_linux("measures memory, and looks at sockets, as Linux does"),
]

REQUEST_BYTES_MAX = 100 * MIB
ENTRIES_MAX = 200_000
HELLO = frame_of(ApiVersionsRequest(), 0)


@dataclass
class Scene:
    broker: CappedServer
    secured: Secured
    bystander: Bystander
    is_full_size: bool

    def size(self, small, full):
        return full if self.is_full_size else small

    @contextmanager
    def flood(self, listener="PLAINTEXT", *, shakes_hands=True):
        authority, tls = self.secured.authority, None
        if shakes_hands and listener.endswith("SSL"):
            tls = authority.context(authority.issue("flood"))
        with Flood(self.secured.ports[listener], tls) as flood:
            yield flood
            assert self.bystander.is_served()

    def create_topic(self, name, *arguments, **options):
        with self.broker.connect() as wire:
            return create_topic(wire, name, *arguments, **options).name


@contextmanager
def new_scene(directory, *, is_full_size):
    secured = secure(CappedServer(directory))
    with secured.server as broker, closing(Bystander(broker, "bystander")) as bystander:
        assert bystander.is_served()
        yield Scene(broker, secured, bystander, is_full_size)


@pytest.fixture(scope="module")
def shared_scene(tmp_path_factory):
    with new_scene(tmp_path_factory.mktemp("capped"), is_full_size=False) as scene:
        yield scene


@pytest.fixture(
    params=["small", pytest.param("full", marks=[pytest.mark.soak, pytest.mark.timeout(600)])]
)
def scene(request, tmp_path):
    if request.param == "small":
        yield from watched(request.getfixturevalue("shared_scene"))
        return
    with new_scene(tmp_path, is_full_size=True) as scene:
        yield from watched(scene)
        peak_mb, slowest_s = scene.broker.peak_rss_bytes() / 1e6, scene.bystander.slowest_round_s
        print(f"\n{request.node.name}: peak RSS {peak_mb:.0f} MB, slowest round {slowest_s:.1f} s")


def watched(scene):
    yield scene
    assert "Traceback" not in scene.broker.log(), scene.broker.log()
    assert scene.broker.peak_rss_bytes() < CAP_BYTES


def test_a_length_prefix_of_2_gb(scene):
    with scene.flood() as flood:
        count = scene.size(2, 200)
        assert flood.ask((2**31 - 1).to_bytes(4) + bytes(MIB), count) == [None] * count


def test_frames_just_under_the_limit(scene, name):
    request = produce_request(scene.create_topic(name), bytes(REQUEST_BYTES_MAX - 1000))
    with scene.flood() as flood:
        answers = flood.ask(frame_of(request, 12), scene.size(3, 50))
    assert all(answers)


def test_millions_of_tiny_entries(scene):
    count = scene.size(2_000_000, 50_000_000)
    start = frame_of(MetadataRequest(topics=[]), 1)[4:-4]
    with scene.flood() as flood:
        assert flood.ask(framed(start + count.to_bytes(4) + bytes(2 * count)), 2) == [None] * 2


def test_as_many_entries_as_are_allowed(scene):
    count = scene.size(30_000, ENTRIES_MAX)
    topics = [MetadataRequestTopic(name=f"{number:059}🦦") for number in range(count)]
    with scene.flood() as flood:
        assert any(flood.ask(frame_of(MetadataRequest(topics=topics), 1), scene.size(2, 16)))


def test_text_that_grows_as_it_is_read(scene):
    topics = [MetadataRequestTopic(name="x" * 32_000 + "🦦")] * scene.size(500, 3200)
    with scene.flood() as flood:
        assert flood.ask(frame_of(MetadataRequest(topics=topics), 1), 2) == [None] * 2


def test_waiting_fetches_that_are_far_larger_once_read(scene, name):
    topics = [fetch_topic(scene.create_topic(name), {0: 0}), *[FetchTopic()] * (ENTRIES_MAX - 2)]
    request = FetchRequest(topics=topics, min_bytes=1, max_wait_ms=2**31 - 1)
    with scene.flood() as flood:
        waiting = flood.send(frame_of(request, 12), scene.size(4, 100))
        wait_until(lambda: sum(not was_closed(each) for each in waiting) <= 3, timeout=300)


@pytest.mark.parametrize("codec", [*Compression][1:], ids=lambda codec: codec.name.lower())
def test_batches_that_inflate_to_gigabytes(scene, name, codec):
    """Snappy packs 2 GB into no less than 96 MiB, so the topic takes any batch that can be sent."""
    topic = scene.create_topic(name, configs={"max.message.bytes": REQUEST_BYTES_MAX})
    frame = frame_of(produce_request(topic, bomb(codec, scene.size(256, 2048) * MIB)), 12)
    with scene.flood() as flood:
        answers = flood.ask(frame, scene.size(2, min(200, 1000 * MIB // len(frame))))
    assert any(answers)
    for answer in filter(None, answers):
        (result,) = read_response(ProduceResponse, 12, answer)[1].responses[0].partition_responses
        assert result.error_code == Error.INVALID_RECORD
        assert "decompresses to more than" in result.error_message


def test_searches_by_time_in_a_batch_that_inflates(scene, name):
    with scene.broker.connect() as wire:
        create_topic(wire, name)
        append(wire, name, os.urandom(900_000), bytes(4 * MIB), compression=Compression.ZSTD)
    wanted = ListOffsetsTopic(name=name, partitions=[ListOffsetsPartition(timestamp=1)])
    frame = frame_of(ListOffsetsRequest(replica_id=-1, topics=[wanted]), 1)
    with scene.flood() as flood:
        for each in flood.send(frame, scene.size(10, 5000)):
            assert each.recv(1000).endswith(bytes(8)), "it should have found offset 0"


@pytest.mark.parametrize("listener", ["PLAINTEXT", "SASL_SSL"])
def test_idle_connections(scene, listener):
    with scene.flood(listener, shakes_hands=False) as flood:
        idle = flood.send(b"", scene.size(200, 5000))
        assert scene.bystander.is_served()
        assert not any(map(was_closed, idle if listener == "PLAINTEXT" else idle[-200:]))


def test_half_sent_tls_handshakes(scene):
    """A ClientHello that claims to be as large as OpenSSL takes, and nearly is."""
    hello = b"\1" + (131_000).to_bytes(3) + bytes(scene.size(10, 130_000))
    pieces = (hello[at : at + 16_000] for at in range(0, len(hello), 16_000))
    records = b"".join(b"\x16\3\1" + len(piece).to_bytes(2) + piece for piece in pieces)
    with scene.flood("SSL", shakes_hands=False) as flood:
        stalled = flood.send(records, scene.size(TLS_STRANGERS_MAX + 1, 5000))
        wait_until(lambda: was_closed(stalled[0]), "the first to be closed", timeout=20)
        assert not was_closed(stalled[-1])
        with scene.secured.connect("SSL", "alice") as wire:
            assert wire.call(MetadataRequest(topics=[])).brokers


@pytest.mark.parametrize("listener", ["SASL_PLAINTEXT", "SASL_SSL"])
def test_half_done_logins(scene, listener):
    """Each leaves the longest first message of SCRAM behind, and most of the longest frame."""
    first = "n,,n=alice,r=nonce,x=🦦".encode().ljust(MESSAGE_BYTES_MAX, b"x")
    begun = frame_of(SaslHandshakeRequest(mechanism="SCRAM-SHA-256"), 0) + framed(first)
    with scene.flood(listener) as flood:
        stalled = flood.send(begun + framed(bytes(16_384))[:-1], scene.size(20, 5000))
        with scene.secured.connect(listener, "alice", "SCRAM-SHA-256") as wire:
            assert wire.call(MetadataRequest(topics=[])).brokers
        assert not was_closed(stalled[-1])


@pytest.mark.parametrize("claimed", [MIB, REQUEST_BYTES_MAX], ids=["ordinary", "large"])
def test_half_sent_requests(scene, claimed):
    with scene.flood() as flood:
        stalled = flood.send(claimed.to_bytes(4) + bytes(250_000), scene.size(900, 5000))
        if claimed < ORDINARY_REQUEST_BYTES:  # A large one is paused, with whatever was read of it.
            wait_until(lambda: was_closed(stalled[0]), "the first to be closed")


def test_connections_that_leave_things_behind(scene):
    """Each has a large request answered and begins another, after trying many client ids."""
    ids = [f"{number:032000}" for number in range(30)]
    frames = [*(frame_of(ApiVersionsRequest(), 0, each) for each in ids), padded(HELLO, MIB), b"\0"]
    with scene.flood() as flood:
        idle = flood.send(b"".join(frames), scene.size(30, 1000))
    assert idle


@pytest.mark.parametrize("listener", ["PLAINTEXT", "SSL"])
def test_fetches_that_are_never_read(scene, name, listener):
    with scene.broker.connect() as wire:
        create_topic(wire, name)
        for _ in range(scene.size(3, 55)):
            append(wire, name, os.urandom(1_000_000))
    request = FetchRequest(topics=[fetch_topic(name, {0: 0}, 2**31 - 1)])
    with scene.flood(listener) as flood:
        flood.send(frame_of(request, 12) * 20, scene.size(20, 5000), deaf=True)


def test_wide_fetches_that_are_never_read(scene, name):
    """So little of each partition is copied, and not sent from its file."""
    partitions = range(scene.size(100, 3000))
    with scene.broker.connect() as wire:
        create_topic(wire, name, len(partitions))
        for partition in partitions:
            append(wire, name, bytes(16_000), partition=partition)
    request = FetchRequest(topics=[fetch_topic(name, dict.fromkeys(partitions, 0))])
    with scene.flood() as flood:
        deaf = flood.send(frame_of(request, 12), scene.size(100, 200), deaf=True)
        wait_until(lambda: any(map(was_closed, deaf)), "one to be closed")


@pytest.mark.parametrize("listener", ["PLAINTEXT", "SSL"])
def test_metadata_that_is_never_read(scene, name, listener):
    scene.create_topic(name, scene.size(20, 10_000))
    with scene.flood(listener) as flood:
        everything = frame_of(MetadataRequest(topics=None), 8)
        deaf = flood.send(everything * 100, scene.size(5, 1000), deaf=True)
        if scene.is_full_size:
            wait_until(lambda: sum(map(was_closed, deaf)) > 300, "many to be closed", timeout=300)
