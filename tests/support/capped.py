"""A broker under a cap on its memory, and a real client that it must go on serving."""

import os
import re
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from .requests import create_topic
from .servers import OttlaServer
from .waiting import wait_until

CAP_BYTES = 512_000_000


class CappedServer(OttlaServer):
    """With default settings. Past the cap an allocation fails, and the log shows a traceback."""

    def __init__(self, directory, settings=None):
        super().__init__(directory, settings, base_settings={})

    def command(self):
        # This limit counts all private memory that is writable, touched or not.
        return ["sh", "-c", f'ulimit -d {CAP_BYTES // 1024} && exec "$@"', "sh", *super().command()]

    def peak_rss_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


class Bystander:
    """confluent-kafka, writing records small and large and reading them back, until it is closed.

    Any error counts as a failure, even a lost connection that it would get over.
    """

    def __init__(self, broker, topic):
        with broker.connect() as wire:
            create_topic(wire, topic)
        self.rounds, self.slowest_round_s, self.errors = 0, 0, []
        common = {"bootstrap.servers": broker.bootstrap_servers, "error_cb": self.errors.append}
        self._producer = Producer(common | {"enable.idempotence": True, "linger.ms": 0})
        self._consumer = Consumer(common | {"group.id": topic, "enable.auto.commit": False})
        self._consumer.assign([TopicPartition(topic, 0, 0)])
        self._topic = topic
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def is_served(self):
        """Wait for rounds that begin after now."""
        wanted = self.rounds + 3
        wait_until(lambda: self.errors or self.rounds >= wanted, "the bystander", timeout=60)
        assert not self.errors
        return True

    def close(self):
        self._closing.set()
        self._thread.join()
        self._consumer.close()
        self._producer.close()

    def _run(self):
        large = os.urandom(900_000)
        while not self._closing.wait(0.02):
            began = time.monotonic()
            values = [b"%d" % self.rounds, large[: 900_000 if self.rounds % 2 else 1000]]
            for value in values:
                self._producer.produce(self._topic, value)
            for value in values:
                while (message := self._consumer.poll(0.1)) is None:
                    if self._closing.is_set():
                        return
                if message.value() != value:
                    self.errors.append(message.error() or f"offset {message.offset()} is wrong")
            self._producer.poll(0)
            self.slowest_round_s = max(self.slowest_round_s, time.monotonic() - began)
            self.rounds += 1
