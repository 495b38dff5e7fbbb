import asyncio
import errno
import os
import threading

import pytest

from ottla.runtime import page_cache
from ottla.runtime.disk import FileClosed
from ottla.runtime.faults import Fatal
from ottla.runtime.system_disk import SystemDisk
from ottla.runtime.threads import Threads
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


@pytest.mark.needs_linux("the call is Linux's")
def test_libc_reads_what_is_cached_as_python_does(tmp_path):
    (path := tmp_path / "f").write_bytes(b"before")
    read, buffer = page_cache._by_libc(), bytearray(9)
    with path.open("rb") as file:
        try:
            found = read(file.fileno(), buffer, 2), buffer[:4]
        except OSError as error:
            found = error.errno
    assert found in ((4, b"fore"), errno.ENOTSUP)  # Some file systems cannot say.
    with pytest.raises(OSError, match="Bad file descriptor"):
        read(-1, buffer, 0)


def test_a_cancelled_call_on_a_thread_still_cleans_up_and_a_queued_one_is_dropped():
    async def story(_):
        threads, gate, seen = Threads(1, "test"), threading.Event(), []
        running = threads.run(gate.wait, then=lambda: seen.append("cleaned"))
        queued = threads.run(seen.append, "ran")
        running.cancel(), queued.cancel(), gate.set()
        with pytest.raises(ZeroDivisionError):
            await threads.run(divmod, 1, 0)
        assert seen == ["cleaned"]

    run(story)


def fail_to_fsync():
    raise Fatal("fsync failed")


def first_reported_error():
    reported = (loop := asyncio.get_running_loop()).create_future()
    loop.set_exception_handler(lambda _, context: reported.set_result(context["exception"]))
    return reported


def test_a_failed_fsync_is_reported_though_nobody_waits_for_it():
    async def story(_):
        reported = first_reported_error()
        Threads(1, "test").run(fail_to_fsync, then=lambda: None).cancel()
        assert str(await reported) == "fsync failed"

    run(story)


def test_a_failed_fsync_is_reported_though_its_waiter_is_cancelled_before_it_wakes():
    async def story(_):
        reported, loop = first_reported_error(), asyncio.get_running_loop()

        async def wait():
            await Threads(1, "test").run(fail_to_fsync, then=lambda: loop.call_soon(waiter.cancel))

        waiter = loop.create_task(wait())
        assert str(await asyncio.wait_for(reported, 5)) == "fsync failed"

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
