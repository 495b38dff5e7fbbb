"""One broker whose remote tier is a folder."""

from ottla.protocol.messages.list_offsets import EARLIEST_LOCAL, LATEST

from .listing import live_glob
from .requests import as_topic, list_offset
from .waiting import wait_until

# Every batch that is a second newer than the last starts a segment, and none stays on the disk.
TIERED = {
    "remote.storage.enable": "true",
    "local.retention.ms": 1,
    "retention.ms": -1,
    "segment.ms": 500,
}


def tiering_settings(store):
    return {
        "remote.log.storage.system.enable": "true",
        "remote.log.manager.task.interval.ms": 20,
        "remote.fetch.max.wait.ms": 20_000,  # So a fetch is answered, however busy the machine.
        "ottla.remote.storage.url": f"file://{store}",
    }


class Tiers:
    def __init__(self, server, store, wire=None):
        self.server, self.store, self.wire = server, store, wire

    def objects(self, topic, kind="*"):
        return live_glob(self.store, f"*/{as_topic(topic).name}-*/0/*.{kind}")

    def local_start(self, topic):
        return list_offset(self.wire, topic, EARLIEST_LOCAL).offset

    def wait_until_remote(self, topic, offset=None):
        """Until only the store has what is before an offset, or else everything."""
        offset = list_offset(self.wire, topic, LATEST).offset if offset is None else offset
        wait_until(lambda: self.local_start(topic) >= offset, "local segments to go")
