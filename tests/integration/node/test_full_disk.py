import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from ottla.protocol.errors import Error
from support import requests
from support.requests import batch_of, create_topic, produce, read_all
from support.servers import OttlaServer
from support.tools import MissingTool, program
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("Kafka meets a full disk by stopping")


class OnSmallDisk(OttlaServer):
    """Its data is on a tmpfs, in the namespace of a process that outlives its restarts."""

    def __enter__(self):
        self.data_dir.mkdir()
        mount = 'mount -t tmpfs -o size=12m none "$0" && echo mounted && exec cat'
        self._keeper = subprocess.Popen(
            [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, self.data_dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._keeper.stdout.readline():
            self.__exit__()
            raise MissingTool("needs the right to mount a tmpfs in a namespace of its own")
        self.disk = Path(f"/proc/{self._keeper.pid}/root{self.data_dir}")
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._keeper.communicate()

    def command(self):
        enter = [program("nsenter"), f"--target={self._keeper.pid}", "--preserve-credentials"]
        return [*enter, "--user", "--mount", *super().command()]

    def take_all_room(self):
        with suppress(OSError), (self.disk / "ballast").open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(1 << 20))


def fill(wire, topic):
    """Write until the disk is full, down to its last page. Return what was acknowledged."""
    written = []
    for size in 300_000, 1000:
        while not (answer := produce(wire, topic, batch_of(value := os.urandom(size)))).error_code:
            written.append(value)
        assert answer.error_code == Error.KAFKA_STORAGE_ERROR
    return written


def test_a_full_disk_refuses_writes_and_can_be_emptied(tmp_path):
    with OnSmallDisk(tmp_path) as broker, broker.connect() as wire:
        create_topic(wire, "big", configs={"segment.bytes": 1 << 20})
        create_topic(wire, "other")
        written = fill(wire, "big")
        assert [record.value for record in read_all(wire, "big")] == written

        assert requests.alter_configs(wire, "big", {"retention.bytes": 0}) == Error.NONE
        wait_until(lambda: not produce(wire, "other", batch_of(b"room")).error_code, "retention")

        fill(wire, "other")
        requests.delete_topic(wire, "other")
        wait_until(lambda: not produce(wire, "big", batch_of(b"room")).error_code, "the deletion")
        assert broker.stop() == 0
        assert "is full" in broker.log()


@pytest.mark.parametrize("stop", [OnSmallDisk.kill, OnSmallDisk.stop], ids=["killed", "stopped"])
def test_what_was_acknowledged_is_there_once_there_is_room_to_start(tmp_path, stop):
    with OnSmallDisk(tmp_path) as broker:
        (broker.disk / "ballast").write_bytes(bytes(5 << 20))
        with broker.connect() as wire:
            create_topic(wire, "t", configs={"segment.bytes": 1 << 20})
            written = fill(wire, "t")
        broker.take_all_room()
        stop(broker)
        broker.take_all_room()

        broker.launch()
        assert broker.process.wait(60) == 1
        assert "No space left on device" in broker.log().splitlines()[-1]

        (broker.disk / "ballast").unlink()
        with broker.start().connect() as wire:
            wait_until(lambda: not produce(wire, "t", batch_of(b"room")).error_code, "a write")
            assert [record.value for record in read_all(wire, "t")] == [*written, b"room"]
        assert "Traceback" not in broker.log()
