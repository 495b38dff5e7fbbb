"""A log directory with anything in its files either opens and works, or is refused by name.

An input is a byte of flags, then files: a separator, a byte that picks the name, and the bytes.
"""

from contextlib import suppress
from pathlib import Path
from random import Random

from crc32c import crc32c

from ottla.protocol.batch import HEADER_BYTES, LOG_OVERHEAD, TRANSACTIONAL, checksum
from ottla.protocol.errors import ApiError, Malformed
from ottla.protocol.ids import Uuid
from ottla.protocol.topics import TopicPartition
from ottla.runtime.environment import Runtime
from ottla.runtime.state_machine import Marker, Producer
from ottla.runtime.tasks import Tasks
from ottla.storage import names
from ottla.storage.checkpoints import MetaProperties, StorageError, read_clean_shutdown
from ottla.storage.compaction.swap import SWAP_LOG
from ottla.storage.directory import LogDirectory
from ottla.storage.entries import marker_batch
from ottla.storage.segment import ColdRead
from ottla.storage.timestamps import first_at_or_after, latest_timestamp
from support.logs import NOW, TOPIC_ID, log_config, write
from support.simulator.disk import Inode, SimulatedDisk
from support.simulator.loop import VirtualLoop

SEPARATOR = b"\xfe\xfd\xfc"
FIX_CHECKSUMS = 1
DATA = Path("/data")
PARTITION = TopicPartition("t", 0)
LOG = DATA / str(PARTITION)
_CONFIG = log_config(index_interval_bytes=1)
_BY_OFFSET = *names.OF_A_SEGMENT, names.PRODUCER_SNAPSHOT, SWAP_LOG, ".txnindex.swap"
PATHS = [
    *(names.offset_file(LOG, at, suffix) for at in (0, 4, 8, 10) for suffix in _BY_OFFSET),
    names.offset_file(LOG, 2**63, names.LOG),
    LOG / names.LEADER_EPOCHS,
    LOG / names.PARTITION_METADATA,
    DATA / names.RECOVERY_POINTS,
    DATA / names.LOG_START_OFFSETS,
    DATA / names.HIGH_WATERMARKS,
    DATA / names.CLEANED_OFFSETS,
    DATA / names.CLEAN_SHUTDOWN,
    DATA / names.META_PROPERTIES,
]
_META = MetaProperties("cluster", 1, Uuid(TOPIC_ID))


class _InstantDisk(SimulatedDisk):
    async def _later(self, call, delay_ms=0):
        return call()


class _StoppedClock:
    def wall_ms(self):
        return NOW

    monotonic_ms = wall_ms


def seeds():
    for stop in "clean", "killed", "swapping":
        files = stored_files(clean=stop == "clean")
        if stop == "swapping":
            files[PATHS[0].with_suffix(SWAP_LOG)] = files[PATHS[0]]
        yield pack(files, 0)
        yield pack(files, FIX_CHECKSUMS)


def pack(files, flags):
    entries = (bytes([PATHS.index(path)]) + data for path, data in files.items())
    return SEPARATOR.join([bytes([flags]), *entries])


