"""The contract of `ObjectStore`, on each real store."""

import asyncio
import os
import random
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ottla.broker.config import configure
from ottla.runtime import folder_store
from ottla.runtime.faults import Fatal
from ottla.runtime.object_store import NoSuchObject, StoreError
from ottla.runtime.process import open_store
from support.listing import live_glob
from support.servers import free_port
from support.stores import (
    ACCESS_KEY,
    HOST,
    SECRET_KEY,
    AzureServer,
    S3Server,
    s3_settings,
    store_settings,
)
from support.waiting import wait_until

pytestmark = pytest.mark.ottla_only("Kafka leaves the store to plug-ins")

MIB = 1024 * 1024
AZURE = pytest.param("az", marks=pytest.mark.soak)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def az(tmp_path_factory):
    with AzureServer(tmp_path_factory.mktemp("az")) as server:
        yield server


@pytest.fixture(params=["s3", AZURE])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["file", "s3", AZURE])
def settings(request, tmp_path, name):
    if request.param == "file":
        return store_settings((tmp_path / "a tier").as_uri())
    return request.getfixturevalue(request.param).settings(f"some/{name}")


def run(settings, story):
    async def main():
        return await story(open_store(configure(settings, host_name="box").object_store))

    return asyncio.run(main())


async def chunks(*parts):
    for part in parts:
        if isinstance(part, Exception):
            raise part
        yield part


def test_objects_are_read_whole_and_by_range(settings):
    async def story(store):
        await store.put("a/b", chunks(b"old"))
        await store.put("a/b", chunks(b"0123", b"", b"456789"))
        await store.put("a/empty", chunks())
        spans = [
            (0, None),
            (3, None),
            (0, 4),
            (2, 5),
            (8, 99),
            (4, 4),
            (10, None),
            (10, 12),
            (20, 30),
        ]
        for start, end in spans:
            assert await store.get("a/b", start, end) == b"0123456789"[start:end]
            assert await store.get("a/empty", start, end) == b""
            with pytest.raises(NoSuchObject):
                await store.get("a/c", start, end)
        assert type(await store.get("a/b")) is bytes

    run(settings, story)


def test_a_folder_lists_its_own_objects_in_order_until_they_are_deleted(settings):
    inside = ["t-1/A_b.c-0/0.log", "t-1/a.log", "t-1/a/b/c", "t-1/z=+,~"]

    async def story(store):
        assert await store.keys("t-1") == []
        for key in [*reversed(inside), "t-10/x"]:
            await store.put(key, chunks(b"x"))
        assert await store.keys("t-1") == await store.keys("t-1/") == inside
        assert await store.keys("") == [*inside, "t-10/x"]
        await store.delete([])
        await store.delete(["t-1/never", *inside[1:], "nor/this"])
        assert await store.keys("t-1") == inside[:1]
        await store.delete([*inside, "t-10/x"])
        assert await store.keys("") == []

    run(settings, story)


@pytest.mark.parametrize(
    "settings", [pytest.param("file", marks=pytest.mark.soak), "s3", AZURE], indirect=True
)
def test_more_objects_than_a_page_holds(settings):
    """Of a topic, pages end both inside a partition and at its end."""
    folders = {
        folder: [f"{folder}/{n:05}" for n in range(count)]
        for folder, count in {"t/0": 1000, "t/1": 1100, "t/10": 10, "t/2": 10}.items()
    }
    keys = [key for inside in folders.values() for key in inside]

    async def story(store):
        for first in range(0, len(keys), 10):
            await asyncio.gather(*(store.put(key, chunks(b"x")) for key in keys[first:][:10]))
        for folder, inside in {**folders, "t": keys, "": keys}.items():
            assert await store.keys(folder) == inside
        await store.delete(keys)
        assert await store.keys("t") == []

    run(settings, story)


def test_a_large_object_goes_up_in_parts(settings):
    parts = [random.Random(n).randbytes(MIB + n) for n in range(19)]
    whole = b"".join(parts)

    async def story(store):
        await store.put("large", chunks(*parts))
        assert await store.get("large") == whole
        assert await store.get("large", 7 * MIB, 9 * MIB) == whole[7 * MIB : 9 * MIB]

    run(settings, story)


@pytest.mark.parametrize("size_mib", [1, 18])
@pytest.mark.parametrize("how", ["fails", "is cancelled"])
def test_an_upload_that_does_not_finish_leaves_nothing(settings, size_mib, how, tmp_path, request):
    def unfinished():
        if settings["ottla.remote.storage.url"].startswith("s3"):
            return request.getfixturevalue("s3").unfinished_uploads()
        return len(live_glob(tmp_path, "*/.uploads/*"))  # Azure expires its blocks by itself.

    async def story(store):
        ending, reached = asyncio.Future(), asyncio.Event()

        async def source():
            for _ in range(size_mib):
                yield bytes(MIB)
            reached.set()
            await ending

        await store.put("key", chunks(b"old"))
        upload = asyncio.create_task(store.put("key", source()))
        await reached.wait()
        assert await store.keys("") == ["key"]
        if size_mib > 8 and not settings["ottla.remote.storage.url"].startswith("az"):
            assert unfinished() == 1
        if how == "fails":
            ending.set_exception(FileNotFoundError("the segment has gone"))
        else:
            upload.cancel()
        with pytest.raises(FileNotFoundError if how == "fails" else asyncio.CancelledError):
            await upload
        await asyncio.to_thread(wait_until, lambda: not unfinished(), "the upload to be aborted")
        assert await store.get("key") == b"old"

    run(settings, story)


