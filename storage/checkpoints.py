"""Kafka's small text files: checkpoints, `partition.metadata` and `meta.properties`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..protocol.ids import ZERO_UUID, Uuid, format_uuid, parse_uuid
from ..protocol.topics import TopicPartition

# No log gets this far. One that claimed to be at the end of 64 bits could take no more records.
OFFSET_MAX = 2**62


class StorageError(Exception):
    """Stored data cannot be used as it is. The message names the file, and says why."""


class UnknownVersion(StorageError):
    def __init__(self, path: Path, version: object) -> None:
        super().__init__(f"{path} has format version {version}, which this Ottla cannot read")


def write_checkpoint(rows: Iterable[Iterable[object]]) -> bytes:
    """A version, a count, then a line of words for each row."""
    lines = [" ".join(map(str, row)) for row in rows]
    return "\n".join(["0", str(len(lines)), *lines, ""]).encode()


def read_checkpoint(path: Path, data: bytes, row_pattern: str) -> list[tuple[str, ...]]:
    version, count, *lines = [*data.decode("latin-1").splitlines(), "", ""]
    if re.fullmatch("[1-9][0-9]*", version):
        raise UnknownVersion(path, version)
    rows = [re.fullmatch(row_pattern, line) for line in lines if line]
    if version != "0" or count != str(len(rows)) or not all(rows):
        raise StorageError(f"{path} is damaged")
    return [row.groups() for row in rows if row]


def write_offsets(offsets: Mapping[TopicPartition, int]) -> bytes:
    return write_checkpoint((*partition, offset) for partition, offset in offsets.items())


def read_offsets(path: Path, data: bytes) -> dict[TopicPartition, int]:
    rows = read_checkpoint(path, data, r"(\S+) ([0-9]{1,10}) ([0-9]{1,19})")
    if any(int(offset) > OFFSET_MAX for _, _, offset in rows):
        raise StorageError(f"{path} is damaged")
    return {TopicPartition(topic, int(index)): int(offset) for topic, index, offset in rows}


def write_topic_id(topic_id: Uuid) -> bytes:
    return f"version: 0\ntopic_id: {format_uuid(topic_id)}".encode()


def read_topic_id(path: Path, data: bytes | None) -> Uuid | None:
    """Return None if the file did not all reach the disk, as after an early power cut."""
    if data is None or len(data.rstrip(b"\0")) < len(write_topic_id(ZERO_UUID)):
        return None
    match = re.fullmatch(r"version: (\d+)\s+topic_id: ([\w-]{22})\s*", data.decode("latin-1"), re.A)
    if match is None:
        raise StorageError(f"{path} is damaged")
    if match[1] != "0":
        raise UnknownVersion(path, match[1])
    return parse_uuid(match[2])


def write_clean_shutdown(broker_epoch: int) -> bytes:
    return b'{"version":0,"brokerEpoch":%d}' % broker_epoch


def read_clean_shutdown(data: bytes | None) -> int:
    """Return the epoch of the broker that stopped cleanly, or -1 if there is any doubt."""
    match = re.fullmatch(rb'\{"version":0,"brokerEpoch":([0-9]{1,19})\}', data or b"")
    return int(match[1]) if match else -1


class MetaProperties(NamedTuple):
    """Whose directory this is."""

    cluster_id: str
    node_id: int
    directory_id: Uuid

    def to_bytes(self) -> bytes:
        return (
            f"version=1\ncluster.id={self.cluster_id}\nnode.id={self.node_id}\n"
            f"directory.id={format_uuid(self.directory_id)}\n"
        ).encode()

    @staticmethod
    def parse(path: Path, data: bytes) -> "MetaProperties":
        values = dict(re.findall(r"^([a-z.]+)=(\S*)", data.decode("latin-1"), re.MULTILINE))
        if values.get("version", "1") != "1":
            raise UnknownVersion(path, values["version"])
        try:
            directory_id = parse_uuid(values["directory.id"])
            return MetaProperties(values["cluster.id"], int(values["node.id"]), directory_id)
        except (KeyError, ValueError):
            raise StorageError(f"{path} is damaged") from None
