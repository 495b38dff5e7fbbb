"""Three brokers, an S3 server and a real client, through a leader's death and an outage."""

import random
import re
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from ottla.protocol.errors import Error
from ottla.protocol.messages.list_offsets import EARLIEST_LOCAL
from support.cluster import Cluster
from support.listing import live_bytes
from support.requests import (
    alter_configs,
    delete_topic,
    fetch,
    list_offset,
    offset_range,
    reassign_request,
)
from support.stores import S3Server
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("Kafka has no remote tier without a plug-in")

MB = 1_000_000
TOPIC = "events"
VALUE_BYTES = 1000
NOISE = random.Random(0).randbytes(MB)
SETTINGS = {
    "remote.log.manager.task.interval.ms": 100,
    "broker.heartbeat.interval.ms": 300,
    "replica.fetch.backoff.ms": 100,
}


@contextmanager
def killed(store):
    store.kill()
    yield
    store.start()


class Case(NamedTuple):
    total_bytes: int
    local_bytes: int
    segment_bytes: int
    outages: tuple


SMALL = Case(40 * MB, 2 * MB, 2**20, (S3Server.paused,))
# Segments of this size go up in parts.
FULL = Case(1000 * MB, 50 * MB, 10 * MB, (S3Server.paused, killed))


def value_of(number):
    at = number * 7919 % (MB - VALUE_BYTES)
    return number.to_bytes(8) + NOISE[at : at + VALUE_BYTES - 8]


class Writer:
    def __init__(self, cluster):
        self.sent = self._acknowledged = 0
        own = {"acks": "all", "enable.idempotence": True, "queue.buffering.max.kbytes": 8000}
        self._producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, **own})

    def close(self):
        self._producer.purge()
        self._producer.close()

    def send(self, count):
        """Return while the last of them are still on their way."""
        for number in range(self.sent, self.sent + count):
            wait_until(lambda n=number: self._offer(n), "room in the producer", 60, poll_s=0)
        self.sent += count

    def flush(self):
        self._producer.flush(60)
        assert self._acknowledged == self.sent

    def _offer(self, number):
        try:
            self._producer.produce(TOPIC, value_of(number), on_delivery=self._delivered)
        except BufferError:
            self._producer.poll(0.01)
            return False
        return True

    def _delivered(self, error, _):
        self._acknowledged += error is None


class Reader:
    def __init__(self, cluster, offset):
        self.offset = offset
        own = {"group.id": TOPIC, "enable.auto.commit": False, "auto.offset.reset": "error"}
        own["fetch.queue.backoff.ms"] = 10
        self._consumer = Consumer({"bootstrap.servers": cluster.bootstrap_servers, **own})
        self._consumer.assign([TopicPartition(TOPIC, 0, offset)])

    def close(self):
        self._consumer.close()

    def expect_all_before(self, end_offset):
        """A record's number is its offset, so none is lost, doubled, changed or out of order."""
        while self.offset < end_offset:
            for record in wait_until(lambda: self._consumer.consume(1000, 0.05), "records", 60):
                assert record.error() is None
                assert (record.offset(), record.value()) == (self.offset, value_of(self.offset))
                self.offset += 1


def local_segments(node):
    """Their sizes, by base offset."""
    found = {}
    for path in node.data_dir.glob(f"{TOPIC}-0/*.log"):
        with suppress(FileNotFoundError):
            found[int(path.stem)] = path.stat().st_size
    return found


def disk_bytes(node):
    """Of all the topic's files, including those that are waiting to be deleted."""
    return live_bytes(node.data_dir, f"{TOPIC}-0*/*")