async def complaints(store):
    """Make each kind of call, and return why it failed."""
    calls = [
        store.put("key", chunks(b"small")),
        store.put("key", chunks(*[bytes(MIB)] * 30)),
        store.get("key"),
        store.keys("folder"),
        store.delete(["key"]),
    ]
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(error) for error in errors] == [StoreError] * len(calls), errors
    assert not any("\n" in str(error) for error in errors)
    return [str(error) for error in errors]


def test_calls_end_while_the_store_hangs(server):
    with server.paused():
        for complaint in run(server.settings("hung", timeout_ms=200), complaints):
            assert "timed out" in complaint.lower()


def test_an_upload_ends_if_the_store_hangs_in_the_middle(s3):
    async def story(store):
        taken = 0

        async def source():
            nonlocal taken
            for taken in range(1000):
                if taken == 10:
                    outage.enter_context(s3.paused())
                yield bytes(MIB)

        with pytest.raises(StoreError):
            await store.put("key", source())
        assert 10 <= taken <= 24  # It reads no further ahead than it can send.

    with ExitStack() as outage:
        run(s3.settings("hung", timeout_ms=1000), story)


def test_a_store_that_is_down_is_named():
    port = free_port()
    for complaint in run(s3_settings(port), complaints):
        assert f"{HOST}:{port}" in complaint
        assert "refused" in complaint


def test_a_wrong_key_is_refused(s3):
    wrong = s3.settings(secret_access_key="another")
    assert all("403" in complaint for complaint in run(wrong, complaints))


def test_a_missing_bucket_is_not_a_missing_object(server):
    async def story(store):
        for call in store.get("key"), store.keys("folder"), store.delete(["key"]):
            with pytest.raises(
                StoreError, match=r"NoSuchBucket|container does not exist"
            ) as raised:
                await call
            assert not isinstance(raised.value, NoSuchObject)

    run(server.settings(bucket="misspelt"), story)


@contextmanager
def refusing(seen):
    """A server that refuses everything, and quotes the keys as it does."""

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            seen.append(self.headers)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(403)
            self.end_headers()
            message = f"<Message>{ACCESS_KEY} is not {SECRET_KEY}</Message>"
            self.wfile.write(f"<Error><Code>Denied</Code>{message}</Error>".encode())

        do_GET = do_PUT = do_POST = refuse  # noqa: N815

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_errors_quote_no_key_and_settings_beat_the_environment(monkeypatch):
    elsewhere = f"http://{HOST}:{free_port()}"
    for variable in "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_METADATA_ENDPOINT":
        monkeypatch.setenv(variable, elsewhere)
    for variable in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        monkeypatch.setenv(variable, "from-the-environment")
    seen = []
    with refusing(seen) as port:
        for complaint in run(s3_settings(port), complaints):
            assert complaint.endswith("Denied: [hidden] is not [hidden]")
    assert all(ACCESS_KEY in headers["Authorization"] for headers in seen)
    assert not any("from-the-environment" in str(headers) for headers in seen)


def test_a_folder_that_has_gone_is_an_outage_and_not_an_empty_store(tmp_path):
    async def story(store):
        await store.put("folder/key", chunks(b"kept"))
        (tmp_path / "tier").rename(tmp_path / "away")
        await complaints(store)
        (tmp_path / "away").rename(tmp_path / "tier")
        assert await store.get("folder/key") == b"kept"
        await store.delete(["folder/key"])
        assert os.listdir(tmp_path / "tier") == [".uploads"]

    run(store_settings((tmp_path / "tier").as_uri()), story)


def test_a_file_is_synced_before_it_is_named_and_its_folders_after(tmp_path, monkeypatch):
    synced, target = [], tmp_path / "a/b/key"

    def fsync(descriptor, _):
        synced.append((os.fstat(descriptor).st_ino, target.exists()))

    monkeypatch.setattr(folder_store, "fsync", fsync)
    run(store_settings(tmp_path.as_uri()), lambda store: store.put("a/b/key", chunks(b"x")))
    folders = [(folder.stat().st_ino, True) for folder in target.parents[:3]]
    assert synced == [(target.stat().st_ino, False), *folders]


def test_a_failed_fsync_fails_the_upload_and_not_the_node(tmp_path, monkeypatch):
    def fsync(*_):
        raise Fatal("fsync failed")

    async def story(store):
        with pytest.raises(StoreError, match="fsync failed"):
            await store.put("key", chunks(b"x"))
        assert await store.keys("") == []

    monkeypatch.setattr(folder_store, "fsync", fsync)
    run(store_settings(tmp_path.as_uri()), story)


def test_what_a_killed_broker_left_in_a_folder_is_swept(tmp_path):
    (tmp_path / ".uploads").mkdir()
    for name in "old", "in-use":
        (tmp_path / ".uploads" / name).touch()
    os.utime(tmp_path / ".uploads/old", (0, 0))
    run(store_settings(tmp_path.as_uri()), lambda store: store.put("key", chunks(b"x")))
    assert os.listdir(tmp_path / ".uploads") == ["in-use"]
