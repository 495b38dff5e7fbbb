"""A confluent-kafka consumer that tells when its own threads have deadlocked.

They can if a broker drops out of Metadata while it is asked for a leader epoch's end:
https://github.com/confluentinc/librdkafka/issues/5476. The sign is that statistics stop, which the
client's main thread sends on a timer, whatever the brokers do or fail to do.
"""

import ctypes
import time
from contextlib import contextmanager

from confluent_kafka import Consumer

_SILENCE_SECONDS = 10


class Deadlocked(Exception):
    pass


class WatchedConsumer(Consumer):
    def __init__(self, settings):
        reports = {"stats_cb": self._on_statistics, "on_commit": self._on_commit}
        super().__init__({**settings, **reports, "statistics.interval.ms": 1000})
        self._heard_at = time.monotonic()
        self._committed = None

    def next_message(self, timeout=0):
        polled_at = time.monotonic()
        message = self.poll(timeout)
        # With no message, the poll has served all that was queued before it.
        if message is None and polled_at - self._heard_at > _SILENCE_SECONDS:
            raise Deadlocked
        return message

    def commit_while_polling(self, on_message, **offsets):
        """Whether it succeeded. A synchronous commit would never return from a deadlock."""
        self._committed = None
        self.commit(asynchronous=True, **offsets)
        while self._committed is None:
            if (message := self.next_message(0.01)) is not None:
                on_message(message)
        return self._committed

    def _on_statistics(self, _):
        self._heard_at = time.monotonic()

    def _on_commit(self, error, partitions):
        self._committed = not error and not any(each.error for each in partitions)


@contextmanager
def watched_consumer(settings):
    consumer = WatchedConsumer(settings)
    try:
        yield consumer
    except Deadlocked:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(consumer))  # To close or free it would hang.
        raise
    except BaseException:
        consumer.close()
        raise
    consumer.close()
