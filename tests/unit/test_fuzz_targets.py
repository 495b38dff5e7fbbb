"""The fuzz targets without a fuzzer: their seeds, seeded changes to those, and what they found."""

import importlib
from random import Random

import pytest

from ottla.protocol.batch import HEADER_BYTES, read_header, seal
from ottla.protocol.records import Record, build_batch
from ottla.storage import names
from ottla.storage.checkpoints import StorageError
from support.fuzz import TARGETS, batches, recovery
from support.logs import NOW

_CHANGES = {"recovery": 1000}
_EDGES = b"\0", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\x7f" + b"\xff" * 7, b"9" * 19


def changed(data, random):
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data) + 1)
        piece = random.choice([random.randbytes(1), random.choice(_EDGES), b""])
        replaced = random.choice([len(piece), len(piece), random.randrange(8)])
        data = data[:at] + piece + data[at + replaced :]
    return data


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_survives_changes_to_valid_input(name):
    target, random = importlib.import_module(f"support.fuzz.{name}"), Random(0)
    seeds = list(target.seeds())
    changes = (changed(random.choice(seeds), random) for _ in range(_CHANGES.get(name, 5000)))
    for data in [*seeds, *changes]:
        try:
            target.check(data)
        except Exception as error:
            error.add_note(f"The input: {data.hex()}")
            raise


@pytest.mark.parametrize("null", [b"\x05", b"\x81\x00"], ids=["minus three", "a long minus one"])
def test_compaction_takes_any_negative_length_for_a_tombstone(null):
    header = read_header(build_batch([Record(b"k", None, NOW)]))
    body = b"\0\0\0\x02k" + null + b"\0"
    assert batches.check(b"\0\0" + seal(header, bytes([2 * len(body)]) + body))


def stored(offset, suffix):
    return names.offset_file(recovery.LOG, offset, suffix)


def refusal(files):
    with pytest.raises(StorageError) as caught:
        recovery.open_and_use(files)
    return str(caught.value)


def without_snapshots(files):
    return {path: data for path, data in files.items() if path.suffix != names.PRODUCER_SNAPSHOT}


def test_a_marker_that_cannot_be_read_is_refused_by_name():
    files = without_snapshots(recovery.stored_files(clean=False))
    log = files[stored(0, names.LOG)]
    at = len(log) - 78
    marker = seal(read_header(log, at), b"\x02" + log[at + HEADER_BYTES + 1 :])
    files[stored(0, names.LOG)] = log[:at] + marker
    assert "0.log has a bad marker at offset 3" in refusal(files)


def test_a_flushed_segment_is_not_cut_where_its_damage_claims_a_later_offset():
    files = without_snapshots(recovery.stored_files(clean=True))
    log = files[stored(0, names.LOG)]
    at = len(log) - 78
    files[stored(0, names.LOG)] = log[:at] + (1000).to_bytes(8) + log[at + 8 :] + bytes(100)
    assert "0.log is damaged at offset 1001" in refusal(files)


def test_a_snapshot_that_tells_of_later_offsets_is_rebuilt(caplog):
    files = recovery.stored_files(clean=True)
    files[stored(8, names.PRODUCER_SNAPSHOT)] = files.pop(stored(10, names.PRODUCER_SNAPSHOT))
    recovery.open_and_use(files)
    assert "tells of offsets beyond its own" in caplog.text


@pytest.mark.parametrize(
    ("path", "data", "problem"),
    [
        (recovery.DATA / names.LOG_START_OFFSETS, b"0\n1\nt 0 " + b"9" * 19, "is damaged"),
        (stored(2**63, names.LOG), b"", "impossible offset"),
    ],
)
def test_an_offset_that_no_log_can_reach_is_refused(path, data, problem):
    assert problem in refusal(recovery.stored_files(clean=True) | {path: data})


@pytest.mark.parametrize("rows", [b"1\n9999999999 0", b"2\n1 0\n0 8", b"2\n0 8\n1 0"])
def test_impossible_leader_epochs_are_rebuilt(rows, caplog):
    files = recovery.stored_files(clean=True) | {recovery.LOG / names.LEADER_EPOCHS: b"0\n" + rows}
    recovery.open_and_use(files)
    assert "do not rise, or are out of range" in caplog.text
