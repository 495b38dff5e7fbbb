"""The brokers under test, with the same settings, and what their processes use."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..tests.support.cluster import Cluster
from ..tests.support.listing import live_glob
from ..tests.support.servers import KafkaServer, OttlaServer, Server

KAFKA = "Kafka"

# Both brokers get these, and are otherwise at their defaults: neither fsyncs before an ack.
SETTINGS = {
    "offsets.topic.replication.factor": 1,
    # Leave socket buffers to the kernel. Kafka's default of 100 KiB holds it back.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "replica.socket.receive.buffer.bytes": -1,
    # A round writes gigabytes, which must be gone before the next.
    "log.segment.delete.delay.ms": 100,
    "log.initial.task.delay.ms": 0,
}
# All that a cluster is told, beyond its addresses, when its outages are measured.
THREE_REPLICAS = {"default.replication.factor": 3, "min.insync.replicas": 2}


class _ProductionKafka(KafkaServer):
    # What kafka-server-start.sh and kafka-run-class.sh pass.
    jvm_options = (  # pyright: ignore[reportAssignmentType]
        "-Xms1G",
        "-Xmx1G",
        "-server",
        "-XX:+UseG1GC",
        "-XX:MaxGCPauseMillis=20",
        "-XX:InitiatingHeapOccupancyPercent=35",
        "-XX:+ExplicitGCInvokesConcurrent",
        "-XX:MaxInlineLevel=15",
        "-Djava.awt.headless=true",
    )


class _Ottla(OttlaServer):
    python = sys.executable

    def command(self) -> list[str]:
        return [self.python, *super().command()[1:]]


@dataclass(frozen=True)
class Contender:
    """Kafka, or Ottla with one kind of validation."""

    validation: str | None = None
    python: str = sys.executable

    @property
    def name(self) -> str:
        return KAFKA if self.validation is None else f"Ottla {self.validation}"

    def server(self, directory: Path, settings: Mapping[str, object] = SETTINGS) -> Server:
        if self.validation is None:
            return _ProductionKafka(directory, base_settings=settings)
        server = _Ottla(directory, {"ottla.produce.validation": self.validation}, settings)
        server.python = self.python
        return server

    def cluster(self, directory: Path, settings: Mapping[str, int]) -> Cluster:
        """Three nodes, each a broker and a controller."""
        return Cluster(lambda folder, *_: self.server(folder, settings), directory)


def cpu_seconds(server: Server) -> float:
    """User and system time so far, over all threads."""
    if not _has_proc():
        parts = reversed(_ps(server, "time").split(":"))  # With or without hours.
        return sum(float(part) * 60**place for place, part in enumerate(parts))
    fields = _proc(server, "stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(server: Server) -> float:
    if not _has_proc():
        return int(_ps(server, "rss")) / 1024
    return int(_proc(server, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_resident_mib(server: Server) -> float:
    assert server.process is not None
    return family_peak_mib(server.process.pid)


def family_peak_mib(process_id: int) -> float:
    """The most that a process has held, plus the most that each of its living children has.

    Only Linux keeps such peaks. Elsewhere this is what they hold now.
    """
    pid = str(process_id)
    if not _has_proc():
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
        rows = map(str.split, listing.splitlines())
        return sum(int(rss) for *family, rss in rows if pid in family) / 1024
    kib = 0
    for path in live_glob(Path("/proc"), "[0-9]*/status"):
        with suppress(OSError):  # It has ended.
            status = path.read_text(errors="replace")
            if re.search(rf"^P?Pid:\s+{pid}$", status, re.MULTILINE):
                kib += sum(map(int, re.findall(r"^VmHWM:\s+(\d+)", status, re.MULTILINE)))
    return kib / 1024


def _has_proc() -> bool:
    with suppress(FileNotFoundError):
        return bool(Path("/proc/self/statm").read_text())
    return False


def _proc(server: Server, name: str) -> str:
    assert server.process is not None
    return Path(f"/proc/{server.process.pid}/{name}").read_text()


def _ps(server: Server, column: str) -> str:
    assert server.process is not None
    command = ["ps", "-o", f"{column}=", "-p", str(server.process.pid)]
    return subprocess.check_output(command, text=True)
