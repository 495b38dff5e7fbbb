"""Clients that write, read and commit on threads of their own, and keep a `History`."""

import itertools
import threading
import warnings
from collections import Counter
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, KafkaException, Producer, TopicPartition

from ottla.protocol.errors import Error

from .anomalies import (
    FAILED,
    NO_COMMIT,
    OK,
    UNKNOWN,
    Commit,
    Committed,
    History,
    Read,
    Run,
    Send,
)
from .requests import LAST_VERSION_BY_NAME, batch_of, produce_request, topic_metadata
from .waiting import wait_until
from .watched_consumer import Deadlocked, watched_consumer

_PACE_SECONDS = 0.02
_PATIENCE_SECONDS = 60
_CLIENT = {"log_level": 0, "reconnect.backoff.max.ms": 500}


class Workload:
    def __init__(self, cluster, topic, partitions):
        self.history = History()
        self.acknowledged = Counter()  # By producer and partition.
        self.errors = []  # What no fault excuses: an idempotent write that failed, for one.
        self._cluster, self._topic, self._partitions = cluster, topic, range(partitions)
        self._settings = {"bootstrap.servers": cluster.bootstrap_servers, **_CLIENT}
        self._writers, self._readers = [], []
        self._writing_ends, self._reading_ends = threading.Event(), threading.Event()
        self._positions = {}  # By reader and partition.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._writing_ends.set()
        self._reading_ends.set()
        for thread in self._writers + self._readers:
            thread.join(5)

    def add_producer(self, name, settings=None):
        """An idempotent confluent-kafka producer, all of whose writes must succeed."""
        self._spawn(self._writers, self._produce, name, settings or {})

    def add_direct_writer(self, name, node_id):
        """Writes to whatever one node claims to lead, deposed or not, and never retries.

        A real client leaves a deposed leader soon, and cannot tell a refusal from a doubt.
        """
        self._spawn(self._writers, self._write_directly, name, node_id)

    def add_assigned_consumer(self, name, commits=False):
        self._spawn(self._readers, self._keep_reading, name, self._consume_assigned, commits)

    def add_group_member(self, group):
        self._spawn(self._readers, self._keep_reading, group, self._consume_subscribed)

    def wait_for_writes(self, *producers):
        """Wait until every partition has acknowledged another write from one of `producers`."""

        def counts():
            return [sum(self.acknowledged[p, n] for p in producers) for n in self._partitions]

        def progressed():
            assert not self.errors, self.errors[:5]
            return all(now > then for now, then in zip(counts(), before, strict=True))

        before = counts()
        wait_until(progressed, f"writes by {producers} to every partition", _PATIENCE_SECONDS)

    def finish_writing(self):
        self._writing_ends.set()
        self._join(self._writers)

    def finish_reading(self, readers, end_offsets):
        """Give the readers time to reach the end. What they miss is for the checker to name."""
        ends = [((name, n), end) for name in readers for n, end in enumerate(end_offsets)]
        with suppress(AssertionError):
            wait_until(
                lambda: all(self._positions.get(key, 0) >= end for key, end in ends),
                timeout=_PATIENCE_SECONDS,
            )
        self._reading_ends.set()
        self._join(self._readers)

    def _spawn(self, threads, work, *arguments):
        def run():
            try:
                work(*arguments)
            except Exception as error:
                self.errors.append(f"{arguments[0]} stopped: {error!r}")

        threads.append(threading.Thread(target=run, name=arguments[0], daemon=True))
        threads[-1].start()

    def _join(self, threads):
        for thread in threads:
            thread.join(2 * _PATIENCE_SECONDS)
            assert not thread.is_alive(), f"{thread.name} is stuck"

    def _new_send(self, producer, partition, number):
        send = Send(producer, partition, f"{producer}-{number}".encode())
        self.history.sends.append(send)
        return send

    def _acknowledge(self, send, offset):
        send.outcome, send.offset = OK, offset
        self.acknowledged[send.producer, send.partition] += 1

    def _produce(self, name, settings):
        def delivered(send, error, message):
            if error:
                self.errors.append(f"{send} failed: {error}")
            else:
                offset = message.offset()
                self._acknowledge(send, None if offset is None or offset < 0 else offset)

        producer = Producer(
            {**self._settings, "enable.idempotence": True, "acks": "all", **settings}
        )
        numbers = itertools.count()
        while not self._writing_ends.wait(_PACE_SECONDS):
            for partition in self._partitions:
                send = self._new_send(name, partition, next(numbers))
                producer.produce(
                    self._topic,
                    send.value,
                    partition=partition,
                    on_delivery=lambda *report, s=send: delivered(s, *report),
                )
            producer.poll(0)
        if left := producer.flush(_PATIENCE_SECONDS):
            self.errors.append(f"{name} has {left} writes that were never answered")

    def _write_directly(self, name, node_id):
        numbers = itertools.count()
        while not self._writing_ends.wait(5 * _PACE_SECONDS):
            with suppress(OSError), self._cluster[node_id].connect(timeout=2) as wire:
                while not self._writing_ends.wait(2 * _PACE_SECONDS):
                    for each in topic_metadata(wire, self._topic).partitions:
                        if each.leader_id == node_id:
                            send = self._new_send(name, each.partition_index, next(numbers))
                            self._write_once(wire, send)

    def _write_once(self, wire, send):
        request = produce_request(self._topic, batch_of(send.value), send.partition)
        request.timeout_ms = 300
        (answer,) = wire.call(request, LAST_VERSION_BY_NAME).responses[0].partition_responses
        if answer.error_code == Error.NONE:
            self._acknowledge(send, answer.base_offset)
        elif answer.error_code == Error.NOT_ENOUGH_REPLICAS:  # Others can follow the append.
            send.outcome = FAILED

    def _keep_reading(self, name, consume, *arguments):
        while True:
            with suppress(Deadlocked):
                return consume(name, *arguments)
            warnings.warn(f"librdkafka deadlocked, so {name} has a new consumer", stacklevel=1)

    def _consumer(self, group, settings):
        common = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 100}
        return watched_consumer({**self._settings, **common, **settings})

    def _new_run(self, reader):
        run = Run(reader, [])
        self.history.runs.append(run)
        return run

    def _record(self, run, message):
        if error := message.error():
            # With auto.offset.reset=error, this is how a log that was cut under a reader shows.
            if error.fatal() or error.name() in ("_AUTO_OFFSET_RESET", "_LOG_TRUNCATION"):
                self.errors.append(f"{run.reader}: {error}")
            return
        run.reads.append(Read(message.partition(), message.offset(), message.value()))
        self._positions[run.reader, message.partition()] = message.offset() + 1

    def _consume_assigned(self, name, commits):
        run = self._new_run(name)
        starts = [(n, self._positions.get((name, n), OFFSET_BEGINNING)) for n in self._partitions]
        with self._consumer(name, {"auto.offset.reset": "error"}) as consumer:
            consumer.assign([TopicPartition(self._topic, *start) for start in starts])
            while not self._reading_ends.wait(5 * _PACE_SECONDS):
                while (message := consumer.next_message()) is not None:
                    self._record(run, message)
                if commits and run.reads:
                    # Asking first leaves the most time for a failover to lose the last commit.
                    self._ask_for_commits(consumer)
                    self._commit(consumer, run)
            if commits:
                self._ask_for_commits(consumer)

    def _commit(self, consumer, run):
        outcome, partition, offset = UNKNOWN, run.reads[-1].partition, run.reads[-1].offset + 1
        offsets = [TopicPartition(self._topic, partition, offset)]
        try:
            if consumer.commit_while_polling(lambda it: self._record(run, it), offsets=offsets):
                outcome = OK
        finally:
            self.history.commits.append(Commit(partition, offset, outcome))

    def _ask_for_commits(self, consumer):
        with suppress(KafkaException):
            asked = [TopicPartition(self._topic, n) for n in self._partitions]
            self.history.commits += [
                Committed(each.partition, max(each.offset, NO_COMMIT))
                for each in consumer.committed(asked, timeout=5)
                if not each.error
            ]

    def _consume_subscribed(self, group):
        def assigned(*_):
            nonlocal run
            run = self._new_run(group)

        def received(message):
            self._record(run, message)
            if _has_given_up_on_offsets(message):
                consumer.unsubscribe()
                consumer.subscribe([self._topic], on_assign=assigned)

        run = self._new_run(group)
        settings = {
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 500,
        }
        with self._consumer(group, settings) as consumer:
            consumer.subscribe([self._topic], on_assign=assigned)
            while not self._reading_ends.wait(10 * _PACE_SECONDS):
                # One at a time, or a batch could hold records from both sides of a rebalance.
                while (message := consumer.next_message()) is not None:
                    received(message)
                consumer.commit_while_polling(received)


def _has_given_up_on_offsets(message):
    """If its coordinator moves just then, librdkafka never starts on the partitions it is given."""
    error = message.error()
    return error is not None and error.str().startswith("Failed to fetch committed offset")
