"""The shortcut may decline a Produce, but must never answer or write other than the handler."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import uvloop

from ottla.broker.config import configure
from ottla.broker.handler import ANONYMOUS, Caller, CloseConnection
from ottla.broker.node import Node
from ottla.protocol.batch import HEADER_BYTES, TRANSACTIONAL, read_header, seal
from ottla.protocol.codec import UNLIMITED, encode
from ottla.protocol.compression import Compression
from ottla.protocol.errors import Malformed
from ottla.protocol.messages.produce import ProduceRequest
from ottla.protocol.records import Record, build_batch
from ottla.runtime.clock import Clock
from ottla.runtime.process import system_runtime
from ottla.runtime.tasks import Tasks
from ottla.runtime.waiting import Signal
from support.requests import Topic, creatable, produce_request

NOW_MS = 1_700_000_000_000
CONFIGS = [
    {},
    {"message.timestamp.type": "LogAppendTime"},
    {"cleanup.policy": "compact", "compression.type": "uncompressed"},
    {"flush.messages": 7, "max.message.bytes": 400},
]


class StoppedClock(Clock):
    def wall_ms(self):
        return NOW_MS


class Twin:
    def __init__(self, node, name, version):
        self.topic = Topic(name, node.image.topics[name].id)
        self.route = node.broker.router.route(ProduceRequest.KEY, version)
        self.caller = Caller(
            principal=ANONYMOUS,
            host="127.0.0.1",
            listener="PLAINTEXT",
            client_id="",
            version=version,
            authorizer=None,
            hung_up=Signal(),
        )

    def frame(self, batch, partition, acks, spoil):
        return spoil(
            encode(produce_request(self.topic, batch, partition, acks), self.caller.version)
        )

    async def plainly(self, frame):
        try:
            request = self.route.read(frame, 0, UNLIMITED)
            response = await self.route.function(request, self.caller, *self.route.services)
        except (Malformed, CloseConnection):
            return "closed"
        return encode(response, self.caller.version) if response else b""

    def anonymized(self, answer):
        if not isinstance(answer, bytes) or not answer:
            return answer
        return answer.replace(self.topic.id, b"").replace(self.topic.name.encode(), b"")


def some_batch(draw):
    sizes = draw.choices([0, 1, 70, 300], k=draw.choice([1, 1, 3]))
    late_ms = draw.choice([0] * 20 + [10**9])
    records = [Record(draw.choice([b"k"] * 5 + [None]), bytes(n), NOW_MS + late_ms) for n in sizes]
    batch = build_batch(records, compression=draw.choice([*Compression, *[Compression.NONE] * 20]))
    header = read_header(batch)
    if draw.random() < 0.4:
        header = header._replace(
            producer_id=draw.randrange(30), producer_epoch=0, base_sequence=draw.randrange(3)
        )
    if draw.random() < 0.05:
        header = header._replace(attributes=header.attributes | TRANSACTIONAL)
    batch = seal(header, batch[HEADER_BYTES:])
    return draw.choice([batch] * 30 + [None, b"", batch[:-1], batch * 2, batch[:-1] + b"\xff"])


def some_spoiling(draw):
    ways = [
        lambda frame: frame[:-1],
        lambda frame: frame[:-70],
        lambda frame: frame + b"\0",
        lambda frame: frame[:-1] + b"\1",
    ]
    return draw.choice(ways) if draw.random() < 0.1 else bytes


async def compare(node, draw, version, configs, number):
    names = f"quick-{number}", f"plain-{number}"
    await node.broker.forwarder.create_topics([creatable(name, 2, configs) for name in names])
    quick, plain = (Twin(node, name, version) for name in names)
    ways = Counter()
    for _ in range(300):
        partition, acks = draw.choice([0, 1] * 9 + [2, -1]), draw.choice([-1, 0, 1] * 5 + [2])
        given = some_batch(draw), partition, acks, some_spoiling(draw)
        frame, shortcut = quick.frame(*given), quick.caller.shortcut
        answer = shortcut and shortcut.answer(frame, 0, quick.caller)
        ways["handler" if answer is None else "shortcut"] += 1
        if answer is None:
            answer = await quick.plainly(frame)
        expected = await plain.plainly(plain.frame(*given))
        assert quick.anonymized(answer) == plain.anonymized(expected)
    return ways


@pytest.mark.parametrize("version", [7, 12, 13])
def test_the_shortcut_answers_and_writes_as_the_handler_does(tmp_path, version):
    async def run():
        settings = {"log.dirs": str(tmp_path), "listeners": "PLAINTEXT://127.0.0.1:0"}
        runtime = replace(system_runtime(Tasks(pytest.fail)), clock=StoppedClock())
        node = Node(configure(settings, host_name="box"), runtime)
        await node.start()
        try:
            draw = Random(version)
            return [await compare(node, draw, version, it, n) for n, it in enumerate(CONFIGS)]
        finally:
            await node.stop()

    for number, ways in enumerate(uvloop.run(run())):
        assert ways["handler"] > 20
        assert ways["shortcut"] > 10
        for partition in 0, 1:
            quick, plain = (
                next(tmp_path.glob(f"{name}-{number}-{partition}/*.log")).read_bytes()
                for name in ("quick", "plain")
            )
            assert quick == plain != b""