def stored_files(*, clean):
    """Three segments, with two leader epochs, and transactions aborted, committed and open."""

    async def story(runtime):
        directory = LogDirectory(DATA, runtime)
        await directory.load()
        await directory.format(_META)
        log = await directory.open(PARTITION, TOPIC_ID, _CONFIG)
        for turn in range(3):
            producer = {"producer_id": 7 + turn, "producer_epoch": 0, "base_sequence": 0}
            write(log, b"a", epoch=turn // 2, flags=TRANSACTIONAL, **producer)
            if turn == 2:
                write(log, b"b", epoch=1)
                break
            write(log, b"b", b"c", timestamp=NOW + 1 + turn, compression=turn)
            log.append(*marker_batch(Marker(Producer(7 + turn, 0), turn == 1, 0), NOW), 0, NOW)
            log.roll(NOW)
            await log.flush()
        log.advance_start(1)
        log.cleaned_offset = directory.high_watermarks[PARTITION] = 4
        if clean:
            await log.checkpoint()
            await directory.mark_clean_shutdown(3)
        await directory.checkpoint()
        return {path: bytes(node.data) for path in PATHS if (node := runtime.disk.find(path))}

    return _run(story)


def check(data):
    flags, *entries = data.split(SEPARATOR)
    files = {PATHS[-1]: _META.to_bytes()}
    for entry in filter(None, entries):
        path = PATHS[entry[0] % len(PATHS)]
        fixes = flags and flags[0] & FIX_CHECKSUMS
        files[path] = _with_checksums(path, entry[1:]) if fixes else entry[1:]
    read_clean_shutdown(files.get(DATA / names.CLEAN_SHUTDOWN))
    try:
        open_and_use(files)
    except StorageError as error:
        assert str(DATA) in str(error), "the refusal names no file"  # noqa: PT017


def open_and_use(files):
    async def story(runtime):
        await runtime.disk.make_directory(LOG)
        folders = {each: runtime.disk.find(each) for each in (DATA, LOG)}
        for path, content in files.items():
            folders[path.parent].entries[path.name] = Inode(content)
        await _use(*await _open(runtime), runtime)

    _run(story)


async def _open(runtime):
    directory = LogDirectory(DATA, runtime)
    await directory.load()
    return directory, await directory.open(PARTITION, TOPIC_ID, _CONFIG)


async def _use(directory, log, runtime):
    assert log.start_offset <= log.end_offset
    assert log.start_offset <= log.stable_offset(log.end_offset) <= log.end_offset
    # Flushed data is not checked at start-up, so its damage may show only now.
    for offset in {log.start_offset, *(each.end_offset - 1 for each in log.segments)}:
        with suppress(ApiError):
            await _fetch(log, max(offset, log.start_offset))
    with suppress(StorageError, Malformed, ApiError):
        await first_at_or_after(log, NOW + 1, runtime.offload)
        await latest_timestamp(log, runtime.offload)

    epoch = max(log.epochs.latest, 0)
    appended = write(log, b"new", epoch=epoch)
    log.append(*marker_batch(Marker(Producer(9, 0x7FFF), False, 0), NOW), epoch, NOW)
    assert b"new" in await _fetch(log, appended.base_offset)
    await log.checkpoint()
    await directory.close_log(PARTITION)
    await directory.checkpoint()
    directory.unlock()
    with suppress(StorageError):
        _, again = await _open(runtime)
        assert again.end_offset == log.end_offset, "a clean restart lost records"


async def _fetch(log, offset):
    for _ in range(3):
        try:
            data = log.read(
                offset, log.end_offset, 1000, at_least_one=True, may_block=True, as_copy=True
            )
        except ColdRead:
            await log.warm(offset, 1000)
        else:
            list(log.aborted_in(offset, len(data)))
            return data
    raise AssertionError("a fetch would go round for ever")


def _with_checksums(path, content):
    data = bytearray(content)
    if path.suffix == names.PRODUCER_SNAPSHOT and len(data) > 6:
        data[2:6] = crc32c(data[6:]).to_bytes(4)
    at = 0
    while names.LOG in path.suffixes and at + HEADER_BYTES <= len(data):
        size = max(LOG_OVERHEAD + int.from_bytes(data[at + 8 : at + 12]), HEADER_BYTES)
        data[at + 17 : at + 21] = checksum(data[at : at + size]).to_bytes(4)
        at += size
    return bytes(data)


def _run(story):
    async def offload(work):
        return work()

    loop, failures = VirtualLoop(), []
    disk = _InstantDisk(loop, None)
    runtime = Runtime(
        clock=_StoppedClock(),
        disk=disk,
        metadata_disk=disk,
        network=None,
        random=Random(0),
        tasks=Tasks(failures.append),
        offload=offload,
        connections_max=0,
    )
    result = loop.run(story(runtime))
    if failures:
        raise failures[0]
    return result