class Story:
    def __init__(self, case, cluster, store):
        self.case, self.cluster, self.store = case, cluster, store
        self.step = case.total_bytes // VALUE_BYTES // 10  # In records.
        limits = {"local.retention.bytes": case.local_bytes, "segment.bytes": case.segment_bytes}
        configs = {"remote.storage.enable": "true", **limits}
        self.topic = cluster.create_topic(TOPIC, [1, 2, 3], configs=configs)
        self.writer = Writer(cluster)
        self._unread_before = 4 * self.step

    def leader(self):
        return self.cluster[self.cluster.partition(TOPIC).leader_id].connect()

    def settle(self):
        """Wait until each running broker keeps the limit, and less than a segment beyond it."""
        self.writer.flush()
        least, most = self.case.local_bytes, self.case.local_bytes + self.case.segment_bytes
        for node in [self.cluster[n] for n in self.cluster.running_brokers()]:
            wait_until(lambda n=node: disk_bytes(n) < most * 1.02, "local segments to go", 120)
            assert sum(local_segments(node).values()) >= least

    def kill_the_leader(self):
        self.writer.send(2 * self.step)
        wait_until(self.store.objects, "the first upload")
        self.writer.send(self.step)
        self.cluster[1].kill()
        self.writer.send(2 * self.step)
        self.settle()
        with self.leader() as wire:  # So it cannot catch up from the leader's disk alone.
            assert list_offset(wire, TOPIC, EARLIEST_LOCAL).offset > 3 * self.step
        self.cluster.start(1)
        self.cluster.wait_for_partition(TOPIC, isr=[1, 2, 3])

    def lose_the_store(self, outage):
        self.settle()
        self._unread_before = cold_offset = self._unread_before // 2  # So it is not in the cache.
        with closing(Reader(self.cluster, self.writer.sent)) as tail, outage(self.store):
            cold = Reader(self.cluster, cold_offset)
            self.writer.send(self.step)
            self.writer.flush()
            tail.expect_all_before(self.writer.sent)
            with self.leader() as wire:
                answer = fetch(wire, TOPIC, cold_offset)
            assert (answer.error_code, answer.records) == (Error.NONE, b"")
            for node in self.cluster.nodes.values():
                assert sum(local_segments(node).values()) > self.step * VALUE_BYTES
            assert len(self.cluster.partition(TOPIC).isr_nodes) == 3
        with closing(cold):
            cold.expect_all_before(cold_offset + self.step)

    def expect_the_rest_in_the_store(self):
        """Return its size. An upload that was cut short may have left a second copy."""
        segments = {
            (*map(int, Path(key).name.split("_")[:2]),): size
            for key, size in self.store.objects().items()
            if key.endswith(".log")
        }
        covered = 0
        for base_offset, end_offset in sorted(segments):
            assert base_offset <= covered
            covered = max(covered, end_offset)
        assert all(min(local_segments(node)) <= covered for node in self.cluster.nodes.values())
        stored = sum(segments.values())
        assert covered * VALUE_BYTES < stored < 1.1 * self.case.total_bytes
        return stored

    def replace_a_replica(self):
        """Nothing is deleted meanwhile, so what the new one holds is all that it has copied."""
        with self.leader() as wire:
            assert alter_configs(wire, TOPIC, {"local.retention.bytes": -1}) == Error.NONE
        self._reassign([2, 3])
        wait_until(lambda: not disk_bytes(self.cluster[1]), "the old replica to go")
        self._reassign([1, 2, 3])
        assert 0 < disk_bytes(self.cluster[1]) < self.case.local_bytes + 2 * self.case.segment_bytes
        self._reassign([1])
        self.cluster.wait_for_leader(TOPIC, 1)

    def _reassign(self, replicas):
        (topic,) = self.cluster.call(reassign_request(TOPIC, replicas)).responses
        assert topic.partitions[0].error_code == Error.NONE
        self.cluster.wait_for_partition(TOPIC, isr=replicas)


@contextmanager
def peak_disk_use(cluster):
    peaks, ended = dict.fromkeys(cluster.nodes, 0), threading.Event()

    def watch():
        while not ended.wait(0.1):
            peaks.update({n: max(peak, disk_bytes(cluster[n])) for n, peak in peaks.items()})

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        ended.set()
        watcher.join()


def peak_resident_bytes(node):
    with suppress(FileNotFoundError):  # Only Linux keeps it.
        status = Path(f"/proc/{node.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return 0


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(SMALL, id="small"),
        pytest.param(FULL, id="gigabyte", marks=[pytest.mark.soak, pytest.mark.timeout(900)]),
    ],
)
def test_a_topic_far_larger_than_its_disk_reads_back_whole(case, server_type, tmp_path):
    """`-s` shows the figures."""
    with ExitStack() as stack:
        store = stack.enter_context(S3Server(tmp_path / "s3"))
        cluster = Cluster(server_type, tmp_path, settings=SETTINGS | store.settings())
        story = Story(case, stack.enter_context(cluster), store)
        stack.callback(story.writer.close)
        writer, nodes, started = story.writer, cluster.nodes.values(), time.monotonic()
        with peak_disk_use(cluster) as peaks:
            story.kill_the_leader()
            for outage in case.outages:
                story.lose_the_store(outage)
            writer.send(10 * story.step - writer.sent)
            story.settle()
        written = time.monotonic()
        kept, stored = [disk_bytes(node) for node in nodes], story.expect_the_rest_in_the_store()

        story.replace_a_replica()
        replaced = time.monotonic()
        with closing(Reader(cluster, 0)) as reader:
            reader.expect_all_before(writer.sent)
        read = time.monotonic()

        with story.leader() as wire:
            assert offset_range(wire, TOPIC) == (0, writer.sent)
            delete_topic(wire, story.topic)
        wait_until(lambda: not store.objects(), "an empty bucket", 60, poll_s=0.1)
        assert "Traceback" not in cluster.logs(), cluster.logs()

        print(f"\nWritten in {written - started:.1f} s, and read in {read - replaced:.1f} s")
        print(f"Unfinished uploads: {store.unfinished_uploads()}")
        for title, sizes in {
            "values": [writer.sent * VALUE_BYTES],
            "in the store": [stored],
            "on each disk at most": peaks.values(),
            "on each disk at the end": kept,
            "resident at most": map(peak_resident_bytes, nodes),
        }.items():
            print(f"MB {title}:", *(f"{size / MB:.1f}" for size in sizes))
