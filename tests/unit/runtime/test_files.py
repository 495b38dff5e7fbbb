import os

import pytest

from ottla.runtime.disk import FileClosed
from ottla.runtime.system_disk import SystemDisk
from support.logs import run


def test_many_files_share_a_few_descriptors(tmp_path):
    async def story(_):
        disk, before = SystemDisk(open_files_max=4), len(os.listdir("/dev/fd"))
        files = [disk.create(tmp_path / str(number)) for number in range(200)]
        for part in b"a", b"b":
            for number, file in enumerate(files):
                file.append(part, b"%d" % number)
        assert len(os.listdir("/dev/fd")) <= before + 4 + 32  # Some are being flushed.
        assert [await file.read(0, 20) for file in files] == [
            b"a%db%d" % (n, n) for n in range(200)
        ]

    run(story)


def test_a_held_file_outlives_its_deletion_and_is_never_mistaken_for_another(tmp_path):
    async def story(_):
        disk = SystemDisk(open_files_max=1)
        old = disk.create(tmp_path / "segment")
        old.append(b"old")
        old.hold()
        old.close()
        await disk.remove(old.path)
        disk.create(tmp_path / "segment").append(b"new")
        assert old.read_now(0, 3) == b"old"
        old.release()
        with pytest.raises(FileClosed):
            old.read_now(0, 3)

    run(story)


def test_files_are_read_where_the_kernel_cannot_say_what_is_cached(tmp_path, monkeypatch):
    async def story(_):
        (tmp_path / "f").write_bytes(b"before")
        file = SystemDisk().open(tmp_path / "f", 6)
        file.append(b"after")
        assert (file.read_cached(0, 6), file.read_cached(6, 9)) == (None, b"after")
        assert await file.read(0, 6) == b"before"

    monkeypatch.setattr("ottla.runtime.system_file.read_if_cached", None)
    run(story)
